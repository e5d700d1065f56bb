/* Proofs of the overlay key, on a virtual clock. Keys, the rekeyer and the tree are models. */

#include "tests/support/unit.h"
#include "tree/auth/auth_cell.h"
#include "tree/frame.h"

#define CELL 512
#define STEP (10 * OMQ_MS)
#define TIMEOUT (20 * OMQ_SECOND)
#define TICK (500 * OMQ_MS)
#define MAX_ENDS 128
#define MAX_NODES 4
#define MAX_SUBMISSIONS 8

struct node {
    struct omq_auth *auth;
    struct omq_network_listener listener;
    uint32_t in_force, held; /* a bit for each generation */
    bool has_box;            /* records bring it their keys */
    bool is_owner, subscribed;
    struct omq_buf stored;
    struct omq_outbox outbox;
    uint8_t submitted[MAX_SUBMISSIONS]; /* the first byte of each one's id */
    uint64_t queued, awaited;
    size_t delivered[OMQ_AUTH_ANSWER + 1];
};

/* One end of a link. Without a peer, the test speaks for the other. */
struct end {
    struct node *node;
    struct end *peer;
    struct omq_auth_link *link;
    struct omq_buf sent; /* cells that the peer has yet to get */
    size_t cells;
    omq_time last_cell;
    bool admitted, stalled, held;
    struct omq_diag why;
};

static struct node nodes[MAX_NODES];
static struct end ends[MAX_ENDS];
static size_t node_count, end_count;
static omq_time now;
static enum omq_pace pace;

/* --- Models. The body of an event says what it is, in place of a seal. --- */

static struct omq_bytes event_of(uint8_t kind, uint64_t number, size_t padding) {
    static struct omq_buf bytes;
    static uint8_t count;
    struct omq_event event = {.generation = kind == OMQ_AUTH_OTHER ? (uint32_t)number : 0,
                              .id = {++count}};
    bytes.len = 0;
    omq_event_write_header(&bytes, &event, (uint64_t[]){1}, 1);
    omq_buf_u8(&bytes, kind);
    omq_buf_u64(&bytes, number);
    omq_buf_extend(&bytes, padding);
    return omq_buf_view(&bytes);
}

static struct omq_auth_control inspect(void *ctx, const struct omq_event *event) {
    struct omq_reader r = omq_reader_of(event->body);
    uint8_t kind = omq_reader_u8(&r);
    uint64_t number = omq_reader_u64(&r);
    (void)ctx;
    return (struct omq_auth_control){kind <= OMQ_AUTH_ANSWER ? kind : OMQ_AUTH_OTHER,
                                     (uint32_t)number, .token = number};
}

static uint32_t in_force(void *ctx) {
    return ((struct node *)ctx)->in_force;
}

static bool key(void *ctx, uint32_t generation, uint8_t out[static OMQ_KEY_LEN]) {
    memset(out, (int)generation, OMQ_KEY_LEN);
    return generation < 32 && ((struct node *)ctx)->held >> generation & 1;
}

static void query_answers(void *ctx, struct omq_buf *query) {
    (void)ctx;
    omq_query_begin(query, (uint8_t[OMQ_KEY_LEN]){0});
}

static uint64_t awaited_answer(void *ctx) {
    return ((struct node *)ctx)->awaited;
}

static void announce(void *ctx, uint32_t generation, struct omq_buf *out) {
    struct omq_bytes record = event_of(OMQ_AUTH_RECORD, generation, 0);
    (void)ctx;
    omq_buf_put(out, record.data, record.len);
}

static void enter(struct node *n, uint32_t generation) {
    n->in_force = generation;
    n->held |= 1U << generation;
}

static uint8_t number_of(struct omq_bytes bytes) {
    struct omq_event event;
    assert_ok(omq_event_parse(&event, bytes));
    return event.id[0];
}

static void submit(struct node *n, struct omq_bytes event) {
    assert_true(n->queued < MAX_SUBMISSIONS);
    n->submitted[n->queued++] = number_of(event);
    omq_outbox_put(&n->outbox, OMQ_OUTBOX_CONTROL, event);
}

static bool holds(const struct omq_deque *items, uint8_t number) {
    for (size_t i = 0; i < items->len; i++)
        if (number_of(((struct omq_in_flight *)omq_deque_at(items, i))->submission) == number)
            return true;
    return false;
}

