#include "tree/auth/auth_links.h"

#include <utlist.h>

#include "tree/auth/auth_events.h"

#define KEEPALIVE (20 * OMQ_SECOND)

/* The two ends prove different values, so that neither can send the other's back. */
enum label { DIALLER = 2, ACCEPTOR = 3 };

static const struct omq_allowance to_guests = {256.0 * OMQ_KIB, .burst = 2.0 * OMQ_MIB};
static const struct omq_allowance bytes_heard = {512.0 * OMQ_KIB, .burst = 4.0 * OMQ_MIB};
static const struct omq_allowance messages_heard = {.rate = 1, .burst = 8};

static bool prove(const struct omq_auth *a, const struct omq_auth_link *link, bool as_dialler,
                  uint32_t generation, uint8_t proof[static OMQ_HASH_LEN]) {
    uint8_t key[OMQ_KEY_LEN];
    if (!omq_auth_key(a, generation, key))
        return false;
    omq_derive(proof, key, as_dialler ? DIALLER : ACCEPTOR,
               OMQ_BYTES(link->binding, sizeof link->binding));
    omq_wipe(key, sizeof key);
    return true;
}

static void mark_dead(struct omq_auth_link *link, enum omq_err fault) {
    link->fault = link->dead ? link->fault : fault;
    link->dead = true;
}

/* A proof of a key that we lack stays unchecked until we have it. */
static void verify(const struct omq_auth *a, struct omq_auth_link *link) {
    uint8_t expected[OMQ_HASH_LEN];
    if (link->proven || link->dead ||
        !prove(a, link, !link->dialled, link->heard.generation, expected))
        return;
    if (omq_secret_equal(expected, link->heard.proof, sizeof expected))
        link->proven = link->heard.generation;
    else
        mark_dead(link, OMQ_ERR_AUTH);
}

/* We go beyond our own demand only for a peer that has proved as much. To do it on a peer's word
 * would tell anyone which node holds keys that are not yet announced, and that is the owner. */
static uint32_t to_prove(const struct omq_auth *a, const struct omq_auth_link *link) {
    return OMQ_MAX(a->demanded, link->proven);
}

/* Both ends have proved one key, which meets both their demands. */
static bool passes(const struct omq_auth *a, const struct omq_auth_link *link) {
    return !link->dead && link->proven == link->said.generation &&
           link->proven >= OMQ_MAX(a->demanded, link->heard.demanded);
}

static bool has_news(const struct omq_auth *a, const struct omq_auth_link *link) {
    uint32_t generation = to_prove(a, link);
    return link->said.demanded != a->demanded ||
           (link->said.generation != generation &&
            (generation == link->proven || omq_auth_has_key(a)));
}

static bool lacks_record(const struct omq_auth *a, const struct omq_auth_link *link) {
    uint32_t generation = a->announced.generation;
    return link->heard.demanded && link->heard.demanded < generation && generation <= a->demanded;
}

static void clear(struct omq_auth_message *message) {
    omq_buf_free(&message->bytes);
    *message = (struct omq_auth_message){0};
}

static void begin(struct omq_auth_link *link, uint8_t kind, const struct omq_buf *bytes) {
    link->out.kind = kind;
    omq_buf_put(&link->out.bytes, bytes->data, bytes->len);
}

static void choose_message(const struct omq_auth *a, struct omq_auth_link *link) {
    if (link->out.kind == OMQ_AUTH_RECORD && link->heard.demanded >= link->offered)
        clear(&link->out);
    if (link->out.kind != OMQ_AUTH_OTHER)
        return;
    if (lacks_record(a, link) && link->offered < a->announced.generation) {
        link->offered = a->announced.generation;
        begin(link, OMQ_AUTH_RECORD, &a->record);
    } else if (link->answer.len > 0 && a->now >= link->answer_at) {
        begin(link, OMQ_AUTH_ANSWER, &link->answer);
        omq_buf_free(&link->answer);
        link->answered = true;
    } else if (a->own_ask.len > 0 && link->own_ask != a->own_ask_number &&
               link->heard.generation >= a->demanded) {
        link->own_ask = a->own_ask_number;
        begin(link, OMQ_AUTH_ASK, &a->own_ask);
    }
}

