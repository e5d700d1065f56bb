/* All that reads cost the three mixes of a test network, in CPU seconds a round. This plays
 * the stopped matcher, which adds as many pages in each round as one may, and gateways that send
 * queries and no packets. Every page of every answer is checked. */
#include "contrib/benchmarks/driver.h"

#include <event2/event.h>
#include <stdio.h>

#include "base/clock.h"
#include "contrib/benchmarks/network.h"
#include "crypto/random.h"
#include "lab/sim/memory_store.h"
#include "mixnet/io/uplink.h"
#include "mixnet/packet/frame.h"
#include "mixnet/pages/leader.h"
#include "net/timer.h"

#define STEP (10 * OMQ_MS)
#define DIALS 2 /* in a step */
#define SERIALS 64
#define LAST_ROUNDS 5     /* in which the last answers come */
#define SETTLING_ROUNDS 8 /* of reads, before they are timed */
#define PATIENCE (5 * OMQ_MINUTE)

struct gateway {
    struct omq_uplink *uplink;
    bool up;
    uint32_t epoch; /* of `session` */
    struct omq_read_session session;
    struct omq_read_key keys[2][OMQ_MIX_LAYERS]; /* by the parity of the epoch */
};

static struct {
    const struct omq_directory *directory;
    const struct omq_params *params;
    struct omq_transport *transport;
    struct omq_timer *timer;
    clockid_t clocks[OMQ_CASCADE_LEN];

    struct omq_identity matcher;
    struct omq_link_listener *listener;
    struct omq_page_copy *copy;
    struct omq_leader *leader;
    struct omq_bulletin bulletin;
    struct {
        uint8_t hash[OMQ_HASH_LEN];
        struct omq_page_range pages;
    } bulletins[SERIALS];

    struct gateway *gateways;
    size_t count, dialled, up, catching_up, pages, rounds;
    omq_time started, step_at;
    omq_time first_order, first_timed; /* rounds, or 0 */
    double cpu[OMQ_CASCADE_LEN];
    uint64_t asked, answered; /* units of the timed rounds */
    struct omq_buf frame;
} run;

static const struct omq_suite *const suite = &omq_suite_standard;

static const struct omq_node *mix_at(size_t place) {
    return &run.directory->nodes[run.directory->plans->cascades->mixes[place]];
}

/* --- The matcher --- */

static void make_page(uint8_t page[static OMQ_PAGE_LEN], uint64_t number) {
    for (size_t at = 0; at < OMQ_PAGE_LEN; at += sizeof number)
        omq_store_u64(page + at, (number + 1) * 0x9e3779b97f4a7c15 * (at + 1));
    page[0] = 1;
}

static void lead(void) {
    struct omq_peer to = {OMQ_PEER_NODE};
    for (struct omq_bytes body; omq_leader_poll(run.leader, to.id, &body, omq_clock_elapsed());)
        omq_link_listener_send(run.listener, &to, OMQ_FRAME_PAGES, body);
}

static bool on_sync(void *ctx, const struct omq_peer *from, uint8_t type, struct omq_bytes body) {
    (void)ctx;
    OMQ_ASSERT(type == OMQ_FRAME_SYNC);
    omq_leader_take(run.leader, from->id, body, omq_clock_elapsed());
    lead();
    return true;
}

static void sign_bulletin(size_t added) {
    struct omq_catalogue *catalogue = omq_page_copy_catalogue(run.copy);
    struct omq_bulletin *b = &run.bulletin;
    uint8_t page[OMQ_PAGE_LEN];
    for (; added > 0; added--, b->count++) {
        make_page(page, b->count);
        omq_page_copy_put(run.copy, b->count, (uint16_t)b->count, page);
    }
    b->serial++;
    b->first = b->count - run.pages;
    omq_catalogue_trim(catalogue, b->first);
    memcpy(b->catalogue, omq_catalogue_hash(catalogue), sizeof b->catalogue);
    run.frame.len = 0;
    omq_bulletin_write(&run.frame, suite, b, run.matcher.seed);
    OMQ_ASSERT(omq_page_copy_commit(run.copy, omq_buf_view(&run.frame), omq_clock_elapsed()));
    omq_sha256(run.bulletins[b->serial % SERIALS].hash, omq_buf_view(&run.frame));
    run.bulletins[b->serial % SERIALS].pages = (struct omq_page_range){b->first, b->count};
    lead();
}

/* --- The gateways --- */

static size_t row_of(const struct gateway *g, struct omq_read_unit unit, size_t read) {
    return (7 * (size_t)(g - run.gateways) + unit.round / OMQ_MS + 131 * (size_t)unit.index +
            read) %
           OMQ_TABLE_ROWS;
}

