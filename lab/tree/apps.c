#include "lab/tree/apps.h"

static void public_key(uint8_t *key, const uint8_t *seed) {
    memcpy(key, seed, OMQ_SIGN_KEY_LEN);
}

static void sign(uint8_t *signature, const uint8_t *seed, const char *context,
                 struct omq_bytes message) {
    memset(signature, 0, OMQ_SIGNATURE_LEN);
    omq_hmac(signature, OMQ_BYTES(seed, OMQ_SIGN_KEY_LEN), omq_bytes_of(context), message);
}

static bool verify(const uint8_t *signature, const uint8_t *key, const char *context,
                   struct omq_bytes message) {
    uint8_t expected[OMQ_SIGNATURE_LEN];
    sign(expected, key, context, message);
    return memcmp(signature, expected, sizeof expected) == 0;
}

const struct omq_tree_signer omq_apps_signer = {
    .public_key = public_key, .sign = sign, .verify = verify};

void omq_apps_submission(struct omq_buf *out, const struct omq_swarm_event *event) {
    uint8_t key[OMQ_KEY_LEN] = {0};
    struct omq_event header = {.flags = event->flags, .generation = 1};
    omq_store_u64(key, event->topic);
    omq_store_u64(header.id, event->number + 1);
    omq_event_slot(header.slot, key);
    uint64_t token = omq_event_prefix_token(key);
    omq_event_write_header(out, &header, &token, 1);
    omq_buf_u64(out, event->topic);
    omq_buf_u64(out, event->number);
    omq_buf_u64(out, event->published);
    omq_buf_extend(out, event->size);
    if (event->flags & OMQ_EVENT_RETAIN)
        omq_buf_put(out, key, sizeof key);
}

struct omq_swarm_event omq_apps_read(const struct omq_event *event) {
    struct omq_reader r = omq_reader_of(event->body);
    struct omq_swarm_event read = {.flags = event->flags};
    read.topic = omq_reader_u64(&r);
    read.number = omq_reader_u64(&r);
    read.published = omq_reader_u64(&r);
    read.size = r.left;
    return read;
}
