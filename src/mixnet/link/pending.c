#include "mixnet/link/pending.h"

/* How long an overdue reply is still taken. */
#define PATIENCE (30 * OMQ_SECOND)

void omq_pending_list_add(struct omq_pending_list *pending_list,
                          struct omq_pending_request *pending, omq_time due) {
    HASH_ADD(hh, pending_list->awaited, secret.id, OMQ_ID_LEN, pending);
    omq_heap_push(&pending_list->timers, due, pending_list->count++, pending);
}

enum omq_err omq_pending_list_land(struct omq_pending_list *pending_list,
                                   const struct omq_suite *suite, struct omq_buf *packet,
                                   struct omq_pending_request **pending, struct omq_reply *reply) {
    const uint8_t *id = omq_sphinx_reply_id(omq_buf_view(packet));
    struct omq_pending_request *found;
    if (!id)
        return OMQ_ERR_MALFORMED;
    HASH_FIND(hh, pending_list->awaited, id, OMQ_ID_LEN, found);
    if (!found)
        return OMQ_ERR_NOT_FOUND;
    enum omq_err err = omq_sphinx_open_reply(suite, packet->data, packet->len, &found->secret);
    if (!err)
        err = omq_reply_parse(reply, omq_buf_view(packet));
    if (err)
        return err;
    HASH_DEL(pending_list->awaited, found);
    omq_wipe(&found->secret, sizeof found->secret);
    found->replied = true;
    found->reply = *reply;
    found->reply.data.data = NULL;
    *pending = found;
    return OMQ_OK;
}

static void discard(struct omq_pending_list *pending_list, struct omq_pending_request *pending) {
    if (!pending->replied)
        HASH_DEL(pending_list->awaited, pending);
    omq_wipe_free(pending, sizeof *pending);
}

struct omq_pending_request *omq_pending_list_due(struct omq_pending_list *pending_list,
                                                 omq_time now) {
    for (struct omq_pending_request *pending;
         (pending = omq_heap_pop(&pending_list->timers, now));) {
        if (pending->overdue) {
            discard(pending_list, pending);
            continue;
        }
        pending->overdue = true;
        omq_heap_push(&pending_list->timers, pending->replied ? now : now + PATIENCE,
                      pending_list->count++, pending);
        return pending;
    }
    return NULL;
}

void omq_pending_list_clear(struct omq_pending_list *pending_list) {
    while (pending_list->timers.len > 0)
        discard(pending_list, omq_heap_pop(&pending_list->timers, OMQ_NEVER));
    omq_heap_free(&pending_list->timers);
}
