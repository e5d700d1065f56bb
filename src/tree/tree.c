#include "tree/tree.h"

#include "tree/floods.h"
#include "tree/forward.h"
#include "tree/handover.h"
#include "tree/inbox.h"
#include "tree/members.h"
#include "tree/overlay.h"
#include "tree/paths.h"
#include "tree/publish.h"
#include "tree/retained.h"
#include "tree/routes.h"
#include "tree/service.h"
#include "tree/shell.h"
#include "tree/subscriptions.h"
#include "tree/window.h"

#define HOUSEKEEPING_EVERY (2 * OMQ_SECOND)

/* A node and its parts, in one allocation. */
struct storage {
    struct omq_tree tree;
    struct omq_tree_links links;
    struct omq_tree_members members;
    struct omq_tree_overlay overlay;
    struct omq_tree_routes routes;
    struct omq_tree_floods floods;
    struct omq_tree_paths paths;
    struct omq_tree_subscriptions subscriptions;
    struct omq_tree_window window;
    struct omq_tree_forward forward;
    struct omq_tree_handover handover;
    struct omq_tree_publisher publisher;
    struct omq_tree_inbox inbox;
    struct omq_tree_retained retained;
    struct omq_tree_service service;
};

struct omq_tree *omq_tree_new(const struct omq_tree_config *config, omq_time now) {
    struct storage *s = omq_alloc(1, sizeof *s);
    struct omq_tree *t = &s->tree;
    *t = (struct omq_tree){.config = *config,
                           .links = &s->links,
                           .members = &s->members,
                           .overlay = &s->overlay,
                           .routes = &s->routes,
                           .floods = &s->floods,
                           .paths = &s->paths,
                           .subscriptions = &s->subscriptions,
                           .window = &s->window,
                           .forward = &s->forward,
                           .handover = &s->handover,
                           .publisher = &s->publisher,
                           .inbox = &s->inbox,
                           .retained = &s->retained,
                           .service = &s->service};
    struct omq_tree_settings *settings = &t->config.settings;
    if (settings->pace == OMQ_PACE_STEADY && settings->disguise == OMQ_DISGUISE_EAGER) {
        settings->cover = 0;
        settings->shell = 0;
    }
    t->now = t->started = t->next_housekeeping = now;
    t->floods->index = omq_index_new(config->rng);
    t->subscriptions->index = omq_index_new(config->rng);
    omq_tree_service_start(t);
    return t;
}

void omq_tree_free(struct omq_tree *t) {
    if (!t)
        return;
    omq_tree_service_free(t);
    omq_tree_subscriptions_free(t);
    omq_tree_paths_free(t);
    omq_tree_floods_free(t);
    omq_tree_forward_free(t);
    omq_tree_window_expire(t->window, OMQ_NEVER);
    omq_tree_handover_free(t);
    omq_tree_publish_free(t);
    omq_tree_routes_free(t);
    omq_tree_inbox_free(t);
    omq_tree_retained_free(t);
    omq_tree_links_free(t);
    omq_wipe_free(t, sizeof(struct storage));
}

void omq_tree_set_address(struct omq_tree *t, const struct omq_tree_address *address) {
    t->overlay->address = *address;
    omq_tree_housekeep_soon(t);
}

size_t omq_tree_list_members(const struct omq_tree *t, struct omq_buf *out, size_t limit) {
    return omq_tree_members_write(t->members, out, limit);
}

void omq_tree_save_routes(const struct omq_tree *t, struct omq_buf *out) {
    omq_tree_members_write_close(t->members, out);
    omq_tree_routes_write(t, out);
}

enum omq_err omq_tree_restore_routes(struct omq_tree *t, struct omq_bytes saved) {
    struct omq_reader r = omq_reader_of(saved);
    if (saved.len == 0)
        return OMQ_OK;
    omq_tree_members_read_close(t->members, &r, t->config.rng);
    omq_tree_routes_read(t, &r);
    return r.failed ? OMQ_ERR_MALFORMED : OMQ_OK;
}

uint64_t omq_tree_accept(struct omq_tree *t, omq_time now) {
    t->now = OMQ_MAX(t->now, now);
    const struct omq_tree_peer *peer =
        t->overlay->address.text[0] ? omq_tree_links_add(t, NULL) : NULL;
    return peer ? peer->number : 0;
}

void omq_tree_link_up(struct omq_tree *t, uint64_t link, omq_time now) {
    struct omq_tree_peer *peer = omq_tree_links_find(t, link);
    t->now = OMQ_MAX(t->now, now);
    if (peer && peer->state == OMQ_PEER_DIALLING) {
        peer->state = OMQ_PEER_GREETING;
        peer->since = peer->last_heard = peer->last_sent = t->now;
    }
}

void omq_tree_link_down(struct omq_tree *t, uint64_t link) {
    struct omq_tree_peer *peer = omq_tree_links_find(t, link);
    if (peer)
        peer->dead = true;
}

void omq_tree_link_stalled(struct omq_tree *t, uint64_t link) {
    struct omq_tree_peer *peer = omq_tree_links_find(t, link);
    if (peer) {
        peer->stalled = true;
        omq_tree_housekeep_soon(t);
    }
}

void omq_tree_link_blocked(struct omq_tree *t, uint64_t link, bool blocked) {
    struct omq_tree_peer *peer = omq_tree_links_find(t, link);
    if (peer)
        peer->blocked = blocked;
}

