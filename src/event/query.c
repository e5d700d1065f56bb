#include "event/query.h"

#define HEAD_LEN (OMQ_KEY_LEN + 1)

void omq_query_begin(struct omq_buf *query, const uint8_t listen_key[static OMQ_KEY_LEN]) {
    OMQ_ASSERT(query->len == 0);
    omq_buf_put(query, listen_key, OMQ_KEY_LEN);
    omq_buf_u8(query, 0);
}

bool omq_query_add_clause(struct omq_buf *query, const uint64_t *tokens, size_t count) {
    OMQ_ASSERT(query->len >= HEAD_LEN && count > 0);
    size_t clauses = query->data[OMQ_KEY_LEN];
    size_t held = (query->len - HEAD_LEN - clauses) / 8;
    if (clauses == OMQ_QUERY_MAX_CLAUSES || count > OMQ_QUERY_MAX_TOKENS - held)
        return false;
    query->data[OMQ_KEY_LEN]++;
    omq_buf_u8(query, (uint8_t)count);
    for (size_t i = 0; i < count; i++)
        omq_buf_u64(query, tokens[i]);
    return true;
}

struct omq_bytes omq_query_next_clause(struct omq_reader *clauses) {
    return omq_reader_take(clauses, 8 * (size_t)omq_reader_u8(clauses));
}

enum omq_err omq_query_read_clauses(struct omq_query *out, struct omq_reader *r) {
    size_t count = omq_reader_u8(r);
    struct omq_bytes clauses = OMQ_BYTES(r->pos, r->left);
    for (size_t i = 0; i < count; i++)
        if (omq_query_next_clause(r).len == 0)
            return OMQ_ERR_MALFORMED;
    if (!omq_reader_done(r))
        return OMQ_ERR_MALFORMED;
    if (count > OMQ_QUERY_MAX_CLAUSES || (clauses.len - count) / 8 > OMQ_QUERY_MAX_TOKENS)
        return OMQ_ERR_LIMIT;
    out->clause_count = count;
    out->clauses = clauses;
    return OMQ_OK;
}

enum omq_err omq_query_parse(struct omq_query *out, struct omq_bytes bytes) {
    struct omq_reader r = omq_reader_of(bytes);
    struct omq_bytes listen_key = omq_reader_take(&r, OMQ_KEY_LEN);
    enum omq_err err = omq_query_read_clauses(out, &r);
    if (!err)
        out->prefix = omq_event_prefix_token(listen_key.data);
    return err;
}

static bool has_any(const struct omq_event *event, struct omq_bytes clause) {
    for (size_t at = 0; at < clause.len; at += 8)
        if (omq_event_has_token(event, omq_load_u64(clause.data + at)))
            return true;
    return false;
}

bool omq_query_matches(const struct omq_query *query, const struct omq_event *event) {
    struct omq_reader r = omq_reader_of(query->clauses);
    if (!omq_event_has_token(event, query->prefix))
        return false;
    for (size_t i = 0; i < query->clause_count; i++)
        if (!has_any(event, omq_query_next_clause(&r)))
            return false;
    return true;
}
