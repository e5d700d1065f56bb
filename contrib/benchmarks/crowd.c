/* Part of a crowd of gateways, in one process. Each has the gateway's own driver, with its link,
 * reader and page file. Gateway i is in space i mod SPACES, publishes a numbered event there every
 * ten seconds, and must get every member's events once and in order. */
#include "contrib/benchmarks/driver.h"

#include <event2/event.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/file.h"
#include "crypto/random.h"
#include "lab/sim/seeded.h"
#include "net/timer.h"
#include "proxy/network/mix.h"
#include "space/seal.h"
#include "space/selector.h"

#define PAYLOAD 100
#define STEP (100 * OMQ_MS)
#define INTERVAL_STEPS 100
#define FIRST_EVENT_STEP 200         /* by which every process has subscribed */
#define LAST_EVENTS (3 * OMQ_MINUTE) /* how long events that are under way may take, at the end */

struct client {
    size_t number;
    struct omq_space *space;
    struct omq_mix_networks networks; /* its own, so that it shares no link */
    struct omq_driver driver;
    struct omq_outbox outbox;
    uint64_t published, delivered;
    uint64_t *next; /* by member */
};

static struct {
    struct omq_transport *transport;
    struct omq_address address;
    const char *home;
    struct client *clients;
    size_t first, count, all, spaces;
    size_t events, step, last_step; /* the first is each gateway's */
    omq_time started;
    struct omq_timer *timer;
    struct omq_buf bytes;
    uint64_t misplaced, gaps;
} crowd;

static size_t members_of(const struct client *client) {
    return (crowd.all - 1 - client->number % crowd.spaces) / crowd.spaces + 1;
}

static void deliver(void *ctx, struct omq_cursor at, struct omq_bytes event) {
    struct client *client = ctx;
    struct omq_message message;
    (void)at;
    bench_check(omq_space_open(&message, &crowd.bytes, client->space, event));
    uint64_t *next = &client->next[omq_load_u64(message.payload.data) / crowd.spaces];
    uint64_t number = omq_load_u64(message.payload.data + sizeof number);
    client->delivered += number >= *next;
    crowd.misplaced += number < *next;
    *next = OMQ_MAX(*next, number + 1);
}

static void advanced(void *ctx, struct omq_cursor to) {
    (void)ctx, (void)to;
}

static void gap(void *ctx) {
    (void)ctx;
    crowd.gaps++;
}

static void start_client(struct client *client, size_t number) {
    struct omq_seeded seeded;
    char *dir = omq_format("%s/%zu", crowd.home, number);
    struct omq_driver_config config = {
        .transport = crowd.transport,
        .name = "crowd",
        .dir = dir,
        .outbox = &client->outbox,
        .listener = {.ctx = client, .deliver = deliver, .advanced = advanced, .gap = gap},
    };
    client->number = number;
    client->space = bench_space("", omq_seeded_rng(&seeded, number % crowd.spaces));
    client->next = omq_alloc(members_of(client), sizeof *client->next);
    memcpy(config.space, client->space->id, OMQ_ID_LEN);
    bench_check(omq_file_make_dir(dir, &bench_diag));
    client->driver =
        omq_mix_driver_start(&config, &(struct omq_mix_driver_config){.networks = &client->networks,
                                                                      .address = &crowd.address});
    struct omq_network *network = &client->driver.network;
    struct omq_feed_name feed = omq_space_feed(client->space, 0);
    network->follow(network->ctx, &feed, 1);
    bench_query(&crowd.bytes, client->space, "#", "");
    bench_check(
        network->subscribe(network->ctx, 1, omq_buf_view(&crowd.bytes), feed, 0, omq_clock_utc()));
    free(dir);
}

static double figure(const struct client *client, const char *name) {
    json_t *status = client->driver.status(client->driver.ctx);
    double value = json_number_value(json_object_get(status, name));
    json_decref(status);
    return value;
}

