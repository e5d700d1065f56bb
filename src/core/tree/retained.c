#include <stdlib.h>
#include <string.h>

#include "core/tree/node.h"

/* A clock is whole minutes and then a counter: fine enough to outlast a split of the overlay, and
 * too coarse to show whose clock it was. */
#define COUNTER_BITS 24
#define MAX_AHEAD OMQ_DAY /* or one write could hold a slot for ever */

enum sync_stage { ALL_OFFERED, ALL_WANTED, ALL_SENT };

static uint64_t clock_at(omq_time when) {
    return when / OMQ_MINUTE << COUNTER_BITS;
}

uint64_t omq_tree_retained_tick(struct omq_tree *t) {
    t->retained.clock = OMQ_MAX(t->retained.clock + 1, clock_at(t->now));
    return t->retained.clock;
}

static size_t size_of(const struct omq_tree_value *value) {
    return value->parcel.event.whole.len;
}

static bool beats(uint64_t clock, const uint8_t id[static OMQ_ID_LEN],
                  const struct omq_tree_value *value) {
    if (size_of(value) == 0 || clock != value->parcel.clock)
        return clock >= value->parcel.clock;
    return memcmp(id, value->parcel.event.id, OMQ_ID_LEN) > 0;
}

static bool is_erasure(const struct omq_tree_value *value) {
    return value->parcel.event.flags & OMQ_EVENT_ERASE;
}

const struct omq_tree_value *omq_tree_slot_value(const struct omq_tree_slot *slot) {
    const struct omq_tree_value *value = size_of(&slot->own) > 0 ? &slot->own : &slot->shared;
    return size_of(value) > 0 && !is_erasure(value) ? value : NULL;
}

static void clear(struct omq_tree_retained *r, struct omq_tree_value *value) {
    r->bytes -= size_of(value);
    r->erased -= is_erasure(value);
    omq_tree_parcel_free(&value->parcel);
}

static struct omq_tree_slot *find(const struct omq_tree_retained *r,
                                  const uint8_t id[static OMQ_ID_LEN]) {
    struct omq_tree_slot *slot;
    HASH_FIND(hh, r->slots, id, OMQ_ID_LEN, slot);
    return slot;
}

/* A full table reuses an erased slot in place, since the queues may point to it. */
static struct omq_tree_slot *add(struct omq_tree_retained *r, const uint8_t id[static OMQ_ID_LEN]) {
    struct omq_tree_slot *slot;
    if (HASH_COUNT(r->slots) < OMQ_TREE_MAX_SLOTS) {
        slot = omq_alloc(1, sizeof *slot);
        omq_deque_push(&r->all, slot);
    } else {
        slot = r->erased > 0 ? r->slots : NULL;
        while (slot && omq_tree_slot_value(slot))
            slot = slot->hh.next;
        if (!slot)
            return NULL;
        clear(r, &slot->shared);
        clear(r, &slot->own);
        HASH_DEL(r->slots, slot);
    }
    memcpy(slot->id, id, OMQ_ID_LEN);
    HASH_ADD(hh, r->slots, id, OMQ_ID_LEN, slot);
    return slot;
}

static bool is_allowed(const struct omq_tree *t, const struct omq_tree_slot *slot,
                       const struct omq_event *event) {
    const struct omq_tree_judge *judge = &t->config.judge;
    const struct omq_tree_value *held = slot ? omq_tree_slot_value(slot) : NULL;
    return !judge->may_replace ||
           judge->may_replace(judge->ctx, held ? &held->parcel.event : NULL, event);
}

/* Returns the slot if the parcel is now its shared or its own value. */
static struct omq_tree_slot *store(struct omq_tree *t, const struct omq_tree_parcel *parcel,
                                   bool shared) {
    struct omq_tree_retained *r = &t->retained;
    const struct omq_event *event = &parcel->event;
    if (!(event->flags & OMQ_EVENT_RETAIN) || parcel->clock > clock_at(t->now + MAX_AHEAD))
        return NULL;
    struct omq_tree_slot *slot = find(r, event->slot);
    if (slot && (!beats(parcel->clock, event->id, &slot->shared) ||
                 (!shared && !beats(parcel->clock, event->id, &slot->own))))
        return NULL;
    if (!is_allowed(t, slot, event))
        return NULL;
    size_t freed = slot ? size_of(shared ? &slot->shared : &slot->own) : 0;
    bool fits = r->bytes - freed + event->whole.len <= OMQ_TREE_RETAINED_BYTES;
    if (fits && !slot)
        slot = add(r, event->slot);
    if (!fits || !slot) {
        t->counters.dropped++;
        return NULL;
    }
    struct omq_tree_value *value = shared ? &slot->shared : &slot->own;
    clear(r, value);
    omq_tree_parcel_copy(&value->parcel, parcel);
    omq_tree_parcel_ref(value->ref, parcel);
    value->at = t->now;
    r->bytes += size_of(value);
    r->erased += is_erasure(value);
    r->clock = OMQ_MAX(r->clock, parcel->clock);
    if (!beats(slot->own.parcel.clock, slot->own.parcel.event.id, &slot->shared))
        clear(r, &slot->own);
    return slot;
}

static void owe(struct omq_tree *t, struct omq_tree_slot *slot, omq_tree_peers *debt,
                omq_tree_peers whom) {
    struct omq_tree_peer *peer;
    OMQ_EACH_PEER(t, peer, whom & ~(slot->to_offer | slot->to_send)) {
        omq_deque_push(&t->retained.owed[peer->place], slot);
    }
    *debt |= whom;
}

