/* mesh.h - the TLS links of one tree-mode node.
 * Every member has the same identity, derived from the overlay key, and each end proves it. */
#ifndef OMQ_PROXY_NETWORK_MESH_H
#define OMQ_PROXY_NETWORK_MESH_H

#include "core/tree/tree.h"
#include "net/transport.h"

struct omq_mesh_config {
    struct omq_transport *transport;
    struct omq_tree *tree;
    const uint8_t *overlay_key, *space; /* read once */
    int fd;                             /* the listening socket, which it takes over */
    /* Called before each call into the tree; returns the time. */
    omq_time (*stir)(void *ctx);
    void *ctx;
};

struct omq_mesh;

struct omq_mesh *omq_mesh_new(const struct omq_mesh_config *config);
void omq_mesh_free(struct omq_mesh *mesh); /* accepts NULL */

void omq_mesh_act(struct omq_mesh *mesh, const struct omq_tree_action *action);
/* Why the last link that failed did so, or NULL. */
const struct omq_diag *omq_mesh_trouble(const struct omq_mesh *mesh);

#endif
