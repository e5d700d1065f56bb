/* site.h - where each node of a config lives: its directory and its addresses.
 * A config stands for one node, or for five if its role is host. */
#pragma once

#include "mix/config.h"
#include "mix/identity.h"
#include "net/endpoint.h"

#define OMQ_MAX_SITES 5

struct omq_site {
    const char *name; /* for logs and status: "mix", or "mix2" on a host */
    enum omq_server_role role;
    char *dir;
    struct omq_identity identity;
    struct omq_endpoint_text listen;  /* empty for any free port */
    struct omq_endpoint_text address; /* what others dial */
};

/* A host's directory comes first. */
struct omq_sites {
    struct omq_site items[OMQ_MAX_SITES];
    size_t count;
};

/* Loads the nodes' keys; with `create`, makes those that are missing. Free *out even on failure. */
OMQ_MUST_USE enum omq_err omq_sites_open(struct omq_sites *out, const char *dir,
                                         const struct omq_server_config *config, bool create,
                                         struct omq_diag *diag);
/* Checks that the network's address suits the transport, and is a directory's own. */
OMQ_MUST_USE enum omq_err omq_sites_check(const struct omq_sites *sites,
                                          const struct omq_server_config *config,
                                          struct omq_diag *diag);
void omq_sites_free(struct omq_sites *sites); /* wipes */

/* For a mix or a matcher. */
struct omq_card omq_site_card(const struct omq_site *site, const struct omq_server_config *config);
