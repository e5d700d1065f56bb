/* Two peers without the key in force send whatever they like, and are never admitted.
 * The input is records of op:u8 | bytes:bytes16. The op says which of them sends, whether the bytes
 * come from the tree instead, and whether time passes. An event's body says what it is. */

#include "tests/support/fuzz.h"
#include "tree/auth/auth_cell.h"

enum { SECOND_LINK = 1, FROM_TREE = 2, THEN_WAIT = 4 };

static uint32_t in_force(void *ctx) {
    (void)ctx;
    return 2;
}

static bool key(void *ctx, uint32_t generation, uint8_t out[static OMQ_KEY_LEN]) {
    (void)ctx;
    memset(out, (int)generation, OMQ_KEY_LEN);
    return generation == 2;
}

static struct omq_auth_control inspect(void *ctx, const struct omq_event *event) {
    struct omq_reader r = omq_reader_of(event->body);
    uint8_t kind = omq_reader_u8(&r) % (OMQ_AUTH_ANSWER + 1), number = omq_reader_u8(&r);
    (void)ctx;
    return (struct omq_auth_control){kind, number, .token = number};
}

static void query_answers(void *ctx, struct omq_buf *query) {
    (void)ctx;
    omq_query_begin(query, (uint8_t[OMQ_KEY_LEN]){0});
}

static void on_send(void *link, struct omq_bytes bytes) {
    struct omq_auth_cell cell;
    (void)link;
    OMQ_ASSERT(bytes.len == OMQ_TREE_MIN_CELL && omq_auth_cell_parse(&cell, bytes) == OMQ_OK);
}

static void on_close(void *link, const struct omq_diag *why) {
    (void)why;
    *(struct omq_auth_link **)link = NULL;
}

static bool on_admit(void *link) {
    OMQ_ASSERT(!link);
    return false;
}

static void on_store(void *ctx, struct omq_bytes record) {
    struct omq_event event;
    OMQ_ASSERT(omq_event_parse(&event, record) == OMQ_OK && event.generation == 0 &&
               inspect(ctx, &event).kind == OMQ_AUTH_RECORD);
}

static void deliver(void *ctx, struct omq_cursor at, struct omq_bytes event) {
    (void)ctx, (void)at, (void)event;
}

static void ignore(void *ctx) {
    (void)ctx;
}

static enum omq_err subscribe(void *ctx, uint64_t id, struct omq_bytes query,
                              struct omq_feed_name feed, omq_time since, omq_time now) {
    (void)feed;
    (void)ctx, (void)id, (void)query, (void)since, (void)now;
    return OMQ_OK;
}

static void unsubscribe(void *ctx, uint64_t id) {
    (void)ctx, (void)id;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct omq_outbox outbox = {0};
    struct omq_auth *a = omq_auth_new(&(struct omq_auth_config){
        .settings = {.rate = 2, .cell = OMQ_TREE_MIN_CELL, .timeout = 20 * OMQ_SECOND},
        .keys =
            {.in_force = in_force, .key = key, .inspect = inspect, .query_answers = query_answers},
        .host = {.send = on_send,
                 .admit = on_admit,
                 .stall = ignore,
                 .close = on_close,
                 .store = on_store},
        .outbox = &outbox,
        .rekey = {.deliver = deliver},
    });
    omq_auth_start(a, (struct omq_network){.subscribe = subscribe, .unsubscribe = unsubscribe});
    struct omq_auth_link *links[2] = {0};
    omq_time now = OMQ_HOUR;
    for (struct omq_reader r = omq_reader_of(OMQ_BYTES(data, size)); r.left > 0 && !r.failed;) {
        uint8_t op = omq_reader_u8(&r);
        struct omq_bytes bytes = omq_reader_bytes16(&r);
        struct omq_auth_link **link = &links[op & SECOND_LINK];
        if (!*link)
            *link =
                omq_auth_add(a, link, op & SECOND_LINK, (uint8_t[OMQ_AUTH_BINDING_LEN]){0}, now);
        if (op & FROM_TREE)
            omq_auth_listener(a).deliver(a, (struct omq_cursor){0}, bytes);
        else
            omq_auth_receive(a, *link, bytes, now);
        omq_auth_work(a, now);
        OMQ_ASSERT(omq_auth_deadline(a) > now);
        now += op & THEN_WAIT ? 10 * OMQ_SECOND : 0;
    }
    omq_auth_remove(a, links[0]);
    omq_auth_remove(a, links[1]);
    omq_auth_free(a);
    omq_outbox_clear(&outbox);
    return 0;
}
