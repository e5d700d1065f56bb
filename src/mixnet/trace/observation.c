#include "mixnet/trace/observation.h"

#include "mixnet/packet/mailbox.h"

#define CIPHERTEXT_AT 5 /* after the version and the epoch */

uint64_t omq_packet_mark(const uint8_t header[static OMQ_SPHINX_HEADER_LEN]) {
    return omq_load_u64(header + CIPHERTEXT_AT);
}

static void tell(struct omq_observer observer, struct omq_observation seen,
                 enum omq_observation_kind kind, uint64_t value) {
    seen.kind = kind;
    seen.value = value;
    observer.see(observer.ctx, &seen);
}

void omq_observer_packet(struct omq_observer observer, struct omq_observation seen,
                         struct omq_bytes packet) {
    if (packet.len < OMQ_SPHINX_HEADER_LEN)
        return;
    seen.mark = omq_packet_mark(packet.data);
    seen.size = (uint32_t)packet.len;
    observer.see(observer.ctx, &seen);
}

void omq_observer_event(struct omq_observer observer, struct omq_observation seen,
                        struct omq_bytes event) {
    struct omq_event parsed;
    if (omq_event_parse(&parsed, event) != OMQ_OK)
        return;
    seen.mark = omq_load_u64(parsed.id);
    seen.size = (uint32_t)event.len;
    for (size_t i = 0; i < omq_event_token_count(&parsed); i++)
        tell(observer, seen, OMQ_SAW_EVENT, omq_event_token(&parsed, i));
}

void omq_observer_delivery(struct omq_observer observer, struct omq_observation seen,
                           struct omq_bytes event) {
    struct omq_event parsed;
    if (omq_event_parse(&parsed, event) != OMQ_OK)
        return;
    seen.mark = omq_load_u64(parsed.id);
    tell(observer, seen, OMQ_SAW_DELIVERY, 0);
}

void omq_observer_query(struct omq_observer observer, struct omq_observation seen,
                        struct omq_bytes query) {
    struct omq_query parsed;
    if (omq_query_parse(&parsed, query) == OMQ_OK)
        tell(observer, seen, OMQ_SAW_SUBSCRIPTION, parsed.prefix);
}

/* Fragments are not joined, so the events of a fragment that starts inside one are missed. */
static void observer_fragment(struct omq_observer observer, struct omq_observation seen,
                              struct omq_reader fragment) {
    while (fragment.left > sizeof(uint32_t)) {
        size_t len = omq_reader_u32(&fragment);
        omq_observer_event(observer, seen, omq_reader_take(&fragment, OMQ_MIN(len, fragment.left)));
    }
}

void omq_observer_request(struct omq_observer observer, struct omq_observation seen,
                          const struct omq_request *request) {
    struct omq_reader data = omq_reader_of(request->data);
    struct omq_change change;
    struct omq_query query;
    if (request->kind == OMQ_REQUEST_NOOP)
        return;
    seen.name = omq_load_u64(request->id);
    tell(observer, seen, OMQ_SAW_REQUEST, request->kind == OMQ_REQUEST_FETCH ? request->number : 0);
    if (request->kind == OMQ_REQUEST_PUBLISH)
        observer_fragment(observer, seen, data);
    while (request->kind == OMQ_REQUEST_CONTROL &&
           omq_change_read(&data, &change, &query) == OMQ_OK)
        if (change.kind == OMQ_CHANGE_SUBSCRIBE)
            tell(observer, seen, OMQ_SAW_SUBSCRIPTION, query.prefix);
}

void omq_observer_reply(struct omq_observer observer, struct omq_observation seen,
                        const struct omq_request *request, const struct omq_reply *reply,
                        size_t len) {
    if (request->kind == OMQ_REQUEST_NOOP)
        return;
    seen.name = omq_load_u64(request->id);
    seen.mark = omq_packet_mark(request->reply_block.header);
    seen.size = (uint32_t)len;
    seen.reply = true;
    tell(observer, seen, OMQ_SAW_REPLY,
         request->kind == OMQ_REQUEST_FETCH && reply->data.len > 0 ? reply->detail + 1 : 0);
}