static const struct omq_read_key *keys_of(const struct gateway *g, omq_time round) {
    return g->keys[omq_params_epoch_at(run.params, round) % 2];
}

static omq_time end_of_timing(void) {
    return run.first_timed + run.rounds * omq_params_period(run.params);
}

static bool is_timed(omq_time round) {
    return run.first_timed && round >= run.first_timed && round < end_of_timing();
}

static bool is_right(const uint8_t *page, size_t row, uint64_t table, struct omq_page_range pages) {
    uint64_t stripes = table == OMQ_RECENT_TABLE ? 1 : omq_read_stripes(pages);
    uint64_t span = stripes * OMQ_TABLE_ROWS, last = pages.count - 1;
    uint64_t number = last - (last - row * stripes - (stripes > 1 ? table : 0)) % span;
    uint8_t want[OMQ_PAGE_LEN] = {0};
    if (omq_read_row(&row, table, number, pages))
        make_page(want, number);
    return memcmp(page, want, sizeof want) == 0;
}

static bool on_frame(void *ctx, uint8_t type, struct omq_bytes body) {
    const struct gateway *g = ctx;
    uint8_t pages[OMQ_UNIT_READS * OMQ_PAGE_LEN];
    struct omq_read_answer answer;
    struct omq_read_state state;
    if (type != OMQ_FRAME_ANSWER)
        return true;
    OMQ_ASSERT(omq_read_answer_parse(&answer, body) == OMQ_OK);
    struct omq_read_unit unit = {answer.round, .index = answer.unit};
    struct omq_page_range range = run.bulletins[answer.serial % SERIALS].pages;
    memcpy(state.bulletin, run.bulletins[answer.serial % SERIALS].hash, sizeof state.bulletin);
    memcpy(state.tables, answer.tables, sizeof state.tables);
    memcpy(pages, answer.pages.data, sizeof pages);
    for (size_t i = 0; i < OMQ_MIX_LAYERS; i++)
        omq_read_xor_mask(pages, suite, &keys_of(g, unit.round)[i], unit, &state);
    bool right = true;
    for (size_t read = 0; read < OMQ_UNIT_READS; read++)
        right &= is_right(pages + read * OMQ_PAGE_LEN, row_of(g, unit, read),
                          omq_read_table(run.params, unit, read, range), range);
    run.answered += right && is_timed(unit.round);
    return true;
}

static void on_up(void *ctx, struct omq_bytes welcome, omq_time round_trip) {
    (void)welcome, (void)round_trip;
    ((struct gateway *)ctx)->up = true;
    run.up++;
}

static void on_down(void *ctx, bool no_room) {
    struct gateway *g = ctx;
    (void)no_room;
    run.up -= g->up;
    g->up = false;
}

/* Each has the catalogue but for its end, as after a short sleep. */
static void dial(struct gateway *g) {
    uint64_t from = run.bulletin.count - run.bulletin.count % OMQ_PAGE_BLOCK;
    run.frame.len = 0;
    omq_buf_u8(&run.frame, OMQ_CLASS_FULL);
    omq_buf_u64(&run.frame, run.bulletin.edition);
    omq_buf_u64(&run.frame, from);
    g->uplink = omq_uplink_new(run.transport, mix_at(0), omq_buf_view(&run.frame),
                               &(struct omq_uplink_handler){g, on_up, on_frame, on_down});
}

static void renew_session(struct gateway *g, omq_time round) {
    uint32_t epoch = omq_params_epoch_at(run.params, round);
    for (size_t i = 0; epoch != g->epoch && i < OMQ_MIX_LAYERS; i++)
        bench_check(omq_kem_encaps(g->keys[epoch % 2][i].shared, g->session.ciphertexts[i],
                                   omq_node_key(mix_at(i + 1), epoch), omq_rng_system()));
    g->epoch = epoch;
}

static void send_queries(struct gateway *g, omq_time round) {
    omq_time notice = omq_read_notice(run.params, OMQ_CLASS_FULL);
    unsigned units = omq_read_units(run.params) +
                     ((size_t)(g - run.gateways) < run.catching_up ? OMQ_EXTRA_UNITS : 0);
    renew_session(g, round + notice);
    for (struct omq_read_unit unit = {round}; unit.index < units; unit.index++) {
        uint8_t vectors[OMQ_UNIT_READS * OMQ_VECTOR_LEN] = {0};
        for (size_t read = 0; read < OMQ_UNIT_READS; read++)
            vectors[read * OMQ_VECTOR_LEN + row_of(g, unit, read) / 8] =
                (uint8_t)(1 << row_of(g, unit, read) % 8);
        for (size_t i = 0; i < OMQ_MIX_LAYERS; i++)
            omq_read_xor_vectors(vectors, suite, &keys_of(g, round)[i], unit);
        run.frame.len = 0;
        omq_read_query_write(&run.frame,
                             &(struct omq_read_query){round, unit.index, units, g->session,
                                                      OMQ_BYTES(vectors, sizeof vectors)});
        if (g->up)
            omq_uplink_send(g->uplink, 0, 0,
                            (struct omq_link_frame){OMQ_FRAME_QUERY, omq_buf_view(&run.frame)});
        run.asked += is_timed(round);
    }
}

