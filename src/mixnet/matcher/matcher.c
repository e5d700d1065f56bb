/* A publish or a change takes effect when it arrives, but every reply is written when it leaves,
 * so that it tells of whatever was committed in between.
 *
 * Only packets' epochs and release times go by UTC. `now` is the run's clock; see ages.h. */
#include "mixnet/matcher/matcher.h"

#include "base/heap.h"
#include "mixnet/matcher/chain.h"
#include "mixnet/matcher/mailbox.h"
#include "mixnet/matcher/retained.h"
#include "mixnet/matcher/terms.h"

#define SWEEP_INTERVAL (5 * OMQ_SECOND)
#define MAX_HELD 256 /* fetches at one mailbox */

/* A reply that is owed. */
struct debt {
    struct omq_request request; /* without its data */
    enum omq_reply_status status;
    bool late;
    bool large; /* the request was small, so the reply is not */
    bool paid;  /* a held fetch that was answered before its time ran out */
    uint64_t ticket;
    omq_time expiry;
};

struct omq_matcher {
    struct omq_matcher_config config;
    struct omq_tenants tenants;
    struct omq_journal log;
    struct omq_terms terms;
    uint64_t run;
    bool running;
    omq_time started;  /* by `elapsed` */
    omq_time now, utc; /* at the last call */
    struct omq_index *index;
    struct omq_heap due;          /* debts, by release time */
    struct omq_deque uncommitted; /* eager: publishes that wait for the store */
    struct omq_deque held;        /* eager: fetches that wait for events, oldest first */
    struct omq_deque ready;       /* mailboxes with something for a held fetch */
    omq_time sweep_at;
    struct omq_buf packet, lineage;
    struct omq_matcher_stats stats;
};

struct omq_matcher *omq_matcher_new(const struct omq_matcher_config *config) {
    struct omq_matcher *m = omq_alloc(1, sizeof *m);
    m->config = *config;
    m->tenants.limits = config->limits;
    m->log = (struct omq_journal){.store = config->store, .tenants = &m->tenants};
    m->terms.store = config->store;
    m->index = omq_index_new(config->hop.rng);
    return m;
}

static void free_debt(struct omq_matcher *m, struct debt *debt) {
    m->tenants.used.soft -= sizeof *debt;
    omq_wipe_free(debt, sizeof *debt);
}

/* Forgets the chains and mailboxes last used before a time. */
static void expire(struct omq_tenant *tenant, omq_time before) {
    struct omq_chain *chain, *next_chain;
    struct omq_mailbox *box, *next_box;
    HASH_ITER(hh, tenant->chains, chain, next_chain) {
        if (chain->used_at < before)
            omq_chain_free(chain);
    }
    HASH_ITER(hh, tenant->mailboxes, box, next_box) {
        if (before == OMQ_NEVER || (box->used_at < before && !box->queued && box->held.len == 0))
            omq_mailbox_free(box);
    }
    omq_tenant_release(tenant);
}

void omq_matcher_free(struct omq_matcher *m) {
    struct omq_tenant *tenant, *next;
    if (!m)
        return;
    omq_journal_clear(&m->log);
    HASH_ITER(hh, m->tenants.table, tenant, next) {
        omq_retained_drop_all(tenant);
        expire(tenant, OMQ_NEVER);
    }
    while (m->due.len > 0)
        free_debt(m, omq_heap_pop(&m->due, OMQ_NEVER));
    omq_heap_free(&m->due);
    omq_deque_free_all(&m->uncommitted);
    omq_deque_free_all(&m->held);
    omq_deque_free(&m->ready);
    omq_index_free(m->index);
    omq_terms_clear(&m->terms);
    omq_buf_free(&m->packet);
    omq_buf_free(&m->lineage);
    free(m);
}

static uint64_t new_life(const struct omq_matcher *m) {
    return omq_rng_u64(m->config.hop.rng) | 1;
}

