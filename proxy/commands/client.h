/* client.h - the blocking MQTT 5 client behind pub, sub and request. It reaches the running
 * gateway over the admin socket, so it needs no port and no password. */
#pragma once

#include "proxy/commands/commands.h"
#include "space/message.h"

struct omq_client;

/* Connects to the invocation's space, and tells the user if its network is not ready. */
OMQ_MUST_USE enum omq_err omq_client_open(struct omq_client **out, struct omq_invocation *in,
                                          struct omq_diag *diag);
void omq_client_close(struct omq_client *c); /* accepts NULL */

/* From now on, a call that would wait past this long from now gives OMQ_ERR_EXPIRED. */
void omq_client_set_timeout(struct omq_client *c, omq_time timeout);
/* No payload larger than this can be published. */
size_t omq_client_max_payload(const struct omq_client *c);

/* Sends at QoS 2, and waits only if many are unacknowledged. A refusal, OMQ_ERR_DENIED, comes from
 * whichever call meets it. */
OMQ_MUST_USE enum omq_err
omq_client_publish(struct omq_client *c, const struct omq_message *message, struct omq_diag *diag);
/* Waits until everything published is in the outbox, on disk. */
OMQ_MUST_USE enum omq_err omq_client_flush(struct omq_client *c, struct omq_diag *diag);

struct omq_client_subscription {
    const char *const *filters; /* ends with NULL */
    const char *where, *since;  /* or NULL */
    bool retained;              /* send the retained values too */
};
OMQ_MUST_USE enum omq_err omq_client_subscribe(struct omq_client *c,
                                               const struct omq_client_subscription *s,
                                               struct omq_diag *diag);
/* Waits for the next event, which lasts until the next call of this function. */
OMQ_MUST_USE enum omq_err omq_client_receive(struct omq_client *c, struct omq_message *out,
                                             struct omq_diag *diag);
