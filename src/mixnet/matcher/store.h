/* store.h - the durable log as the matcher needs it. No call waits for a network or a write.
 *
 * The matcher keeps an index of the log in memory and follows the store: an event counts as
 * committed when it comes back, with a position. Several matchers can follow one store.
 *
 * At start a store replays its retained values (omq_matcher_restore), then its log
 * (omq_matcher_follow), and then calls omq_matcher_ready. It never calls the matcher from inside
 * one of the functions below. */
#pragma once

#include "base/buf.h"
#include "base/time.h"
#include "event/params.h"

/* The space of the matcher's own records, which are not events of any user; see terms.h. */
#define OMQ_TERMS_SPACE "onionmq's terms"

struct omq_stored_record {
    uint64_t position; /* from 1, always growing, never used twice; may skip */
    omq_time time;     /* UTC */
    uint8_t space[OMQ_ID_LEN];
    struct omq_bytes event;
    /* From a shared store: its writer had read records that the log has lost since. */
    bool after_loss;
};

static inline bool omq_is_terms_space(const uint8_t space[static OMQ_ID_LEN]) {
    return omq_bytes_equal(OMQ_BYTES(space, OMQ_ID_LEN), OMQ_BYTES(OMQ_TERMS_SPACE, OMQ_ID_LEN));
}

/* Each function copies what it needs. */
struct omq_store {
    void *ctx;
    /* Appends a record and gives it a position. It cannot fail: a store that is down or full keeps
     * trying, in order, and the matcher refuses publishes once too much is waiting. */
    void (*append)(void *ctx, const struct omq_stored_record *record);
    /* Sets the retained value of a slot in the record's space, or removes it if `event` is empty.
     * A higher position wins. It is durable before any later trim. */
    void (*retain)(void *ctx, const uint8_t slot[static OMQ_ID_LEN],
                   const struct omq_stored_record *record);
    /* Discards the log through a position. */
    void (*trim)(void *ctx, uint64_t through);
    /* Appends the event of a record that has come back. If it cannot now, it gives false, and the
     * host calls omq_matcher_readable once another try may succeed. If that is because the record
     * has been discarded, it also raises `gone` to a position through which all have been. */
    bool (*read)(void *ctx, uint64_t position, struct omq_buf *event, uint64_t *gone);
};
