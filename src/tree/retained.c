#include "tree/retained.h"

/* A clock is whole minutes and then a counter: fine enough to outlast a split of the overlay, and
 * too coarse to show whose clock it was. */
#define COUNTER_BITS 24
/* Without a limit, one write could hold a slot for ever. No wrong clock is as far off as this. */
#define MAX_AHEAD (OMQ_DAY * 365 * 200)
#define WRITE_TIME OMQ_HOUR /* by when a write has come back as a shared value */

enum sync_stage { ALL_OFFERED, ALL_WANTED, ALL_SENT };

struct omq_tree_write {
    uint8_t slot[OMQ_ID_LEN];
    uint64_t clock;
    omq_time at;
    UT_hash_handle hh;
};

static uint64_t clock_at(omq_time when) {
    return when / OMQ_MINUTE << COUNTER_BITS;
}

/* The limit rises within each minute, so that a write at the limit can still be followed by
 * another. */
static uint64_t clock_limit(omq_time now) {
    return clock_at(now) + clock_at(MAX_AHEAD) + (now % OMQ_MINUTE << COUNTER_BITS) / OMQ_MINUTE;
}

static size_t size_of(const struct omq_tree_value *value) {
    return value->envelope.event.whole.len;
}

static bool beats(uint64_t clock, const uint8_t id[static OMQ_ID_LEN],
                  const struct omq_tree_value *value) {
    if (size_of(value) == 0 || clock != value->envelope.clock)
        return clock >= value->envelope.clock;
    return memcmp(id, value->envelope.event.id, OMQ_ID_LEN) > 0;
}

static bool is_erasure(const struct omq_tree_value *value) {
    return value->envelope.event.flags & OMQ_EVENT_ERASE;
}

static const struct omq_tree_value *newest(const struct omq_tree_slot *slot) {
    return size_of(&slot->own) > 0 ? &slot->own : &slot->shared;
}

const struct omq_tree_value *omq_tree_slot_value(const struct omq_tree_slot *slot) {
    const struct omq_tree_value *value = newest(slot);
    return size_of(value) > 0 && !is_erasure(value) ? value : NULL;
}

static bool is_rotating(const struct omq_tree *t) {
    const struct omq_tree_policy *policy = &t->config.policy;
    uint32_t oldest = 0, current = 0;
    if (policy->generations)
        policy->generations(policy->ctx, &oldest, &current);
    return oldest < current;
}

/* Returns the factor on the table's limits. They are doubled during a rotation, and for a rotation
 * record, which must fit even in a full table. */
static size_t scale_for(const struct omq_tree *t, const struct omq_event *event) {
    return is_rotating(t) || event->generation == 0 || omq_event_move(event, NULL) ? 2 : 1;
}

static uint64_t position_of(const struct omq_tree_slot *slot, const struct omq_tree_value *value) {
    return 2 * slot->place + (value == &slot->own ? 2 : 1);
}

const struct omq_tree_value *omq_tree_retained_answer(const struct omq_tree *t,
                                                      const struct omq_query *query,
                                                      uint64_t *passed) {
    const struct omq_value_index *index = t->retained->index;
    const struct omq_tree_slot *slot;
    while (index && (slot = omq_value_index_next(index, query, *passed))) {
        const struct omq_tree_value *value = newest(slot);
        *passed = position_of(slot, &slot->own);
        if ((!is_erasure(value) || is_rotating(t)) &&
            omq_query_matches(query, &value->envelope.event))
            return value;
    }
    return NULL;
}

static void empty(struct omq_tree_retained *r, const struct omq_tree_slot *slot,
                  struct omq_tree_value *value) {
    if (size_of(value) > 0)
        omq_value_index_remove(r->index, &value->envelope.event, position_of(slot, value));
    omq_tree_envelope_free(&value->envelope);
}

static void clear_shared(struct omq_tree_retained *r, struct omq_tree_slot *slot) {
    r->shared -= size_of(&slot->shared) > 0;
    r->erased -= is_erasure(&slot->shared);
    r->shared_bytes -= size_of(&slot->shared);
    empty(r, slot, &slot->shared);
}

static void clear_own(struct omq_tree_retained *r, struct omq_tree_slot *slot) {
    r->own_bytes -= size_of(&slot->own);
    empty(r, slot, &slot->own);
}

static void clear(struct omq_tree_retained *r, struct omq_tree_slot *slot) {
    clear_shared(r, slot);
    clear_own(r, slot);
}