static bool has_to_send(const struct omq_auth *a, const struct omq_auth_link *link) {
    return link->out.kind != OMQ_AUTH_OTHER || has_news(a, link);
}

static bool is_paced(const struct omq_auth *a, const struct omq_auth_link *link) {
    return link->admitted && a->config.settings.pace == OMQ_PACE_STEADY;
}

static omq_time next_tick(const struct omq_auth *a, const struct omq_auth_link *link) {
    return link->last_sent + (omq_time)((double)OMQ_SECOND / a->config.settings.rate);
}

static void admit(struct omq_auth *a, struct omq_auth_link *link) {
    link->admitted = link->held = a->config.host.admit(link->ctx);
    link->dead = !link->admitted;
    link->asking = false;
    omq_buf_free(&link->ask);
    omq_buf_free(&link->answer);
}

static void check(struct omq_auth *a, struct omq_auth_link *link) {
    verify(a, link);
    choose_message(a, link);
    if (!link->admitted && passes(a, link))
        admit(a, link);
    if (!link->admitted)
        return;
    if (passes(a, link) || !link->held)
        link->since = a->now;
    bool held = !passes(a, link) || has_to_send(a, link) ||
                (link->held && is_paced(a, link) && a->now < next_tick(a, link));
    if (held != link->held)
        a->config.host.hold(link->ctx, link->held = held);
}

void omq_auth_links_check(struct omq_auth *a) {
    for (struct omq_auth_link *link = a->links; link; link = link->next)
        check(a, link);
}

/* --- Sending --- */

/* On a link of the overlay, our cells take the tree's ticks, so an observer sees no change. A
 * statement never waits for the guests' allowance, or they could keep members from linking. */
static omq_time send_at(const struct omq_auth *a, const struct omq_auth_link *link) {
    if (link->backlog || link->dead || (link->admitted && !link->held))
        return OMQ_NEVER;
    if (is_paced(a, link))
        return next_tick(a, link);
    if (has_news(a, link))
        return 0;
    if (link->out.kind == OMQ_AUTH_OTHER)
        return link->last_sent + KEEPALIVE;
    return link->admitted ? 0 : omq_bucket_repaid_at(&a->to_guests, to_guests);
}

static void send_cell(struct omq_auth *a, struct omq_auth_link *link) {
    struct omq_auth_message *out = &link->out;
    size_t size = a->config.settings.cell;
    link->said = (struct omq_auth_statement){a->demanded};
    if (prove(a, link, link->dialled, to_prove(a, link), link->said.proof))
        link->said.generation = to_prove(a, link);
    struct omq_reader r = omq_reader_of(omq_buf_view(&out->bytes));
    omq_reader_take(&r, out->mark);
    struct omq_auth_cell cell = {link->said, out->kind, out->bytes.len, out->mark};
    cell.fragment = omq_reader_take(&r, OMQ_MIN(r.left, size - OMQ_AUTH_CELL_HEADER));
    omq_auth_cell_write(&a->cell, &cell, size);
    if (!link->admitted && cell.fragment.len > 0)
        omq_bucket_spend(&a->to_guests, to_guests, (double)size, a->now);
    out->mark += cell.fragment.len;
    if (r.left == 0)
        clear(out);
    /* Counting from the tick, and not from now, keeps the link's phase. */
    omq_time tick = next_tick(a, link);
    link->last_sent = is_paced(a, link) && a->now - tick < tick - link->last_sent ? tick : a->now;
    a->config.host.send(link->ctx, omq_buf_view(&a->cell));
}

void omq_auth_note_sent(struct omq_auth_link *link, omq_time now) {
    link->last_sent = now;
}

