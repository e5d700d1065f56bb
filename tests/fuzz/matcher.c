/* A hostile gateway. The input is the pace, and then a run of kind:u8 | id:u8 | number:u8 |
 * detail:u8 | seconds:u8 | length:u8 | data, each of which reaches a matcher as a request. Under
 * steady, every two are a batch. */

#include "mixnet/matcher/matcher.h"
#include "base/deque.h"
#include "lab/sim/memory_store.h"
#include "lab/sim/null_suite.h"
#include "lab/sim/seeded.h"
#include "mixnet/matcher/matcher.h"
#include "tests/support/fuzz.h"

#define MAX_ROUNDS 64
#define MAX_STEPS 4 /* in which the first pages are built */

struct rig {
    struct omq_matcher *matcher;
    struct omq_deque appended; /* every record, of which the matcher has had `followed` */
    uint64_t head, followed;
    size_t owed, refused;
    uint8_t tag;
};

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

static bool read_event(void *ctx, uint64_t position, struct omq_buf *event, uint64_t *gone) {
    const struct rig *rig = ctx;
    const struct omq_stored_record *entry = omq_deque_at(&rig->appended, position - 1);
    OMQ_ASSERT(*gone < position && position <= rig->followed);
    omq_buf_put(event, entry->event.data, entry->event.len);
    return true;
}

static void run_until(struct rig *rig, omq_time now) {
    struct omq_outgoing out;
    while (rig->followed < rig->head)
        omq_matcher_follow(rig->matcher, omq_deque_at(&rig->appended, rig->followed++));
    for (int steps = 0; steps == 0 || omq_matcher_deadline(rig->matcher) <= now; steps++) {
        OMQ_ASSERT(steps < MAX_STEPS);
        while (omq_matcher_poll(rig->matcher, &out, now))
            OMQ_ASSERT(rig->owed-- > 0);
    }
}

/* A kind of 128 or more repeats the last request's innermost layer. */
static omq_time offer(struct rig *rig, const struct omq_params *params, struct omq_reader *r,
                      struct omq_frame frame, omq_time now) {
    uint8_t kind = omq_reader_u8(r);
    struct omq_request request = {.kind = kind % 8};
    struct omq_buf body = {0};
    request.id[0] = omq_reader_u8(r);
    request.space[0] = request.id[0] >> 7;
    request.number = omq_reader_u8(r);
    request.detail = omq_reader_u8(r);
    omq_time wait = omq_reader_u8(r) * OMQ_SECOND;
    request.data = omq_reader_bytes8(r);
    bool small = request.kind == OMQ_REQUEST_FETCH && params->pace == OMQ_PACE_EAGER;
    enum omq_slot slot = small ? OMQ_SLOT_FETCH : OMQ_SLOT_PUBLISH;
    omq_request_write(&body, omq_request_len(params, slot, OMQ_HOP_MATCHER), &request);
    frame.packet = omq_buf_view(&body);
    if (kind < 128 || (frame.count > 0 && frame.index == 0))
        rig->tag++;
    struct omq_opened opened = {.frame = frame, .unwrapped = {frame.packet, {rig->tag}}};
    enum omq_err refusal = omq_matcher_check(rig->matcher, &frame, now);
    enum omq_err err = omq_matcher_accept(rig->matcher, &opened, now);
    OMQ_ASSERT(!refusal || refusal == OMQ_ERR_FULL);
    omq_buf_free(&body);
    rig->refused += (params->pace == OMQ_PACE_STEADY ? refusal : err) != OMQ_OK;
    return wait;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct omq_reader r = omq_reader_of(OMQ_BYTES(data, size));
    struct rig rig = {0};
    struct omq_seeded seeded;
    struct omq_matcher_config config = {
        .hop = {{omq_reader_u8(&r) % 2, 1, OMQ_MS, OMQ_SECOND, 2048, 1024, OMQ_DAY},
                &omq_suite_null,
                omq_seeded_rng(&seeded, 1)},
        .store = {&rig, append, retain, trim, read_event},
        .limits = {3000, OMQ_SECOND, OMQ_MINUTE, 2000, 20000, 2000, 800, 10000, 8, 10 * OMQ_SECOND},
        .pages = omq_memory_store_new(),
    };
    uint32_t count = config.hop.params.pace == OMQ_PACE_STEADY ? 2 : 0;
    omq_time now = OMQ_HOUR;
    rig.matcher = omq_matcher_new(&config);
    omq_matcher_ready(rig.matcher, 1, 0);
    for (size_t i = 0; i < MAX_ROUNDS && r.left > 0 && !r.failed; i++) {
        omq_time wait = count ? OMQ_SECOND : 0;
        rig.refused = 0;
        for (uint32_t index = 0; index < OMQ_MAX(count, 1); index++)
            wait += offer(&rig, &config.hop.params, &r, (struct omq_frame){now, index, count}, now);
        rig.owed += rig.refused ? 0 : OMQ_MAX(count, 1);
        run_until(&rig, now += wait);
    }
    /* Every request gets one reply, and everything soft is forgotten in the end. */
    for (int i = 0; i < 3; i++)
        run_until(&rig, now += 10 * OMQ_MINUTE);
    OMQ_ASSERT(rig.owed == 0 && omq_matcher_stats(rig.matcher).soft_bytes == 0);
    omq_matcher_free(rig.matcher);
    omq_memory_store_free(config.pages);
    for (struct omq_stored_record *entry; (entry = omq_deque_pop(&rig.appended)); free(entry))
        free((void *)entry->event.data);
    omq_deque_free(&rig.appended);
    return 0;
}
