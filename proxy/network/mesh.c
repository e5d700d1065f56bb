#include "proxy/network/mesh.h"

#include <stdlib.h>
#include <utlist.h>

#include "net/link.h"
#include "net/listener.h"
#include "proxy/network/book.h"

#define PROTOCOL "omq-tree/1"
#define IDENTITY_LABEL 1
#define CELL_FRAME 1
#define MAX_STRANGERS 64 /* accepted sockets that have yet to prove the overlay key */
#define BLOCKED_AT (128 * OMQ_KIB)

struct strand {
    struct omq_mesh *mesh;
    struct omq_link *link;
    uint64_t number; /* the tree's; 0 for a stranger */
    struct strand *prev, *next;
};

struct omq_mesh {
    struct omq_mesh_config config;
    uint8_t identity[OMQ_SIGN_KEY_LEN];
    struct omq_link_context *context;
    struct omq_listener *listener;
    struct strand *strands; /* oldest first */
    struct omq_diag trouble;
};

static omq_time stir(const struct omq_mesh *mesh) {
    return mesh->config.stir(mesh->config.ctx);
}

static struct strand *add(struct omq_mesh *mesh, uint64_t number) {
    struct strand *strand = omq_alloc(1, sizeof *strand);
    strand->mesh = mesh;
    strand->number = number;
    DL_APPEND(mesh->strands, strand);
    return strand;
}

static void drop(struct omq_mesh *mesh, struct strand *strand) {
    omq_link_close(strand->link);
    DL_DELETE(mesh->strands, strand);
    free(strand);
}

static void on_up(void *ctx) {
    struct strand *strand = ctx;
    struct omq_mesh *mesh = strand->mesh;
    const uint8_t *identity = omq_link_peer(strand->link);
    if (strand->number)
        omq_tree_link_up(mesh->config.tree, strand->number, stir(mesh));
    else if (identity && omq_secret_equal(identity, mesh->identity, OMQ_SIGN_KEY_LEN))
        strand->number = omq_tree_accept(mesh->config.tree, stir(mesh));
    if (!strand->number)
        drop(mesh, strand);
}

static void on_frame(void *ctx, uint8_t type, struct omq_bytes body) {
    const struct strand *strand = ctx;
    struct omq_mesh *mesh = strand->mesh;
    struct omq_bytes cell = type == CELL_FRAME ? body : (struct omq_bytes){0};
    if (omq_tree_receive(mesh->config.tree, strand->number, cell, stir(mesh)) == OMQ_ERR_VERSION)
        omq_diag_cause(&mesh->trouble, "a member runs a newer version of onionmq");
}

static void on_down(void *ctx, const struct omq_diag *why) {
    struct strand *strand = ctx;
    struct omq_mesh *mesh = strand->mesh;
    if (strand->number) {
        mesh->trouble = *why;
        stir(mesh);
        omq_tree_link_down(mesh->config.tree, strand->number);
    }
    strand->link = NULL;
    drop(mesh, strand);
}

static void on_drained(void *ctx) {
    const struct strand *strand = ctx;
    stir(strand->mesh);
    omq_tree_link_blocked(strand->mesh->config.tree, strand->number, false);
}

static const struct omq_link_handler handler = {on_up, on_frame, on_down, on_drained};

/* The oldest stranger gives way, so that idle sockets cannot keep members out. */
static void on_accept(void *ctx, int fd) {
    struct omq_mesh *mesh = ctx;
    struct strand *strand, *oldest = NULL;
    size_t strangers = 0;
    DL_FOREACH(mesh->strands, strand) {
        if (strand->number == 0 && strangers++ == 0)
            oldest = strand;
    }
    strand = add(mesh, 0);
    strand->link = omq_link_accept(mesh->context, fd, &handler, strand);
    if (oldest && strangers >= MAX_STRANGERS)
        drop(mesh, oldest);
}

static void dial(struct omq_mesh *mesh, const struct omq_tree_action *action) {
    if (omq_book_can_dial(omq_transport_kind(mesh->config.transport), action->address)) {
        struct strand *strand = add(mesh, action->link);
        strand->link =
            omq_link_dial(mesh->context, action->address, mesh->identity, &handler, strand);
        return;
    }
    omq_diag_cause(&mesh->trouble, "a member's address is not for the %s transport",
                   omq_transport_name(mesh->config.transport));
    omq_tree_link_down(mesh->config.tree, action->link);
}

void omq_mesh_act(struct omq_mesh *mesh, const struct omq_tree_action *action) {
    struct strand *strand;
    DL_SEARCH_SCALAR(mesh->strands, strand, number, action->link);
    if (action->kind == OMQ_TREE_DIAL)
        dial(mesh, action);
    else if (strand && action->kind == OMQ_TREE_HANG_UP)
        drop(mesh, strand);
    else if (!strand || omq_link_send(strand->link, CELL_FRAME, action->cell) != OMQ_OK)
        omq_tree_link_down(mesh->config.tree, action->link);
    else if (omq_link_queued(strand->link) >= BLOCKED_AT)
        omq_tree_link_blocked(mesh->config.tree, action->link, true);
}

struct omq_mesh *omq_mesh_new(const struct omq_mesh_config *config) {
    struct omq_mesh *mesh = omq_alloc(1, sizeof *mesh);
    uint8_t seed[OMQ_SIGN_KEY_LEN];
    struct omq_link_options options = {.protocol = PROTOCOL,
                                       .seed = seed,
                                       .max_frame = OMQ_TREE_MAX_CELL,
                                       .max_queue = 2 * BLOCKED_AT,
                                       .silence = OMQ_MINUTE};
    omq_derive(seed, config->overlay_key, IDENTITY_LABEL, OMQ_BYTES(config->space, OMQ_ID_LEN));
    omq_sign_public(mesh->identity, seed);
    mesh->config = *config;
    mesh->context = omq_link_context_new(config->transport, &options);
    mesh->listener =
        omq_listener_new(omq_transport_base(config->transport), config->fd, on_accept, mesh);
    omq_wipe(seed, sizeof seed);
    return mesh;
}

void omq_mesh_free(struct omq_mesh *mesh) {
    if (!mesh)
        return;
    while (mesh->strands)
        drop(mesh, mesh->strands);
    omq_listener_free(mesh->listener);
    omq_link_context_free(mesh->context);
    free(mesh);
}

const struct omq_diag *omq_mesh_trouble(const struct omq_mesh *mesh) {
    return mesh->trouble.cause[0] ? &mesh->trouble : NULL;
}
