/* state.h - the mix client's parts, shared by the files that make it up:
 * client.c keeps the link and the route, pace.c sends requests, replies.c takes their outcomes,
 * and broker_side.c serves event/network.h. */
#ifndef OMQ_MIXNET_CLIENT_STATE_H
#define OMQ_MIXNET_CLIENT_STATE_H

#include "mixnet/client/client.h"
#include "mixnet/client/mailbox/inbox.h"
#include "mixnet/client/mailbox/log_view.h"
#include "mixnet/client/mailbox/receipts.h"
#include "mixnet/client/sender.h"
#include "mixnet/link/route.h"
#include "mixnet/link/window.h"

struct omq_mix_client {
    struct omq_mix_client_config config;
    struct omq_mix_route route;
    struct omq_params params; /* of the route's plan; all zeros until there is one */
    struct omq_pending_list pending_list;
    struct omq_window window;
    struct omq_sender sender;
    struct omq_subscriptions subscriptions;
    struct omq_receipts receipts;
    struct omq_inbox inbox;
    uint64_t mailbox_incarnation;
    struct omq_log_view view;
    omq_time settled_utc, settled_elapsed; /* both clocks, when flights were last settled */

    /* All that requests may tell of the log: what settled replies showed. */
    struct {
        uint64_t head, cursor;
    } told;

    bool transport_up;
    bool dialling; /* no attempt to reach this entry mix has ended yet */
    bool resumed, must_reopen, outbox_woke;
    omq_time now;         /* the last time that we were told */
    omq_time quiet_since; /* for failover */
    omq_time warm_at;     /* OMQ_NEVER until the first link */

    struct omq_slot_clock {
        uint64_t round; /* the next one */
        bool used;      /* eager: something was sent in this one */
    } slots[2];         /* publish, fetch */
    bool control_last;  /* changes and events take turns */

    struct omq_buf packet, received, changes;
    struct omq_mix_client_status status;
};

/* Writes the next request that is due into c->packet. */
bool omq_pace_next(struct omq_mix_client *c, omq_time now);
omq_time omq_pace_deadline(const struct omq_mix_client *c);
/* Sets both slots to the next round. */
void omq_pace_start(struct omq_mix_client *c, omq_time now);

/* Takes up the log where the config says that the last run left it, and notes where this one does.
 */
void omq_replies_start(struct omq_mix_client *c);
void omq_replies_stop(struct omq_mix_client *c);
enum omq_err omq_replies_take(struct omq_mix_client *c, struct omq_bytes packet, omq_time now);
/* Settles every flight that is due. */
void omq_replies_settle(struct omq_mix_client *c, omq_time now);
/* Opens a new mailbox from the cursor. */
void omq_replies_reopen(struct omq_mix_client *c);
/* Gives up everything in flight, and starts a new upload and a new mailbox. */
void omq_replies_abandon(struct omq_mix_client *c);

/* The host's clock that never steps, given UTC. Never 0. */
omq_time omq_replies_elapsed(const struct omq_mix_client *c, omq_time now);
/* How long without a reply means that something is wrong. */
omq_time omq_mix_client_silence(const struct omq_mix_client *c);

#endif
