/* The network's subscriptions. Ours share one whenever their queries are the same. */
#include "broker/internal.h"

struct omq_upstream {
    uint64_t id;
    size_t refs;
    struct omq_buf query;
    UT_hash_handle hh;
};

/* Takes over the query if it makes an upstream subscription for it. */
static enum omq_err share(struct omq_subscription *sub, struct omq_buf *query, omq_time since,
                          struct omq_diag *diag) {
    struct omq_broker *b = sub->session->broker;
    struct omq_upstream *upstream;
    HASH_FIND(hh, b->upstreams, query->data, query->len, upstream);
    if (!upstream) {
        uint64_t id = ++b->last_id;
        size_t reserved = b->outbox.rekeyer.ctx ? OMQ_REKEY_RESERVED : 0;
        if (HASH_COUNT(b->upstreams) >= OMQ_NETWORK_MAX_SUBSCRIPTIONS - reserved ||
            b->network.subscribe(b->network.ctx, id, omq_buf_view(query), since, OMQ_UTC(b->host)))
            return OMQ_FAIL(diag, OMQ_ERR_LIMIT, "use fewer and wider filters",
                            "this space's apps have too many different subscriptions");
        upstream = omq_alloc(1, sizeof *upstream);
        upstream->id = id;
        upstream->query = *query;
        *query = (struct omq_buf){0};
        HASH_ADD_KEYPTR(hh, b->upstreams, upstream->query.data, upstream->query.len, upstream);
    }
    upstream->refs++;
    sub->upstream = upstream;
    return OMQ_OK;
}

enum omq_err omq_upstream_join(struct omq_subscription *sub, omq_time since,
                               struct omq_diag *diag) {
    if (omq_route_is_reserved(omq_selector_filter(sub->selector)))
        return OMQ_OK;
    struct omq_buf query = {0};
    enum omq_err err = omq_selector_query(&query, sub->selector, sub->session->broker->space, diag);
    if (!err && sub->options.span != OMQ_SPAN_HISTORY)
        err = share(sub, &query, since, diag);
    omq_buf_free(&query);
    return err;
}

void omq_upstream_leave(struct omq_subscription *sub) {
    struct omq_broker *b = sub->session->broker;
    struct omq_upstream *upstream = sub->upstream;
    sub->upstream = NULL;
    if (!upstream || --upstream->refs > 0)
        return;
    if (b->started)
        b->network.unsubscribe(b->network.ctx, upstream->id);
    HASH_DEL(b->upstreams, upstream);
    omq_buf_free(&upstream->query);
    free(upstream);
}

static void rejoin(struct omq_subscription *sub, omq_time since) {
    enum omq_err err = omq_upstream_join(sub, since, NULL);
    if (err)
        sub->session->broker->host.log(
            OMQ_LOG_WARN, "space %s: a subscription gets nothing from the network now: %s",
            sub->session->broker->name, omq_err_name(err));
}

void omq_upstream_resume(struct omq_broker *b) {
    /* Oldest first, so that a shared upstream subscription reaches back as far as any of its
     * subscriptions. */
    struct omq_heap order = {0};
    struct omq_subscription *sub;
    for (struct omq_session *s = b->sessions; s; s = s->next)
        for (sub = s->subscriptions; sub; sub = sub->hh.next)
            omq_heap_push(&order, sub->since, sub->row, sub);
    while ((sub = omq_heap_pop(&order, OMQ_NEVER))) {
        rejoin(sub, sub->since);
        if (sub->owed_retained)
            omq_retained_ask(sub);
    }
    omq_heap_free(&order);
    omq_lookup_pump(b);
    for (struct omq_session *s = b->sessions; s; s = s->next)
        omq_queue_release(s, false);
}

/* An upstream subscription whose query stands is kept: a new one would start at the head, past
 * unread events. */
static bool is_current(const struct omq_subscription *sub) {
    struct omq_buf query = {0};
    bool same =
        sub->upstream &&
        omq_selector_query(&query, sub->selector, sub->session->broker->space, NULL) == OMQ_OK &&
        omq_bytes_equal(omq_buf_view(&query), omq_buf_view(&sub->upstream->query));
    omq_buf_free(&query);
    return same;
}

void omq_broker_requery(struct omq_broker *b, omq_time since) {
    for (struct omq_session *s = b->sessions; s; s = s->next)
        for (struct omq_subscription *sub = s->subscriptions; sub; sub = sub->hh.next)
            if (!is_current(sub))
                omq_upstream_leave(sub);
    for (struct omq_session *s = b->sessions; s; s = s->next)
        for (struct omq_subscription *sub = s->subscriptions; sub; sub = sub->hh.next)
            if (!sub->upstream)
                rejoin(sub, since);
    omq_lookup_repeat_all(b);
}