static omq_time read_clock(struct omq_matcher *m, omq_time utc) {
    omq_time elapsed = m->config.elapsed ? m->config.elapsed(m->config.ctx) : utc;
    if (!m->running)
        m->started = elapsed;
    m->running = m->log.id != 0;
    m->utc = utc;
    return m->now = OMQ_RUN_START + (elapsed - m->started);
}

void omq_matcher_set_params(struct omq_matcher *m, const struct omq_params *params) {
    m->config.hop.params = *params;
    if (m->log.id && params->max_event > m->terms.max_event)
        omq_terms_begin(&m->terms, new_life(m), params->max_event);
}

void omq_matcher_set_limits(struct omq_matcher *m, const struct omq_matcher_limits *limits) {
    m->tenants.limits = *limits;
}

static void wake(struct omq_matcher *m, struct omq_mailbox *box) {
    if (box->queued || box->held.len == 0)
        return;
    box->queued = true;
    omq_deque_push(&m->ready, box);
}

void omq_matcher_restore(struct omq_matcher *m, const struct omq_log_entry *retained) {
    if (omq_is_terms_space(retained->space)) {
        omq_terms_restore(&m->terms, retained);
        return;
    }
    struct omq_entry *entry = omq_entry_copy(&m->tenants, retained);
    if (!entry)
        return;
    omq_retained_restore(entry);
    omq_entry_release(entry);
}

struct arrival {
    struct omq_matcher *matcher;
    const struct omq_entry *entry;
};

static void on_match(void *ctx, void *owner) {
    const struct arrival *arrival = ctx;
    struct omq_subscription *subscription = owner;
    if (subscription->feed->tenant != arrival->entry->tenant)
        return;
    wake(arrival->matcher, omq_mailbox_offer(subscription, arrival->entry));
}

void omq_matcher_follow(struct omq_matcher *m, const struct omq_log_entry *stored) {
    uint8_t chain[OMQ_ID_LEN];
    if (stored->after_loss)
        omq_terms_fork(&m->terms, stored, m->log.head);
    if (omq_is_terms_space(stored->space)) {
        omq_terms_follow(&m->terms, stored, m->log.head);
        return;
    }
    struct omq_entry *entry = omq_journal_follow(&m->log, stored, chain);
    if (!entry)
        return;
    if ((entry->event.flags & OMQ_EVENT_RETAIN) && !omq_retained_apply(entry, &m->log.store)) {
        struct omq_chain *sender = omq_chain_find(entry->tenant, chain);
        if (sender)
            sender->not_stored++;
    }
    omq_index_match(m->index, &entry->event, on_match, &(struct arrival){m, entry});
}

void omq_matcher_ready(struct omq_matcher *m, uint64_t log, uint64_t trimmed) {
    m->log.id = log;
    m->log.trimmed = trimmed;
    m->log.head = m->log.ages.replayed = m->log.ages.dated = OMQ_MAX(m->log.head, trimmed);
    m->run = new_life(m);
    omq_terms_ready(&m->terms, log, trimmed);
    omq_terms_begin(&m->terms, new_life(m), m->config.hop.params.max_event);
    for (struct omq_tenant *tenant = m->tenants.table; tenant; tenant = tenant->hh.next)
        omq_retained_tidy(tenant);
}

static enum omq_reply_status publish(struct omq_matcher *m, struct omq_tenant *tenant,
                                     const struct omq_request *request, struct debt *debt,
                                     omq_time now) {
    struct omq_chain *chain = omq_chain_find(tenant, request->id);
    /* An outbox may hold events that were acknowledged before `max_event` was lowered. */
    size_t longest = omq_params_max_sealed(&(struct omq_params){.max_event = m->terms.max_event});
    if (!chain && omq_tenant_may_keep(tenant, OMQ_NEED_TO_START))
        chain = omq_chain_new(tenant, request->id, new_life(m));
    if (!chain || !omq_chain_add(chain, &m->log, request->number, request->data, longest, now))
        return OMQ_REPLY_FULL;
    if (request->number <= chain->next_piece)
        debt->ticket = chain->ticket;
    return OMQ_REPLY_OK;
}

