/* The owner moves retained values to a new generation. They go ahead of the record, while nobody
 * else can write there. Afterwards it corrects those that changed in between, and frees the old
 * slots. */
#include <stdlib.h>
#include <string.h>

#include "crypto/table.h"
#include "proxy/keeper/internal.h"
#include "space/keys.h"

/* A slot of the new generation. */
struct omq_carried {
    uint8_t slot[OMQ_ID_LEN];
    uint8_t id[OMQ_ID_LEN]; /* of the event that went ahead of the record */
    struct omq_buf topic;   /* empty unless one did */
    bool still_there;       /* in the old generation */
    bool overwritten;       /* in the new one */
    struct omq_buf correction;
    UT_hash_handle hh;
};

static struct omq_carried *entry_for(struct omq_owner *owner, const uint8_t *slot) {
    struct omq_carried *entry;
    HASH_FIND(hh, owner->carried, slot, OMQ_ID_LEN, entry);
    if (!entry) {
        entry = omq_alloc(1, sizeof *entry);
        memcpy(entry->slot, slot, OMQ_ID_LEN);
        HASH_ADD(hh, owner->carried, slot, OMQ_ID_LEN, entry);
    }
    return entry;
}

void omq_carry_begin(struct omq_keeper *k, enum omq_phase phase) {
    struct omq_owner *owner = &k->owner;
    uint32_t generation = phase == OMQ_PHASE_SWEEPING ? k->keyring.unswept : k->space->reading;
    if (owner->question)
        k->network.forget(k->network.ctx, owner->question);
    owner->phase = phase;
    owner->question = omq_keeper_ask_retained(k, generation, "#");
    if (!owner->question)
        omq_carry_answered(k);
}

/* With no tokens it matches no query, so no app ever sees it. */
static void put_erasure(struct omq_keeper *k, uint32_t generation, struct omq_bytes topic) {
    struct omq_event event = {OMQ_EVENT_RETAIN | OMQ_EVENT_ERASE, generation};
    struct omq_branch branch = {0};
    struct omq_buf erasure = {0};
    uint8_t key[OMQ_KEY_LEN];
    if (omq_branch_derive(&branch, omq_space_find(k->space, generation), omq_prefix_of(topic),
                          true) == OMQ_OK) {
        omq_branch_retain_key(key, &branch);
        omq_event_slot(event.slot, key);
        omq_rng_fill(k->rng, event.id, sizeof event.id);
        omq_event_write_header(&erasure, &event, NULL, 0);
        omq_buf_put(&erasure, key, sizeof key);
        omq_buf_bytes16(&k->owner.erasures, omq_buf_view(&erasure));
    }
    omq_wipe(key, sizeof key);
    omq_branch_free(&branch);
    omq_buf_free(&erasure);
}

static bool came_before_record(const struct omq_keeper *k, uint64_t position) {
    struct omq_cursor start = k->keyring.eras[k->keyring.era_count - 1].start;
    return start.log == k->cursor.log && position <= start.position;
}

static void take_old_value(struct omq_keeper *k, uint64_t position, const struct omq_event *old) {
    const struct omq_generation *target = omq_space_find(k->space, k->owner.target);
    struct omq_buf sealed = {0};
    struct omq_buf topic = {0};
    struct omq_event fresh;
    if (target && omq_space_topic_of(&topic, k->space, old) == OMQ_OK &&
        omq_space_reseal(&sealed, k->space, target, old) == OMQ_OK &&
        omq_event_parse_submission(&fresh, omq_buf_view(&sealed)) == OMQ_OK) {
        struct omq_carried *entry = entry_for(&k->owner, fresh.slot);
        bool is_news = memcmp(entry->id, fresh.id, OMQ_ID_LEN) != 0;
        if (k->owner.phase == OMQ_PHASE_SWEEPING) {
            entry->still_there = true;
            entry->correction.len = 0;
            if (is_news && came_before_record(k, position))
                omq_buf_put(&entry->correction, sealed.data, sealed.len);
            put_erasure(k, old->generation, omq_buf_view(&topic));
        } else if (is_news) {
            memcpy(entry->id, fresh.id, OMQ_ID_LEN);
            entry->topic.len = 0;
            omq_buf_put(&entry->topic, topic.data, topic.len);
            omq_outgoing_push(k, omq_buf_view(&sealed));
        }
    }
    omq_buf_free(&sealed);
    omq_buf_free(&topic);
}

void omq_carry_touch(struct omq_keeper *k, const struct omq_event *event) {
    if (!(event->flags & OMQ_EVENT_RETAIN) || k->owner.phase == OMQ_PHASE_CLEARING)
        return;
    struct omq_carried *entry = entry_for(&k->owner, event->slot);
    entry->overwritten |= memcmp(entry->id, event->id, OMQ_ID_LEN) != 0;
}

void omq_carry_value(struct omq_keeper *k, uint64_t position, const struct omq_event *event) {
    uint32_t old = k->owner.phase == OMQ_PHASE_SWEEPING ? k->keyring.unswept : k->space->reading;
    if (k->owner.phase == OMQ_PHASE_CHECKING)
        omq_carry_touch(k, event);
    else if (event->generation == old && event->flags == OMQ_EVENT_RETAIN)
        take_old_value(k, position, event);
}

static bool was_erased(const struct omq_carried *entry) {
    return entry->topic.len > 0 && !entry->still_there;
}

static bool needs_correcting(const struct omq_carried *entry) {
    return !entry->overwritten && (entry->correction.len > 0 || was_erased(entry));
}

static void finish(struct omq_keeper *k) {
    struct omq_owner *owner = &k->owner;
    for (struct omq_carried *entry = owner->carried; entry; entry = entry->hh.next) {
        if (!needs_correcting(entry))
            continue;
        struct omq_message erasure = {.topic = omq_buf_view(&entry->topic),
                                      .retain = true,
                                      .time = omq_keeper_now(k) / OMQ_SECOND};
        if (!was_erased(entry) || omq_space_seal_under(&entry->correction, k->space,
                                                       omq_space_find(k->space, owner->target),
                                                       &erasure, k->rng, NULL) == OMQ_OK)
            omq_outgoing_push(k, omq_buf_view(&entry->correction));
    }
    k->outgoing.urgent = k->outgoing.own.len;
    for (struct omq_reader r = omq_reader_of(omq_buf_view(&owner->erasures)); r.left > 0;)
        omq_outgoing_push(k, omq_reader_bytes16(&r));
    omq_carry_free(owner);
    owner->phase = OMQ_PHASE_CLEARING;
}

void omq_carry_answered(struct omq_keeper *k) {
    struct omq_owner *owner = &k->owner;
    const struct omq_carried *entry = owner->carried;
    owner->question = 0;
    if (owner->phase == OMQ_PHASE_CARRYING) {
        owner->phase = OMQ_PHASE_ANNOUNCED;
        omq_owner_announce(k, owner->target);
        k->outgoing.urgent = k->outgoing.own.len;
        return;
    }
    while (entry && !needs_correcting(entry))
        entry = entry->hh.next;
    if (entry && owner->phase == OMQ_PHASE_SWEEPING)
        omq_carry_begin(k, OMQ_PHASE_CHECKING);
    else
        finish(k);
}

void omq_carry_free(struct omq_owner *owner) {
    struct omq_carried *entry = owner->carried;
    HASH_CLEAR(hh, owner->carried);
    while (entry) {
        struct omq_carried *next = entry->hh.next;
        omq_buf_free(&entry->topic);
        omq_buf_free(&entry->correction);
        free(entry);
        entry = next;
    }
    omq_buf_free(&owner->erasures);
}
