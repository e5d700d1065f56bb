/* event.h - the envelope of a sealed event: all that a matcher or a relay can read.
 *
 *   event      = version:u8 | flags:u8 | generation:u32 | id[16] | slot[16] if retained
 *                | count:u16 | token:u64 * count, ascending | body
 *   submission = event | retain_key[32] if retained
 *
 * A publisher hands in a submission. The retain key proves its right to the slot, and is removed
 * before the event is stored or delivered. */
#ifndef OMQ_WIRE_EVENT_H
#define OMQ_WIRE_EVENT_H

#include "base/buf.h"
#include "crypto/hash.h"
#include "wire/params.h"

#define OMQ_EVENT_VERSION 1
#define OMQ_EVENT_MAX_TOKENS 512
#define OMQ_EVENT_REF_LEN 8 /* the start of an event's id, which names it in history */

enum omq_event_flag {
    OMQ_EVENT_RETAIN = 1, /* replaces the value in `slot` */
    OMQ_EVENT_ERASE = 2,  /* with RETAIN: empties the slot */
};

/* The views point into the parsed bytes. */
struct omq_event {
    uint8_t flags;
    uint32_t generation;
    uint8_t id[OMQ_ID_LEN];
    uint8_t slot[OMQ_ID_LEN];
    struct omq_bytes tokens; /* eight bytes each */
    struct omq_bytes header; /* everything before the body, for the seal to bind */
    struct omq_bytes body;
    struct omq_bytes whole;
};

/* Appends the header from the flags, generation, id and slot of `event`. Sorts `tokens` in place
 * and drops repeats. The caller appends the body. */
void omq_event_write_header(struct omq_buf *out, const struct omq_event *event, uint64_t *tokens,
                            size_t count);
OMQ_MUST_USE enum omq_err omq_event_parse(struct omq_event *out, struct omq_bytes bytes);
/* Gives OMQ_ERR_AUTH if the retain key is not the slot's. */
OMQ_MUST_USE enum omq_err omq_event_parse_submission(struct omq_event *out, struct omq_bytes bytes);

size_t omq_event_token_count(const struct omq_event *event);
uint64_t omq_event_token(const struct omq_event *event, size_t index);
bool omq_event_has_token(const struct omq_event *event, uint64_t token);

/* The prefix token that events carry for a listen key, and the slot that a retain key names. */
uint64_t omq_event_prefix_token(const uint8_t listen_key[static OMQ_KEY_LEN]);
void omq_event_slot(uint8_t slot[static OMQ_ID_LEN], const uint8_t retain_key[static OMQ_KEY_LEN]);

#endif