static struct omq_tree_slot *find(const struct omq_tree_retained *r,
                                  const uint8_t id[static OMQ_ID_LEN]) {
    struct omq_tree_slot *slot;
    HASH_FIND(hh, r->slots, id, OMQ_ID_LEN, slot);
    return slot;
}

static void forget_write(struct omq_tree_retained *r, struct omq_tree_write *write) {
    HASH_DEL(r->writes, write);
    free(write);
}

/* Our next write to a slot, with the least clock that follows our last one there. */
static struct omq_tree_write *next_write(struct omq_tree *t,
                                         const uint8_t slot[static OMQ_ID_LEN]) {
    struct omq_tree_retained *r = t->retained;
    while (r->writes &&
           (t->now - r->writes->at > WRITE_TIME || HASH_COUNT(r->writes) > OMQ_TREE_MAX_SLOTS))
        forget_write(r, r->writes);
    struct omq_tree_write *write = omq_alloc(1, sizeof *write), *last;
    memcpy(write->slot, slot, OMQ_ID_LEN);
    write->at = t->now;
    HASH_FIND(hh, r->writes, slot, OMQ_ID_LEN, last);
    if (last) {
        write->clock = last->clock + 1;
        forget_write(r, last);
    }
    HASH_ADD(hh, r->writes, slot, OMQ_ID_LEN, write);
    return write;
}

static const struct omq_event *find_shared(void *table, const uint8_t *id) {
    const struct omq_tree_slot *slot = find(table, id);
    return slot && size_of(&slot->shared) > 0 ? &slot->shared.envelope.event : NULL;
}

bool omq_tree_retained_is_outdated(struct omq_tree *t, const struct omq_event *event,
                                   struct omq_bytes submission) {
    const struct omq_tree_policy *policy = &t->config.policy;
    struct omq_attempt attempts[OMQ_EVENT_MAX_ATTEMPTS];
    return policy->is_outdated && omq_event_read_attempts(attempts, submission) > 0 &&
           policy->is_outdated(policy->ctx, event, find_shared, t->retained);
}

/* The clock follows only this slot's shared value. One taken from another slot, or from a value
 * that only a subscriber got, would let that value's sender recognise this node's writes.
 *
 * A write that is sent again after a rotation must beat the moved value, whose clock is 0, and lose
 * to any write made since. Such writes are ordered among themselves by the position of their first
 * attempt, which in tree mode is the second in which they were published. */
void omq_tree_retained_set_clock(struct omq_tree *t, struct omq_tree_envelope *envelope,
                                 struct omq_bytes submission, struct omq_buf *storage) {
    const struct omq_tree_policy *policy = &t->config.policy;
    struct omq_attempt attempts[OMQ_EVENT_MAX_ATTEMPTS];
    if (omq_event_move(&envelope->event, NULL))
        return;
    bool resent = omq_event_read_attempts(attempts, submission) > 0;
    const struct omq_tree_slot *slot = resent ? NULL : find(t->retained, envelope->event.slot);
    const struct omq_tree_envelope *held =
        slot && size_of(&slot->shared) > 0 ? &slot->shared.envelope : NULL;
    uint64_t least = resent ? attempts[0].position + 1 : clock_at(omq_tree_utc(t));
    struct omq_tree_write *write = next_write(t, envelope->event.slot);
    write->clock = OMQ_MAX(OMQ_MAX(write->clock, least), held ? held->clock + 1 : 0);
    if (policy->stamp && policy->stamp(policy->ctx, storage, &envelope->event,
                                       held ? &held->event : NULL, &write->clock))
        OMQ_ASSERT(omq_event_parse(&envelope->event, omq_buf_view(storage)) == OMQ_OK);
    envelope->clock = write->clock;
}

/* A full table gives up a slot with no shared value, or else an erased one. It is reused in place,
 * since the queues may point to it. */
static struct omq_tree_slot *add(struct omq_tree_retained *r, const uint8_t id[static OMQ_ID_LEN],
                                 size_t limit) {
    struct omq_tree_slot *slot = r->slots;
    if (HASH_COUNT(r->slots) < limit) {
        slot = omq_alloc(1, sizeof *slot);
        slot->place = r->all.len;
        omq_deque_push(&r->all, slot);
    } else {
        bool all_shared = r->shared >= limit;
        if (all_shared && r->erased == 0)
            return NULL;
        while (all_shared ? !is_erasure(&slot->shared) : size_of(&slot->shared) > 0)
            slot = slot->hh.next;
        clear(r, slot);
        HASH_DEL(r->slots, slot);
    }
    memcpy(slot->id, id, OMQ_ID_LEN);
    HASH_ADD(hh, r->slots, id, OMQ_ID_LEN, slot);
    return slot;
}