/* How many of the rekeyer's submissions, from the first, have left the outbox for good. */
static size_t committed(const struct node *n) {
    size_t count = 0;
    while (count < n->queued && !holds(&n->outbox.in_flight, n->submitted[count]) &&
           !holds(&n->outbox.queues[OMQ_OUTBOX_URGENT].items, n->submitted[count]) &&
           !holds(&n->outbox.queues[OMQ_OUTBOX_CONTROL].items, n->submitted[count]))
        count++;
    return count;
}

static void deliver(void *ctx, struct omq_cursor at, struct omq_bytes bytes) {
    struct node *n = ctx;
    struct omq_event event;
    (void)at;
    assert_ok(omq_event_parse(&event, bytes));
    struct omq_auth_control control = inspect(n, &event);
    n->delivered[control.kind]++;
    if (control.kind == OMQ_AUTH_RECORD && n->has_box && control.generation > n->in_force)
        enter(n, control.generation);
    if (control.kind == OMQ_AUTH_ASK && n->is_owner)
        submit(n, event_of(OMQ_AUTH_ANSWER, control.generation, 0));
}

static enum omq_err subscribe(void *ctx, uint64_t id, struct omq_bytes query,
                              struct omq_feed_name feed, omq_time since, omq_time at) {
    (void)feed;
    (void)id, (void)query, (void)since, (void)at;
    ((struct node *)ctx)->subscribed = true;
    return OMQ_OK;
}

static void unsubscribe(void *ctx, uint64_t id) {
    (void)id;
    ((struct node *)ctx)->subscribed = false;
}

static void on_send(void *ctx, struct omq_bytes cell) {
    struct end *e = ctx;
    assert_int_equal(cell.len, CELL);
    assert_true(!e->admitted || e->held);
    omq_buf_put(&e->sent, cell.data, cell.len);
    e->cells++;
    e->last_cell = now;
}

static bool on_admit(void *ctx) {
    struct end *e = ctx;
    return e->admitted = e->held = true;
}

static void on_stall(void *ctx) {
    ((struct end *)ctx)->stalled = true;
}

static void on_hold(void *ctx, bool held) {
    ((struct end *)ctx)->held = held;
}

static void on_close(void *ctx, const struct omq_diag *why) {
    struct end *e = ctx;
    e->link = NULL;
    e->why = why ? *why : e->why;
}

static void on_store(void *ctx, struct omq_bytes record) {
    struct node *n = ctx;
    n->stored.len = 0;
    omq_buf_put(&n->stored, record.data, record.len);
}

/* --- The bench --- */

static void boot(struct node *n) {
    struct omq_auth_config config = {
        .settings = {.pace = pace, .rate = 2, .cell = CELL, .timeout = TIMEOUT},
        .keys = {.ctx = n,
                 .is_owner = n->is_owner,
                 .in_force = in_force,
                 .key = key,
                 .inspect = inspect,
                 .query_answers = query_answers,
                 .awaited_answer = awaited_answer,
                 .announce = announce},
        .host = {.send = on_send,
                 .admit = on_admit,
                 .stall = on_stall,
                 .hold = on_hold,
                 .close = on_close,
                 .store = on_store,
                 .ctx = n},
        .outbox = &n->outbox,
        .rekey = {.ctx = n, .deliver = deliver},
        .record = omq_buf_view(&n->stored),
    };
    omq_auth_free(n->auth);
    n->auth = omq_auth_new(&config);
    n->listener = omq_auth_listener(n->auth);
    omq_auth_start(n->auth, (struct omq_network){
                                .ctx = n, .subscribe = subscribe, .unsubscribe = unsubscribe});
}

enum role { BOXLESS, BOXED, OWNER };

static struct node *add_node(uint32_t generation, enum role role) {
    struct node *n = &nodes[node_count++];
    *n = (struct node){.has_box = role != BOXLESS, .is_owner = role == OWNER};
    enter(n, generation);
    boot(n);
    return n;
}

static struct end *add_end(struct node *n, bool dialled, uint8_t session) {
    assert_true(end_count < MAX_ENDS);
    struct end *e = &ends[end_count++];
    *e = (struct end){n};
    e->link = omq_auth_add(n->auth, e, dialled, (uint8_t[OMQ_AUTH_BINDING_LEN]){session}, now);
    return e;
}

