#include "tree/subscriptions.h"

#define TOKEN_LEN 8

struct omq_tree_subscription_user {
    uint64_t id;
    omq_time since;
    struct omq_tree_subscription *sub;
    struct omq_index_entry *entry;
    UT_hash_handle hh;
};

static bool clause_has(struct omq_bytes clause, uint64_t token) {
    for (struct omq_reader r = omq_reader_of(clause); r.left >= TOKEN_LEN;)
        if (omq_reader_u64(&r) == token)
            return true;
    return false;
}

static bool clause_within(struct omq_bytes inner, struct omq_bytes outer) {
    for (struct omq_reader r = omq_reader_of(inner); r.left >= TOKEN_LEN;)
        if (!clause_has(outer, omq_reader_u64(&r)))
            return false;
    return true;
}

static bool implies(const struct omq_query *query, struct omq_bytes clause) {
    struct omq_reader clauses = omq_reader_of(query->clauses);
    for (size_t i = 0; i < query->clause_count; i++)
        if (clause_within(omq_query_next_clause(&clauses), clause))
            return true;
    return clause_has(clause, query->prefix);
}

bool omq_tree_query_covers(const struct omq_query *wide, const struct omq_query *narrow) {
    uint8_t prefix[TOKEN_LEN];
    struct omq_reader clauses = omq_reader_of(wide->clauses);
    omq_store_u64(prefix, wide->prefix);
    bool covers = implies(narrow, OMQ_BYTES(prefix, sizeof prefix));
    for (size_t i = 0; covers && i < wide->clause_count; i++)
        covers = implies(narrow, omq_query_next_clause(&clauses));
    return covers;
}

static void drop(struct omq_tree *t, size_t at) {
    struct omq_tree_subscription *sub = t->subscriptions->list[at];
    if (sub->subscriber.path) {
        sub->subscriber.path->sub = NULL;
        omq_tree_paths_close(t, sub->subscriber.path, NULL);
    }
    t->subscriptions->list[at] = t->subscriptions->list[--t->subscriptions->len];
    omq_buf_free(&sub->bytes);
    free(sub);
}

static struct omq_tree_subscription *find_or_add(struct omq_tree *t, struct omq_bytes bytes,
                                                 const struct omq_query *query) {
    struct omq_tree_subscriptions *subscriptions = t->subscriptions;
    size_t idle = subscriptions->len;
    for (size_t i = 0; i < subscriptions->len; i++) {
        if (omq_tree_query_covers(&subscriptions->list[i]->query, query))
            return subscriptions->list[i];
        if (subscriptions->list[i]->users == 0)
            idle = i;
    }
    if (subscriptions->len == OMQ_TREE_MAX_SUBSCRIPTIONS) {
        if (idle == subscriptions->len)
            return NULL;
        drop(t, idle);
    }
    struct omq_tree_subscription *sub = omq_alloc(1, sizeof *sub);
    omq_buf_put(&sub->bytes, bytes.data, bytes.len);
    OMQ_ASSERT(omq_query_parse(&sub->query, omq_buf_view(&sub->bytes)) == OMQ_OK);
    subscriptions->list[subscriptions->len++] = sub;
    omq_tree_housekeep_soon(t);
    return sub;
}

enum omq_err omq_tree_subscriptions_subscribe(struct omq_tree *t, uint64_t id,
                                              struct omq_bytes bytes, omq_time since) {
    struct omq_query query;
    if (omq_query_parse(&query, bytes) != OMQ_OK)
        return OMQ_ERR_MALFORMED;
    omq_tree_subscriptions_unsubscribe(t, id);
    if (HASH_COUNT(t->subscriptions->users) >= OMQ_NETWORK_MAX_SUBSCRIPTIONS)
        return OMQ_ERR_LIMIT;
    struct omq_tree_subscription *sub = find_or_add(t, bytes, &query);
    if (!sub)
        return OMQ_ERR_LIMIT;
    struct omq_tree_subscription_user *user = omq_alloc(1, sizeof *user);
    *user = (struct omq_tree_subscription_user){.id = id, .since = since, .sub = sub};
    user->entry = omq_index_add(t->subscriptions->index, &query, user);
    sub->users++;
    HASH_ADD(hh, t->subscriptions->users, id, sizeof id, user);
    return OMQ_OK;
}

void omq_tree_subscriptions_unsubscribe(struct omq_tree *t, uint64_t id) {
    struct omq_tree_subscription_user *user;
    HASH_FIND(hh, t->subscriptions->users, &id, sizeof id, user);
    if (!user)
        return;
    user->sub->users--;
    user->sub->idle_since = t->now;
    omq_index_remove(t->subscriptions->index, user->entry);
    HASH_DEL(t->subscriptions->users, user);
    free(user);
}

void omq_tree_subscriptions_backdate(struct omq_tree *t, omq_time since) {
    for (struct omq_tree_subscription_user *user = t->subscriptions->users; user;
         user = user->hh.next)
        user->since = omq_time_min(user->since, since);
}

static void note_earliest(void *ctx, void *owner) {
    omq_time *earliest = ctx;
    *earliest = omq_time_min(*earliest, ((const struct omq_tree_subscription_user *)owner)->since);
}

omq_time omq_tree_subscriptions_wanted_since(struct omq_tree *t, const struct omq_event *event) {
    omq_time earliest = OMQ_NEVER;
    omq_index_match(t->subscriptions->index, event, note_earliest, &earliest);
    return earliest;
}

void omq_tree_subscriptions_housekeeping(struct omq_tree *t) {
    for (size_t i = t->subscriptions->len; i-- > 0;) {
        struct omq_tree_subscription *sub = t->subscriptions->list[i];
        if (sub->users == 0 &&
            (!sub->subscriber.path || t->now - sub->idle_since > OMQ_TREE_LINGER))
            drop(t, i);
        else if (!sub->subscriber.path && t->now >= sub->subscriber.walk_at)
            omq_tree_paths_start(t, &sub->subscriber, omq_buf_view(&sub->bytes));
        else if (!sub->subscriber.path)
            omq_tree_housekeep_soon(t);
    }
}

void omq_tree_subscriptions_free(struct omq_tree *t) {
    while (t->subscriptions->users)
        omq_tree_subscriptions_unsubscribe(t, t->subscriptions->users->id);
    while (t->subscriptions->len > 0)
        drop(t, 0);
    omq_index_free(t->subscriptions->index);
}
