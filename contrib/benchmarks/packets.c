/* The cost of packets: in a whole mix process, and on the worker threads alone. */
#include "contrib/benchmarks/driver.h"

#include <event2/event.h>

#include "base/clock.h"
#include "crypto/random.h"
#include "mix/directory/published.h"
#include "mix/identity.h"
#include "mix/relay/unwrap_pool.h"
#include "mixnet/io/link_listener.h"
#include "mixnet/io/uplink.h"
#include "net/listener.h"
#include "net/timer.h"

#define PACKET ((size_t)4096)
#define IN_FLIGHT 512
#define PATIENCE (2 * OMQ_MINUTE)

/* A hop does the same work whatever lies under its layer, so these have only the one. */
static uint8_t *wrap_packets(size_t count, uint32_t epoch, const uint8_t *key,
                             const uint8_t next[static OMQ_ID_LEN]) {
    uint8_t *packets = omq_alloc(count, PACKET);
    struct omq_path path = {epoch, 1, {{key, {OMQ_ROUTE_FORWARD}}}};
    memcpy(path.hops[0].route.next, next, OMQ_ID_LEN);
    for (size_t i = 0; i < count; i++) {
        path.hops[0].route.time = omq_rng_exponential(omq_rng_system(), OMQ_MS);
        bench_check(omq_sphinx_wrap(&omq_suite_standard, packets + i * PACKET, PACKET, &path,
                                    omq_rng_system()));
    }
    return packets;
}

/* Stands in for the first and the last mix of a cascade, and sends packets through the second. */
struct neighbours {
    struct event_base *base;
    struct omq_uplink *before;
    struct omq_link_listener *after;
    uint8_t *packets;
    size_t count, sent, arrived;
};

static void top_up(struct neighbours *n) {
    for (; n->sent < n->count && n->sent - n->arrived < IN_FLIGHT; n->sent++)
        OMQ_ASSERT(omq_uplink_send(n->before, OMQ_BYTES(n->packets + n->sent * PACKET, PACKET)));
}

static bool admit(void *ctx, const struct omq_peer *peer) {
    (void)ctx;
    return peer->kind == OMQ_PEER_NODE;
}

static void on_arrival(void *ctx, const struct omq_peer *from, struct omq_bytes packet) {
    struct neighbours *n = ctx;
    (void)from;
    OMQ_ASSERT(packet.len == PACKET);
    n->arrived++;
    top_up(n);
}

static void on_reply(void *ctx, struct omq_bytes packet) {
    (void)ctx;
    OMQ_ASSERT(packet.len == 0 && "no packet has a reply");
}

static void give_up(void *ctx) {
    const struct neighbours *n = ctx;
    bench_check(OMQ_FAIL(&bench_diag, OMQ_ERR_EXPIRED, "", "only %zu of %zu packets came through",
                         n->arrived, n->count));
}

static struct omq_identity identity_of(const char *testnet, const char *node) {
    struct omq_identity identity;
    char *dir = omq_format("%s/%s", testnet, node);
    bench_check(omq_identity_load(&identity, dir, &bench_diag));
    free(dir);
    return identity;
}

static const struct omq_directory *directory_of(const char *testnet) {
    static struct omq_published *published;
    uint8_t key[OMQ_SIGN_KEY_LEN];
    char *dir = omq_format("%s/directory", testnet);
    omq_sign_public(key, identity_of(testnet, "directory").seed);
    bench_check(omq_published_load(&published, dir, key, &bench_diag));
    OMQ_ASSERT(published);
    free(dir);
    return published->directory;
}

static void surround(struct neighbours *n, const char *testnet, const struct omq_node *mix,
                     const struct omq_node *last) {
    struct omq_transport *transport = bench_tcp();
    struct omq_endpoint endpoint;
    int fd = -1;
    n->base = omq_transport_base(transport);
    bench_check(omq_endpoint_parse(&endpoint, last->address, &bench_diag));
    bench_check(omq_listen(&fd, &endpoint, "", &bench_diag));
    n->after = omq_link_listener_new(
        transport, fd, identity_of(testnet, "mix3").seed,
        &(struct omq_link_listener_handler){.ctx = n, .admit = admit, .packet = on_arrival});
    n->before = omq_uplink_new(transport, identity_of(testnet, "mix1").seed, mix,
                               &(struct omq_uplink_handler){.ctx = n, .packet = on_reply});
    omq_timer_after(omq_timer_new(n->base, give_up, n), PATIENCE);
    while (omq_uplink_problem(n->before) || omq_link_listener_count(n->after, OMQ_PEER_NODE) == 0)
        event_base_loop(n->base, EVLOOP_ONCE);
}