static struct end *dial(struct node *from, struct node *to) {
    uint8_t session = (uint8_t)end_count;
    struct end *e = add_end(from, true, session);
    e->peer = add_end(to, false, session);
    e->peer->peer = e;
    return e;
}

static void carry(struct end *e) {
    if (!e->peer)
        return;
    for (size_t at = 0; at < e->sent.len && e->peer->link; at += CELL)
        omq_auth_receive(e->peer->node->auth, e->peer->link, OMQ_BYTES(e->sent.data + at, CELL),
                         now);
    e->sent.len = 0;
    if (!e->link) {
        omq_auth_remove(e->peer->node->auth, e->peer->link);
        e->peer->link = NULL;
    }
}

/* A deadline that has passed after work would make the gateway spin. */
static void run(omq_time span) {
    for (omq_time end = now + span; now < end; now += STEP) {
        for (size_t i = 0; i < node_count; i++) {
            omq_auth_work(nodes[i].auth, now);
            assert_true(omq_auth_deadline(nodes[i].auth) > now);
        }
        for (size_t i = 0; i < end_count; i++)
            carry(&ends[i]);
    }
}

static bool is_open(const struct end *e) {
    return e->link && e->admitted && !e->held;
}

static void from_tree(struct node *n, struct omq_bytes event) {
    n->listener.deliver(n->listener.ctx, (struct omq_cursor){1, 1}, event);
}

/* Has the tree take the next submission, which must be of this kind. Returns how many are then in
 * flight, or 0 if there was none. */
static uint64_t to_tree(struct node *n, uint8_t kind) {
    const struct omq_in_flight *sent = omq_outbox_take(&n->outbox);
    struct omq_event event;
    if (!sent)
        return 0;
    assert_ok(omq_event_parse(&event, sent->submission));
    assert_int_equal(inspect(n, &event).kind, kind);
    return n->outbox.in_flight.len;
}

static void say(struct end *e, struct omq_auth_cell cell) {
    struct omq_buf bytes = {0};
    omq_auth_cell_write(&bytes, &cell, CELL);
    omq_auth_receive(e->node->auth, e->link, omq_buf_view(&bytes), now);
    omq_buf_free(&bytes);
}

static void say_message(struct end *e, uint8_t kind, struct omq_bytes message) {
    for (struct omq_reader r = omq_reader_of(message); r.left > 0;) {
        struct omq_auth_cell cell = {{.demanded = 2}, kind, message.len, message.len - r.left};
        cell.fragment = omq_reader_take(&r, OMQ_MIN(r.left, CELL - OMQ_AUTH_CELL_HEADER));
        say(e, cell);
    }
}

static void say_ask(struct end *e, uint32_t token, size_t padding) {
    struct omq_buf message = {0};
    struct omq_bytes ask = event_of(OMQ_AUTH_ASK, token, padding);
    omq_buf_u64(&message, token);
    omq_buf_put(&message, ask.data, ask.len);
    say_message(e, OMQ_AUTH_ASK, omq_buf_view(&message));
    omq_buf_free(&message);
}

static struct omq_auth_cell last_said(const struct end *e) {
    struct omq_auth_cell cell;
    assert_true(e->sent.len >= CELL);
    assert_ok(omq_auth_cell_parse(&cell, OMQ_BYTES(e->sent.data + e->sent.len - CELL, CELL)));
    return cell;
}

static int setup(void **state) {
    (void)state;
    now = OMQ_HOUR;
    pace = OMQ_PACE_EAGER;
    node_count = end_count = 0;
    return 0;
}

static int teardown(void **state) {
    (void)state;
    for (size_t i = 0; i < end_count; i++) {
        omq_auth_remove(ends[i].node->auth, ends[i].link);
        omq_buf_free(&ends[i].sent);
    }
    for (size_t i = 0; i < node_count; i++) {
        omq_auth_free(nodes[i].auth);
        omq_buf_free(&nodes[i].stored);
        omq_outbox_clear(&nodes[i].outbox);
    }
    return 0;
}

/* --- Proofs --- */

static void only_the_key_in_force_admits(void **state) {
    struct node *a = add_node(3, BOXED), *b = add_node(3, BOXED), *old = add_node(2, BOXLESS);
    (void)state;
    a->held |= 1U << 2;
    struct end *good = dial(a, b), *in = dial(old, a), *out = dial(a, old);
    run(OMQ_SECOND);
    assert_true(is_open(good) && is_open(good->peer));
    assert_false(in->admitted || in->peer->admitted || out->admitted || out->peer->admitted);
    assert_int_equal(omq_auth_status(a->auth).guests, 2);
}

