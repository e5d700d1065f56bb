/* link.h - a gateway's side of one mix network: chooses the route, paces requests, and matches
 * replies to them. Its users, one for each space, take turns in its slots.
 *
 * The driver keeps one connection to the entry mix that omq_mix_link_entry names, and moves
 * packets. After any call into the link, and when it is woken, it must poll, and read the deadline
 * and entry again. */
#pragma once

#include "mixnet/link/route.h"
#include "mixnet/link/status.h"
#include "mixnet/link/window.h"

struct omq_mix_link_config {
    const struct omq_suite *suite;
    struct omq_rng rng;
    struct omq_waker waker;
    /* The node id of the entry mix last used. If no cascade has it, one is chosen at random. */
    uint8_t entry[OMQ_ID_LEN];
    /* Only no-ops are sent for a random time up to this, from the first connection. */
    omq_time warm_up;
};

struct omq_mix_link;

struct omq_mix_link *omq_mix_link_new(const struct omq_mix_link_config *config);
void omq_mix_link_free(struct omq_mix_link *l); /* after its users; wipes; accepts NULL */

/* --- For the driver --- */

/* Borrows the directory until the next call of this function. */
void omq_mix_link_set_directory(struct omq_mix_link *l, const struct omq_directory *directory,
                                omq_time now);
/* Silence counts against a cascade only while the transport (Tor) is up. It starts down. */
void omq_mix_link_set_transport(struct omq_mix_link *l, bool up, omq_time now);

/* The mix to keep a link to, or NULL. When its id changes, the old link is down already. */
const struct omq_node *omq_mix_link_entry(const struct omq_mix_link *l);
/* `link` is the fresh random id under which the entry mix will deliver replies. */
void omq_mix_link_up(struct omq_mix_link *l, const uint8_t link[static OMQ_ID_LEN], omq_time now);
/* The link closed, or could not be made. */
void omq_mix_link_down(struct omq_mix_link *l, omq_time now);
/* The entry mix has no room: moves to the next cascade at once. */
void omq_mix_link_turned_away(struct omq_mix_link *l, omq_time now);
/* The entry mix's clock read `theirs` between `asked` and `now` on ours. */
void omq_mix_link_compare_clock(struct omq_mix_link *l, omq_time asked, omq_time theirs,
                                omq_time now);

/* The entry mix, which has at most `crowd` gateways, answered a ping of the time `asked`. Call it
 * after omq_mix_link_compare_clock. Returns 0, or the time within which to fetch the directory
 * again.
 *
 * A node that has lost its packet keys drops everything, and only the directory has its new ones.
 * The sign is a long silence between timely pongs, under a clock that is right. The whole cascade
 * sees that together, and no trouble of this gateway's own link or clock looks like it. */
omq_time omq_mix_link_note_pong(struct omq_mix_link *l, omq_time asked, uint64_t crowd,
                                omq_time now);

/* Takes a packet from the link. Users are called from here and from omq_mix_link_poll. */
enum omq_err omq_mix_link_receive(struct omq_mix_link *l, struct omq_bytes packet, omq_time now);
/* Yields one packet for the link, valid until the next call. Call until false. */
bool omq_mix_link_poll(struct omq_mix_link *l, struct omq_bytes *packet, omq_time now);
omq_time omq_mix_link_deadline(const struct omq_mix_link *l);
struct omq_mix_status omq_mix_link_status(const struct omq_mix_link *l, omq_time now);

/* --- For users --- */

/* Every request belongs to one user, which hears of its outcome. No-ops go to each in turn, so that
 * a user with nothing to say still learns how the log grows. */
struct omq_mix_link_user {
    void *ctx;
    /* Writes a request for the slot that `pending` names, if there is any to send. With `whole`, a
     * publish is worth sending only if it fills the packet. */
    bool (*write)(void *ctx, bool whole, struct omq_request *request,
                  struct omq_pending_request *pending);
    /* Under eager, when it next has a fetch to send. */
    omq_time (*fetch_at)(void *ctx);
    /* The two effects of a reply; see pending.h. */
    void (*receive)(void *ctx, struct omq_pending_request *pending, const struct omq_reply *reply);
    void (*settle)(void *ctx, const struct omq_pending_request *pending, omq_time now);
    /* Its pending requests are given up, and the matcher may be another from now on. */
    void (*restart)(void *ctx);
    /* Called in each poll, before anything is sent. */
    void (*work)(void *ctx, omq_time now);
};

/* The user is borrowed until it is removed. */
void omq_mix_link_add(struct omq_mix_link *l, const struct omq_mix_link_user *user);
void omq_mix_link_remove(struct omq_mix_link *l, const struct omq_mix_link_user *user);
/* The user hears no more of its pending requests. */
void omq_mix_link_disown(struct omq_mix_link *l, const struct omq_mix_link_user *user);
/* A user has something new to do. */
void omq_mix_link_wake(struct omq_mix_link *l);

/* All zeros until there is a directory. */
const struct omq_params *omq_mix_link_params(const struct omq_mix_link *l);
const struct omq_window *omq_mix_link_window(const struct omq_mix_link *l);
/* How long without a reply means that something is wrong. */
omq_time omq_mix_link_silence(const struct omq_mix_link *l);
