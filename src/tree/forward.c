#include "tree/forward.h"

#include "tree/floods.h"
#include "tree/handover.h"
#include "tree/inbox.h"
#include "tree/paths.h"
#include "tree/retained.h"
#include "tree/window.h"

/* One event at one node. */
struct visit {
    struct omq_tree *t;
    struct omq_tree_kept *kept;
    const struct omq_tree_peer *from; /* or NULL */
};

/* The `way` of an event that came in a COPY. That of a HAND is the hash of the sender's address. */
static const uint8_t by_copy[OMQ_ID_LEN] = {1};

static struct omq_tree_envelope aged(const struct visit *v) {
    return omq_tree_envelope_aged(&v->kept->envelope, v->t->now - v->kept->at);
}

static void list_target(struct omq_tree *t, omq_tree_peers links,
                        const uint8_t id[static OMQ_ID_LEN]) {
    struct omq_tree_peer *peer;
    OMQ_EACH_PEER(t, peer, links) {
        omq_buf_put(&t->forward->targets[peer->place], id, OMQ_ID_LEN);
    }
    t->forward->listed |= links;
}

static void send_copies(const struct visit *v) {
    struct omq_tree_forward *forward = v->t->forward;
    struct omq_tree_frame frame = {.type = OMQ_TREE_COPY, .envelope = aged(v)};
    struct omq_tree_peer *peer;
    OMQ_EACH_PEER(v->t, peer, forward->listed) {
        frame.targets = omq_buf_view(&forward->targets[peer->place]);
        omq_tree_links_send(v->t, peer, &frame);
        forward->targets[peer->place].len = 0;
    }
    forward->listed = 0;
}

static void along_path(const struct visit *v, const struct omq_tree_path *path,
                       const struct omq_tree_peer *from) {
    bool fresh;
    omq_tree_window_pass(v->t->window, v->kept, OMQ_PASS_PATH, path->id, &fresh);
    if (!fresh)
        return;
    list_target(v->t, path->edges & ~omq_tree_peer_bit(from), path->id);
    if (path->sub) {
        struct omq_tree_envelope envelope = aged(v);
        omq_tree_inbox_add(v->t, &envelope, v->kept->key.ref);
        omq_tree_retained_note(v->t, &envelope);
    }
}

static void toward_root(const struct visit *v, const struct omq_tree_flood *flood,
                        struct omq_tree_pass *pass) {
    pass->sequence = flood->sequence;
    pass->to = flood->parent;
    pass->stranded = omq_tree_flood_is_orphan(flood);
    if (flood->path)
        along_path(v, flood->path, NULL);
    else
        list_target(v->t, omq_tree_peer_bit(flood->parent), flood->id);
}

/* After a repair an event may come by again, going the other way: only under the same sequence
 * number is it a duplicate. */
static void along_tree(const struct visit *v, const struct omq_tree_flood *flood) {
    bool fresh;
    struct omq_tree_pass *pass =
        omq_tree_window_pass(v->t->window, v->kept, OMQ_PASS_TREE, flood->id, &fresh);
    if (fresh || (v->from && pass->sequence != flood->sequence))
        toward_root(v, flood, pass);
}

static void on_match(void *ctx, void *owner) {
    along_tree(ctx, owner);
}

/* Existing subscribers must get a retained value as an event before a lookup can return it. */
static void spread(struct omq_tree *t, const struct omq_tree_envelope *envelope,
                   const struct omq_tree_peer *from) {
    const struct omq_tree_value *value = omq_tree_retained_spread(t, envelope, from);
    if (value)
        omq_tree_inbox_add(t, envelope, value->ref);
}

static void enter_trees(struct omq_tree *t, struct omq_tree_kept *kept) {
    struct visit v = {t, kept, NULL};
    if (!kept->entered) {
        struct omq_tree_envelope envelope = aged(&v);
        spread(t, &envelope, NULL);
    }
    kept->entered = true;
    if (!omq_event_move(&kept->envelope.event, NULL)) /* which reaches every node as it spreads */
        omq_index_match(t->floods->index, &kept->envelope.event, on_match, &v);
    send_copies(&v);
}