void omq_auth_note_backlog(struct omq_auth_link *link, bool backlog) {
    link->backlog = backlog;
}

/* --- Receiving --- */

static void take_message(struct omq_auth *a, struct omq_auth_link *link) {
    struct omq_bytes bytes = omq_buf_view(&link->in.bytes);
    if (!omq_bucket_take(&link->messages_heard, messages_heard, 1, a->now))
        return;
    if (link->in.kind == OMQ_AUTH_ASK) {
        omq_auth_events_take_ask(a, link, bytes);
        return;
    }
    struct omq_auth_control control = omq_auth_inspect(a, bytes);
    omq_auth_adopt(a, bytes, control);
    if (control.kind == OMQ_AUTH_ANSWER && omq_auth_awaited(a) &&
        control.token == omq_auth_awaited(a))
        omq_auth_events_deliver(a, bytes);
}

/* A first fragment replaces any message that was under way. */
static enum omq_err take_fragment(struct omq_auth *a, struct omq_auth_link *link,
                                  const struct omq_auth_cell *cell) {
    struct omq_auth_message *in = &link->in;
    if (cell->offset == 0) {
        clear(in);
        in->kind = cell->kind;
        in->mark = cell->total;
    }
    if (cell->kind != in->kind || cell->total != in->mark || cell->offset != in->bytes.len)
        return OMQ_ERR_MALFORMED;
    omq_buf_put(&in->bytes, cell->fragment.data, cell->fragment.len);
    if (in->kind != OMQ_AUTH_OTHER && in->bytes.len == in->mark) {
        take_message(a, link);
        clear(in);
    }
    return OMQ_OK;
}

static enum omq_err take_cell(struct omq_auth *a, struct omq_auth_link *link,
                              struct omq_bytes bytes) {
    struct omq_auth_cell cell;
    if (!omq_bucket_take(&link->bytes_heard, bytes_heard,
                         (double)OMQ_MAX(bytes.len, OMQ_TREE_MIN_CELL), a->now))
        return OMQ_ERR_LIMIT;
    enum omq_err err = omq_auth_cell_parse(&cell, bytes);
    if (err != OMQ_OK)
        return err;
    if (cell.statement.generation != link->proven)
        link->proven = 0;
    link->heard = cell.statement;
    a->claimed = OMQ_MAX(a->claimed, link->heard.demanded);
    return take_fragment(a, link, &cell);
}

void omq_auth_receive(struct omq_auth *a, struct omq_auth_link *link, struct omq_bytes cell,
                      omq_time now) {
    a->now = OMQ_MAX(a->now, now);
    enum omq_err err = link->dead ? OMQ_OK : take_cell(a, link, cell);
    if (err != OMQ_OK)
        mark_dead(link, err);
    check(a, link);
}

/* --- Life --- */

struct omq_auth_link *omq_auth_add(struct omq_auth *a, void *ctx, bool dialled,
                                   const uint8_t binding[static OMQ_AUTH_BINDING_LEN],
                                   omq_time now) {
    struct omq_auth_link *link, *oldest = NULL;
    size_t guests = 0;
    a->now = OMQ_MAX(a->now, now);
    /* The oldest gives way, so that idle guests cannot keep members out. The tree limits dials. */
    DL_FOREACH(a->links, link) {
        if (!link->admitted && !link->dialled && !link->dead && guests++ == 0)
            oldest = link;
    }
    if (oldest && !dialled && guests >= OMQ_AUTH_MAX_GUESTS)
        mark_dead(oldest, OMQ_OK);
    link = omq_alloc(1, sizeof *link);
    *link = (struct omq_auth_link){.ctx = ctx, .dialled = dialled, .since = a->now};
    memcpy(link->binding, binding, sizeof link->binding);
    DL_APPEND(a->links, link);
    return link;
}

void omq_auth_remove(struct omq_auth *a, struct omq_auth_link *link) {
    if (!link)
        return;
    DL_DELETE(a->links, link);
    clear(&link->in);
    clear(&link->out);
    omq_buf_free(&link->ask);
    omq_buf_free(&link->answer);
    omq_wipe_free(link, sizeof *link);
}

