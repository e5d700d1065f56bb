#include "tests/support/events.h"

#include "tests/support/unit.h"

static void key_of(uint8_t key[static OMQ_KEY_LEN], unsigned topic) {
    memset(key, 0, OMQ_KEY_LEN);
    omq_store_u64(key, topic);
}

void test_event_write(struct omq_buf *out, struct test_event event) {
    struct omq_event header = {.flags = event.flags, .generation = 1};
    uint8_t key[OMQ_KEY_LEN];
    key_of(key, event.topic);
    uint64_t tokens[] = {omq_event_prefix_token(key), event.feed, event.feed ^ 1};
    omq_store_u64(header.id, (uint64_t)(event.publisher + 1) << 32 | event.number);
    omq_store_u64(header.id + 8, event.topic - 1U);
    omq_event_slot(header.slot, key);
    omq_event_write_header(out, &header, tokens, event.feed ? OMQ_COUNT(tokens) : 1);
    uint8_t *body = omq_buf_extend(out, event.size);
    for (size_t i = 0; i < event.size; i++)
        body[i] = (uint8_t)(i % 251 + event.number);
    if (event.flags & OMQ_EVENT_RETAIN)
        omq_buf_put(out, key, sizeof key);
}

struct test_event test_event_read(struct omq_bytes bytes) {
    struct omq_event parsed;
    struct omq_buf again = {0};
    assert_true(omq_event_parse(&parsed, bytes) == OMQ_OK);
    uint64_t id = omq_load_u64(parsed.id);
    struct test_event event = {(unsigned)omq_load_u64(parsed.id + 8) + 1,
                               (uint32_t)(id >> 32) - 1,
                               (uint32_t)id,
                               parsed.flags,
                               parsed.body.len,
                               omq_event_feed(&parsed).token};
    test_event_write(&again, event);
    assert_true(again.len >= bytes.len && omq_bytes_equal(OMQ_BYTES(again.data, bytes.len), bytes));
    omq_buf_free(&again);
    return event;
}

void test_query_write(struct omq_buf *out, unsigned topic) {
    uint8_t key[OMQ_KEY_LEN];
    key_of(key, topic);
    omq_query_begin(out, key);
}
