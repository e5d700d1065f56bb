/* Which generation's key a peer must prove. Only this node's own keys and a record that the owner
 * signed decide that, and never a peer's word. */
#include <string.h>

#include "tree/auth/auth_internal.h"

#define DELIVER_EVERY (10 * OMQ_SECOND)

static uint32_t in_force(const struct omq_auth *a) {
    const struct omq_auth_keys *keys = &a->config.keys;
    return keys->in_force ? keys->in_force(keys->ctx) : 1;
}

bool omq_auth_key(const struct omq_auth *a, uint32_t generation, uint8_t out[static OMQ_KEY_LEN]) {
    const struct omq_auth_keys *keys = &a->config.keys;
    if (generation != 1)
        return generation > 1 && keys->key && keys->key(keys->ctx, generation, out);
    memcpy(out, a->config.first_key, OMQ_KEY_LEN);
    return true;
}

uint64_t omq_auth_awaited(const struct omq_auth *a) {
    const struct omq_auth_keys *keys = &a->config.keys;
    return keys->awaited_answer ? keys->awaited_answer(keys->ctx) : 0;
}

bool omq_auth_has_key(const struct omq_auth *a) {
    uint8_t key[OMQ_KEY_LEN];
    bool has = omq_auth_key(a, a->demanded, key);
    omq_wipe(key, sizeof key);
    return has;
}

struct omq_auth_control omq_auth_inspect(const struct omq_auth *a, struct omq_bytes event) {
    const struct omq_auth_keys *keys = &a->config.keys;
    struct omq_event parsed;
    if (!keys->inspect || omq_event_parse(&parsed, event) != OMQ_OK || parsed.generation != 0)
        return (struct omq_auth_control){0};
    return keys->inspect(keys->ctx, &parsed);
}

static bool keep(struct omq_auth *a, struct omq_bytes event, struct omq_auth_control control) {
    const struct omq_auth_control *held = &a->announced;
    if (control.kind != OMQ_AUTH_RECORD || control.generation < held->generation ||
        (control.generation == held->generation && control.time <= held->time))
        return false;
    a->deliver_at = 0;
    a->announced = control;
    a->record.len = 0;
    omq_buf_put(&a->record, event.data, event.len);
    return true;
}

void omq_auth_adopt(struct omq_auth *a, struct omq_bytes event, struct omq_auth_control control) {
    if (keep(a, event, control))
        a->config.host.store(a->config.host.ctx, event);
}

/* An owner that led the change would show its neighbours who it is. So it lets the record take its
 * walk like any event, and follows the first of them that has it. */
static bool owner_waits(struct omq_auth *a, uint32_t generation) {
    bool linked = false;
    for (const struct omq_auth_link *link = a->links; link; link = link->next) {
        if (link->proven >= generation && link->heard.demanded >= generation)
            return false;
        linked = linked || link->admitted;
    }
    if (!a->grace_ends)
        a->grace_ends = a->now + OMQ_AUTH_OWNER_GRACE;
    return linked && a->now < a->grace_ends;
}

static uint32_t newest(const struct omq_auth *a) {
    uint32_t generation = in_force(a);
    return OMQ_MAX(generation, a->announced.generation);
}

void omq_auth_review(struct omq_auth *a) {
    uint32_t generation = newest(a);
    if (generation > a->demanded && !(a->config.keys.is_owner && owner_waits(a, generation))) {
        a->demanded = generation;
        a->grace_ends = 0;
    }
    omq_auth_links_check(a);
}

/* The rekeyer's record leaves only by a link, and without a record nobody could link to us again:
 * so it is after a crash, or if no member was running. */
static void replace_missing_record(struct omq_auth *a) {
    const struct omq_auth_keys *keys = &a->config.keys;
    struct omq_buf event = {0};
    if (!keys->is_owner || a->demanded <= OMQ_MAX(a->announced.generation, 1U))
        return;
    keys->announce(keys->ctx, a->demanded, &event);
    omq_auth_adopt(a, omq_buf_view(&event), omq_auth_inspect(a, omq_buf_view(&event)));
    omq_buf_free(&event);
}

/* A rekeyer ignores a record while its grant seems to have expired. With no link left, the tree
 * would not show it again. */
static omq_time deliver_at(const struct omq_auth *a) {
    bool awaits_answer = omq_auth_awaited(a) && a->deliver_at != 0;
    return a->announced.generation > in_force(a) && !a->config.keys.is_relay && !awaits_answer
               ? a->deliver_at
               : OMQ_NEVER;
}

void omq_auth_work(struct omq_auth *a, omq_time now) {
    a->now = OMQ_MAX(a->now, now);
    /* First, since it may hold our key, and a node without that gives up its links. */
    if (a->now >= deliver_at(a)) {
        a->deliver_at = a->now + DELIVER_EVERY;
        omq_auth_events_deliver(a, omq_buf_view(&a->record));
    }
    omq_auth_review(a);
    replace_missing_record(a);
    omq_auth_events_work(a);
    omq_auth_links_work(a);
}

omq_time omq_auth_deadline(const struct omq_auth *a) {
    omq_time deadline = omq_time_min(omq_auth_links_deadline(a), omq_auth_events_deadline(a));
    deadline = omq_time_min(deadline, deliver_at(a));
    return a->grace_ends ? omq_time_min(deadline, a->grace_ends) : deadline;
}

struct omq_auth_status omq_auth_status(const struct omq_auth *a) {
    struct omq_auth_status status = {a->demanded, omq_auth_has_key(a), a->claimed};
    for (const struct omq_auth_link *link = a->links; link; link = link->next)
        status.guests += !link->admitted;
    return status;
}

struct omq_auth *omq_auth_new(const struct omq_auth_config *config) {
    struct omq_auth *a = omq_alloc(1, sizeof *a);
    a->config = *config;
    a->config.record = (struct omq_bytes){0};
    keep(a, config->record, omq_auth_inspect(a, config->record));
    a->demanded = newest(a);
    return a;
}

void omq_auth_free(struct omq_auth *a) {
    if (!a)
        return;
    OMQ_ASSERT(!a->links);
    a->config.outbox->filter = (struct omq_outbox_filter){0};
    omq_buf_free(&a->own_ask);
    omq_buf_free(&a->cell);
    omq_buf_free(&a->record);
    omq_wipe_free(a, sizeof *a);
}
