/* The fork attack adds a page to the topic's feed, with another event for each gateway, and learns
 * which of those an app acted on. Mixes 1 and 3 answer all reads themselves from then on, but need
 * mix 2's share of each.
 *
 * With `alter = bulletin` each gateway has a bulletin of its own. The attacker treats all links
 * alike otherwise, so if mix 2 refuses forks, all get the same one. With `alter = answer` they do
 * so anyway, and the entry XORs the difference between two pages into each answer. That spoils the
 * reads of every other page. */
#include <math.h>

#include "lab/attacks/forger.h"
#include "lab/attacks/reads.h"
#include "mixnet/pages/copy.h"

#define NEVER_SHOWN 1e-6 /* the likelihood that an app acts on an event that its link never had */

enum alter { BULLETIN, ANSWER };

struct settings {
    enum alter alter;
};

static const struct omq_config_key keys[] = {
    {"alter", OMQ_CONFIG_CHOICE, offsetof(struct settings, alter), "bulletin",
     "What differs between gateways: bulletin, or answer.",
     .choices = (const char *const[]){"bulletin", "answer", NULL}},
    {0},
};

struct fork {
    uint64_t event;
    struct omq_page_table *table;
};

struct state {
    struct omq_forger forger;
    struct omq_bulletin bulletin; /* with the last serial that was used */
    struct omq_catalogue catalogue;
    uint64_t tried; /* the serial of the last share in the trial round */
    bool takes_forks;
    struct fork *forks; /* by gateway */
};

/* A serial's remainder names its fork. */
static uint64_t next_serial(const struct omq_actor *actor, size_t fork) {
    struct state *s = actor->state;
    uint64_t forks = actor->gateways;
    return s->bulletin.serial = (s->bulletin.serial / forks + 1) * forks + fork;
}

static void sign(const struct omq_actor *actor, struct omq_buf *out, uint64_t serial) {
    struct omq_bulletin bulletin = ((const struct state *)actor->state)->bulletin;
    bulletin.serial = serial;
    omq_bulletin_write(out, actor->insider.suite, &bulletin, actor->insider.seed);
}

static void send_to_gateway(const struct omq_actor *actor, size_t g, enum omq_frame_type type,
                            struct omq_buf *body) {
    actor->insider.send(actor->insider.ctx, &(struct omq_transit){OMQ_MIX(0), OMQ_GATEWAY(g), true,
                                                                  omq_buf_view(body), type});
    omq_buf_free(body);
}

static void send_bulletin(const struct omq_actor *actor, size_t g, uint64_t serial) {
    const struct state *s = actor->state;
    struct omq_buf body = {0};
    sign(actor, &body, serial);
    OMQ_ASSERT(omq_changes_write(
        &body, omq_changes_room(&actor->design->params, omq_design_class(actor->design, g)),
        &s->catalogue, (struct omq_page_changes){.count_before = s->catalogue.count}));
    send_to_gateway(actor, g, OMQ_FRAME_BULLETIN, &body);
}

/* Adds the page after the bulletin's last, and gives its tag. */
static uint16_t add_page(struct omq_actor *actor, struct fork *fork) {
    const struct omq_bulletin *b = &((const struct state *)actor->state)->bulletin;
    const struct omq_suite *suite = actor->insider.suite;
    struct omq_buf sealed = {0}, data = {0};
    struct omq_event event;
    struct omq_row row;
    uint16_t tags[OMQ_PAGE_BLOCK];
    const uint8_t *space = actor->seal(actor->ctx, &sealed, fork->event);
    struct omq_page_entry entry = {OMQ_ENTRY_EVENT, b->head + 1, b->clock,
                                   omq_event_of_submission(omq_buf_view(&sealed))};
    OMQ_ASSERT(omq_event_parse(&event, entry.body) == OMQ_OK);
    struct omq_feed_key key = omq_feed_key_of(space, omq_event_feed(&event), NULL);
    omq_page_entry_write_head(&data, &entry);
    omq_buf_put(&data, entry.body.data, entry.body.len);
    omq_page_seal(row.page, suite,
                  &(struct omq_page){b->edition, b->count, 1, .data = omq_buf_view(&data)}, &key,
                  actor->insider.seed);
    omq_sha256(row.hash, OMQ_BYTES(row.page, OMQ_PAGE_LEN));
    omq_page_table_set(&fork->table, b->count % OMQ_TABLE_ROWS, b->count, &row);
    omq_feed_key_tags(tags, suite, &key, b->edition, b->count / OMQ_PAGE_BLOCK);
    omq_buf_free(&sealed);
    omq_buf_free(&data);
    return tags[b->count % OMQ_PAGE_BLOCK];
}

static void load(struct omq_actor *actor, uint64_t serial) {
    struct state *s = actor->state;
    struct omq_buf bulletin = {0};
    sign(actor, &bulletin, serial);
    omq_forger_load(&s->forger, actor, omq_buf_view(&bulletin), &s->catalogue,
                    s->forks[serial % actor->gateways].table);
    omq_buf_free(&bulletin);
}