static bool is_allowed(const struct omq_tree *t, const struct omq_event *held,
                       const struct omq_event *offered) {
    const struct omq_tree_policy *policy = &t->config.policy;
    return !policy->may_replace || policy->may_replace(policy->ctx, held, offered);
}

/* Whether the envelope replaces `held`, which may be NULL or empty. Anyone can resend an old value
 * with a high clock, so one that the policy knows to be later wins, and gets the next clock. */
static bool supersedes(const struct omq_tree *t, struct omq_tree_envelope *envelope,
                       const struct omq_tree_value *held) {
    const struct omq_event *fresh = &envelope->event;
    const struct omq_event *old = held && size_of(held) > 0 ? &held->envelope.event : NULL;
    if (old && omq_event_move(fresh, NULL))
        return false;
    if (envelope->clock > clock_limit(omq_tree_utc(t)) ||
        (old && !beats(envelope->clock, fresh->id, held))) {
        if (!old || omq_bytes_equal(old->whole, fresh->whole) || is_allowed(t, fresh, old))
            return false;
        envelope->clock = held->envelope.clock + 1;
    }
    return is_allowed(t, old, fresh);
}

static void fill(const struct omq_tree *t, struct omq_tree_slot *slot, struct omq_tree_value *value,
                 const struct omq_tree_envelope *envelope) {
    omq_tree_envelope_copy(&value->envelope, envelope);
    omq_tree_envelope_ref(value->ref, envelope);
    value->at = t->now;
    if (!t->retained->index)
        t->retained->index = omq_value_index_new();
    omq_value_index_add(t->retained->index, &value->envelope.event, position_of(slot, value), slot);
}

static bool fits(size_t used, const struct omq_tree_value *replaced, const struct omq_event *event,
                 size_t scale) {
    size_t freed = replaced ? size_of(replaced) : 0;
    return event->whole.len <= freed ||
           used - freed + event->whole.len <= scale * OMQ_TREE_RETAINED_BYTES;
}

/* Makes way for a new shared value: drops the slot's own value unless that is newer, and drops
 * every own value if the table is over its limit. */
static void displace_own(struct omq_tree *t, struct omq_tree_slot *slot) {
    struct omq_tree_retained *r = t->retained;
    struct omq_tree_envelope own = slot->own.envelope;
    if (size_of(&slot->own) > 0 && !supersedes(t, &own, &slot->shared))
        clear_own(r, slot);
    if (r->own_bytes > 0 &&
        r->shared_bytes + r->own_bytes >
            scale_for(t, &slot->shared.envelope.event) * OMQ_TREE_RETAINED_BYTES)
        for (slot = r->slots; slot; slot = slot->hh.next)
            clear_own(r, slot);
}

/* Returns the slot if the envelope is now its shared value. */
static struct omq_tree_slot *share(struct omq_tree *t, struct omq_tree_envelope envelope) {
    struct omq_tree_retained *r = t->retained;
    struct omq_tree_slot *slot = find(r, envelope.event.slot);
    const struct omq_tree_value *held = slot ? &slot->shared : NULL;
    if (!supersedes(t, &envelope, held))
        return NULL;
    size_t scale = scale_for(t, &envelope.event);
    if (!fits(r->shared_bytes, held, &envelope.event, scale) ||
        (!slot && !(slot = add(r, envelope.event.slot, scale * OMQ_TREE_MAX_SLOTS)))) {
        t->counters.dropped++;
        return NULL;
    }
    if (held && size_of(held) == 0) {
        /* The table's order is that of the offers to a new neighbour. */
        HASH_DEL(r->slots, slot);
        HASH_ADD(hh, r->slots, id, OMQ_ID_LEN, slot);
    }
    clear_shared(r, slot);
    fill(t, slot, &slot->shared, &envelope);
    r->shared++;
    r->erased += is_erasure(&slot->shared);
    r->shared_bytes += size_of(&slot->shared);
    displace_own(t, slot);
    return slot;
}