static void a_proof_holds_for_one_session_and_one_direction(void **state) {
    struct node *a = add_node(2, BOXED), *b = add_node(2, BOXED);
    struct end *source = add_end(a, true, 1), *elsewhere = add_end(b, false, 2);
    struct end *there = add_end(b, false, 1);
    (void)state;
    run(STEP);
    struct omq_auth_cell proof = last_said(source);
    say(there, proof);
    say(elsewhere, proof);
    say(source, proof);
    run(STEP);
    assert_true(is_open(there));
    assert_false(elsewhere->admitted || elsewhere->link || source->admitted || source->link);
    assert_contains(elsewhere->why.cause, "other keys");
}

static void a_claim_or_a_false_record_changes_nothing(void **state) {
    struct node *owner = add_node(1, OWNER), *member = add_node(1, BOXED);
    struct end *link = dial(owner, member), *guest = add_end(owner, false, 9);
    (void)state;
    owner->held |= 1U << 2; /* not yet announced */
    say(guest, (struct omq_auth_cell){{.demanded = 2}});
    say_message(guest, OMQ_AUTH_RECORD, event_of(OMQ_AUTH_ANSWER + 1, 2, 0));
    say_message(guest, OMQ_AUTH_RECORD, event_of(OMQ_AUTH_ASK, 2, 0));
    say_message(guest, OMQ_AUTH_ANSWER, event_of(OMQ_AUTH_OTHER, 1, 0));
    run(2 * OMQ_AUTH_OWNER_GRACE);
    assert_true(is_open(link));
    assert_int_equal(omq_auth_status(owner->auth).generation, 1);
    assert_int_equal(last_said(guest).statement.generation, 1);
    assert_memory_equal(owner->delivered, (size_t[OMQ_AUTH_ANSWER + 1]){0},
                        sizeof owner->delivered);
}

static void a_newer_grant_links_to_the_owner_before_it_is_announced(void **state) {
    struct node *owner = add_node(1, OWNER), *other = add_node(1, BOXED);
    struct node *newcomer = add_node(2, BOXED);
    struct end *link = dial(newcomer, owner), *early = dial(newcomer, other);
    (void)state;
    owner->held |= 1U << 2;
    run(OMQ_SECOND);
    assert_true(is_open(link) && is_open(link->peer));
    assert_false(early->admitted);
    from_tree(other, event_of(OMQ_AUTH_RECORD, 2, 0));
    run(OMQ_SECOND);
    assert_true(is_open(early) && is_open(early->peer));
}

/* --- Rotations --- */

static void a_record_holds_every_link_at_once(void **state) {
    struct node *a = add_node(1, BOXED), *stays = add_node(1, BOXED);
    struct end *kept = dial(a, stays), *lost = dial(a, add_node(1, BOXLESS));
    (void)state;
    run(OMQ_SECOND);
    from_tree(a, event_of(OMQ_AUTH_RECORD, 2, 100 * OMQ_KIB));
    assert_true(kept->held && lost->held);
    for (int i = 0; i < 100; i++) {
        run(STEP);
        assert_false(is_open(lost));
    }
    assert_true(is_open(kept) && is_open(kept->peer));
    assert_int_equal(stays->in_force, 2);
    assert_null(lost->link);
}

/* limit: Tree: A neighbour that has not proved */
static void a_neighbour_that_ignores_the_record_is_cut_off(void **state) {
    struct node *a = add_node(1, BOXED);
    struct end *link = dial(a, add_node(1, BOXLESS));
    (void)state;
    run(OMQ_SECOND);
    struct end *deaf = link->peer;
    link->peer = deaf->peer = NULL;
    from_tree(a, event_of(OMQ_AUTH_RECORD, 2, 0));
    for (omq_time end = now + TIMEOUT - OMQ_SECOND; now < end; run(OMQ_SECOND)) {
        assert_true(link->link && link->held);
        say(link, (struct omq_auth_cell){{.demanded = 2, .generation = 0}});
    }
    run(OMQ_SECOND + STEP);
    assert_null(link->link);
}

