#include "broker/upstream.h"

struct omq_upstream {
    uint64_t id;
    size_t refs;
    struct omq_buf query;
    UT_hash_handle hh;
};

/* Takes over the query if it makes an upstream subscription for it. */
static enum omq_err share(struct omq_upstream **table, struct omq_subscription *sub,
                          struct omq_buf *query, omq_time since, struct omq_diag *diag) {
    struct omq_broker_env *env = sub->app->env;
    struct omq_upstream *upstream;
    HASH_FIND(hh, *table, query->data, query->len, upstream);
    if (!upstream) {
        uint64_t id = ++env->last_id;
        size_t reserved = env->outbox.rekeyer.ctx ? OMQ_REKEY_RESERVED : 0;
        if (HASH_COUNT(*table) >= OMQ_NETWORK_MAX_SUBSCRIPTIONS - reserved ||
            env->network.subscribe(env->network.ctx, id, omq_buf_view(query),
                                   omq_space_feed(env->space, 0), since, OMQ_UTC(env)))
            return OMQ_FAIL(diag, OMQ_ERR_LIMIT, "use fewer and wider filters",
                            "this space's apps have too many different subscriptions");
        upstream = omq_alloc(1, sizeof *upstream);
        upstream->id = id;
        upstream->query = *query;
        *query = (struct omq_buf){0};
        HASH_ADD_KEYPTR(hh, *table, upstream->query.data, upstream->query.len, upstream);
    }
    upstream->refs++;
    sub->upstream = upstream;
    return OMQ_OK;
}

enum omq_err omq_upstream_join(struct omq_upstream **table, struct omq_subscription *sub,
                               omq_time since, struct omq_diag *diag) {
    if (omq_topic_is_reserved(omq_selector_filter(sub->selector)))
        return OMQ_OK;
    struct omq_buf query = {0};
    enum omq_err err = omq_selector_query(&query, sub->selector, sub->app->env->space, diag);
    if (!err && sub->options.span != OMQ_SPAN_HISTORY)
        err = share(table, sub, &query, since, diag);
    omq_buf_free(&query);
    return err;
}

void omq_upstream_leave(struct omq_upstream **table, struct omq_subscription *sub) {
    struct omq_broker_env *env = sub->app->env;
    struct omq_upstream *upstream = sub->upstream;
    sub->upstream = NULL;
    if (!upstream || --upstream->refs > 0)
        return;
    if (env->started)
        env->network.unsubscribe(env->network.ctx, upstream->id);
    HASH_DEL(*table, upstream);
    omq_buf_free(&upstream->query);
    free(upstream);
}

bool omq_upstream_is_current(const struct omq_subscription *sub) {
    struct omq_buf query = {0};
    bool same = sub->upstream &&
                omq_selector_query(&query, sub->selector, sub->app->env->space, NULL) == OMQ_OK &&
                omq_bytes_equal(omq_buf_view(&query), omq_buf_view(&sub->upstream->query));
    omq_buf_free(&query);
    return same;
}

void omq_upstream_follow(struct omq_broker_env *env) {
    const struct omq_space *space = env->space;
    struct omq_feed_name feeds[1 + OMQ_SPACE_MAX_PAST] = {omq_space_feed(space, 0)};
    size_t count = 1;
    for (size_t i = space->past_count; i-- > 0;)
        if (omq_space_find(space, space->past[i].generation))
            feeds[count++] = omq_space_feed(space, space->past[i].generation);
    if (env->network.follow)
        env->network.follow(env->network.ctx, feeds, count);
}
