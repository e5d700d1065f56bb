#include "mixnet/link/pending.h"

/* How long an overdue reply is still taken. */
#define PATIENCE (30 * OMQ_SECOND)

void omq_pending_list_add(struct omq_pending_list *list, struct omq_pending_request *pending,
                          omq_time due) {
    HASH_ADD(hh, list->awaited, key, sizeof pending->key, pending);
    omq_heap_push(&list->timers, due, list->count++, pending);
}

enum omq_err omq_pending_list_open(struct omq_pending_list *list, const struct omq_suite *suite,
                                   struct omq_pending_key key, struct omq_buf *packet,
                                   struct omq_pending_request **pending,
                                   struct omq_opened_reply *opened, struct omq_reply *reply) {
    struct omq_pending_request *found;
    HASH_FIND(hh, list->awaited, &key, sizeof key, found);
    if (!found)
        return OMQ_ERR_NOT_FOUND;
    enum omq_err err =
        omq_layers_open_reply(opened, suite, &found->keys, packet->data, packet->len);
    if (!err)
        err = omq_reply_parse(reply, opened->body);
    if (err)
        return err;
    HASH_DEL(list->awaited, found);
    omq_wipe(&found->keys, sizeof found->keys);
    found->replied = true;
    found->reply = *reply;
    found->reply.data.data = NULL;
    *pending = found;
    return OMQ_OK;
}

static void discard(struct omq_pending_list *list, struct omq_pending_request *pending) {
    if (!pending->replied)
        HASH_DEL(list->awaited, pending);
    omq_wipe_free(pending, sizeof *pending);
}

struct omq_pending_request *omq_pending_list_due(struct omq_pending_list *list, omq_time now) {
    for (struct omq_pending_request *pending; (pending = omq_heap_pop(&list->timers, now));) {
        if (pending->overdue) {
            discard(list, pending);
            continue;
        }
        pending->overdue = true;
        omq_heap_push(&list->timers, pending->replied ? now : now + PATIENCE, list->count++,
                      pending);
        return pending;
    }
    return NULL;
}

void omq_pending_list_disown(struct omq_pending_list *list, const struct omq_mix_link_user *user) {
    for (size_t i = 0; i < list->timers.len; i++) {
        struct omq_pending_request *pending = list->timers.items[i].value;
        pending->user = pending->user == user ? NULL : pending->user;
    }
}

void omq_pending_list_clear(struct omq_pending_list *list) {
    while (list->timers.len > 0)
        discard(list, omq_heap_pop(&list->timers, OMQ_NEVER));
    omq_heap_free(&list->timers);
}
