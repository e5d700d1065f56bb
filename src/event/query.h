/* query.h - a subscription as a matcher sees it: a listen key, and an AND of ORs of tokens.
 *
 *   query  = listen_key[32] | count:u8 | clause * count
 *   clause = count:u8 | token:u64 * count
 */
#pragma once

#include "event/event.h"

#define OMQ_QUERY_MAX_CLAUSES 32
#define OMQ_QUERY_MAX_TOKENS 128 /* in all clauses, so that a query fits the smallest packet */

/* The queries that one gateway may hold in a space, in either mode. */
#define OMQ_NETWORK_MAX_SUBSCRIPTIONS 4096
#define OMQ_TREE_MAX_SUBSCRIPTIONS 1024 /* in tree mode, of those that no other covers */
#define OMQ_NETWORK_MAX_LOOKUPS 4096    /* unanswered at one time */

/* The view points into the parsed bytes. */
struct omq_query {
    uint64_t prefix; /* the token of the listen key */
    size_t clause_count;
    struct omq_bytes clauses;
};

/* Starts a query with no clauses in an empty buffer. */
void omq_query_begin(struct omq_buf *query, const uint8_t listen_key[static OMQ_KEY_LEN]);
/* Adds a clause of at least one token. Past the limits it adds nothing and returns false, which
 * only widens the query. */
bool omq_query_add_clause(struct omq_buf *query, const uint64_t *tokens, size_t count);

OMQ_MUST_USE enum omq_err omq_query_parse(struct omq_query *out, struct omq_bytes bytes);
/* Reads all that follows the listen key, and leaves `prefix` alone. */
OMQ_MUST_USE enum omq_err omq_query_read_clauses(struct omq_query *out, struct omq_reader *r);
/* Consumes one clause from a reader over `clauses`, and returns its tokens, eight bytes each. */
struct omq_bytes omq_query_next_clause(struct omq_reader *clauses);
bool omq_query_matches(const struct omq_query *query, const struct omq_event *event);
