/* tree.h - a gateway's side of tree mode, for one space. See docs/spec/tree-protocol.md.
 *
 * The driver makes and breaks links as it is told, and moves cells. It admits only holders of the
 * overlay key. After any call into the node or its network it must poll, and read the deadline
 * again. The listener is called only from omq_tree_poll. Times are those of a clock that never
 * steps, and that stands at a minute or more. */
#pragma once

#include "base/rng.h"
#include "event/event.h"
#include "event/outbox.h"
#include "tree/frame.h"
#include "tree/settings.h"

#define OMQ_TREE_MAX_LINKS 32

/* Signatures as a value, with the contracts of crypto/sign.h. The lab brings cheap ones. */
struct omq_tree_signer {
    void (*public_key)(uint8_t *public_key, const uint8_t *seed);
    void (*sign)(uint8_t *signature, const uint8_t *seed, const char *context,
                 struct omq_bytes message);
    bool (*verify)(const uint8_t *signature, const uint8_t *public_key, const char *context,
                   struct omq_bytes message);
};
extern const struct omq_tree_signer omq_tree_ed25519;

/* Lets whoever holds the space's keys refuse a retained value from another member. `held` is what
 * its slot has, which may be an erasure, or NULL. A value that may replace another, and may not be
 * replaced by it, wins whatever their clocks. Without a policy, the highest clock always wins. */
struct omq_tree_policy {
    bool (*may_replace)(void *ctx, const struct omq_event *held, const struct omq_event *offered);
    void *ctx;
    /* Whether a move may empty the slot that holds `source`. */
    bool (*may_move)(void *ctx, const struct omq_event *source, const struct omq_event *move);
    /* Appends our own retained event with its clock signed, and may first raise that above the
     * clock of `held`. False if the event goes as it is. */
    bool (*stamp)(void *ctx, struct omq_buf *out, const struct omq_event *event,
                  const struct omq_event *held, uint64_t *clock);
    /* Whether our own resent event was written over before the rotation. `find` gives what a slot
     * holds. */
    bool (*is_outdated)(void *ctx, const struct omq_event *event,
                        const struct omq_event *(*find)(void *table, const uint8_t *slot),
                        void *table);
    /* The generation of keys in force, and the oldest that may still hold retained values. */
    void (*generations)(void *ctx, uint32_t *oldest, uint32_t *current);
};

struct omq_tree_clock {
    omq_time (*now)(void *ctx); /* for the broker's calls, whose own times are UTC */
    omq_time (*utc)(void *ctx);
    void *ctx;
};

struct omq_tree_config {
    struct omq_tree_settings settings;
    const struct omq_tree_signer *signer;
    struct omq_rng rng;
    struct omq_tree_clock clock;
    struct omq_outbox *outbox; /* borrowed until the node is freed */
    struct omq_waker waker;
    struct omq_network_listener listener;
    struct omq_cursor cursor;
    /* Decides which way walks go. Keep it across restarts, since every new route leaks. */
    uint8_t secret[OMQ_KEY_LEN];
    struct omq_tree_policy policy;
};

/* A link's number is never 0, and never used again. Every link ends with OMQ_TREE_HANG_UP, even
 * one that the driver has lost or never heard of. */
struct omq_tree_action {
    enum { OMQ_TREE_SEND, OMQ_TREE_DIAL, OMQ_TREE_HANG_UP } kind;
    uint64_t link;
    struct omq_bytes cell; /* to send */
    const char *address;   /* to dial */
};

struct omq_tree_counters {
    uint64_t real_sent, cover_sent; /* cells */
    uint64_t events_sent;           /* one for each link that an event crosses */
    uint64_t resent, duplicates, gaps;
    uint64_t dropped;  /* frames that met a limit */
    uint64_t expelled; /* links closed for breaking the protocol or its limits */
    uint64_t repairs, rebuilds, swaps;
    uint64_t guard_changes; /* when it rises, save the routes at once */
};

struct omq_tree_status {
    size_t neighbours, side_links;
    size_t members; /* others that it has heard of */
    bool synced;    /* it has a neighbour's trees and retained values, or is the only member */
    size_t trees, orphaned;
    size_t own_trees, own_unplaced; /* for its subscriptions; and those with no path just now */
    size_t paths, decoys;           /* that it is on; and that it floods for */
    size_t retained;
    struct omq_tree_counters counters;
};

struct omq_tree;

struct omq_tree *omq_tree_new(const struct omq_tree_config *config, omq_time now);
void omq_tree_free(struct omq_tree *t); /* wipes; accepts NULL */
struct omq_network omq_tree_network(struct omq_tree *t);

/* Where others can dial this node. It makes and takes no link until it knows. */
void omq_tree_set_address(struct omq_tree *t, const struct omq_tree_address *address);
/* Appends up to `limit` other members, as in a frame, the most promising first. Returns how many
 * at the start are or lately were neighbours. */
size_t omq_tree_list_members(const struct omq_tree *t, struct omq_buf *out, size_t limit);
/* Names members, from an invite or an earlier run. It goes back to the first `neighbours` of them,
 * since each new neighbour is a new chance for a spy. */
void omq_tree_learn(struct omq_tree *t, struct omq_bytes members, size_t neighbours);
/* Appends who its neighbours are, and to which of them each walk goes. A later run takes that back,
 * before its first poll. Empty bytes restore nothing. */
void omq_tree_save_routes(const struct omq_tree *t, struct omq_buf *out);
OMQ_MUST_USE enum omq_err omq_tree_restore_routes(struct omq_tree *t, struct omq_bytes saved);

/* A member dialled us. Returns the link's number, or 0 if there is no room for it. */
uint64_t omq_tree_accept(struct omq_tree *t, omq_time now);
/* The outcome of a dial, and the loss of any link. Numbers that are past are ignored. */
void omq_tree_link_up(struct omq_tree *t, uint64_t link, omq_time now);
void omq_tree_link_down(struct omq_tree *t, uint64_t link);
/* A dial has reached its member, who lacks the overlay key for now. The node keeps the dial, and
 * no longer waits for that member as a guard. */
void omq_tree_link_stalled(struct omq_tree *t, uint64_t link);
/* While the transport has a backlog on a link, no cell is cut for it. */
void omq_tree_link_blocked(struct omq_tree *t, uint64_t link, bool blocked);

/* Takes a cell. An error says why the node is about to hang up. */
enum omq_err omq_tree_receive(struct omq_tree *t, uint64_t link, struct omq_bytes cell,
                              omq_time now);
/* Yields one thing to do, whose views last until the next call. Call until false. */
bool omq_tree_poll(struct omq_tree *t, struct omq_tree_action *action, omq_time now);
omq_time omq_tree_deadline(const struct omq_tree *t);
struct omq_tree_status omq_tree_status(const struct omq_tree *t);
