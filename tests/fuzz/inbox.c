/* A hostile matcher. The input is a run of segment:u8 | count:u8 | length:u8 | data, each of which
 * reaches a gateway as the reply to a fetch. */
#include "mixnet/client/mailbox/inbox.h"
#include "lab/sim/seeded.h"
#include "tests/support/events.h"
#include "tests/support/fuzz.h"

enum { SUBSCRIPTION = 1, LOOKUP };

struct heard {
    uint64_t position;
    bool answered;
};

static void advanced(void *ctx, struct omq_cursor to) {
    struct heard *heard = ctx;
    OMQ_ASSERT(to.position > heard->position);
    heard->position = to.position;
}

static void deliver(void *ctx, struct omq_cursor at, struct omq_bytes bytes) {
    struct omq_event event;
    advanced(ctx, at);
    if (omq_event_parse_submission(&event, bytes) == OMQ_OK)
        OMQ_ASSERT(event.header.len + event.body.len == event.whole.len);
}

static void gap(void *ctx) {
    (void)ctx;
}

static void answer(void *ctx, uint64_t lookup, uint64_t position, struct omq_bytes event) {
    (void)position, (void)event;
    OMQ_ASSERT(lookup == LOOKUP && !((struct heard *)ctx)->answered);
}

static void answered(void *ctx, uint64_t lookup, bool complete) {
    (void)complete;
    answer(ctx, lookup, 0, OMQ_BYTES(NULL, 0));
    ((struct heard *)ctx)->answered = true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct heard heard = {0};
    struct omq_subscriber subscriber = {{.ctx = &heard,
                                         .deliver = deliver,
                                         .advanced = advanced,
                                         .gap = gap,
                                         .answer = answer,
                                         .answered = answered}};
    struct omq_seeded seeded;
    struct omq_mailbox_changes changes = {.rng = omq_seeded_rng(&seeded, 1)};
    struct omq_inbox inbox = {&subscriber, &changes};
    struct omq_reader r = omq_reader_of(OMQ_BYTES(data, size));
    struct omq_buf query = {0};
    test_query_write(&query, 1);
    const struct omq_interest interests[] = {
        {{SUBSCRIPTION, false}, {OMQ_CHANGE_SUBSCRIBE, .query = omq_buf_view(&query)}, .floor = 5},
        {{LOOKUP, true}, {OMQ_CHANGE_RETAINED, .query = omq_buf_view(&query)}}};
    omq_mailbox_changes_reopen(&changes, &subscriber);
    for (size_t i = 0; i < OMQ_COUNT(interests); i++)
        omq_mailbox_changes_add(&changes, omq_subscriber_add(&subscriber, &interests[i]));
    while (r.left > 0 && !r.failed) {
        struct omq_reply reply = {.detail = omq_reader_u8(&r)};
        reply.count = omq_reader_u8(&r);
        reply.data = omq_reader_bytes8(&r);
        omq_inbox_add(&inbox, &reply);
        OMQ_ASSERT(heard.position <= changes.barrier);
    }
    omq_inbox_reset(&inbox);
    omq_mailbox_changes_clear(&changes);
    omq_subscriber_clear(&subscriber);
    omq_buf_free(&query);
    return 0;
}
