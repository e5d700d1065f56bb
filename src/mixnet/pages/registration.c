#include "mixnet/pages/registration.h"

#define KIND 'Q'

void omq_registration_write(struct omq_buf *out, struct omq_feed_name feed, struct omq_bytes query,
                            uint32_t until, struct omq_rng rng) {
    struct omq_event event = {.flags = OMQ_EVENT_RETAIN};
    struct omq_bytes rest = OMQ_BYTES(query.data + OMQ_KEY_LEN, query.len - OMQ_KEY_LEN);
    uint8_t retain_key[OMQ_KEY_LEN];
    omq_derive(retain_key, query.data, KIND, rest);
    omq_event_slot(event.slot, retain_key);
    omq_rng_fill(rng, event.id, sizeof event.id);
    omq_event_write_header(out, &event, NULL, 0);
    omq_buf_u8(out, KIND);
    omq_buf_u32(out, until);
    omq_buf_u32(out, feed.generation);
    omq_buf_u64(out, feed.token);
    omq_buf_u64(out, omq_event_prefix_token(query.data));
    omq_buf_put(out, rest.data, rest.len);
    omq_buf_put(out, retain_key, sizeof retain_key);
}

bool omq_registration_read(struct omq_registration *out, const struct omq_event *event) {
    struct omq_reader r = omq_reader_of(event->body);
    if (event->flags != OMQ_EVENT_RETAIN || event->generation != 0 || event->tokens.len > 0 ||
        omq_event_move(event, NULL) || omq_reader_u8(&r) != KIND)
        return false;
    out->until = omq_reader_u32(&r);
    out->feed.generation = omq_reader_u32(&r);
    out->feed.token = omq_reader_u64(&r);
    out->query.prefix = omq_reader_u64(&r);
    return omq_query_read_clauses(&out->query, &r) == OMQ_OK;
}