static void under_steady_a_held_link_keeps_its_ticks(void **state) {
    (void)state;
    pace = OMQ_PACE_STEADY;
    struct node *a = add_node(1, BOXED);
    struct end *link = dial(a, add_node(1, BOXED));
    run(2 * OMQ_SECOND);
    omq_time tick = now;
    omq_auth_note_sent(link->link, tick);
    omq_auth_note_sent(link->peer->link, tick);
    run(TICK / 5);
    size_t cells = link->cells;
    from_tree(a, event_of(OMQ_AUTH_RECORD, 2, 5 * CELL));
    while (link->held) {
        run(STEP);
        if (link->cells > cells) {
            assert_int_equal(link->cells, ++cells);
            assert_int_equal(link->last_cell, tick += TICK);
        }
    }
    assert_int_equal(now - STEP, tick + TICK);
    assert_int_equal(link->peer->node->in_force, 2);
}

static void the_owner_does_not_lead_the_change(void **state) {
    struct node *owner = add_node(1, OWNER), *member = add_node(1, BOXED);
    struct end *link = dial(owner, member);
    (void)state;
    run(OMQ_SECOND);
    size_t cells = link->cells;
    enter(owner, 2);
    submit(owner, event_of(OMQ_AUTH_RECORD, 2, 0));
    assert_true(to_tree(owner, OMQ_AUTH_RECORD));
    run(OMQ_AUTH_OWNER_GRACE / 2);
    assert_true(is_open(link) && link->cells == cells);
    from_tree(member, event_of(OMQ_AUTH_RECORD, 2, 0));
    run(5 * STEP);
    assert_true(is_open(link) && omq_auth_status(owner->auth).generation == 2);

    /* This time its first hop drops the record. */
    enter(owner, 3);
    run(OMQ_AUTH_OWNER_GRACE - STEP);
    assert_int_equal(member->in_force, 2);
    run(10 * STEP);
    assert_true(is_open(link) && member->in_force == 3);
}

static void the_record_outlasts_a_restart(void **state) {
    struct node *waiting = add_node(1, BOXLESS), *late = add_node(1, BOXED);
    (void)state;
    from_tree(waiting, event_of(OMQ_AUTH_RECORD, 3, 0));
    from_tree(waiting, event_of(OMQ_AUTH_RECORD, 2, 0));
    boot(waiting);
    struct end *link = dial(late, waiting);
    run(OMQ_SECOND);
    assert_int_equal(waiting->delivered[OMQ_AUTH_RECORD], 3);
    assert_int_equal(late->in_force, 3);
    assert_false(link->admitted || link->peer->admitted);
}

static void a_record_that_the_rekey_ignored_is_shown_again(void **state) {
    struct node *lapsed = add_node(1, BOXLESS);
    (void)state;
    from_tree(lapsed, event_of(OMQ_AUTH_RECORD, 2, 0));
    run(OMQ_MINUTE);
    assert_false(omq_auth_status(lapsed->auth).has_key);
    lapsed->has_box = true;
    run(11 * OMQ_SECOND);
    assert_true(omq_auth_status(lapsed->auth).has_key);
}

/* --- Guests --- */

/* Has a node's rekeyer ask, and returns the token of its answer. */
static uint64_t start_asking(struct node *n) {
    submit(n, event_of(OMQ_AUTH_ASK, 0, 3 * CELL));
    return n->awaited = 1000 + n->queued;
}