void omq_tree_retained_note(struct omq_tree *t, const struct omq_tree_envelope *envelope) {
    struct omq_tree_retained *r = t->retained;
    struct omq_tree_envelope own = *envelope;
    if (!(own.event.flags & OMQ_EVENT_RETAIN) || omq_event_move(&own.event, NULL))
        return;
    struct omq_tree_slot *slot = find(r, own.event.slot);
    if (!supersedes(t, &own, slot ? newest(slot) : NULL))
        return;
    size_t scale = scale_for(t, &own.event);
    if (!fits(r->shared_bytes + r->own_bytes, slot ? &slot->own : NULL, &own.event, scale) ||
        (!slot && r->shared >= scale * OMQ_TREE_MAX_SLOTS)) {
        t->counters.dropped++;
        return;
    }
    slot = slot ? slot : add(r, own.event.slot, scale * OMQ_TREE_MAX_SLOTS);
    clear_own(r, slot);
    fill(t, slot, &slot->own, &own);
    r->own_bytes += size_of(&slot->own);
}

bool omq_tree_retained_finish_move(struct omq_tree *t, const struct omq_event *event) {
    const struct omq_tree_policy *policy = &t->config.policy;
    struct omq_move move;
    const struct omq_tree_slot *target =
        omq_event_move(event, &move) ? find(t->retained, event->slot) : NULL;
    if (!target || size_of(&target->shared) == 0)
        return false;
    struct omq_tree_slot *source = find(t->retained, move.slot);
    const struct omq_event *held = source ? &newest(source)->envelope.event : NULL;
    if (held && held->generation == move.generation &&
        (!policy->may_move || policy->may_move(policy->ctx, held, event)))
        clear(t->retained, source);
    return true;
}

bool omq_tree_retained_is_void_move(const struct omq_tree *t, const struct omq_event *event) {
    if (!omq_event_move(event, NULL))
        return false;
    const struct omq_tree_slot *slot = find(t->retained, event->slot);
    return !slot || !omq_bytes_equal(newest(slot)->envelope.event.whole, event->whole);
}

static void drop_moved_generations(struct omq_tree *t) {
    const struct omq_tree_policy *policy = &t->config.policy;
    struct omq_tree_retained *r = t->retained;
    uint32_t before = r->oldest, current;
    if (policy->generations)
        policy->generations(policy->ctx, &r->oldest, &current);
    for (struct omq_tree_slot *slot = r->slots; slot && r->oldest > before; slot = slot->hh.next) {
        uint32_t generation = newest(slot)->envelope.event.generation;
        if (generation > 0 && generation < r->oldest)
            clear(r, slot);
    }
}

static void enqueue(struct omq_tree *t, struct omq_tree_slot *slot, omq_tree_peers *pending,
                    omq_tree_peers whom) {
    struct omq_tree_peer *peer;
    if (size_of(&slot->shared) == 0)
        return;
    OMQ_EACH_PEER(t, peer, whom & ~(slot->to_offer | slot->to_send)) {
        omq_deque_push(&t->retained->queued[peer->place], slot);
    }
    *pending |= whom;
}

const struct omq_tree_value *omq_tree_retained_spread(struct omq_tree *t,
                                                      const struct omq_tree_envelope *envelope,
                                                      const struct omq_tree_peer *from) {
    struct omq_tree_slot *slot =
        envelope->event.flags & OMQ_EVENT_RETAIN ? share(t, *envelope) : NULL;
    omq_tree_retained_finish_move(t, &envelope->event);
    if (!slot)
        return NULL;
    enqueue(t, slot, &slot->to_offer, omq_tree_links_neighbours(t) & ~omq_tree_peer_bit(from));
    /* A new neighbour may be about to ask for the source, and would end up with neither. */
    if (omq_event_move(&envelope->event, NULL))
        enqueue(t, slot, &slot->to_send, t->retained->syncing & ~omq_tree_peer_bit(from));
    return &slot->shared;
}

void omq_tree_retained_greet(struct omq_tree *t, const struct omq_tree_peer *peer) {
    for (struct omq_tree_slot *slot = t->retained->slots; slot; slot = slot->hh.next)
        enqueue(t, slot, &slot->to_offer, omq_tree_peer_bit(peer));
    t->retained->offering |= omq_tree_peer_bit(peer);
    t->retained->syncing |= omq_tree_peer_bit(peer);
}

static void say_stage(struct omq_tree *t, omq_tree_peers whom, enum sync_stage stage) {
    omq_tree_links_send_all(t, whom,
                            &(struct omq_tree_frame){.type = OMQ_TREE_SYNC, .number = stage});
}

