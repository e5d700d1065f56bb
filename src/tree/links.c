#include "tree/links.h"

#define SEND_RATE (2.0 * OMQ_MIB)
#define EAGER_ROOM (64 * OMQ_KIB)

/* Under the eager pace, a node sends at half the rate that a neighbour accepts. The receiver's
 * burst covers the cells that arrive together after a stall. */
static const struct omq_allowance sending = {SEND_RATE, .burst = SEND_RATE / 20};
static const struct omq_allowance hearing = {2 * SEND_RATE, .burst = 2 * SEND_RATE * 20};
static const struct omq_allowance demands = {.rate = 500, .burst = 30000};

struct omq_tree_peer *omq_tree_peers_next(const struct omq_tree *t, omq_tree_peers *set) {
    if (*set == 0)
        return NULL;
    int place = __builtin_ctz(*set);
    *set &= *set - 1;
    return t->links->places[place];
}

size_t omq_tree_peers_count(omq_tree_peers set) {
    return (size_t)__builtin_popcount(set);
}

struct omq_tree_peer *omq_tree_peers_pick(const struct omq_tree *t, omq_tree_peers set) {
    if (set == 0)
        return NULL;
    for (uint64_t skip = omq_rng_below(t->config.rng, omq_tree_peers_count(set)); skip > 0; skip--)
        set &= set - 1;
    return omq_tree_peers_next(t, &set);
}

struct omq_tree_peer *omq_tree_links_add(struct omq_tree *t,
                                         const struct omq_tree_address *address) {
    omq_tree_peers vacant = ~t->links->all;
    if (vacant == 0)
        return NULL;
    struct omq_tree_peer *peer = omq_alloc(1, sizeof *peer);
    peer->number = ++t->links->last_number;
    peer->place = (size_t)__builtin_ctz(vacant);
    peer->state = address ? OMQ_PEER_WANTED : OMQ_PEER_GREETING;
    peer->dialled = address != NULL;
    if (address)
        peer->address = *address;
    peer->since = peer->last_heard = peer->last_sent = t->now;
    peer->phase = omq_rng_below(t->config.rng, OMQ_TREE_BEAT);
    t->links->places[peer->place] = peer;
    t->links->all |= omq_tree_peer_bit(peer);
    return peer;
}

void omq_tree_links_remove(struct omq_tree *t, struct omq_tree_peer *peer) {
    t->links->places[peer->place] = NULL;
    t->links->all &= ~omq_tree_peer_bit(peer);
    omq_tree_cells_free(&peer->in);
    omq_tree_cells_free(&peer->out);
    free(peer);
}

struct omq_tree_peer *omq_tree_links_find(const struct omq_tree *t, uint64_t number) {
    struct omq_tree_peer *peer;
    OMQ_EACH_PEER(t, peer, t->links->all) {
        if (peer->number == number && !peer->dead)
            return peer;
    }
    return NULL;
}

struct omq_tree_peer *omq_tree_links_to(const struct omq_tree *t,
                                        const struct omq_tree_address *address) {
    struct omq_tree_peer *peer;
    OMQ_EACH_PEER(t, peer, t->links->all) {
        if (!peer->dead && strcmp(peer->address.text, address->text) == 0)
            return peer;
    }
    return NULL;
}

omq_tree_peers omq_tree_links_open(const struct omq_tree *t, enum omq_tree_peer_kind kind) {
    omq_tree_peers found = 0;
    struct omq_tree_peer *peer;
    OMQ_EACH_PEER(t, peer, t->links->all) {
        if (peer->state == OMQ_PEER_OPEN && !peer->dead && peer->kind == kind)
            found |= omq_tree_peer_bit(peer);
    }
    return found;
}

omq_tree_peers omq_tree_links_neighbours(const struct omq_tree *t) {
    return omq_tree_links_open(t, OMQ_PEER_OVERLAY) | omq_tree_links_open(t, OMQ_PEER_VISIT);
}

void omq_tree_links_send(struct omq_tree *t, struct omq_tree_peer *peer,
                         const struct omq_tree_frame *frame) {
    if (peer->dead || peer->state == OMQ_PEER_PARTING)
        return;
    size_t backlog = omq_tree_cells_backlog(&peer->out);
    bool is_event = frame->envelope.event.whole.len > 0;
    if (is_event && backlog > OMQ_TREE_MAX_BACKLOG) {
        t->counters.dropped++;
    } else if (backlog > 2 * OMQ_TREE_MAX_BACKLOG) {
        /* Other frames cannot be dropped without leaving the two ends in disagreement. */
        peer->dead = true;
        t->counters.expelled++;
    } else {
        omq_tree_cells_queue(&peer->out, frame);
        t->counters.events_sent += is_event;
    }
}