static enum omq_err dispatch(struct omq_tree *t, struct omq_tree_peer *from,
                             const struct omq_tree_frame *frame) {
    if (frame->type <= OMQ_TREE_BYE)
        return omq_tree_overlay_receive(t, from, frame);
    if (from->state != OMQ_PEER_OPEN) /* before its HELLO, a peer may only turn us away */
        return OMQ_ERR_MALFORMED;
    if (frame->type <= OMQ_TREE_REPAIR)
        return omq_tree_floods_receive(t, from, frame);
    if (frame->type == OMQ_TREE_TAKEN)
        return omq_tree_handover_receive(t, from, frame);
    if (frame->type <= OMQ_TREE_CLOSE)
        omq_tree_paths_receive(t, from, frame);
    else if (frame->type <= OMQ_TREE_ABORT)
        omq_tree_shell_receive(t, from, frame);
    else if (frame->type <= OMQ_TREE_COPY || frame->type == OMQ_TREE_VALUE)
        omq_tree_forward_receive(t, from, frame);
    else
        omq_tree_retained_receive(t, from, frame);
    return OMQ_OK;
}

static enum omq_err take_cell(struct omq_tree *t, struct omq_tree_peer *peer,
                              struct omq_bytes cell) {
    struct omq_tree_frame frame;
    if (!omq_tree_links_charge_cell(t, peer, cell.len))
        return OMQ_ERR_LIMIT;
    enum omq_err err = omq_tree_cells_join(&peer->in, cell);
    while (err == OMQ_OK && !peer->dead && peer->state != OMQ_PEER_PARTING) {
        err = omq_tree_cells_take(&peer->in, &frame);
        if (err == OMQ_ERR_NOT_FOUND)
            return OMQ_OK;
        if (err == OMQ_OK)
            err = dispatch(t, peer, &frame);
    }
    return err;
}

enum omq_err omq_tree_receive(struct omq_tree *t, uint64_t link, struct omq_bytes cell,
                              omq_time now) {
    struct omq_tree_peer *peer = omq_tree_links_find(t, link);
    t->now = OMQ_MAX(t->now, now);
    if (!peer || peer->state == OMQ_PEER_PARTING)
        return OMQ_OK;
    peer->last_heard = t->now;
    enum omq_err err = take_cell(t, peer, cell);
    if (err != OMQ_OK) {
        peer->dead = true;
        t->counters.expelled++;
    }
    return err;
}

/* Links go only here, so that no other code has one freed under it. */
static bool remove_dead(struct omq_tree *t, struct omq_tree_action *action) {
    struct omq_tree_peer *peer;
    OMQ_EACH_PEER(t, peer, t->links->all) {
        if (!peer->dead)
            continue;
        *action = (struct omq_tree_action){.kind = OMQ_TREE_HANG_UP, .link = peer->number};
        omq_tree_overlay_lost(t, peer);
        omq_tree_floods_lost(t, peer);
        omq_tree_shell_lost(t, peer);
        omq_tree_window_strand(t->window, peer);
        omq_tree_handover_lost(t, peer);
        omq_tree_retained_lost(t, peer);
        omq_tree_links_remove(t, peer);
        omq_tree_housekeep_soon(t);
        return true;
    }
    return false;
}

static void do_housekeeping(struct omq_tree *t) {
    t->next_housekeeping = t->now + HOUSEKEEPING_EVERY;
    omq_tree_overlay_housekeeping(t);
    omq_tree_floods_housekeeping(t);
    omq_tree_shell_housekeeping(t);
    omq_tree_subscriptions_housekeeping(t);
    omq_tree_handover_housekeeping(t);
    omq_tree_inbox_housekeeping(t);
    omq_tree_window_expire(t->window, t->now);
}

bool omq_tree_poll(struct omq_tree *t, struct omq_tree_action *action, omq_time now) {
    t->now = OMQ_MAX(t->now, now);
    if (remove_dead(t, action))
        return true;
    t->woken = false;
    if (t->now >= t->next_housekeeping)
        do_housekeeping(t);
    omq_tree_handover_work(t);
    omq_tree_forward_catch_up(t);
    omq_tree_retained_work(t);
    omq_tree_service_work(t);
    return omq_tree_links_poll(t, action);
}

omq_time omq_tree_deadline(const struct omq_tree *t) {
    return t->woken ? 0 : omq_time_min(t->next_housekeeping, omq_tree_links_deadline(t));
}

struct omq_tree_status omq_tree_status(const struct omq_tree *t) {
    struct omq_tree_status status = {
        .neighbours = omq_tree_peers_count(omq_tree_links_neighbours(t)),
        .side_links = omq_tree_peers_count(omq_tree_links_open(t, OMQ_PEER_SIDE)),
        .members = t->members->len,
        .synced = omq_tree_service_is_synced(t),
        .own_trees = t->subscriptions->len,
        .paths = HASH_COUNT(t->paths->table),
        .decoys = t->floods->roots,
        .counters = t->counters,
    };
    for (const struct omq_tree_flood *flood = t->floods->table; flood; flood = flood->hh.next) {
        status.trees += flood->entry != NULL;
        status.orphaned += omq_tree_flood_is_orphan(flood);
    }
    for (size_t i = 0; i < t->subscriptions->len; i++)
        status.own_unplaced += t->subscriptions->list[i]->subscriber.path == NULL;
    for (const struct omq_tree_slot *slot = t->retained->slots; slot; slot = slot->hh.next)
        status.retained += omq_tree_slot_value(slot) != NULL;
    return status;
}
