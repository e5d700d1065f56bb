#include <stdlib.h>

#include "tree/habit.h"
#include "tree/node.h"

#define TOKEN_LEN 8
#define LASTING OMQ_MINUTE   /* a path that lives this long was not a failure */
#define FAILURES_PER_HABIT 4 /* after which another route is tried, at the price of a new leak */
#define FAILURES_PER_GUARD (3 * FAILURES_PER_HABIT)
#define FIRST_WAIT (250 * OMQ_MS)
#define MAX_DOUBLINGS 5

struct omq_tree_wish_user {
    uint64_t id;
    omq_time since;
    struct omq_tree_wish *wish;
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
    struct omq_tree_wish *wish = t->wishes.list[at];
    if (wish->path) {
        wish->path->wish = NULL;
        omq_tree_paths_close(t, wish->path, NULL);
    }
    t->wishes.list[at] = t->wishes.list[--t->wishes.len];
    omq_buf_free(&wish->bytes);
    free(wish);
}

static struct omq_tree_wish *find_or_add(struct omq_tree *t, struct omq_bytes bytes,
                                         const struct omq_query *query) {
    struct omq_tree_wishes *wishes = &t->wishes;
    size_t idle = wishes->len;
    for (size_t i = 0; i < wishes->len; i++) {
        if (omq_tree_query_covers(&wishes->list[i]->query, query))
            return wishes->list[i];
        if (wishes->list[i]->users == 0)
            idle = i;
    }
    if (wishes->len == OMQ_TREE_MAX_WISHES) {
        if (idle == wishes->len)
            return NULL;
        drop(t, idle);
    }
    struct omq_tree_wish *wish = omq_alloc(1, sizeof *wish);
    omq_buf_put(&wish->bytes, bytes.data, bytes.len);
    OMQ_ASSERT(omq_query_parse(&wish->query, omq_buf_view(&wish->bytes)) == OMQ_OK);
    wishes->list[wishes->len++] = wish;
    omq_tree_hurry(t);
    return wish;
}

enum omq_err omq_tree_wishes_subscribe(struct omq_tree *t, uint64_t id, struct omq_bytes bytes,
                                       omq_time since) {
    struct omq_query query;
    if (omq_query_parse(&query, bytes) != OMQ_OK)
        return OMQ_ERR_MALFORMED;
    omq_tree_wishes_unsubscribe(t, id);
    if (HASH_COUNT(t->wishes.users) >= OMQ_NETWORK_MAX_SUBSCRIPTIONS)
        return OMQ_ERR_LIMIT;
    struct omq_tree_wish *wish = find_or_add(t, bytes, &query);
    if (!wish)
        return OMQ_ERR_LIMIT;
    struct omq_tree_wish_user *user = omq_alloc(1, sizeof *user);
    user->id = id;
    user->since = since;
    user->wish = wish;
    user->entry = omq_index_add(t->wishes.index, &query, user);
    wish->users++;
    HASH_ADD(hh, t->wishes.users, id, sizeof id, user);
    return OMQ_OK;
}

void omq_tree_wishes_unsubscribe(struct omq_tree *t, uint64_t id) {
    struct omq_tree_wish_user *user;
    HASH_FIND(hh, t->wishes.users, &id, sizeof id, user);
    if (!user)
        return;
    user->wish->users--;
    user->wish->idle_since = t->now;
    omq_index_remove(t->wishes.index, user->entry);
    HASH_DEL(t->wishes.users, user);
    free(user);
}

void omq_tree_wishes_backdate(struct omq_tree *t, omq_time since) {
    for (struct omq_tree_wish_user *user = t->wishes.users; user; user = user->hh.next)
        user->since = omq_time_min(user->since, since);
}

static void note_earliest(void *ctx, void *owner) {
    omq_time *earliest = ctx;
    *earliest = omq_time_min(*earliest, ((const struct omq_tree_wish_user *)owner)->since);
}

omq_time omq_tree_wishes_wanted_since(struct omq_tree *t, const struct omq_event *event) {
    omq_time earliest = OMQ_NEVER;
    omq_index_match(t->wishes.index, event, note_earliest, &earliest);
    return earliest;
}

void omq_tree_wishes_unplaced(struct omq_tree *t, struct omq_tree_wish *wish) {
    wish->failures = t->now - wish->walk_at < LASTING ? wish->failures + 1 : 0;
    omq_time wait = FIRST_WAIT << OMQ_MIN(wish->failures, MAX_DOUBLINGS);
    wish->path = NULL;
    wish->walk_at = t->now + omq_rng_below(t->config.rng, wait);
    t->counters.rebuilds++;
    omq_tree_hurry(t);
}

static void walk(struct omq_tree *t, struct omq_tree_wish *wish) {
    struct omq_bytes query = omq_buf_view(&wish->bytes);
    uint8_t habit[OMQ_ID_LEN];
    omq_tree_habit_derive(t, (struct omq_tree_habit){OMQ_HABIT_PATH, query},
                          wish->failures / FAILURES_PER_HABIT, habit);
    wish->path = omq_tree_paths_start(t, wish, query, habit,
                                      wish->failures / FAILURES_PER_GUARD % OMQ_TREE_ROUTE_HOPS);
    wish->walk_at = t->now;
}

void omq_tree_wishes_chores(struct omq_tree *t) {
    for (size_t i = t->wishes.len; i-- > 0;) {
        struct omq_tree_wish *wish = t->wishes.list[i];
        if (wish->users == 0 && (!wish->path || t->now - wish->idle_since > OMQ_TREE_LINGER))
            drop(t, i);
        else if (!wish->path && t->now >= wish->walk_at)
            walk(t, wish);
        else if (!wish->path)
            omq_tree_hurry(t);
    }
}

void omq_tree_wishes_free(struct omq_tree *t) {
    while (t->wishes.users)
        omq_tree_wishes_unsubscribe(t, t->wishes.users->id);
    while (t->wishes.len > 0)
        drop(t, 0);
    omq_index_free(t->wishes.index);
}
