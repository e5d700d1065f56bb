#include "tree/shell.h"

#include "tree/overlay.h"

/* Long enough to dial an onion service. Those who cannot roll back alone wait twice as long. */
#define SWAP_TIMEOUT (45 * OMQ_SECOND)

static void tell(struct omq_tree *t, const struct omq_tree_path *path,
                 enum omq_tree_frame_type type, omq_tree_peers whom, omq_tree_peers about) {
    struct omq_tree_frame frame = omq_tree_path_frame(type, path->id);
    struct omq_buf list = {0};
    struct omq_tree_peer *peer;
    OMQ_EACH_PEER(t, peer, about) {
        omq_buf_bytes8(&list, omq_bytes_of(peer->address.text));
    }
    frame.number = path->swap.version;
    frame.addresses = omq_buf_view(&list);
    omq_tree_links_send_all(t, whom, &frame);
    omq_buf_free(&list);
}

static void lock(struct omq_tree *t, struct omq_tree_path *path, enum omq_tree_swap_stage stage,
                 uint32_t version, struct omq_tree_peer *partner) {
    omq_time timeout = stage == OMQ_SWAP_REPOINTING ? 2 * SWAP_TIMEOUT : SWAP_TIMEOUT;
    path->swap = (struct omq_tree_swap){
        .stage = stage, .version = version, .partner = partner, .due = t->now + timeout};
}

static omq_tree_peers old_edges(const struct omq_tree_path *path) {
    return path->edges & ~(path->swap.joined | omq_tree_peer_bit(path->swap.partner));
}

static void roll_back(struct omq_tree *t, struct omq_tree_path *path) {
    struct omq_tree_swap *swap = &path->swap;
    if (swap->stage != OMQ_SWAP_REPOINTING)
        tell(t, path, OMQ_TREE_ABORT, swap->asked | swap->joined | omq_tree_peer_bit(swap->partner),
             0);
    path->edges &= ~swap->joined;
    *swap = (struct omq_tree_swap){0};
}

static void finish(struct omq_tree_path *path, omq_tree_peers left) {
    path->edges &= ~left;
    path->invited &= ~left;
    path->ahead &= ~left;
    path->swap = (struct omq_tree_swap){0};
}

static void commit(struct omq_tree *t, struct omq_tree_path *path) {
    omq_tree_peers left = old_edges(path);
    tell(t, path, OMQ_TREE_LEAVE, left, 0);
    finish(path, left);
    t->counters.swaps++;
}

static void advance(struct omq_tree *t, struct omq_tree_path *path) {
    struct omq_tree_swap *swap = &path->swap;
    if (swap->asked)
        return;
    if (swap->stage == OMQ_SWAP_FOLLOWING) {
        tell(t, path, OMQ_TREE_READY, omq_tree_peer_bit(swap->partner), 0);
        swap->stage = OMQ_SWAP_READY;
        swap->due = t->now + 2 * SWAP_TIMEOUT;
    } else if (swap->stage == OMQ_SWAP_LEADING && swap->partner_ready) {
        tell(t, path, OMQ_TREE_COMMIT, omq_tree_peer_bit(swap->partner), 0);
        commit(t, path);
    }
}

static void join_all(struct omq_tree *t, struct omq_tree_path *path, struct omq_bytes addresses) {
    struct omq_reader list = omq_reader_of(addresses);
    struct omq_tree_address address;
    omq_tree_peers whom = 0;
    for (size_t count = 1; omq_tree_address_next(&list, &address); count++) {
        struct omq_tree_peer *peer =
            count <= OMQ_TREE_MAX_SIDE_LINKS ? omq_tree_overlay_reach(t, &address) : NULL;
        if (!peer || path->edges & omq_tree_peer_bit(peer)) {
            roll_back(t, path);
            return;
        }
        whom |= omq_tree_peer_bit(peer);
    }
    path->swap.asked = whom;
    tell(t, path, OMQ_TREE_JOIN, whom, omq_tree_peer_bit(path->swap.partner));
    advance(t, path);
}

/* The decoy holds the tree's key, so it stays where it is. */
static bool may_move(const struct omq_tree *t, const struct omq_tree_path *path) {
    return t->config.settings.shell > 0 && !path->flood;
}

static bool on_swap(struct omq_tree *t, struct omq_tree_path *path, struct omq_tree_peer *from,
                    const struct omq_tree_frame *frame) {
    if (!may_move(t, path) || !(path->edges & omq_tree_peer_bit(from)))
        return false;
    lock(t, path, OMQ_SWAP_FOLLOWING, frame->number, from);
    tell(t, path, OMQ_TREE_ACCEPT, omq_tree_peer_bit(from), old_edges(path));
    join_all(t, path, frame->addresses);
    return true;
}