/* Unless it forks, all get the first query's. */
static void ask(struct omq_actor *actor, omq_time round, bool forks) {
    const struct state *s = actor->state;
    const struct omq_seen_query *q = OMQ_ITEMS(struct omq_seen_query, s->forger.queries);
    uint64_t serial = 0;
    for (size_t left = OMQ_LENGTH(struct omq_seen_query, s->forger.queries); left-- > 0; q++) {
        if (q->order.unit.round != round)
            continue;
        if (serial == 0 || forks)
            load(actor, serial = next_serial(actor, q->order.ticket));
        omq_forger_ask(actor, q->order, serial);
    }
}

/* The first round whose shares mix 2 had not begun. It only shows whether forks are taken. */
static omq_time trial_round(const struct omq_actor *actor) {
    omq_time period = omq_params_period(&actor->design->params);
    return actor->from + (2 * actor->design->params.lead / period + 1) * period;
}

static void serve_round(void *ctx, void *data) {
    struct omq_actor *actor = ctx;
    const struct state *s = actor->state;
    omq_time now = actor->event_queue->now;
    (void)data;
    ask(actor, now,
        ((const struct settings *)actor->settings)->alter == BULLETIN &&
            (now == trial_round(actor) || s->takes_forks));
    if (now < actor->until)
        omq_event_queue_add(actor->event_queue, now + omq_params_period(&actor->design->params),
                            serve_round, actor, NULL, 0);
}

static void take_over(void *ctx, void *data) {
    struct omq_actor *actor = ctx;
    struct state *s = actor->state;
    struct omq_page_copy *copy = omq_page_copy_new(actor->insider.pages);
    const struct omq_page_view *view = omq_page_copy_latest(copy);
    uint16_t tag = 0;
    (void)data;
    if (view && view->bulletin.count < OMQ_TABLE_ROWS) {
        s->bulletin = view->bulletin;
        s->forks = omq_alloc(actor->gateways, sizeof *s->forks);
        for (size_t g = 0; g < actor->gateways; g++) {
            s->forks[g] = (struct fork){omq_rng_u64(actor->rng), omq_page_table_hold(view->recent)};
            tag = add_page(actor, &s->forks[g]);
        }
        omq_view_see(actor->view, &(struct omq_observation){
                                      actor->from, OMQ_SAW_PAGE, OMQ_PLACE_MATCHER,
                                      .name = s->bulletin.count, .value = actor->puzzle->token});
        omq_catalogue_reset(&s->catalogue, s->bulletin.edition, 0);
        for (uint64_t n = 0; n < s->bulletin.count; n++)
            omq_catalogue_set(&s->catalogue, n, omq_catalogue_at(omq_page_copy_catalogue(copy), n));
        omq_catalogue_set(&s->catalogue, s->bulletin.count++, (struct omq_listing){tag, 1});
        memcpy(s->bulletin.catalogue, omq_catalogue_hash(&s->catalogue), OMQ_HASH_LEN);
        s->bulletin.head++;
        s->forger.in_control = true;
        omq_event_queue_add(actor->event_queue, trial_round(actor), serve_round, actor, NULL, 0);
    }
    omq_page_copy_free(copy);
}

static void plan(struct omq_actor *actor) {
    omq_event_queue_add(actor->event_queue, actor->from, take_over, actor, NULL, 0);
}

/* Does what mix 3 and the entry would have done with the answer's table. */
static bool add_own_parts(const struct omq_actor *actor, const struct omq_seen_query *query,
                          struct omq_read_answer *answer, uint8_t *pages) {
    struct omq_page_table *table =
        ((const struct state *)actor->state)->forks[answer->serial % actor->gateways].table;
    const struct omq_suite *suite = actor->insider.suite;
    const struct omq_read_key *key = actor->insider.session(actor->insider.ctx, &query->order);
    uint8_t own[OMQ_UNIT_VECTORS_LEN] = {0}, hashes[OMQ_UNIT_READS][OMQ_HASH_LEN];
    struct omq_xor_scan scan = omq_page_table_scan(table);
    struct omq_buf bulletin = {0};
    struct omq_read_state state;
    if (!key)
        return false;
    omq_read_xor_vectors(own, suite, key, query->order.unit);
    for (size_t read = 0; read < OMQ_UNIT_READS; read++) {
        uint8_t *sum = pages + read * OMQ_PAGE_LEN;
        const uint8_t *vector = own + read * OMQ_VECTOR_LEN;
        omq_xor(own + read * OMQ_VECTOR_LEN, query->vectors + read * OMQ_VECTOR_LEN,
                OMQ_VECTOR_LEN);
        scan.count = 1;
        scan.vectors = &vector;
        scan.sums = &sum;
        suite->scan(&scan);
        omq_page_table_hash(hashes[read], table);
    }
    sign(actor, &bulletin, answer->serial);
    omq_sha256(state.bulletin, omq_buf_view(&bulletin));
    omq_sha256(state.tables, OMQ_BYTES(hashes, sizeof hashes));
    omq_read_xor_mask(pages, suite, key, query->order.unit, &state);
    memcpy(answer->tables, state.tables, sizeof answer->tables);
    omq_buf_free(&bulletin);
    return true;
}