/* --- The run --- */

/* The caller closes our input once the mixes have every page. */
static void on_input(evutil_socket_t fd, short what, void *ctx) {
    (void)fd, (void)what, (void)ctx;
    run.started = omq_clock_utc();
}

static void begin_round(omq_time round) {
    omq_time period = omq_params_period(run.params);
    sign_bulletin(omq_changes_per_round(run.params));
    if (!run.first_order && run.up == run.count) {
        run.first_order = round;
        run.first_timed =
            round + omq_read_notice(run.params, OMQ_CLASS_FULL) + SETTLING_ROUNDS * period;
    }
    if (!run.first_order && run.started && omq_clock_utc() > run.started + PATIENCE)
        bench_check(OMQ_FAIL(&bench_diag, OMQ_ERR_EXPIRED, "", "only %zu links came up", run.up));
    for (size_t i = 0; run.first_timed && i < OMQ_CASCADE_LEN; i++)
        if (round == run.first_timed || round == end_of_timing())
            run.cpu[i] = bench_seconds(run.clocks[i]) - run.cpu[i];
    if (run.first_timed && round >= end_of_timing() + LAST_ROUNDS * period)
        event_base_loopbreak(omq_transport_base(run.transport));
}

static void on_step(void *ctx) {
    omq_time period = omq_params_period(run.params), at = run.step_at + run.params->lead;
    size_t step = at % period / STEP;
    size_t spread = period / 2 / STEP; /* of the queries, as by dither and jitter */
    (void)ctx;
    if (step == 0)
        begin_round(at);
    for (size_t i = 0; run.started && i < DIALS && run.dialled < run.count; i++)
        dial(&run.gateways[run.dialled++]);
    for (size_t i = step; run.first_order && step < spread && i < run.count; i += spread)
        send_queries(&run.gateways[i], at - at % period);
    omq_timer_at(run.timer, run.step_at += STEP);
}

static enum omq_err run_reads(const struct omq_cli_args *args, struct omq_diag *diag) {
    const char *testnet = omq_cli_operand(args, 0);
    for (size_t i = 0; i < OMQ_CASCADE_LEN; i++)
        if (clock_getcpuclockid((pid_t)bench_count(args, 1 + i), &run.clocks[i]) != 0)
            return OMQ_FAIL(diag, OMQ_ERR_USAGE, "", "no process has that id");
    run.count = bench_count(args, 4);
    run.pages = bench_count(args, 5);
    run.rounds = bench_count(args, 6);
    run.catching_up = omq_cli_operand(args, 7) ? bench_count(args, 7) : 0;
    run.gateways = omq_alloc(run.count, sizeof *run.gateways);
    run.directory = bench_directory(testnet);
    run.params = &run.directory->plans->params;
    run.transport = bench_tcp(0);
    run.matcher = bench_identity(testnet, "matcher1");
    run.listener = bench_listen(
        run.transport, run.directory->nodes[run.directory->plans->cascades->matchers[0]].address,
        run.matcher.seed, (struct omq_link_listener_handler){.frame = on_sync});
    run.copy = omq_page_copy_new(omq_memory_store_new());
    run.leader = omq_leader_new(run.copy);
    run.bulletin = (struct omq_bulletin){.edition = 1, .log = 1};
    omq_page_copy_reset(run.copy, run.bulletin.edition);
    sign_bulletin(run.pages);

    struct event_base *base = omq_transport_base(run.transport);
    OMQ_ASSERT(event_base_once(base, fileno(stdin), EV_READ, on_input, NULL, NULL) == 0);
    run.timer = omq_timer_new(base, on_step, NULL);
    run.step_at = omq_clock_utc() / STEP * STEP;
    omq_timer_soon(run.timer);
    event_base_dispatch(base);
    for (size_t i = 0; i < OMQ_CASCADE_LEN; i++)
        bench_print((const char *[]){"mix1", "mix2", "mix3"}[i], run.cpu[i] / (double)run.rounds);
    bench_print("asked", (double)run.asked);
    bench_print("answered", (double)run.answered);
    return OMQ_OK;
}

const struct omq_cli_command bench_reads = {
    "reads",
    "TESTNET PID1 PID2 PID3 GATEWAYS PAGES ROUNDS [CATCHING_UP]",
    7,
    8,
    "time the mixes of a test network as they serve reads, with matcher1 stopped",
    .run = run_reads,
};