static bool on_join(struct omq_tree *t, struct omq_tree_path *path, struct omq_tree_peer *from,
                    const struct omq_tree_frame *frame) {
    struct omq_reader list = omq_reader_of(frame->addresses);
    struct omq_tree_address address;
    struct omq_tree_peer *replaced =
        omq_tree_address_next(&list, &address) ? omq_tree_links_to(t, &address) : NULL;
    if (!(path->edges & omq_tree_peer_bit(replaced)) || path->edges & omq_tree_peer_bit(from))
        return false;
    lock(t, path, OMQ_SWAP_REPOINTING, frame->number, replaced);
    path->swap.joined = omq_tree_peer_bit(from);
    path->edges |= omq_tree_peer_bit(from);
    tell(t, path, OMQ_TREE_JOINED, omq_tree_peer_bit(from), 0);
    return true;
}

static void on_request(struct omq_tree *t, struct omq_tree_path *path, struct omq_tree_peer *from,
                       const struct omq_tree_frame *frame) {
    if (path && path->swap.stage == OMQ_SWAP_IDLE && omq_tree_links_charge_demand(t, from) &&
        (frame->type == OMQ_TREE_SWAP ? on_swap : on_join)(t, path, from, frame))
        return;
    struct omq_tree_frame refusal = omq_tree_path_frame(OMQ_TREE_ABORT, frame->id);
    refusal.number = frame->number;
    omq_tree_links_send(t, from, &refusal);
}

static void on_partner(struct omq_tree *t, struct omq_tree_path *path,
                       const struct omq_tree_frame *frame) {
    struct omq_tree_swap *swap = &path->swap;
    if (frame->type == OMQ_TREE_ACCEPT && swap->stage == OMQ_SWAP_OFFERED) {
        swap->stage = OMQ_SWAP_LEADING;
        join_all(t, path, frame->addresses);
    } else if (frame->type == OMQ_TREE_READY && swap->stage == OMQ_SWAP_LEADING) {
        swap->partner_ready = true;
        advance(t, path);
    } else if (frame->type == OMQ_TREE_COMMIT && swap->stage == OMQ_SWAP_READY) {
        commit(t, path);
    } else if (frame->type == OMQ_TREE_LEAVE && swap->stage == OMQ_SWAP_REPOINTING) {
        finish(path, omq_tree_peer_bit(swap->partner));
    } else if (frame->type == OMQ_TREE_ABORT && swap->stage != OMQ_SWAP_REPOINTING) {
        roll_back(t, path);
    }
}

void omq_tree_shell_receive(struct omq_tree *t, struct omq_tree_peer *from,
                            const struct omq_tree_frame *frame) {
    struct omq_tree_path *path = omq_tree_paths_find(t, frame->id);
    omq_tree_peers sender = omq_tree_peer_bit(from);
    if (frame->type == OMQ_TREE_SWAP || frame->type == OMQ_TREE_JOIN) {
        on_request(t, path, from, frame);
        return;
    }
    if (!path || path->swap.stage == OMQ_SWAP_IDLE || path->swap.version != frame->number)
        return;
    struct omq_tree_swap *swap = &path->swap;
    if (from == swap->partner) {
        on_partner(t, path, frame);
    } else if (frame->type == OMQ_TREE_JOINED && swap->asked & sender) {
        swap->asked &= ~sender;
        swap->joined |= sender;
        path->edges |= sender;
        advance(t, path);
    } else if (frame->type == OMQ_TREE_ABORT &&
               (swap->stage == OMQ_SWAP_REPOINTING ? swap->joined : swap->asked) & sender) {
        roll_back(t, path);
    }
}

void omq_tree_shell_lost(struct omq_tree *t, const struct omq_tree_peer *peer) {
    struct omq_tree_path *path, *next;
    HASH_ITER(hh, t->paths->table, path, next) {
        if (omq_tree_path_survives(t, path, peer) &&
            (path->swap.asked & omq_tree_peer_bit(peer) || path->swap.partner == peer))
            roll_back(t, path);
    }
}

static void offer(struct omq_tree *t, struct omq_tree_path *path) {
    struct omq_tree_peer *partner = omq_tree_peers_pick(t, path->edges);
    if (!partner)
        return;
    lock(t, path, OMQ_SWAP_OFFERED, (uint32_t)omq_rng_u64(t->config.rng), partner);
    tell(t, path, OMQ_TREE_SWAP, omq_tree_peer_bit(partner), old_edges(path));
}

static void check_swap(struct omq_tree *t, struct omq_tree_path *path) {
    struct omq_tree_swap *swap = &path->swap;
    if (swap->stage == OMQ_SWAP_IDLE && !may_move(t, path))
        return;
    if (swap->due == 0)
        swap->due = t->now + omq_rng_exponential(t->config.rng, t->config.settings.shell);
    if (t->now < swap->due)
        return;
    if (swap->stage == OMQ_SWAP_IDLE)
        offer(t, path);
    else if (swap->stage < OMQ_SWAP_READY)
        roll_back(t, path);
    else
        omq_tree_paths_close(t, path, NULL); /* the leader may have committed, or not */
}

void omq_tree_shell_housekeeping(struct omq_tree *t) {
    struct omq_tree_path *path, *next;
    HASH_ITER(hh, t->paths->table, path, next) {
        check_swap(t, path);
    }
}
