#include "mixnet/trace/sighting.h"

#include "mixnet/packet/mailbox.h"

#define CAPSULE_AT 5 /* after the version and the epoch */

uint64_t omq_packet_mark(const uint8_t header[static OMQ_SPHINX_HEADER_LEN]) {
    return omq_load_u64(header + CAPSULE_AT);
}

static void tell(struct omq_witness witness, struct omq_sighting seen, enum omq_sighting_kind kind,
                 uint64_t value) {
    seen.kind = kind;
    seen.value = value;
    witness.see(witness.ctx, &seen);
}

void omq_witness_packet(struct omq_witness witness, struct omq_sighting seen,
                        struct omq_bytes packet) {
    if (packet.len < OMQ_SPHINX_HEADER_LEN)
        return;
    seen.mark = omq_packet_mark(packet.data);
    seen.size = (uint32_t)packet.len;
    witness.see(witness.ctx, &seen);
}

void omq_witness_event(struct omq_witness witness, struct omq_sighting seen,
                       struct omq_bytes event) {
    struct omq_event parsed;
    if (omq_event_parse(&parsed, event) != OMQ_OK)
        return;
    seen.mark = omq_load_u64(parsed.id);
    seen.size = (uint32_t)event.len;
    for (size_t i = 0; i < omq_event_token_count(&parsed); i++)
        tell(witness, seen, OMQ_SAW_EVENT, omq_event_token(&parsed, i));
}

void omq_witness_delivery(struct omq_witness witness, struct omq_sighting seen,
                          struct omq_bytes event) {
    struct omq_event parsed;
    if (omq_event_parse(&parsed, event) != OMQ_OK)
        return;
    seen.mark = omq_load_u64(parsed.id);
    tell(witness, seen, OMQ_SAW_DELIVERY, 0);
}

void omq_witness_query(struct omq_witness witness, struct omq_sighting seen,
                       struct omq_bytes query) {
    struct omq_query parsed;
    if (omq_query_parse(&parsed, query) == OMQ_OK)
        tell(witness, seen, OMQ_SAW_SUBSCRIPTION, parsed.prefix);
}

/* Pieces are not joined, so the events of a piece that starts inside one are missed. */
static void witness_piece(struct omq_witness witness, struct omq_sighting seen,
                          struct omq_reader piece) {
    while (piece.left > sizeof(uint32_t)) {
        size_t len = omq_reader_u32(&piece);
        omq_witness_event(witness, seen, omq_reader_take(&piece, OMQ_MIN(len, piece.left)));
    }
}

void omq_witness_request(struct omq_witness witness, struct omq_sighting seen,
                         const struct omq_request *request) {
    struct omq_reader data = omq_reader_of(request->data);
    struct omq_change change;
    struct omq_query query;
    if (request->kind == OMQ_REQUEST_NOOP)
        return;
    seen.name = omq_load_u64(request->id);
    tell(witness, seen, OMQ_SAW_REQUEST, request->kind == OMQ_REQUEST_FETCH ? request->number : 0);
    if (request->kind == OMQ_REQUEST_PUBLISH)
        witness_piece(witness, seen, data);
    while (request->kind == OMQ_REQUEST_CONTROL &&
           omq_change_read(&data, &change, &query) == OMQ_OK)
        if (change.kind == OMQ_CHANGE_SUBSCRIBE)
            tell(witness, seen, OMQ_SAW_SUBSCRIPTION, query.prefix);
}

void omq_witness_reply(struct omq_witness witness, struct omq_sighting seen,
                       const struct omq_request *request, const struct omq_reply *reply,
                       size_t len) {
    if (request->kind == OMQ_REQUEST_NOOP)
        return;
    seen.name = omq_load_u64(request->id);
    seen.mark = omq_packet_mark(request->reply_block.header);
    seen.size = (uint32_t)len;
    seen.reply = true;
    tell(witness, seen, OMQ_SAW_REPLY,
         request->kind == OMQ_REQUEST_FETCH && reply->data.len > 0 ? reply->detail + 1 : 0);
}
