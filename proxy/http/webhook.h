/* webhook.h - one space's webhooks. Each is a persistent session of the broker, whose events it
 * POSTs one at a time, and acknowledges once the target has taken them. */
#pragma once

#include "proxy/http/webhook_config.h"

struct omq_broker;
struct omq_transport;
struct omq_webhooks;

/* The broker has been started. It and the transport must outlive the result. */
struct omq_webhooks *omq_webhooks_new(struct omq_transport *transport,
                                      struct omq_broker *broker) OMQ_NONNULL;
/* What is undelivered waits on disk for the next start. Accepts NULL. */
void omq_webhooks_free(struct omq_webhooks *hooks);

/* Call at start and on each reload, with the whole checked list, which is borrowed until the next
 * call: those that name `space` run from now on. One that is gone ends, and its queue with it. One
 * that cannot start is logged, and says why in its status. */
void omq_webhooks_apply(struct omq_webhooks *hooks, const struct omq_webhook_config *list,
                        const char *space);

struct omq_webhook_status {
    const char *name;
    uint64_t delivered, rejected;   /* since the start; the target refused the latter for good */
    const struct omq_diag *trouble; /* why events are waiting, or NULL */
};

/* False past the last. The pointers last until the event loop runs again. */
bool omq_webhooks_status(const struct omq_webhooks *hooks, size_t index,
                         struct omq_webhook_status *out);
