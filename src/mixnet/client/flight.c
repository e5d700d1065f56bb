#include "mixnet/client/flight.h"

/* How long an overdue reply is still taken. */
#define PATIENCE (30 * OMQ_SECOND)

void omq_flights_add(struct omq_flights *flights, struct omq_flight *flight, omq_time due) {
    HASH_ADD(hh, flights->awaited, secret.id, OMQ_ID_LEN, flight);
    omq_heap_push(&flights->timers, due, flights->count++, flight);
}

enum omq_err omq_flights_land(struct omq_flights *flights, const struct omq_suite *suite,
                              struct omq_buf *packet, struct omq_flight **flight,
                              struct omq_reply *reply) {
    const uint8_t *id = omq_sphinx_reply_id(omq_buf_view(packet));
    struct omq_flight *found;
    if (!id)
        return OMQ_ERR_MALFORMED;
    HASH_FIND(hh, flights->awaited, id, OMQ_ID_LEN, found);
    if (!found)
        return OMQ_ERR_NOT_FOUND;
    enum omq_err err = omq_sphinx_open_reply(suite, packet->data, packet->len, &found->secret);
    if (!err)
        err = omq_reply_parse(reply, omq_buf_view(packet));
    if (err)
        return err;
    HASH_DEL(flights->awaited, found);
    omq_wipe(&found->secret, sizeof found->secret);
    found->replied = true;
    found->reply = *reply;
    found->reply.data.data = NULL;
    *flight = found;
    return OMQ_OK;
}

static void discard(struct omq_flights *flights, struct omq_flight *flight) {
    if (!flight->replied)
        HASH_DEL(flights->awaited, flight);
    omq_wipe_free(flight, sizeof *flight);
}

struct omq_flight *omq_flights_due(struct omq_flights *flights, omq_time now) {
    for (struct omq_flight *flight; (flight = omq_heap_pop(&flights->timers, now));) {
        if (flight->overdue) {
            discard(flights, flight);
            continue;
        }
        flight->overdue = true;
        omq_heap_push(&flights->timers, flight->replied ? now : now + PATIENCE, flights->count++,
                      flight);
        return flight;
    }
    return NULL;
}

void omq_flights_clear(struct omq_flights *flights) {
    while (flights->timers.len > 0)
        discard(flights, omq_heap_pop(&flights->timers, OMQ_NEVER));
    omq_heap_free(&flights->timers);
}