static omq_time close_at(const struct omq_auth *a, const struct omq_auth_link *link) {
    if (link->dead)
        return 0;
    if (link->idle_since)
        return link->idle_since + OMQ_AUTH_DIAL_PATIENCE;
    if (!link->admitted)
        return link->since + OMQ_AUTH_GUEST_TIME;
    return passes(a, link) ? OMQ_NEVER : link->since + a->config.settings.timeout;
}

static bool explain(const struct omq_auth *a, const struct omq_auth_link *link,
                    struct omq_diag *why) {
    if (link->fault == OMQ_ERR_VERSION)
        omq_diag_cause(why, "a member runs a newer version of onionmq");
    else if (link->fault == OMQ_ERR_AUTH)
        omq_diag_cause(why, "a member holds other keys for generation %u", link->heard.generation);
    else if (link->fault != OMQ_OK)
        omq_diag_cause(why, "a member broke the protocol");
    else if (!link->dead && link->heard.generation < a->demanded)
        omq_diag_cause(why, "a member lacks the keys of generation %u", a->demanded);
    else
        return false;
    return true;
}

static void close_link(struct omq_auth *a, struct omq_auth_link *link) {
    struct omq_diag why = {0};
    bool explained = explain(a, link, &why);
    void *ctx = link->ctx;
    omq_auth_remove(a, link);
    a->config.host.close(ctx, explained ? &why : NULL);
}

static omq_time stall_at(const struct omq_auth_link *link) {
    if (link->stalled || !link->awaited_since)
        return OMQ_NEVER;
    bool was_refused = link->idle_since && link->heard.generation == 0;
    return was_refused ? 0 : link->awaited_since + OMQ_AUTH_DIAL_PATIENCE;
}

/* The tree waits for its guards and has few dials, so it must learn of one that is shut out. */
static void watch_dial(const struct omq_auth *a, struct omq_auth_link *link, bool has_key) {
    bool awaited = link->dialled && !link->admitted && has_key;
    bool informed = link->heard.demanded && (link->offered || link->heard.generation == 0);
    bool busy = link->in.kind != OMQ_AUTH_OTHER || link->out.kind != OMQ_AUTH_OTHER ||
                link->backlog || (link->asking && !link->answered);
    if (!awaited || !link->awaited_since)
        link->awaited_since = awaited ? a->now : 0;
    if (!awaited || !informed || busy)
        link->idle_since = 0;
    else if (!link->idle_since)
        link->idle_since = a->now;
    if (a->now >= stall_at(link)) {
        link->stalled = true;
        a->config.host.stall(link->ctx);
    }
}

/* A node that must ask for the key leaves the overlay at once, so that the trees through it are
 * repaired: its own ask may need one of them. */
void omq_auth_links_work(struct omq_auth *a) {
    struct omq_auth_link *link, *next;
    bool has_key = omq_auth_has_key(a);
    DL_FOREACH_SAFE(a->links, link, next) {
        check(a, link);
        while (a->now >= send_at(a, link)) {
            send_cell(a, link);
            check(a, link);
        }
        if (link->admitted && !has_key && link->proven < a->demanded)
            mark_dead(link, OMQ_OK);
        watch_dial(a, link, has_key);
        if (a->now >= close_at(a, link))
            close_link(a, link);
    }
}

omq_time omq_auth_links_deadline(const struct omq_auth *a) {
    omq_time deadline = OMQ_NEVER;
    for (const struct omq_auth_link *link = a->links; link; link = link->next) {
        deadline = omq_time_min(deadline, omq_time_min(send_at(a, link), close_at(a, link)));
        deadline = omq_time_min(deadline, stall_at(link));
        if (link->answer.len > 0 && link->out.kind == OMQ_AUTH_OTHER)
            deadline = omq_time_min(deadline, link->answer_at);
    }
    return deadline;
}
