/* Messages in the clear, held once in memory and once on disk however many sessions wait. */
#include <string.h>

#include "base/clock.h"
#include "broker/internal.h"

struct omq_parcel *omq_parcel_new(struct omq_broker *b, const struct omq_message *message) {
    b->scratch.len = 0;
    omq_message_write(&b->scratch, message);
    struct omq_parcel *parcel = omq_alloc(1, sizeof *parcel + b->scratch.len);
    parcel->refs = 1;
    parcel->len = b->scratch.len;
    memcpy(parcel->bytes, b->scratch.data, parcel->len);
    enum omq_err err = omq_message_parse(&parcel->message, OMQ_BYTES(parcel->bytes, parcel->len));
    OMQ_ASSERT(err == OMQ_OK);
    if (message->expires)
        parcel->good_until =
            omq_clock_elapsed() +
            omq_time_since((message->time + message->expiry + 1) * OMQ_SECOND, omq_clock_utc());
    b->status.queued_bytes += sizeof *parcel + parcel->len;
    return parcel;
}

void omq_parcel_drop(struct omq_broker *b, struct omq_parcel *parcel) {
    if (!parcel || --parcel->refs > 0)
        return;
    b->status.queued_bytes -= sizeof *parcel + parcel->len;
    omq_wipe_free(parcel, sizeof *parcel + parcel->len);
}

void omq_parcel_store(struct omq_broker *b, struct omq_parcel *parcel) {
    if (parcel->stored_refs++ > 0)
        return;
    parcel->row = ++b->last_id;
    OMQ_SAVE(b, "INSERT OR REPLACE INTO messages VALUES (?, ?)", OMQ_DB_INT(parcel->row),
             OMQ_DB_BLOB(OMQ_BYTES(parcel->bytes, parcel->len)));
}

void omq_parcel_unstore(struct omq_broker *b, struct omq_parcel *parcel) {
    if (--parcel->stored_refs == 0)
        OMQ_SAVE(b, "DELETE FROM messages WHERE id = ?", OMQ_DB_INT(parcel->row));
}