static enum omq_reply_status control(struct omq_matcher *m, struct omq_tenant *tenant,
                                     const struct omq_request *request, omq_time now) {
    struct omq_mailbox *box = omq_mailbox_find(tenant, request->id);
    if ((!box && request->number != 1) || (request->detail && request->detail != m->run))
        return OMQ_REPLY_UNKNOWN;
    if (!box && !omq_tenant_may_keep(tenant, OMQ_NEED_TO_START))
        return OMQ_REPLY_FULL;
    if (!box)
        box = omq_mailbox_new(tenant, request->id, new_life(m), &m->log, m->index);
    box->used_at = now;
    wake(m, box);
    return omq_mailbox_change(box, request->number, request->data, now) ? OMQ_REPLY_OK
                                                                        : OMQ_REPLY_FULL;
}

static enum omq_reply_status serve(struct omq_matcher *m, const struct omq_request *request,
                                   struct debt *debt, omq_time now) {
    if (request->kind == OMQ_REQUEST_NOOP)
        return OMQ_REPLY_OK;
    if (omq_is_terms_space(request->space) ||
        (m->config.allow && !m->config.allow(m->config.ctx, request->space)))
        return OMQ_REPLY_DENIED;
    if (request->kind == OMQ_REQUEST_FETCH)
        return OMQ_REPLY_OK;
    struct omq_tenant *tenant = omq_tenant_get(&m->tenants, request->space);
    enum omq_reply_status status = request->kind == OMQ_REQUEST_PUBLISH
                                       ? publish(m, tenant, request, debt, now)
                                       : control(m, tenant, request, now);
    omq_tenant_release(tenant);
    return status;
}

static enum omq_err admit(const struct omq_matcher *m, const struct omq_unwrapped *unwrapped,
                          size_t len, omq_time now, struct omq_release *release) {
    enum omq_err err = omq_hop_admit(&m->config.hop, unwrapped, len, now, release);
    if (err)
        return err;
    if (unwrapped->route.command != OMQ_ROUTE_ANSWER)
        return OMQ_ERR_DENIED;
    /* Debts have room beyond the limit, since acknowledgements are what frees it. */
    bool swamped = m->tenants.used.soft / 2 > m->tenants.limits.soft_size;
    return m->log.id == 0 || swamped ? OMQ_ERR_FULL : OMQ_OK;
}

enum omq_err omq_matcher_accept(struct omq_matcher *m, const struct omq_unwrapped *unwrapped,
                                struct omq_bytes packet, omq_time utc) {
    omq_time now = read_clock(m, utc);
    struct omq_release release;
    struct omq_request request;
    enum omq_err err = admit(m, unwrapped, packet.len, utc, &release);
    if (!err)
        err = omq_request_parse(&request, packet);
    if (err) {
        m->stats.refused++;
        return err;
    }
    if (m->config.observe)
        m->config.observe(m->config.ctx, &request, utc);
    omq_ages_confirm(&m->log.ages, &m->log.entries, &m->config.hop.params, utc, now);
    omq_journal_trim(&m->log, now);
    struct debt *debt = omq_alloc(1, sizeof *debt);
    m->tenants.used.soft += sizeof *debt;
    debt->request = request;
    debt->request.data = OMQ_BYTES(NULL, 0);
    debt->late = release.late;
    debt->large = packet.len == OMQ_SMALL_PACKET;
    debt->status = serve(m, &request, debt, now);
    omq_heap_push(&m->due, release.at, omq_rng_u64(m->config.hop.rng), debt);
    m->stats.requests++;
    m->stats.late += release.late;
    return OMQ_OK;
}

static struct omq_mailbox *mailbox_of(const struct omq_matcher *m, const struct debt *debt) {
    const struct omq_tenant *tenant = omq_tenant_find(&m->tenants, debt->request.space);
    return tenant ? omq_mailbox_find(tenant, debt->request.id) : NULL;
}

