/* client.h - a gateway's side of one space in mix mode: a user of the network's link, which
 * publishes the outbox through a sender, and gets the space's events through a reader. */
#pragma once

#include "event/outbox.h"
#include "mixnet/client/reader.h"

struct omq_mix_client_config {
    uint8_t space[OMQ_ID_LEN];
    struct omq_outbox *outbox;
    /* For each pace: once the link is online, the space sends nothing for a random time up to this.
     * What it sends at a start would otherwise show whose link has just come up. */
    omq_time warm_up[2];
    struct omq_mix_reader_config reader;
};

struct omq_mix_client;

/* The link and the outbox are borrowed until the client is freed. */
struct omq_mix_client *omq_mix_client_new(const struct omq_mix_client_config *config);
void omq_mix_client_free(struct omq_mix_client *c); /* wipes; accepts NULL */
/* The broker's handle, usable at once, with or without a directory. */
struct omq_network omq_mix_client_network(struct omq_mix_client *c);
struct omq_mix_status omq_mix_client_status(const struct omq_mix_client *c);