static void on_sync(struct omq_tree *t, const struct omq_tree_peer *from, uint32_t stage) {
    if (stage == ALL_OFFERED)
        say_stage(t, omq_tree_peer_bit(from), ALL_WANTED);
    else if (stage == ALL_WANTED)
        t->retained->sending |= omq_tree_peer_bit(from);
    else
        t->retained->synced = true;
}

/* With a policy, any other value may turn out to be the later. */
static bool is_worth_asking(const struct omq_tree *t, const struct omq_tree_frame *offer,
                            const struct omq_tree_value *held) {
    return beats(offer->clock, offer->other, held) ||
           (t->config.policy.may_replace &&
            memcmp(offer->other, held->envelope.event.id, OMQ_ID_LEN) != 0);
}

void omq_tree_retained_receive(struct omq_tree *t, struct omq_tree_peer *from,
                               const struct omq_tree_frame *frame) {
    struct omq_tree_slot *slot = find(t->retained, frame->id);
    if (frame->type == OMQ_TREE_SYNC) {
        on_sync(t, from, frame->number);
    } else if (frame->type == OMQ_TREE_WANT) {
        if (slot)
            enqueue(t, slot, &slot->to_send, omq_tree_peer_bit(from));
    } else if (!slot || is_worth_asking(t, frame, &slot->shared)) {
        struct omq_tree_frame want = {.type = OMQ_TREE_WANT};
        memcpy(want.id, frame->id, OMQ_ID_LEN);
        omq_tree_links_send(t, from, &want);
    }
}

static void send_slot(struct omq_tree *t, struct omq_tree_slot *slot, struct omq_tree_peer *peer) {
    const struct omq_tree_value *value = &slot->shared;
    struct omq_tree_frame frame = {.type = OMQ_TREE_OFFER, .clock = value->envelope.clock};
    memcpy(frame.id, slot->id, OMQ_ID_LEN);
    memcpy(frame.other, value->envelope.event.id, OMQ_ID_LEN);
    if (slot->to_send & omq_tree_peer_bit(peer)) {
        frame.type = OMQ_TREE_VALUE;
        frame.envelope = omq_tree_envelope_aged(&value->envelope, t->now - value->at);
    }
    if (size_of(value) > 0)
        omq_tree_links_send(t, peer, &frame);
    slot->to_offer &= ~omq_tree_peer_bit(peer);
    slot->to_send &= ~omq_tree_peer_bit(peer);
}

void omq_tree_retained_work(struct omq_tree *t) {
    struct omq_tree_retained *r = t->retained;
    omq_tree_peers drained = 0;
    struct omq_tree_peer *peer;
    drop_moved_generations(t);
    OMQ_EACH_PEER(t, peer, t->links->all) {
        struct omq_deque *queued = &r->queued[peer->place];
        while (queued->len > 0 && omq_tree_links_has_room(t, peer))
            send_slot(t, omq_deque_pop(queued), peer);
        if (queued->len == 0)
            drained |= omq_tree_peer_bit(peer);
    }
    if (drained & (r->offering | r->sending)) {
        say_stage(t, drained & r->offering, ALL_OFFERED);
        say_stage(t, drained & r->sending, ALL_SENT);
        r->syncing &= ~(drained & r->sending);
        r->offering &= ~drained;
        r->sending &= ~drained;
    }
}

void omq_tree_retained_lost(struct omq_tree *t, const struct omq_tree_peer *peer) {
    struct omq_tree_retained *r = t->retained;
    for (struct omq_tree_slot *slot; (slot = omq_deque_pop(&r->queued[peer->place])) != NULL;) {
        slot->to_offer &= ~omq_tree_peer_bit(peer);
        slot->to_send &= ~omq_tree_peer_bit(peer);
    }
    r->offering &= ~omq_tree_peer_bit(peer);
    r->sending &= ~omq_tree_peer_bit(peer);
    r->syncing &= ~omq_tree_peer_bit(peer);
}

void omq_tree_retained_free(struct omq_tree *t) {
    struct omq_tree_retained *r = t->retained;
    HASH_CLEAR(hh, r->slots);
    for (struct omq_tree_slot *slot; (slot = omq_deque_pop(&r->all)) != NULL; free(slot))
        clear(r, slot);
    OMQ_TABLE_FREE_ALL(r->writes);
    omq_value_index_free(r->index);
    omq_deque_free(&r->all);
    for (size_t place = 0; place < OMQ_TREE_MAX_LINKS; place++)
        omq_deque_free(&r->queued[place]);
}