void omq_tree_retained_spread(struct omq_tree *t, const struct omq_tree_parcel *parcel,
                              const struct omq_tree_peer *from) {
    struct omq_tree_slot *slot = store(t, parcel, true);
    if (!slot)
        return;
    owe(t, slot, &slot->to_offer, omq_tree_links_neighbours(t) & ~omq_tree_peer_bit(from));
    /* Earlier subscribers must get it as an event before a later one gets it as an answer. */
    omq_tree_inbox_add(t, parcel, slot->shared.ref);
}

void omq_tree_retained_note(struct omq_tree *t, const struct omq_tree_parcel *parcel) {
    store(t, parcel, false);
}

void omq_tree_retained_greet(struct omq_tree *t, const struct omq_tree_peer *peer) {
    for (struct omq_tree_slot *slot = t->retained.slots; slot; slot = slot->hh.next)
        owe(t, slot, &slot->to_offer, omq_tree_peer_bit(peer));
    t->retained.offering |= omq_tree_peer_bit(peer);
}

static void say_stage(struct omq_tree *t, omq_tree_peers whom, enum sync_stage stage) {
    omq_tree_links_send_all(t, whom,
                            &(struct omq_tree_frame){.type = OMQ_TREE_SYNC, .number = stage});
}

static void on_sync(struct omq_tree *t, const struct omq_tree_peer *from, uint32_t stage) {
    if (stage == ALL_OFFERED)
        say_stage(t, omq_tree_peer_bit(from), ALL_WANTED);
    else if (stage == ALL_WANTED)
        t->retained.sending |= omq_tree_peer_bit(from);
    else
        t->retained.synced = true;
}

enum omq_err omq_tree_retained_receive(struct omq_tree *t, struct omq_tree_peer *from,
                                       const struct omq_tree_frame *frame) {
    struct omq_tree_slot *slot = find(&t->retained, frame->id);
    if (frame->type == OMQ_TREE_SYNC) {
        on_sync(t, from, frame->number);
    } else if (frame->type == OMQ_TREE_VALUE) {
        omq_tree_retained_spread(t, &frame->parcel, from);
    } else if (frame->type == OMQ_TREE_WANT) {
        if (slot)
            owe(t, slot, &slot->to_send, omq_tree_peer_bit(from));
    } else if (!slot || beats(frame->clock, frame->other, &slot->shared)) {
        struct omq_tree_frame want = {.type = OMQ_TREE_WANT};
        memcpy(want.id, frame->id, OMQ_ID_LEN);
        omq_tree_links_send(t, from, &want);
    }
    return OMQ_OK;
}

static void pay(struct omq_tree *t, struct omq_tree_slot *slot, struct omq_tree_peer *peer) {
    const struct omq_tree_value *value = &slot->shared;
    struct omq_tree_frame frame = {.type = OMQ_TREE_OFFER, .clock = value->parcel.clock};
    memcpy(frame.id, slot->id, OMQ_ID_LEN);
    memcpy(frame.other, value->parcel.event.id, OMQ_ID_LEN);
    if (slot->to_send & omq_tree_peer_bit(peer)) {
        frame.type = OMQ_TREE_VALUE;
        frame.parcel = omq_tree_parcel_aged(&value->parcel, t->now - value->at);
    }
    if (size_of(value) > 0)
        omq_tree_links_send(t, peer, &frame);
    slot->to_offer &= ~omq_tree_peer_bit(peer);
    slot->to_send &= ~omq_tree_peer_bit(peer);
}

void omq_tree_retained_work(struct omq_tree *t) {
    struct omq_tree_retained *r = &t->retained;
    omq_tree_peers settled = 0;
    struct omq_tree_peer *peer;
    OMQ_EACH_PEER(t, peer, t->links.all) {
        struct omq_deque *owed = &r->owed[peer->place];
        while (owed->len > 0 && omq_tree_links_has_room(t, peer))
            pay(t, omq_deque_pop(owed), peer);
        if (owed->len == 0)
            settled |= omq_tree_peer_bit(peer);
    }
    if (settled & (r->offering | r->sending)) {
        say_stage(t, settled & r->offering, ALL_OFFERED);
        say_stage(t, settled & r->sending, ALL_SENT);
        r->offering &= ~settled;
        r->sending &= ~settled;
    }
}

void omq_tree_retained_lost(struct omq_tree *t, const struct omq_tree_peer *peer) {
    struct omq_tree_retained *r = &t->retained;
    for (struct omq_tree_slot *slot; (slot = omq_deque_pop(&r->owed[peer->place])) != NULL;) {
        slot->to_offer &= ~omq_tree_peer_bit(peer);
        slot->to_send &= ~omq_tree_peer_bit(peer);
    }
    r->offering &= ~omq_tree_peer_bit(peer);
    r->sending &= ~omq_tree_peer_bit(peer);
}

void omq_tree_retained_free(struct omq_tree *t) {
    struct omq_tree_retained *r = &t->retained;
    HASH_CLEAR(hh, r->slots);
    for (struct omq_tree_slot *slot; (slot = omq_deque_pop(&r->all)) != NULL; free(slot)) {
        clear(r, &slot->shared);
        clear(r, &slot->own);
    }
    omq_deque_free(&r->all);
    for (size_t place = 0; place < OMQ_TREE_MAX_LINKS; place++)
        omq_deque_free(&r->owed[place]);
}