static void publish(struct client *client) {
    uint8_t payload[PAYLOAD] = {0};
    omq_store_u64(payload, client->number);
    omq_store_u64(payload + sizeof(uint64_t), client->published++);
    bench_seal(&crowd.bytes, client->space, "crowd", OMQ_BYTES(payload, sizeof payload),
               omq_rng_system());
    omq_outbox_add(&client->outbox, omq_alloc(1, sizeof(struct omq_outbox_entry)),
                   omq_buf_view(&crowd.bytes));
}

/* What it is owed, unless it has never been let in. */
static uint64_t owed(const struct client *client) {
    return figure(client, "replies") > 0 ? crowd.events * members_of(client) : 0;
}

static bool is_over(void) {
    size_t done = 0;
    while (done < crowd.count && crowd.clients[done].delivered >= owed(&crowd.clients[done]))
        done++;
    return done == crowd.count || crowd.step >= crowd.last_step + LAST_EVENTS / STEP;
}

/* Gateways arrive over the first ten seconds. A process that has slept makes up for its steps. */
static void on_step(void *ctx) {
    (void)ctx;
    for (size_t i = crowd.step % INTERVAL_STEPS; i < crowd.count; i += INTERVAL_STEPS) {
        if (crowd.step < INTERVAL_STEPS)
            start_client(&crowd.clients[i], crowd.first + i);
        else if (crowd.step >= FIRST_EVENT_STEP && crowd.step < crowd.last_step)
            publish(&crowd.clients[i]);
    }
    if (crowd.step >= crowd.last_step && crowd.step % 10 == 0 && is_over())
        event_base_loopbreak(omq_transport_base(crowd.transport));
    crowd.step++;
    omq_timer_at(crowd.timer, crowd.started + crowd.step * STEP);
}

static void report(void) {
    static const char *const names[] = {"replies", "late", "lost", "reads", "bad_pages"};
    uint64_t served = 0, expected = 0, delivered = 0;
    for (size_t i = 0; i < OMQ_COUNT(names); i++) {
        double sum = 0;
        for (size_t j = 0; j < crowd.count; j++)
            sum += figure(&crowd.clients[j], names[i]);
        bench_print(names[i], sum);
    }
    for (const struct client *c = crowd.clients; c < crowd.clients + crowd.count; c++) {
        served += owed(c) > 0;
        expected += owed(c);
        delivered += c->delivered;
    }
    bench_print("served", (double)served);
    bench_print("expected", (double)expected);
    bench_print("delivered", (double)delivered);
    bench_print("misplaced", (double)crowd.misplaced);
    bench_print("gaps", (double)crowd.gaps);
}

static enum omq_err run_crowd(const struct omq_cli_args *args, struct omq_diag *diag) {
    enum omq_err err =
        omq_address_read(&crowd.address, omq_bytes_of(omq_cli_operand(args, 0)), diag);
    if (err != OMQ_OK)
        return err;
    crowd.home = omq_cli_operand(args, 1);
    crowd.first = bench_count(args, 2) - 1;
    crowd.count = bench_count(args, 3) - crowd.first;
    crowd.all = bench_count(args, 4);
    crowd.spaces = bench_count(args, 5);
    crowd.events = bench_count(args, 6) * OMQ_SECOND / STEP / INTERVAL_STEPS;
    crowd.last_step = FIRST_EVENT_STEP + crowd.events * INTERVAL_STEPS;
    crowd.clients = omq_alloc(crowd.count, sizeof *crowd.clients);
    crowd.transport = bench_tcp(0);
    crowd.timer = omq_timer_new(omq_transport_base(crowd.transport), on_step, NULL);
    crowd.started = omq_clock_utc();
    omq_timer_after(crowd.timer, 0);
    event_base_dispatch(omq_transport_base(crowd.transport));
    report();
    return OMQ_OK;
}

const struct omq_cli_command bench_crowd = {
    "crowd",
    "ADDRESS DIR FIRST LAST ALL SPACES SECONDS",
    7,
    7,
    "run some gateways of a crowd on a tcp network, numbered from 1, and check their events",
    .run = run_crowd,
};
