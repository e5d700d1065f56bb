/* mailbox_reader.h - under eager, reads a space from a mailbox at the matcher.
 * The functions that take requests are as in struct omq_mix_link_user. */
#pragma once

#include "mixnet/client/config.h"
#include "mixnet/client/subscriber.h"

struct omq_mailbox_reader;

/* Borrows both. */
struct omq_mailbox_reader *omq_mailbox_reader_new(const struct omq_mix_client_config *config,
                                                  struct omq_subscriber *subscriber);
void omq_mailbox_reader_free(struct omq_mailbox_reader *r); /* accepts NULL */

/* Call after the subscriber has gained an interest, and before it loses one. `full` says that the
 * matcher is refusing requests. */
void omq_mailbox_reader_add(struct omq_mailbox_reader *r, struct omq_interest *interest);
void omq_mailbox_reader_remove(struct omq_mailbox_reader *r, struct omq_interest *interest,
                               bool full);

/* A request in the publish slot, which changes what is read; and one in the fetch slot. */
bool omq_mailbox_reader_write_control(struct omq_mailbox_reader *r, struct omq_request *request,
                                      struct omq_pending_request *pending);
omq_time omq_mailbox_reader_fetch_at(const struct omq_mailbox_reader *r);
void omq_mailbox_reader_write_fetch(struct omq_mailbox_reader *r, struct omq_request *request,
                                    struct omq_pending_request *pending, omq_time now);
bool omq_mailbox_reader_is_behind(const struct omq_mailbox_reader *r);
bool omq_mailbox_reader_is_subscribed(const struct omq_mailbox_reader *r);

/* Both take every reply of the space that is from the cursor's log. */
void omq_mailbox_reader_receive(struct omq_mailbox_reader *r,
                                const struct omq_pending_request *pending,
                                const struct omq_reply *reply);
void omq_mailbox_reader_settle(struct omq_mailbox_reader *r,
                               const struct omq_pending_request *pending, omq_time now);
void omq_mailbox_reader_restart(struct omq_mailbox_reader *r);
void omq_mailbox_reader_work(struct omq_mailbox_reader *r);
