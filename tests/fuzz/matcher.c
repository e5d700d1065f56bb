/* A hostile gateway. The input is a run of kind:u8 | id:u8 | number:u8 | detail:u8 | seconds:u8 |
 * length:u8 | data, each of which reaches an eager matcher as a request. */

#include "mixnet/matcher/matcher.h"
#include "base/deque.h"
#include "lab/sim/seeded.h"
#include "mixnet/mix/replay.h"
#include "tests/support/fuzz.h"

#define MAX_REQUESTS 64

struct rig {
    struct omq_matcher *matcher;
    struct omq_deque appended;
    uint64_t head;
    size_t owed;
    void *filter;
};

static void *filter(void *ctx, uint32_t epoch, size_t *size) {
    (void)epoch;
    *size = omq_replay_size(MAX_REQUESTS);
    return ((struct rig *)ctx)->filter;
}

static void append(void *ctx, const struct omq_stored_record *entry) {
    struct rig *rig = ctx;
    struct omq_stored_record *copy = omq_dup(entry, sizeof *entry);
    copy->position = ++rig->head;
    copy->event.data = omq_dup(entry->event.data, entry->event.len);
    omq_deque_push(&rig->appended, copy);
}

static void retain(void *ctx, const uint8_t slot[static OMQ_ID_LEN],
                   const struct omq_stored_record *entry) {
    (void)slot;
    OMQ_ASSERT(entry->position <= ((struct rig *)ctx)->head);
}

static void trim(void *ctx, uint64_t through) {
    OMQ_ASSERT(through <= ((struct rig *)ctx)->head);
}

static void run_until(struct rig *rig, omq_time now) {
    struct omq_outgoing out;
    for (struct omq_stored_record *entry; (entry = omq_deque_pop(&rig->appended));) {
        omq_matcher_follow(rig->matcher, entry);
        free((void *)entry->event.data);
        free(entry);
    }
    while (omq_matcher_poll(rig->matcher, &out, now))
        OMQ_ASSERT(rig->owed-- > 0);
    OMQ_ASSERT(omq_matcher_deadline(rig->matcher) > now);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct rig rig = {.filter = omq_alloc(1, omq_replay_size(MAX_REQUESTS))};
    struct omq_seeded seeded;
    struct omq_matcher_config config = {
        .suite = &omq_suite_standard,
        .hop = {{OMQ_PACE_EAGER, 1, OMQ_MS, 0, 2048, 1024, OMQ_DAY},
                {&rig, filter},
                omq_seeded_rng(&seeded, 1)},
        .store = {&rig, append, retain, trim},
        .limits = {3000, OMQ_SECOND, OMQ_MINUTE, 2000, 20000, 2000, 800, 10000, 8, 10 * OMQ_SECOND},
    };
    struct omq_reader r = omq_reader_of(OMQ_BYTES(data, size));
    omq_time now = OMQ_HOUR;
    rig.matcher = omq_matcher_new(&config);
    omq_matcher_ready(rig.matcher, 1, 0);
    for (size_t i = 0; i < MAX_REQUESTS && r.left > 0 && !r.failed; i++) {
        struct omq_unwrapped unwrapped = {.route.command = OMQ_ROUTE_ANSWER};
        struct omq_request request = {.kind = omq_reader_u8(&r) % 4};
        struct omq_buf packet = {0};
        request.id[0] = omq_reader_u8(&r);
        request.space[0] = request.id[0] >> 7;
        request.number = omq_reader_u8(&r);
        request.detail = omq_reader_u8(&r);
        omq_time wait = omq_reader_u8(&r) * OMQ_SECOND;
        request.data = omq_reader_bytes8(&r);
        omq_rng_fill(config.hop.rng, unwrapped.tag, sizeof unwrapped.tag);
        omq_request_write(&packet, request.kind == OMQ_REQUEST_FETCH ? OMQ_SMALL_PACKET : 2048,
                          &request);
        rig.owed +=
            omq_matcher_accept(rig.matcher, &unwrapped, omq_buf_view(&packet), now) == OMQ_OK;
        omq_buf_free(&packet);
        run_until(&rig, now += wait);
    }
    /* Every request gets one reply, and everything soft is forgotten in the end. */
    for (int i = 0; i < 3; i++)
        run_until(&rig, now += OMQ_MINUTE);
    OMQ_ASSERT(rig.owed == 0 && omq_matcher_stats(rig.matcher).soft_bytes == 0);
    omq_matcher_free(rig.matcher);
    omq_deque_free(&rig.appended);
    free(rig.filter);
    return 0;
}
