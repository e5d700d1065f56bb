/* Many clients in one process, each with the gateway's own driver, link and mailbox. Each that has
 * been answered publishes to itself, through the network, every ten seconds. */
#include "contrib/benchmarks/driver.h"

#include <event2/event.h>
#include <stdio.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/file.h"
#include "crypto/random.h"
#include "net/timer.h"
#include "proxy/network/mix.h"

#define PAYLOAD 100
#define STEP (100 * OMQ_MS)
#define INTERVAL_STEPS 100
#define LAST_EVENTS_STEPS 600 /* how long events that are under way may take, at the end */

struct client {
    struct omq_mix_networks networks; /* its own, so that it shares no link */
    struct omq_driver driver;
    char topic[32];
    struct omq_outbox outbox;
};

static struct {
    struct omq_space *space;
    struct omq_transport *transport;
    struct omq_address address;
    struct client *clients;
    size_t count, step, last_step;
    omq_time started;
    struct omq_timer *timer;
    struct omq_buf sealed;
    uint64_t published, delivered, gaps;
} crowd;

static void deliver(void *ctx, struct omq_cursor at, struct omq_bytes event) {
    (void)ctx, (void)at, (void)event;
    crowd.delivered++;
}

static void advanced(void *ctx, struct omq_cursor to) {
    (void)ctx, (void)to;
}

static void gap(void *ctx) {
    (void)ctx;
    crowd.gaps++;
}

static void start_client(size_t index, const char *home) {
    struct client *client = &crowd.clients[index];
    struct omq_buf query = {0};
    char *dir = omq_format("%s/%zu", home, index);
    struct omq_driver_config config = {
        .transport = crowd.transport,
        .name = "crowd",
        .dir = dir,
        .outbox = &client->outbox,
        .listener = {.ctx = client, .deliver = deliver, .advanced = advanced, .gap = gap},
    };
    memcpy(config.space, crowd.space->id, OMQ_ID_LEN);
    bench_check(omq_file_make_dir(dir, &bench_diag));
    snprintf(client->topic, sizeof client->topic, "client/%zu", index);
    client->driver =
        omq_mix_driver_start(&config, &(struct omq_mix_driver_config){.networks = &client->networks,
                                                                      .address = &crowd.address});
    bench_query(&query, crowd.space, client->topic, "");
    bench_check(client->driver.network.subscribe(client->driver.network.ctx, 1,
                                                 omq_buf_view(&query), (struct omq_feed_name){0}, 0,
                                                 omq_clock_utc()));
    omq_buf_free(&query);
    free(dir);
}

/* A figure of the client's status, with true as 1. */
static double figure(const struct client *client, const char *name) {
    json_t *status = client->driver.status(client->driver.ctx);
    const json_t *field = json_object_get(status, name);
    double value = json_is_true(field) ? 1 : json_number_value(field);
    json_decref(status);
    return value;
}

static void publish_some(void) {
    static const uint8_t payload[PAYLOAD];
    for (size_t i = crowd.step % INTERVAL_STEPS; i < crowd.count; i += INTERVAL_STEPS) {
        struct client *client = &crowd.clients[i];
        if (figure(client, "answering") == 0)
            continue;
        crowd.published++;
        bench_seal(&crowd.sealed, crowd.space, client->topic, OMQ_BYTES(payload, sizeof payload),
                   omq_rng_system());
        omq_outbox_add(&client->outbox, omq_alloc(1, sizeof(struct omq_outbox_entry)),
                       omq_buf_view(&crowd.sealed));
    }
}

/* Clients arrive over the first ten seconds. */
static void on_step(void *home) {
    if (crowd.step < INTERVAL_STEPS) {
        for (size_t i = crowd.step; i < crowd.count; i += INTERVAL_STEPS)
            start_client(i, home);
    } else if (crowd.step < crowd.last_step) {
        publish_some();
    } else if (crowd.delivered >= crowd.published ||
               crowd.step >= crowd.last_step + LAST_EVENTS_STEPS) {
        event_base_loopbreak(omq_transport_base(crowd.transport));
    }
    crowd.step++;
    omq_timer_at(crowd.timer, crowd.started + crowd.step * STEP);
}

static void report(void) {
    static const char *const names[] = {"replies", "late", "lost"};
    for (size_t i = 0; i < OMQ_COUNT(names); i++) {
        double sum = 0;
        for (size_t j = 0; j < crowd.count; j++)
            sum += figure(&crowd.clients[j], names[i]);
        bench_print(names[i], sum);
    }
    bench_print("published", (double)crowd.published);
    bench_print("delivered", (double)crowd.delivered);
    bench_print("gaps", (double)crowd.gaps);
}

static enum omq_err run_crowd(const struct omq_cli_args *args, struct omq_diag *diag) {
    struct rlimit files;
    enum omq_err err =
        omq_address_read(&crowd.address, omq_bytes_of(omq_cli_operand(args, 0)), diag);
    if (err != OMQ_OK)
        return err;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    crowd.count = bench_count(args, 2);
    crowd.last_step = INTERVAL_STEPS + bench_count(args, 3) * OMQ_SECOND / STEP;
    crowd.clients = omq_alloc(crowd.count, sizeof *crowd.clients);
    crowd.space = bench_space("", omq_rng_system());
    crowd.transport = bench_tcp(0);
    crowd.timer = omq_timer_new(omq_transport_base(crowd.transport), on_step,
                                omq_strdup(omq_cli_operand(args, 1)));
    crowd.started = omq_clock_utc();
    omq_timer_after(crowd.timer, 0);
    event_base_dispatch(omq_transport_base(crowd.transport));
    report();
    return OMQ_OK;
}

const struct omq_cli_command bench_crowd = {
    "crowd",
    "ADDRESS DIR CLIENTS SECONDS",
    4,
    4,
    "run clients of a tcp network, and count their replies",
    .run = run_crowd,
};