static void a_guest_asks_through_a_member(void **state) {
    struct node *host = add_node(1, BOXED), *guest = add_node(1, BOXLESS);
    (void)state;
    submit(guest, event_of(OMQ_AUTH_OTHER, 1, 0));
    uint64_t unconfirmed = to_tree(guest, OMQ_AUTH_OTHER);
    from_tree(host, event_of(OMQ_AUTH_RECORD, 2, 0));
    struct end *link = dial(guest, host);
    run(OMQ_SECOND);
    uint64_t token = start_asking(guest);
    run(OMQ_SECOND);
    assert_false(to_tree(guest, OMQ_AUTH_ASK));
    assert_int_equal(committed(guest), 0);

    submit(host, event_of(OMQ_AUTH_OTHER, 2, 0));
    uint64_t ask = to_tree(host, OMQ_AUTH_ASK), own = to_tree(host, OMQ_AUTH_OTHER);
    assert_true(host->subscribed && ask && own > ask);
    omq_outbox_commit(&host->outbox, ask, (struct omq_cursor){0});
    assert_int_equal(committed(host), 0);
    omq_outbox_commit(&host->outbox, own - ask, (struct omq_cursor){0});
    assert_int_equal(committed(host), 1);

    size_t cells = link->peer->cells;
    from_tree(host, event_of(OMQ_AUTH_ANSWER, token + 1, 0));
    from_tree(host, event_of(OMQ_AUTH_OTHER, 2, 0));
    run(2 * OMQ_SECOND);
    assert_int_equal(link->peer->cells, cells);
    from_tree(host, event_of(OMQ_AUTH_ANSWER, token, 0));
    run(OMQ_SECOND);
    assert_int_equal(guest->delivered[OMQ_AUTH_ANSWER], 1);
    assert_false(link->admitted);

    enter(guest, 2);
    omq_outbox_commit(&guest->outbox, unconfirmed, (struct omq_cursor){0});
    run(OMQ_SECOND);
    assert_true(is_open(link) && is_open(link->peer));
    assert_false(host->subscribed);
    assert_int_equal(committed(guest), 2);
}

static void an_owner_with_no_link_answers_after_the_usual_time(void **state) {
    struct node *owner = add_node(2, OWNER);
    struct end *guest = add_end(owner, false, 1);
    (void)state;
    run(STEP);
    submit(owner, event_of(OMQ_AUTH_OTHER, 2, 0));
    say_ask(guest, 7, 0);
    run(OMQ_SECOND);
    assert_int_equal(last_said(guest).kind, OMQ_AUTH_OTHER);
    run(STEP);
    assert_int_equal(last_said(guest).kind, OMQ_AUTH_ANSWER);
    assert_true(to_tree(owner, OMQ_AUTH_ASK) && to_tree(owner, OMQ_AUTH_OTHER) &&
                to_tree(owner, OMQ_AUTH_ANSWER));
}

static void a_dial_to_a_member_that_was_shut_out_fails(void **state) {
    struct node *a = add_node(1, BOXED), *refused = add_node(1, BOXLESS);
    struct node *waiting = add_node(1, BOXLESS);
    (void)state;
    from_tree(a, event_of(OMQ_AUTH_RECORD, 2, 0));
    uint64_t token = start_asking(waiting);
    struct end *idle = dial(a, refused), *asking = dial(a, waiting), *back = dial(refused, a);
    run(OMQ_SECOND);
    assert_true(idle->stalled && !asking->stalled);
    run(OMQ_AUTH_DIAL_PATIENCE);
    assert_true(asking->stalled && !back->stalled);
    assert_true(!idle->link && asking->link && back->link);
    assert_contains(idle->why.cause, "lacks the keys");
    run(OMQ_AUTH_DIAL_PATIENCE);
    from_tree(a, event_of(OMQ_AUTH_ANSWER, token, 0));
    run(OMQ_AUTH_DIAL_PATIENCE + OMQ_SECOND);
    assert_true(!asking->link && waiting->delivered[OMQ_AUTH_ANSWER] == 1);
}

/* limit: Tree: Guests */
static void guests_are_few_and_brief(void **state) {
    struct node *a = add_node(2, BOXED), *b = add_node(2, BOXED);
    struct end *member = dial(b, a);
    (void)state;
    run(OMQ_SECOND);
    struct end *first = add_end(a, false, 0), *second = add_end(a, false, 0);
    for (size_t i = 2; i < OMQ_AUTH_MAX_GUESTS; i++)
        add_end(a, false, 0);
    run(STEP);
    assert_non_null(first->link);
    struct end *late = dial(b, a);
    run(OMQ_AUTH_GUEST_TIME - OMQ_SECOND);
    assert_true(!first->link && second->link && is_open(late->peer));
    run(OMQ_SECOND);
    assert_int_equal(omq_auth_status(a->auth).guests, 0);
    assert_true(is_open(member->peer));
}