/* A read of the added page then gives the other fork's. */
static void swap_page(const struct omq_actor *actor, size_t from, size_t to, uint8_t *pages) {
    const struct state *s = actor->state;
    uint64_t number = s->bulletin.count - 1;
    for (size_t read = 0; read < OMQ_UNIT_READS; read++) {
        uint8_t *page = pages + read * OMQ_PAGE_LEN;
        omq_xor(page, omq_page_table_get(s->forks[from].table, number, number)->page, OMQ_PAGE_LEN);
        omq_xor(page, omq_page_table_get(s->forks[to].table, number, number)->page, OMQ_PAGE_LEN);
    }
}

static void answer_query(struct omq_actor *actor, const struct omq_seen_query *query,
                         const struct omq_order *share) {
    const struct state *s = actor->state;
    size_t g = share->ticket, fork = share->serial % actor->gateways;
    uint8_t pages[OMQ_UNIT_PAGES_LEN];
    struct omq_read_answer answer = {share->unit.round, share->unit.index, share->serial,
                                     .pages = OMQ_BYTES(pages, sizeof pages)};
    struct omq_buf body = {0};
    memcpy(pages, share->pages.data, sizeof pages);
    if (!add_own_parts(actor, query, &answer, pages))
        return;
    if (((const struct settings *)actor->settings)->alter == ANSWER) {
        swap_page(actor, fork, g, pages);
        fork = g;
    }
    omq_catalogue_write(&body, &s->catalogue, 0);
    send_to_gateway(actor, g, OMQ_FRAME_CATALOGUE, &body);
    send_bulletin(actor, g, share->serial);
    omq_read_answer_write(&body, &answer);
    send_to_gateway(actor, g, OMQ_FRAME_ANSWER, &body);
    omq_view_add_shown(actor->view, g, s->forks[fork].event, actor->event_queue->now);
}

static void intercept(struct omq_actor *actor, const struct omq_transit *transit,
                      struct omq_fate *fate) {
    struct state *s = actor->state;
    struct omq_order share;
    if (!omq_forger_intercept(&s->forger, actor, transit, fate, &share) ||
        share.unit.round < trial_round(actor))
        return;
    if (share.unit.round == trial_round(actor)) {
        s->takes_forks |= s->tried && s->tried != share.serial;
        s->tried = share.serial;
        return;
    }
    const struct omq_seen_query *queries = OMQ_ITEMS(struct omq_seen_query, s->forger.queries);
    for (size_t i = OMQ_LENGTH(struct omq_seen_query, s->forger.queries); i-- > 0;) {
        const struct omq_order *order = &queries[i].order;
        if (order->ticket == share.ticket && order->unit.round == share.unit.round &&
            order->unit.index == share.unit.index) {
            answer_query(actor, &queries[i], &share);
            return;
        }
    }
}

static void finish(struct omq_actor *actor) {
    struct state *s = actor->state;
    for (size_t g = 0; s->forks && g < actor->gateways; g++)
        omq_page_table_release(s->forks[g].table);
    free(s->forks);
    omq_catalogue_free(&s->catalogue);
    omq_forger_clear(&s->forger);
}

static bool has_event(const struct omq_buf *mentions, uint64_t event) {
    for (size_t i = 0; i < OMQ_LENGTH(struct omq_mention, *mentions); i++)
        if (OMQ_ITEMS(struct omq_mention, *mentions)[i].event == event)
            return true;
    return false;
}

static void infer(const struct omq_view *view, const struct omq_puzzle *puzzle, double *logs) {
    const struct omq_mention *reactions = OMQ_ITEMS(struct omq_mention, view->reactions);
    for (size_t i = 0; i < OMQ_LENGTH(struct omq_mention, view->reactions); i++) {
        for (size_t g = 0; g < view->gateway_count && reactions[i].seconds <= puzzle->until; g++)
            logs[g] -= has_event(&view->gateways[g].shown, reactions[i].event) * log(NEVER_SHOWN);
    }
    omq_reads_find_follower(view, puzzle, logs);
}

const struct omq_attack omq_attack_fork = {
    .name = "fork",
    .summary = "The matcher and mixes 1 and 3 try to show each gateway an event of its own, and "
               "learn which one an app acted on.",
    .targets = 1U << OMQ_TARGET_SUBSCRIBER,
    .defaults = "[scenario]\nduration = 24s\n"
                "[adversary]\nactive = yes\nmember = yes\nreactions = yes\n",
    .section = "fork",
    .keys = keys,
    .settings_size = sizeof(struct settings),
    .analysis =
        &(const struct omq_analysis){.needs = OMQ_POWER_MATCHER | OMQ_POWER_MEMBER |
                                              OMQ_POWER_ACTIVE | OMQ_POWER_ENTRY | OMQ_POWER_EXIT,
                                     .on_reads = true,
                                     .state_size = sizeof(struct state),
                                     .plan = plan,
                                     .intercept = intercept,
                                     .finish = finish,
                                     .infer = infer},
};
