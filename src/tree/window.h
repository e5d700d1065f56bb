/* window.h - the last minute of events, and to whom each was passed. */
#pragma once

#include "crypto/table.h"
#include "event/network.h"
#include "tree/links.h"

/* An event names its predecessor only if that is at most this old. The predecessor is then still in
 * the window, so a new tree gets both. */
#define OMQ_TREE_CHAIN_TIME (OMQ_TREE_WINDOW / 2)
#define OMQ_TREE_WINDOW_BYTES (64 * OMQ_MIB) /* bookkeeping included */

enum omq_tree_pass_kind { OMQ_PASS_WALK, OMQ_PASS_TREE, OMQ_PASS_PATH };

/* A record that an event was passed on, for one walk, tree or path. */
struct omq_tree_pass {
    struct {
        uint8_t ref[OMQ_ID_LEN];
        uint8_t target[OMQ_ID_LEN]; /* a tree, a path, or for a walk the link that it came by */
        uint8_t kind;
    } key;
    bool stranded;            /* it must go again, once there is a way */
    uint32_t sequence;        /* of the tree, at the time */
    struct omq_tree_peer *to; /* on a tree; or on a walk, once it has confirmed the event */
    struct omq_tree_pass *next;
    UT_hash_handle hh;
};

/* An event is kept once for each `way`: the source that it came from. With one shared copy, a
 * neighbour could send the event again, and tell from its age or expiry when this node first had
 * it. */
struct omq_tree_kept {
    struct {
        uint8_t ref[OMQ_ID_LEN];
        uint8_t way[OMQ_ID_LEN];
    } key;
    struct omq_tree_envelope envelope;
    omq_time at;
    bool entered; /* its walk ended here, so this node matches it against new trees */
    struct omq_tree_pass *passes;
    UT_hash_handle hh;
};

/* A zeroed struct is empty. `events` iterates oldest first. */
struct omq_tree_window {
    struct omq_tree_kept *events;
    struct omq_tree_pass *passes;
    size_t bytes;
    /* Any part may set these, and forward.h acts on them. */
    bool reroute;  /* there may now be a link for stranded events */
    bool backfill; /* there is a new tree, which kept events may match */
};

/* NULL if the window does not have it. */
struct omq_tree_kept *omq_tree_window_find(const struct omq_tree_window *w,
                                           const uint8_t ref[static OMQ_ID_LEN],
                                           const uint8_t way[static OMQ_ID_LEN]);
/* Finds or copies the event. That may push out older ones. */
struct omq_tree_kept *omq_tree_window_keep(struct omq_tree_window *w,
                                           const struct omq_tree_envelope *envelope,
                                           const uint8_t way[static OMQ_ID_LEN], omq_time now);
/* Finds or adds a pass; *fresh says which. */
struct omq_tree_pass *omq_tree_window_pass(struct omq_tree_window *w, struct omq_tree_kept *kept,
                                           enum omq_tree_pass_kind kind,
                                           const uint8_t target[static OMQ_ID_LEN], bool *fresh);
/* Strands every pass to a link that is lost, and sets `reroute`. */
void omq_tree_window_strand(struct omq_tree_window *w, const struct omq_tree_peer *peer);
/* Forgets what is too old; with OMQ_NEVER, everything. */
void omq_tree_window_expire(struct omq_tree_window *w, omq_time now);