static void fill_reply(struct omq_matcher *m, const struct debt *debt, size_t room,
                       struct omq_reply *reply) {
    if (debt->request.kind == OMQ_REQUEST_NOOP || debt->status == OMQ_REPLY_DENIED)
        return;
    if (debt->request.kind == OMQ_REQUEST_PUBLISH) {
        const struct omq_tenant *tenant = omq_tenant_find(&m->tenants, debt->request.space);
        struct omq_chain *chain = tenant ? omq_chain_find(tenant, debt->request.id) : NULL;
        if (chain)
            omq_chain_report(chain, &m->log, reply);
        else
            reply->status = OMQ_REPLY_FULL;
        return;
    }
    struct omq_mailbox *box = mailbox_of(m, debt);
    if (!box) {
        reply->status = debt->status ? debt->status : OMQ_REPLY_UNKNOWN;
    } else if (debt->request.kind == OMQ_REQUEST_FETCH) {
        omq_mailbox_fetch(box, debt->request.detail, room, reply);
    } else {
        reply->life = box->life;
        reply->count = box->feed.changes;
    }
}

static void pay(struct omq_matcher *m, struct debt *debt, struct omq_outgoing *out) {
    struct omq_reply reply = {debt->status, debt->late, m->log.id, m->log.head};
    size_t len = debt->large ? m->config.hop.params.packet : OMQ_SMALL_PACKET;
    reply.term = omq_terms_current(&m->terms);
    reply.run = m->run;
    reply.clock = m->now;
    if (debt->request.kind != OMQ_REQUEST_FETCH) {
        m->lineage.len = 0;
        omq_terms_write(&m->lineage, &m->terms);
        reply.data = omq_buf_view(&m->lineage);
    }
    fill_reply(m, debt, omq_reply_room(len), &reply);
    if (m->config.observe_reply)
        m->config.observe_reply(m->config.ctx, &debt->request, &reply, len);
    m->packet.len = 0;
    omq_reply_write(&m->packet, len, &reply);
    omq_sphinx_reply(m->config.suite, m->packet.data, len, &debt->request.reply_block);
    out->command = OMQ_ROUTE_BACK;
    memcpy(out->next, debt->request.reply_block.first_hop, OMQ_ID_LEN);
    out->packet = omq_buf_view(&m->packet);
    debt->paid = true;
}

/* Decides whether a debt that has come due waits longer, which only happens under eager. */
static bool hold(struct omq_matcher *m, struct debt *debt, omq_time now) {
    const struct omq_params *params = &m->config.hop.params;
    bool fetch = debt->request.kind == OMQ_REQUEST_FETCH && debt->status == OMQ_REPLY_OK;
    struct omq_mailbox *box = fetch ? mailbox_of(m, debt) : NULL;
    if (box) {
        box->used_at = now;
        omq_mailbox_acknowledge(box, debt->request.number);
        wake(m, box);
    }
    if (params->pace != OMQ_PACE_EAGER)
        return false;
    if (debt->ticket > omq_journal_committed(&m->log)) {
        debt->expiry = now + OMQ_COMMIT_HOLD;
        omq_deque_push(&m->uncommitted, debt);
        return true;
    }
    if (!box || box->held.len >= MAX_HELD || omq_mailbox_has_work(box, debt->request.detail))
        return false;
    debt->expiry = now + omq_fetch_hold(params);
    omq_deque_push(&m->held, debt);
    omq_deque_push(&box->held, debt);
    return true;
}

static omq_time uncommitted_deadline(const struct omq_matcher *m) {
    const struct debt *debt = omq_deque_at(&m->uncommitted, 0);
    return !debt ? OMQ_NEVER : debt->ticket <= omq_journal_committed(&m->log) ? 0 : debt->expiry;
}

static omq_time held_deadline(const struct omq_matcher *m) {
    const struct debt *debt = omq_deque_at(&m->held, 0);
    return debt ? debt->expiry : OMQ_NEVER;
}

