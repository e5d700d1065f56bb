#include "wire/event.h"

#include <stdlib.h>
#include <string.h>

enum { LABEL_PREFIX = 'T', LABEL_SLOT = 'S' };

void omq_event_write_header(struct omq_buf *out, const struct omq_event *event, uint64_t *tokens,
                            size_t count) {
    size_t distinct = 0;
    if (count > 1)
        qsort(tokens, count, sizeof *tokens, omq_compare_u64);
    for (size_t i = 0; i < count; i++)
        if (distinct == 0 || tokens[i] != tokens[distinct - 1])
            tokens[distinct++] = tokens[i];
    OMQ_ASSERT(distinct <= OMQ_EVENT_MAX_TOKENS);
    omq_buf_u8(out, OMQ_EVENT_VERSION);
    omq_buf_u8(out, event->flags);
    omq_buf_u32(out, event->generation);
    omq_buf_put(out, event->id, OMQ_ID_LEN);
    if (event->flags & OMQ_EVENT_RETAIN)
        omq_buf_put(out, event->slot, OMQ_ID_LEN);
    omq_buf_u16(out, (uint16_t)distinct);
    for (size_t i = 0; i < distinct; i++)
        omq_buf_u64(out, tokens[i]);
}

static bool tokens_ascend(const struct omq_event *event) {
    for (size_t i = 1; i < omq_event_token_count(event); i++)
        if (omq_event_token(event, i - 1) >= omq_event_token(event, i))
            return false;
    return true;
}

enum omq_err omq_event_parse(struct omq_event *out, struct omq_bytes bytes) {
    struct omq_reader r = omq_reader_of(bytes);
    struct omq_event event = {.whole = bytes};
    if (omq_reader_u8(&r) != OMQ_EVENT_VERSION)
        return r.failed ? OMQ_ERR_MALFORMED : OMQ_ERR_VERSION;
    event.flags = omq_reader_u8(&r);
    event.generation = omq_reader_u32(&r);
    omq_reader_copy(&r, event.id, OMQ_ID_LEN);
    if (event.flags & OMQ_EVENT_RETAIN)
        omq_reader_copy(&r, event.slot, OMQ_ID_LEN);
    size_t count = omq_reader_u16(&r);
    event.tokens = omq_reader_take(&r, 8 * count);
    event.body = omq_reader_rest(&r);
    event.header = OMQ_BYTES(bytes.data, bytes.len - event.body.len);
    bool known_flags = event.flags == 0 || (event.flags & ~OMQ_EVENT_ERASE) == OMQ_EVENT_RETAIN;
    if (r.failed || !known_flags || count > OMQ_EVENT_MAX_TOKENS || !tokens_ascend(&event))
        return OMQ_ERR_MALFORMED;
    *out = event;
    return OMQ_OK;
}

enum omq_err omq_event_parse_submission(struct omq_event *out, struct omq_bytes bytes) {
    struct omq_event event;
    uint8_t slot[OMQ_ID_LEN];
    enum omq_err err = omq_event_parse(&event, bytes);
    if (err)
        return err;
    if (event.flags & OMQ_EVENT_RETAIN) {
        if (event.body.len < OMQ_KEY_LEN)
            return OMQ_ERR_MALFORMED;
        event.body.len -= OMQ_KEY_LEN;
        event.whole.len -= OMQ_KEY_LEN;
        omq_event_slot(slot, bytes.data + event.whole.len);
        if (memcmp(slot, event.slot, OMQ_ID_LEN) != 0)
            return OMQ_ERR_AUTH;
    }
    *out = event;
    return OMQ_OK;
}

size_t omq_event_token_count(const struct omq_event *event) {
    return event->tokens.len / 8;
}

uint64_t omq_event_token(const struct omq_event *event, size_t index) {
    return omq_load_u64(event->tokens.data + 8 * index);
}

bool omq_event_has_token(const struct omq_event *event, uint64_t token) {
    size_t low = 0, high = omq_event_token_count(event);
    while (low < high) {
        size_t middle = (low + high) / 2;
        uint64_t found = omq_event_token(event, middle);
        if (found == token)
            return true;
        if (found < token)
            low = middle + 1;
        else
            high = middle;
    }
    return false;
}

uint64_t omq_event_prefix_token(const uint8_t listen_key[static OMQ_KEY_LEN]) {
    uint8_t hash[OMQ_HASH_LEN];
    omq_derive(hash, listen_key, LABEL_PREFIX, OMQ_BYTES(NULL, 0));
    return omq_load_u64(hash);
}

void omq_event_slot(uint8_t slot[static OMQ_ID_LEN], const uint8_t retain_key[static OMQ_KEY_LEN]) {
    uint8_t hash[OMQ_HASH_LEN];
    omq_derive(hash, retain_key, LABEL_SLOT, OMQ_BYTES(NULL, 0));
    memcpy(slot, hash, OMQ_ID_LEN);
}
