/* client.h - a gateway's side of one space in mix mode: a user of the network's link, which
 * publishes the outbox through a sender, and gets the space's events through a reader. */
#pragma once

#include "mixnet/client/config.h"

struct omq_mix_client;

/* The link and the outbox are borrowed until the client is freed. */
struct omq_mix_client *omq_mix_client_new(const struct omq_mix_client_config *config);
void omq_mix_client_free(struct omq_mix_client *c); /* wipes; accepts NULL */
/* The broker's handle, usable at once, with or without a directory. */
struct omq_network omq_mix_client_network(struct omq_mix_client *c);
void omq_mix_client_set_scope(struct omq_mix_client *c, enum omq_read_scope scope);
struct omq_mix_status omq_mix_client_status(const struct omq_mix_client *c);