/* No packet is admitted to wait this long, so one that would has seen the clock step back. */
static omq_time release_through(const struct omq_matcher *m) {
    const struct omq_params *params = &m->config.hop.params;
    omq_time longest = omq_params_max_wait(params) + omq_params_period(params) + OMQ_SECOND;
    return omq_heap_next(&m->due) > m->utc + longest ? OMQ_NEVER : m->utc;
}

/* The next debt to pay and free. */
static struct debt *next_debt(struct omq_matcher *m, omq_time now) {
    struct debt *debt;
    if (uncommitted_deadline(m) <= now)
        return omq_deque_pop(&m->uncommitted);
    while ((debt = omq_heap_pop(&m->due, release_through(m))))
        if (!hold(m, debt, now))
            return debt;
    while (held_deadline(m) <= now) {
        debt = omq_deque_pop(&m->held);
        if (!debt->paid)
            return omq_deque_pop(&mailbox_of(m, debt)->held);
        free_debt(m, debt);
    }
    return NULL;
}

/* The next held fetch that has something to carry. It stays in `held` until its time is up. */
static struct debt *next_woken(struct omq_matcher *m) {
    for (struct omq_mailbox *box; (box = omq_deque_pop(&m->ready));) {
        box->queued = false;
        if (box->held.len > 0 && omq_mailbox_has_work(box, 0)) {
            struct debt *debt = omq_deque_pop(&box->held);
            wake(m, box);
            return debt;
        }
    }
    return NULL;
}

static void sweep(struct omq_matcher *m, omq_time now) {
    const struct omq_params *params = &m->config.hop.params;
    struct omq_tenant *tenant, *next;
    /* However short the lease, it outlasts a client's silence between request and retry. */
    omq_time lease = m->tenants.limits.lease + omq_params_round_trip(params) +
                     2 * (omq_params_lag(params) + 1) * omq_params_period(params);
    m->sweep_at = now + SWEEP_INTERVAL;
    omq_journal_trim(&m->log, now);
    HASH_ITER(hh, m->tenants.table, tenant, next) {
        expire(tenant, omq_time_since(now, lease));
    }
}

bool omq_matcher_poll(struct omq_matcher *m, struct omq_outgoing *out, omq_time utc) {
    omq_time now = read_clock(m, utc);
    omq_ages_date(&m->log.ages, &m->log.entries, now);
    if (m->log.id != 0 && now >= m->sweep_at)
        sweep(m, now);
    struct debt *debt = next_debt(m, now);
    if (debt) {
        pay(m, debt, out);
        free_debt(m, debt);
        return true;
    }
    debt = next_woken(m);
    if (debt)
        pay(m, debt, out);
    return debt != NULL;
}

omq_time omq_matcher_deadline(const struct omq_matcher *m) {
    if (m->ready.len > 0)
        return 0;
    omq_time waiting = omq_time_min(uncommitted_deadline(m), held_deadline(m));
    if (m->log.id == 0)
        return OMQ_NEVER;
    omq_time wait = omq_time_since(omq_time_min(waiting, m->sweep_at), m->now);
    return omq_time_min(omq_heap_next(&m->due), m->utc + wait);
}

struct omq_matcher_stats omq_matcher_stats(const struct omq_matcher *m) {
    struct omq_matcher_stats stats = m->stats;
    stats.head = m->log.head;
    stats.log_entries = m->log.entries.len;
    stats.log_bytes = m->log.bytes;
    stats.uncommitted_bytes = m->log.pending_bytes;
    stats.retained_bytes = m->tenants.used.retained;
    stats.soft_bytes = m->tenants.used.soft;
    for (const struct omq_tenant *tenant = m->tenants.table; tenant; tenant = tenant->hh.next) {
        stats.mailboxes += HASH_COUNT(tenant->mailboxes);
        stats.subscriptions += tenant->subscriptions;
    }
    return stats;
}
