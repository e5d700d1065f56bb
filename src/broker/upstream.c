#include "broker/upstream.h"

#include "space/topic.h"

/* Left for the rekeyer, and for the widest query under each of the prefixes that a member may read.
 */
#define RESERVED 128

struct omq_upstream {
    uint64_t id;
    size_t refs;
    struct omq_buf query;
    struct omq_buf filter; /* empty unless it is widened */
    bool outdated;
    UT_hash_handle hh;
};

static size_t network_limit(const struct omq_broker_env *env) {
    return env->space->mode == OMQ_MODE_TREE ? OMQ_TREE_MAX_SUBSCRIPTIONS
                                             : OMQ_NETWORK_MAX_SUBSCRIPTIONS;
}

static size_t count(const struct omq_upstreams *all) {
    return HASH_COUNT(all->exact) + HASH_COUNT(all->widened);
}

/* Takes over the query, and the filter if there is one. NULL if the network refuses. */
static struct omq_upstream *add(struct omq_upstreams *all, struct omq_broker_env *env,
                                struct omq_buf *query, struct omq_buf *filter, omq_time since) {
    uint64_t id = ++env->last_id;
    if (env->network.subscribe(env->network.ctx, id, omq_buf_view(query),
                               omq_space_feed(env->space, 0), since, OMQ_UTC(env)))
        return NULL;
    struct omq_upstream *upstream = omq_alloc(1, sizeof *upstream);
    upstream->id = id;
    upstream->query = *query;
    *query = (struct omq_buf){0};
    if (!filter) {
        HASH_ADD_KEYPTR(hh, all->exact, upstream->query.data, upstream->query.len, upstream);
        return upstream;
    }
    upstream->filter = *filter;
    *filter = (struct omq_buf){0};
    HASH_ADD_KEYPTR(hh, all->widened, upstream->filter.data, upstream->filter.len, upstream);
    return upstream;
}

/* Step 0 is the filter itself, and step 1 all under its plain levels. Each further step takes a
 * level off, until the last gives "#". */
static size_t last_step(struct omq_bytes filter) {
    return omq_prefix_of(filter).depth + 1;
}

static void widen(struct omq_buf *out, struct omq_bytes filter, size_t step) {
    struct omq_levels walk = {.rest = filter};
    struct omq_bytes level;
    out->len = 0;
    if (step == 0) {
        omq_buf_put(out, filter.data, filter.len);
        return;
    }
    for (size_t left = last_step(filter) - step; left > 0 && omq_levels_next(&walk, &level);
         left--) {
        omq_buf_put(out, level.data, level.len);
        omq_buf_u8(out, '/');
    }
    omq_buf_u8(out, '#');
}

/* False if this member may not read all that the filter matches. */
static bool query_for(struct omq_buf *query, const struct omq_buf *filter,
                      const struct omq_space *space) {
    struct omq_selector *selector = NULL;
    query->len = 0;
    bool allowed = omq_selector_of_filter(&selector, omq_buf_view(filter)) == OMQ_OK &&
                   omq_selector_query(query, selector, space, NULL) == OMQ_OK;
    omq_selector_free(selector);
    return allowed;
}

/* Each step may use half of the room that the steps before it have left. */
static size_t step_for(size_t used, size_t limit) {
    size_t step = 0, room = limit / 2 - RESERVED,
           left = limit - RESERVED - OMQ_MIN(used, limit - RESERVED);
    if (left == 0)
        return SIZE_MAX;
    while ((room /= 2) >= left)
        step++;
    return step;
}

static struct omq_upstream *find_or_add_wider(struct omq_upstreams *all, struct omq_broker_env *env,
                                              struct omq_bytes filter, omq_time since) {
    struct omq_upstream *upstream = NULL;
    struct omq_buf wider = {0}, query = {0};
    size_t last = last_step(filter), wanted = step_for(count(all), network_limit(env));
    for (size_t step = 0; step <= last && !upstream; step++) {
        widen(&wider, filter, step);
        HASH_FIND(hh, all->widened, wider.data, wider.len, upstream);
    }
    for (size_t step = OMQ_MIN(wanted, last) + 1; !upstream && step-- > 0;) {
        widen(&wider, filter, step);
        if (query_for(&query, &wider, env->space)) {
            upstream = add(all, env, &query, &wider, since);
            break;
        }
    }
    omq_buf_free(&wider);
    omq_buf_free(&query);
    return upstream;
}

/* A subscription that replaces another stays on its query, since a new one would start at the head
 * and skip unread events. */
static enum omq_err share(struct omq_upstreams *all, struct omq_subscription *sub,
                          const struct omq_subscription *replaced, struct omq_buf *query,
                          omq_time since, struct omq_diag *diag) {
    struct omq_broker_env *env = sub->app->env;
    struct omq_upstream *upstream = replaced ? replaced->upstream : NULL;
    if (!upstream || upstream->filter.len == 0)
        HASH_FIND(hh, all->exact, query->data, query->len, upstream);
    if (!upstream)
        upstream = count(all) < network_limit(env) / 2
                       ? add(all, env, query, NULL, since)
                       : find_or_add_wider(all, env, omq_selector_filter(sub->selector), since);
    if (!upstream)
        return OMQ_FAIL(diag, OMQ_ERR_LIMIT, "use fewer and wider filters",
                        "the network takes no more of this space's subscriptions");
    upstream->refs++;
    sub->upstream = upstream;
    return OMQ_OK;
}

enum omq_err omq_upstream_join(struct omq_upstreams *all, struct omq_subscription *sub,
                               const struct omq_subscription *replaced, omq_time since,
                               struct omq_diag *diag) {
    if (omq_topic_is_reserved(omq_selector_filter(sub->selector)))
        return OMQ_OK;
    struct omq_buf query = {0};
    enum omq_err err = omq_selector_query(&query, sub->selector, sub->app->env->space, diag);
    if (!err && sub->options.span != OMQ_SPAN_HISTORY)
        err = share(all, sub, replaced, &query, since, diag);
    omq_buf_free(&query);
    return err;
}

void omq_upstream_leave(struct omq_upstreams *all, struct omq_subscription *sub) {
    struct omq_broker_env *env = sub->app->env;
    struct omq_upstream *upstream = sub->upstream;
    sub->upstream = NULL;
    if (!upstream || --upstream->refs > 0)
        return;
    if (env->started)
        env->network.unsubscribe(env->network.ctx, upstream->id);
    if (upstream->filter.len > 0)
        HASH_DEL(all->widened, upstream);
    else
        HASH_DEL(all->exact, upstream);
    omq_buf_free(&upstream->query);
    omq_buf_free(&upstream->filter);
    free(upstream);
}

void omq_upstream_review(struct omq_upstreams *all, const struct omq_broker_env *env) {
    struct omq_buf query = {0};
    for (struct omq_upstream *upstream = all->widened; upstream; upstream = upstream->hh.next)
        upstream->outdated = !query_for(&query, &upstream->filter, env->space) ||
                             !omq_bytes_equal(omq_buf_view(&query), omq_buf_view(&upstream->query));
    omq_buf_free(&query);
}

bool omq_upstream_is_current(const struct omq_subscription *sub) {
    struct omq_buf query = {0};
    if (sub->upstream && sub->upstream->filter.len > 0)
        return !sub->upstream->outdated;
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