/* limit: Tree: Asks of guests */
static void asks_reach_the_tree_at_a_limited_rate(void **state) {
    struct node *host = add_node(2, BOXED);
    struct end *guests[8], *patient = add_end(host, false, 0);
    size_t passed = 0;
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(guests); i++)
        guests[i] = add_end(host, false, 0);
    for (int second = 0; second < 60; second++) {
        for (size_t i = 0; i < OMQ_COUNT(guests); i++)
            say_ask(guests[i], 1, 0);
        run(OMQ_SECOND);
        while (to_tree(host, OMQ_AUTH_ASK))
            passed++;
    }
    assert_in_range(passed, (320 + 58) / 2, (320 + 60) / 2);

    /* It has its turn, however often the others ask. */
    say_ask(patient, 2, 0);
    for (size_t second = 0; second < 2 * OMQ_COUNT(guests) + 4; second++, run(OMQ_SECOND))
        for (size_t i = 0; i < OMQ_COUNT(guests); i++)
            say_ask(guests[i], 1, 0);
    from_tree(host, event_of(OMQ_AUTH_ANSWER, 2, 0));
    run(OMQ_SECOND + STEP);
    assert_int_equal(last_said(patient).kind, OMQ_AUTH_ANSWER);

    say(patient, (struct omq_auth_cell){{2}, OMQ_AUTH_ASK, OMQ_AUTH_MAX_ASK + 1});
    run(STEP);
    assert_null(patient->link);
}

/* limit: Tree: Bytes to and from guests */
static void guests_get_and_send_few_bytes(void **state) {
    struct node *host = add_node(1, BOXED), *member = add_node(2, BOXED);
    struct end *guests[8];
    size_t cells = 0;
    (void)state;
    from_tree(host, event_of(OMQ_AUTH_RECORD, 2, OMQ_TREE_MAX_PAYLOAD));
    for (size_t i = 0; i < OMQ_COUNT(guests); i++)
        say(guests[i] = add_end(host, false, 0), (struct omq_auth_cell){{.demanded = 1}});
    run(4 * OMQ_SECOND - 5 * STEP);
    struct end *link = dial(member, host);
    run(5 * STEP);
    assert_true(is_open(link));
    for (size_t i = 0; i < OMQ_COUNT(guests); i++)
        cells += guests[i]->cells;
    assert_in_range(cells * CELL, 3 * OMQ_MIB - 8 * OMQ_KIB, 3 * OMQ_MIB + 8 * OMQ_KIB);

    for (size_t i = 0; i < 4 * OMQ_MIB / CELL; i++)
        say(guests[0], (struct omq_auth_cell){{.demanded = 2}});
    run(STEP);
    assert_non_null(guests[0]->link);
    for (size_t i = 0; i < 16; i++)
        say(guests[0], (struct omq_auth_cell){{.demanded = 2}});
    run(STEP);
    assert_null(guests[0]->link);
}

static void the_first_format_still_parses(void **state) {
    struct omq_buf sample = {0};
    struct omq_auth_cell cell;
    (void)state;
    test_read("samples/auth-cell-v1", &sample);
    assert_ok(omq_auth_cell_parse(&cell, omq_buf_view(&sample)));
    assert_true(omq_bytes_equal(cell.fragment, omq_bytes_of("piece")));
    struct end *e = add_end(add_node(2, BOXED), false, 1);
    run(STEP);
    omq_auth_receive(e->node->auth, e->link, omq_buf_view(&sample), now);
    assert_true(e->admitted);

    sample.data[0]++;
    omq_auth_receive(e->node->auth, e->link, omq_buf_view(&sample), now);
    run(STEP);
    assert_contains(e->why.cause, "newer");
    omq_buf_free(&sample);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(only_the_key_in_force_admits),
        TEST(a_proof_holds_for_one_session_and_one_direction),
        TEST(a_claim_or_a_false_record_changes_nothing),
        TEST(a_newer_grant_links_to_the_owner_before_it_is_announced),
        TEST(a_record_holds_every_link_at_once),
        TEST(a_neighbour_that_ignores_the_record_is_cut_off),
        TEST(under_steady_a_held_link_keeps_its_ticks),
        TEST(the_owner_does_not_lead_the_change),
        TEST(the_record_outlasts_a_restart),
        TEST(a_record_that_the_rekey_ignored_is_shown_again),
        TEST(a_guest_asks_through_a_member),
        TEST(an_owner_with_no_link_answers_after_the_usual_time),
        TEST(a_dial_to_a_member_that_was_shut_out_fails),
        TEST(guests_are_few_and_brief),
        TEST(asks_reach_the_tree_at_a_limited_rate),
        TEST(guests_get_and_send_few_bytes),
        TEST(the_first_format_still_parses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