void omq_tree_links_send_all(struct omq_tree *t, omq_tree_peers set,
                             const struct omq_tree_frame *frame) {
    struct omq_tree_peer *peer;
    OMQ_EACH_PEER(t, peer, set) {
        omq_tree_links_send(t, peer, frame);
    }
}

static bool is_steady(const struct omq_tree *t) {
    return t->config.settings.pace == OMQ_PACE_STEADY;
}

bool omq_tree_links_has_room(const struct omq_tree *t, const struct omq_tree_peer *peer) {
    return omq_tree_cells_backlog(&peer->out) <
           (is_steady(t) ? t->config.settings.cell : EAGER_ROOM);
}

bool omq_tree_links_charge_cell(struct omq_tree *t, struct omq_tree_peer *peer, size_t len) {
    return omq_bucket_take(&peer->heard, hearing, (double)OMQ_MAX(len, OMQ_TREE_MIN_CELL), t->now);
}

bool omq_tree_links_charge_demand(struct omq_tree *t, struct omq_tree_peer *peer) {
    bool allowed = omq_bucket_take(&peer->demanded, demands, 1, t->now);
    t->counters.dropped += !allowed;
    return allowed;
}

omq_time omq_tree_beat(const struct omq_tree_settings *settings) {
    return settings->pace == OMQ_PACE_STEADY ? (omq_time)((double)OMQ_SECOND / settings->rate)
                                             : OMQ_TREE_BEAT;
}

/* Under steady this depends on nothing but the clock, which is what hides the traffic. */
static omq_time due(const struct omq_tree *t, const struct omq_tree_peer *peer) {
    if (peer->dead || peer->state == OMQ_PEER_WANTED)
        return 0;
    if (peer->state == OMQ_PEER_DIALLING || peer->blocked)
        return OMQ_NEVER;
    omq_time beat = omq_tree_beat(&t->config.settings);
    if (is_steady(t))
        return peer->last_sent + beat - (peer->last_sent + peer->phase) % beat;
    return omq_tree_cells_backlog(&peer->out) > 0 ? omq_bucket_repaid_at(&peer->sent, sending)
                                                  : peer->last_sent + beat;
}

static struct omq_bytes cut_cell(struct omq_tree *t, struct omq_tree_peer *peer) {
    size_t size = t->config.settings.cell;
    if (omq_tree_cells_backlog(&peer->out) > 0)
        t->counters.real_sent++;
    else
        t->counters.cover_sent++;
    omq_tree_cells_cut(&peer->out, &t->links->cell, size);
    peer->last_sent = t->now;
    omq_bucket_spend(&peer->sent, sending, (double)size, t->now);
    return omq_buf_view(&t->links->cell);
}

bool omq_tree_links_poll(struct omq_tree *t, struct omq_tree_action *action) {
    struct omq_tree_peer *peer;
    OMQ_EACH_PEER(t, peer, t->links->all) {
        if (peer->dead || due(t, peer) > t->now)
            continue;
        *action = (struct omq_tree_action){.link = peer->number};
        if (peer->state == OMQ_PEER_WANTED) {
            peer->state = OMQ_PEER_DIALLING;
            action->kind = OMQ_TREE_DIAL;
            action->address = peer->address.text;
        } else {
            action->kind = OMQ_TREE_SEND;
            action->cell = cut_cell(t, peer);
        }
        return true;
    }
    return false;
}

omq_time omq_tree_links_deadline(const struct omq_tree *t) {
    omq_time deadline = OMQ_NEVER;
    struct omq_tree_peer *peer;
    OMQ_EACH_PEER(t, peer, t->links->all) {
        deadline = omq_time_min(deadline, due(t, peer));
    }
    return deadline;
}

void omq_tree_links_free(struct omq_tree *t) {
    struct omq_tree_peer *peer;
    OMQ_EACH_PEER(t, peer, t->links->all) {
        omq_tree_links_remove(t, peer);
    }
    omq_buf_free(&t->links->cell);
}