/* All that comes by one link goes the same way, which also keeps each publisher's order. */
static bool walk_on(const struct visit *v, double go_on) {
    struct omq_tree_peer *to = omq_tree_handover_next_hop(v->t, v->kept->key.way, go_on);
    if (to && v->from && omq_tree_handover_is_full(v->t, to))
        v->t->counters.dropped++;
    else if (to)
        omq_tree_handover_add(v->t, v->kept, to, NULL);
    return to != NULL;
}

static void on_hand(const struct visit *v, struct omq_tree_peer *from) {
    struct omq_tree_frame taken = {.type = OMQ_TREE_TAKEN};
    bool fresh;
    memcpy(taken.id, v->kept->key.ref, OMQ_ID_LEN);
    omq_tree_links_send(v->t, from, &taken);
    omq_tree_window_pass(v->t->window, v->kept, OMQ_PASS_WALK, v->kept->key.way, &fresh);
    /* An event that comes by the same link twice is going round in a circle. */
    if (!fresh || !walk_on(v, v->t->config.settings.publish_walk))
        enter_trees(v->t, v->kept);
}

static void on_copy(const struct visit *v, struct omq_bytes targets) {
    for (struct omq_reader r = omq_reader_of(targets); r.left >= OMQ_ID_LEN;) {
        const uint8_t *id = omq_reader_take(&r, OMQ_ID_LEN).data;
        const struct omq_tree_flood *flood = omq_tree_floods_find(v->t, id);
        const struct omq_tree_path *path = flood ? NULL : omq_tree_paths_find(v->t, id);
        if (flood && flood->entry)
            along_tree(v, flood);
        else if (path)
            along_path(v, path, v->from);
    }
    send_copies(v);
}

void omq_tree_forward_receive(struct omq_tree *t, struct omq_tree_peer *from,
                              const struct omq_tree_frame *frame) {
    if (frame->type == OMQ_TREE_VALUE) {
        spread(t, &frame->envelope, from);
        return;
    }
    bool walking = frame->type == OMQ_TREE_HAND;
    uint8_t by_link[OMQ_HASH_LEN];
    if (walking)
        omq_sha256(by_link, omq_bytes_of(from->address.text));
    omq_tree_forward_catch_up(t);
    struct visit v = {
        t, omq_tree_window_keep(t->window, &frame->envelope, walking ? by_link : by_copy, t->now),
        from};
    if (walking)
        on_hand(&v, from);
    else
        on_copy(&v, frame->targets);
}

static void send_again(const struct visit *v) {
    for (struct omq_tree_pass *pass = v->kept->passes; pass; pass = pass->next) {
        if (!pass->stranded)
            continue;
        if (pass->key.kind == OMQ_PASS_WALK) {
            pass->stranded = !v->t->handover->ready || !walk_on(v, 1);
        } else {
            const struct omq_tree_flood *flood = omq_tree_floods_find(v->t, pass->key.target);
            if (flood && flood->entry)
                toward_root(v, flood, pass);
        }
        v->t->counters.resent += !pass->stranded;
    }
    send_copies(v);
}

void omq_tree_forward_catch_up(struct omq_tree *t) {
    bool backfill = t->window->backfill;
    if (!backfill && !t->window->reroute)
        return;
    t->window->backfill = t->window->reroute = false;
    for (struct omq_tree_kept *kept = t->window->events; kept; kept = kept->hh.next) {
        send_again(&(struct visit){t, kept, NULL});
        /* The window is trimmed only between events, and backfill adds to its bookkeeping. */
        if (backfill && kept->entered && t->window->bytes < 2 * OMQ_TREE_WINDOW_BYTES)
            enter_trees(t, kept);
    }
    omq_tree_handover_reroute(t);
}

void omq_tree_forward_free(struct omq_tree *t) {
    for (size_t place = 0; place < OMQ_TREE_MAX_LINKS; place++)
        omq_buf_free(&t->forward->targets[place]);
}
