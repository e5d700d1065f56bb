/* client.h - a gateway's side of mix mode, for one space: paces requests, and turns replies into
 * an ordered stream of events.
 *
 * The driver keeps one link to the entry mix that omq_mix_client_entry names, and moves packets.
 * After any call into the mix client or its network it must poll, and read the deadline and entry
 * again. */
#ifndef OMQ_MIXNET_CLIENT_CLIENT_H
#define OMQ_MIXNET_CLIENT_CLIENT_H

#include "base/rng.h"
#include "crypto/suite.h"
#include "directory/directory.h"
#include "event/outbox.h"
#include "mixnet/client/host.h"
#include "mixnet/trace/observation.h"

struct omq_mix_client_config {
    const struct omq_suite *suite;
    struct omq_rng rng;
    struct omq_outbox *outbox; /* borrowed until the client is freed */
    struct omq_network_listener listener;
    struct omq_waker waker;
    struct omq_observer observer; /* zeroed but in a traced test network */
    uint8_t space[OMQ_ID_LEN];
    struct omq_cursor cursor;
    /* The node id of the entry mix last used. If no cascade has it, one is chosen at random. */
    uint8_t entry[OMQ_ID_LEN];
    /* Only no-ops are sent for a random time up to this, from the first link. */
    omq_time warm_up;
    struct omq_mix_client_host host;
};

struct omq_mix_client_status {
    bool linked;
    bool answering;       /* a reply came lately */
    bool subscribed;      /* the matcher has every subscription */
    bool warming_up;      /* sending only no-ops */
    bool clock_wrong;     /* likewise */
    bool keys_missing;    /* the directory has no keys for this epoch, so nothing is sent */
    bool full;            /* the matcher is refusing requests for now */
    bool denied;          /* the matcher does not serve this space */
    int64_t clock_offset; /* nanoseconds that this clock is at least ahead, or behind if negative */
    size_t cascade, matcher; /* places in the plan */
    omq_time last_reply, round_trip;
    omq_time outage_since; /* the first timely pong since the last reply, or 0 */
    uint64_t lag;          /* log positions between the cursor and the head */
    uint64_t real_sent, cover_sent, replies, late, lost, failovers, gaps;
    uint64_t not_stored; /* events that the matcher did not store, or did not retain */
};

struct omq_mix_client;

struct omq_mix_client *omq_mix_client_new(const struct omq_mix_client_config *config);
void omq_mix_client_free(struct omq_mix_client *c); /* wipes; accepts NULL */
/* The broker's handle, usable at once, with or without a directory. */
struct omq_network omq_mix_client_network(struct omq_mix_client *c);

/* Borrows the directory until the next call of this function. */
void omq_mix_client_set_directory(struct omq_mix_client *c, const struct omq_directory *directory,
                                  omq_time now);
/* Silence counts against a cascade only while the transport (Tor) is up. It starts down. */
void omq_mix_client_set_transport(struct omq_mix_client *c, bool up, omq_time now);

/* The mix to keep a link to, or NULL. When its id changes, the old link is down already. */
const struct omq_node *omq_mix_client_entry(const struct omq_mix_client *c);
/* `link` is the fresh random id under which the entry mix will deliver replies. */
void omq_mix_client_link_up(struct omq_mix_client *c, const uint8_t link[static OMQ_ID_LEN],
                            omq_time now);
/* The link closed, or could not be made. */
void omq_mix_client_link_down(struct omq_mix_client *c, omq_time now);
/* The entry mix has no room: moves to the next cascade at once. */
void omq_mix_client_turned_away(struct omq_mix_client *c, omq_time now);
/* The entry mix's clock read `theirs` between `asked` and `now` on ours. */
void omq_mix_client_compare_clock(struct omq_mix_client *c, omq_time asked, omq_time theirs,
                                  omq_time now);

/* The entry mix, which has at most `crowd` gateways, answered a ping of the time `asked`. Call it
 * after omq_mix_client_compare_clock. Returns 0, or the time within which to fetch the directory
 * again.
 *
 * A node that has lost its packet keys drops everything, and only the directory has its new ones.
 * The sign is a long silence between timely pongs, under a clock that is right. The whole cascade
 * sees that together, and no trouble of this gateway's own link or clock looks like it. */
omq_time omq_mix_client_note_pong(struct omq_mix_client *c, omq_time asked, uint64_t crowd,
                                  omq_time now);

/* Takes a packet from the link. The listener is called from here and from omq_mix_client_poll. */
enum omq_err omq_mix_client_receive(struct omq_mix_client *c, struct omq_bytes packet,
                                    omq_time now);
/* Yields one packet for the link, valid until the next call. Call until false. */
bool omq_mix_client_poll(struct omq_mix_client *c, struct omq_bytes *packet, omq_time now);
omq_time omq_mix_client_deadline(const struct omq_mix_client *c);
struct omq_mix_client_status omq_mix_client_status(const struct omq_mix_client *c, omq_time now);

#endif