static enum omq_err run_relay(const struct omq_cli_args *args, struct omq_diag *diag) {
    static struct neighbours n;
    const char *testnet = omq_cli_operand(args, 0);
    const struct omq_directory *directory = directory_of(testnet);
    const struct omq_plan *plan = directory->plans;
    const struct omq_node *mix = &directory->nodes[plan->cascades->mixes[1]];
    const struct omq_node *last = &directory->nodes[plan->cascades->mixes[2]];
    uint32_t epoch = omq_params_epoch_at(&plan->params, omq_clock_utc());
    clockid_t mix_cpu = 0;
    if (clock_getcpuclockid((pid_t)bench_count(args, 1), &mix_cpu) != 0)
        return OMQ_FAIL(diag, OMQ_ERR_USAGE, "", "no process has that id");
    n.count = bench_count(args, 2);
    n.packets = wrap_packets(n.count, epoch, omq_node_key(mix, epoch), last->id);
    surround(&n, testnet, mix, last);

    double start = bench_seconds(mix_cpu);
    top_up(&n);
    while (n.arrived < n.count)
        event_base_loop(n.base, EVLOOP_ONCE);
    bench_print("per_cpu_second", (double)n.count / (bench_seconds(mix_cpu) - start));
    return OMQ_OK;
}

static void on_opened(void *ctx, const struct omq_opened *packets, size_t count) {
    for (size_t i = 0; i < count; i++)
        bench_check(packets[i].err);
    *(size_t *)ctx += count;
}

static enum omq_err run_unwrap(const struct omq_cli_args *args, struct omq_diag *diag) {
    static const uint8_t nobody[OMQ_ID_LEN];
    struct event_base *base = omq_loop_new();
    struct omq_packet_keys keys = {0};
    uint8_t key[OMQ_KEM_LEN];
    size_t count = bench_count(args, 1);
    size_t opened = 0;
    (void)diag;
    struct omq_unwrap_pool *unwrap_pool = NULL;
    OMQ_ASSERT(omq_unwrap_pool_new(&unwrap_pool, base, bench_count(args, 0), on_opened, &opened,
                                   NULL) == OMQ_OK);
    omq_packet_keys_advance(&keys, OMQ_HOUR, 1, omq_rng_system());
    omq_unwrap_pool_set_keys(unwrap_pool, &keys, (struct omq_epochs){1, 1});
    omq_kem_public(key, keys.secrets[0]);
    uint8_t *packets = wrap_packets(IN_FLIGHT, 1, key, nobody);

    double start = bench_seconds(CLOCK_MONOTONIC);
    for (size_t sent = 0; opened < count; event_base_loop(base, EVLOOP_ONCE))
        for (; sent < count && sent - opened < IN_FLIGHT; sent++)
            OMQ_ASSERT(omq_unwrap_pool_add(unwrap_pool, &(struct omq_origin){OMQ_FROM_BEFORE},
                                           OMQ_BYTES(packets + sent % IN_FLIGHT * PACKET, PACKET)));
    bench_print("per_second", (double)count / (bench_seconds(CLOCK_MONOTONIC) - start));
    omq_unwrap_pool_free(unwrap_pool);
    event_base_free(base);
    free(packets);
    return OMQ_OK;
}

const struct omq_cli_command bench_relay = {
    "relay",
    "TESTNET PID PACKETS",
    3,
    3,
    "time mix2 of a test network, with mix1 and mix3 stopped",
    .run = run_relay,
};

const struct omq_cli_command bench_unwrap = {
    "unwrap", "WORKERS PACKETS", 2, 2, "time the worker threads", .run = run_unwrap,
};
