/* frame.h - the frames that neighbours exchange. docs/spec/tree-protocol.md defines them.
 *
 * A frame is a type byte and then those fields of struct omq_tree_frame that its type has, in the
 * order in which they are declared. The version is in the cell that carries it. */
#pragma once

#include "crypto/sign.h"
#include "event/query.h"

#define OMQ_TREE_MAX_ADDRESS 80
#define OMQ_TREE_MAX_ADDRESSES 32 /* in one frame */
#define OMQ_TREE_MAX_TARGETS 32768
#define OMQ_TREE_MAX_PAYLOAD OMQ_MIB
#define OMQ_TREE_AGE_UNIT (100 * OMQ_MS)

enum omq_tree_frame_type {
    /* The overlay. */
    OMQ_TREE_HELLO = 1,
    OMQ_TREE_MEMBERS,
    OMQ_TREE_RELEASE,
    OMQ_TREE_BYE,
    /* Trees. */
    OMQ_TREE_FLOOD,
    OMQ_TREE_REPAIR,
    /* Paths. */
    OMQ_TREE_WALK,
    OMQ_TREE_COVER,
    OMQ_TREE_REFUSE,
    OMQ_TREE_CLOSE,
    /* The shell game. */
    OMQ_TREE_SWAP,
    OMQ_TREE_ACCEPT,
    OMQ_TREE_JOIN,
    OMQ_TREE_JOINED,
    OMQ_TREE_READY,
    OMQ_TREE_COMMIT,
    OMQ_TREE_LEAVE,
    OMQ_TREE_ABORT,
    /* Events. */
    OMQ_TREE_HAND,
    OMQ_TREE_COPY,
    OMQ_TREE_TAKEN,
    /* Retained values. */
    OMQ_TREE_OFFER,
    OMQ_TREE_WANT,
    OMQ_TREE_VALUE,
    OMQ_TREE_SYNC,
    OMQ_TREE_FRAME_TYPES
};

/* A sealed event, with what travels beside it. */
struct omq_tree_envelope {
    uint8_t after[OMQ_ID_LEN]; /* the ref of the event that must be delivered first, or zeros */
    uint32_t age;              /* for how many OMQ_TREE_AGE_UNITs nodes have kept it */
    uint64_t clock;            /* a retained value's logical clock */
    struct omq_event event;
};

/* The views point into the parsed bytes. */
struct omq_tree_frame {
    enum omq_tree_frame_type type;
    uint8_t id[OMQ_ID_LEN];    /* of a tree, path, event or slot; or a greeting's proof */
    uint8_t other[OMQ_ID_LEN]; /* a path's subject, or the id of an offered value */
    uint32_t number;           /* a link's kind, a sequence number, a swap's version or a stage */
    uint32_t count;            /* of renewals, or of requests for repair */
    uint64_t clock;
    struct {
        uint8_t key[OMQ_SIGN_KEY_LEN];
        uint8_t signature[OMQ_SIGNATURE_LEN];
        uint16_t seconds; /* that are left; not signed */
    } lease;
    struct omq_bytes addresses; /* each with a length byte */
    struct omq_bytes query;     /* valid, or empty in the flood that ends a tree */
    struct omq_bytes targets;   /* ids of trees and paths */
    struct omq_tree_envelope envelope;
};

void omq_tree_frame_write(struct omq_buf *out, const struct omq_tree_frame *frame);
OMQ_MUST_USE enum omq_err omq_tree_frame_parse(struct omq_tree_frame *out, struct omq_bytes bytes);
/* Whether a frame of this type keeps its place among events, rather than overtake them. */
bool omq_tree_frame_is_ordered(enum omq_tree_frame_type type);
/* The largest sealed event, and the largest frame. */
size_t omq_tree_max_sealed(void);
size_t omq_tree_max_frame(void);

/* An address is opaque here: up to OMQ_TREE_MAX_ADDRESS visible ASCII characters. */
struct omq_tree_address {
    char text[OMQ_TREE_MAX_ADDRESS + 1];
};
bool omq_tree_address_set(struct omq_tree_address *out, struct omq_bytes text);
/* Consumes one address of a list. False at its end, and if the reader fails on a bad one. */
bool omq_tree_address_next(struct omq_reader *list, struct omq_tree_address *out);

/* Names an event by all its bytes, so that a forgery cannot pass for a duplicate of it. */
void omq_tree_envelope_ref(uint8_t ref[static OMQ_ID_LEN],
                           const struct omq_tree_envelope *envelope);
/* Makes `out` own a copy of the event, which omq_tree_envelope_free releases. */
void omq_tree_envelope_copy(struct omq_tree_envelope *out,
                            const struct omq_tree_envelope *envelope);
void omq_tree_envelope_free(struct omq_tree_envelope *envelope);
/* A view of the envelope, older by the time for which it was kept. */
struct omq_tree_envelope omq_tree_envelope_aged(const struct omq_tree_envelope *envelope,
                                                omq_time kept);
