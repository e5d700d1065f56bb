#include "lab/tree/apps.h"

#include <stdlib.h>
#include <string.h>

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

const struct omq_tree_signer omq_apps_signer = {public_key, sign, verify};

void omq_apps_query(struct omq_buf *out, uint64_t topic) {
    uint8_t key[OMQ_KEY_LEN] = {0};
    omq_store_u64(key, topic);
    omq_query_begin(out, key);
}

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

static void report(const struct omq_swarm_node *node, struct omq_bytes bytes,
                   void (*hook)(void *ctx, size_t node, const struct omq_swarm_event *event)) {
    struct omq_event event;
    OMQ_ASSERT(omq_event_parse(&event, bytes) == OMQ_OK);
    struct omq_swarm_event read = omq_apps_read(&event);
    if (hook)
        hook(node->swarm->hooks.ctx, node->index, &read);
}

static void deliver(void *ctx, struct omq_cursor at, struct omq_bytes event) {
    const struct omq_swarm_node *node = ctx;
    (void)at;
    report(node, event, node->swarm->hooks.delivered);
}

static void advanced(void *ctx, struct omq_cursor to) {
    (void)ctx;
    (void)to;
}

static void gap(void *ctx) {
    ((struct omq_swarm_node *)ctx)->gaps++;
}

static void answer(void *ctx, uint64_t lookup, uint64_t position, struct omq_bytes event) {
    const struct omq_swarm_node *node = ctx;
    (void)lookup;
    (void)position;
    report(node, event, node->swarm->hooks.answer);
}

static void answered(void *ctx, uint64_t lookup, bool complete) {
    (void)lookup;
    ((struct omq_swarm_node *)ctx)->answered += complete;
}

struct omq_network_listener omq_apps_listener(struct omq_swarm_node *node) {
    omq_outbox_restart(&node->outbox);
    return (struct omq_network_listener){.ctx = node,
                                         .deliver = deliver,
                                         .advanced = advanced,
                                         .gap = gap,
                                         .answer = answer,
                                         .answered = answered};
}

void omq_swarm_subscribe(struct omq_swarm *swarm, size_t node, uint64_t topic) {
    const struct omq_network *network = &swarm->nodes[node].network;
    struct omq_buf query = {0};
    omq_apps_query(&query, topic);
    OMQ_ASSERT(network->subscribe(network->ctx, topic + 1, omq_buf_view(&query), 0,
                                  swarm->event_queue.now) == OMQ_OK);
    omq_buf_free(&query);
    omq_swarm_touch(&swarm->nodes[node]);
}

void omq_swarm_ask_retained(struct omq_swarm *swarm, size_t node, uint64_t topic) {
    const struct omq_network *network = &swarm->nodes[node].network;
    struct omq_buf query = {0};
    omq_apps_query(&query, topic);
    struct omq_lookup_request lookup = {.kind = OMQ_ASK_RETAINED, .query = omq_buf_view(&query)};
    OMQ_ASSERT(network->ask(network->ctx, topic + 1, &lookup) == OMQ_OK);
    omq_buf_free(&query);
    omq_swarm_touch(&swarm->nodes[node]);
}

uint64_t omq_swarm_publish(struct omq_swarm *swarm, size_t node, struct omq_swarm_event event) {
    struct omq_swarm_node *publisher = &swarm->nodes[node];
    struct omq_buf bytes = {0};
    event.number = swarm->events++;
    event.published = swarm->event_queue.now;
    omq_apps_submission(&bytes, &event);
    omq_outbox_add(&publisher->outbox, omq_alloc(1, sizeof(struct omq_outbox_entry)),
                   omq_buf_view(&bytes));
    omq_buf_free(&bytes);
    omq_swarm_touch(publisher);
    return event.number;
}
