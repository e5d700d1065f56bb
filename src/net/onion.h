/* onion.h - the keys and names of version 3 onion services, worked out without a tor. */
#pragma once

#include "base/mem.h"

#define OMQ_ONION_SEED_LEN 32 /* any random bytes */
#define OMQ_ONION_ID_LEN 56
/* Every service of ours has both ports. Addresses name the first, and HTTP uses it. Links use the
 * second, which is one of tor's LongLivedPorts, so that their circuits are built on stable relays.
 */
#define OMQ_ONION_PORT 80
#define OMQ_ONION_LINK_PORT 706

struct omq_onion_address {
    char text[72]; /* ID.onion:PORT */
};

struct omq_onion_address omq_onion_address(const uint8_t seed[static OMQ_ONION_SEED_LEN]);
/* Whether a host, in lower case and without a port, has the form ID.onion. */
bool omq_onion_is_host(const char *host);
/* The secret key in the expanded form that tor takes. */
void omq_onion_expand(uint8_t key[static 64], const uint8_t seed[static OMQ_ONION_SEED_LEN]);
