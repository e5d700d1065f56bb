#include "mixnet/packet/request.h"

/* Everything before `data`, its length included. */
#define REQUEST_HEAD (2 + sizeof(struct omq_reply_block) + 2 * OMQ_ID_LEN + 2 * 8 + 2)
#define REPLY_HEAD (3 + 5 * 8 + 2)
#define REPLY_TAIL (3 * sizeof(uint64_t))

size_t omq_request_room(size_t len) {
    return len - OMQ_SPHINX_BODY_AT - REQUEST_HEAD;
}

size_t omq_reply_room(size_t len) {
    return len - OMQ_SPHINX_BODY_AT - REPLY_HEAD - REPLY_TAIL;
}

static void begin(struct omq_buf *packet) {
    OMQ_ASSERT(packet->len == 0);
    omq_buf_extend(packet, OMQ_SPHINX_BODY_AT);
    omq_buf_u8(packet, OMQ_REQUEST_VERSION);
}

static void finish(struct omq_buf *packet, size_t len) {
    OMQ_ASSERT(packet->len <= len);
    omq_buf_extend(packet, len - packet->len);
}

static bool skip_to_fields(struct omq_reader *r) {
    omq_reader_take(r, OMQ_SPHINX_BODY_AT);
    return omq_reader_u8(r) == OMQ_REQUEST_VERSION || r->failed;
}

void omq_request_write(struct omq_buf *packet, size_t len, const struct omq_request *request) {
    begin(packet);
    omq_buf_u8(packet, (uint8_t)request->kind);
    omq_buf_put(packet, request->reply_block.first_hop, OMQ_ID_LEN);
    omq_buf_put(packet, request->reply_block.header, OMQ_SPHINX_HEADER_LEN);
    omq_buf_put(packet, request->reply_block.key, OMQ_KEY_LEN);
    omq_buf_put(packet, request->space, OMQ_ID_LEN);
    omq_buf_put(packet, request->id, OMQ_ID_LEN);
    omq_buf_u64(packet, request->number);
    omq_buf_u64(packet, request->detail);
    omq_buf_bytes16(packet, request->data);
    finish(packet, len);
}

enum omq_err omq_request_parse(struct omq_request *out, struct omq_bytes packet) {
    struct omq_reader r = omq_reader_of(packet);
    struct omq_request request;
    if (!skip_to_fields(&r))
        return OMQ_ERR_VERSION;
    request.kind = omq_reader_u8(&r);
    omq_reader_copy(&r, request.reply_block.first_hop, OMQ_ID_LEN);
    omq_reader_copy(&r, request.reply_block.header, OMQ_SPHINX_HEADER_LEN);
    omq_reader_copy(&r, request.reply_block.key, OMQ_KEY_LEN);
    omq_reader_copy(&r, request.space, OMQ_ID_LEN);
    omq_reader_copy(&r, request.id, OMQ_ID_LEN);
    request.number = omq_reader_u64(&r);
    request.detail = omq_reader_u64(&r);
    request.data = omq_reader_bytes16(&r);
    bool in_fetch_slot = packet.len == OMQ_SMALL_PACKET;
    if (r.failed || request.kind > OMQ_REQUEST_FETCH ||
        (request.kind != OMQ_REQUEST_NOOP && (request.kind == OMQ_REQUEST_FETCH) != in_fetch_slot))
        return OMQ_ERR_MALFORMED;
    *out = request;
    return OMQ_OK;
}

void omq_reply_write(struct omq_buf *packet, size_t len, const struct omq_reply *reply) {
    begin(packet);
    omq_buf_u8(packet, (uint8_t)reply->status);
    omq_buf_u8(packet, reply->late);
    omq_buf_u64(packet, reply->log);
    omq_buf_u64(packet, reply->head);
    omq_buf_u64(packet, reply->incarnation);
    omq_buf_u64(packet, reply->count);
    omq_buf_u64(packet, reply->detail);
    omq_buf_bytes16(packet, reply->data);
    omq_buf_u64(packet, reply->term);
    omq_buf_u64(packet, reply->run);
    omq_buf_u64(packet, reply->clock);
    finish(packet, len);
}

enum omq_err omq_reply_parse(struct omq_reply *out, struct omq_bytes packet) {
    struct omq_reader r = omq_reader_of(packet);
    struct omq_reply reply;
    if (!skip_to_fields(&r))
        return OMQ_ERR_VERSION;
    reply.status = omq_reader_u8(&r);
    reply.late = omq_reader_u8(&r) != 0;
    reply.log = omq_reader_u64(&r);
    reply.head = omq_reader_u64(&r);
    reply.incarnation = omq_reader_u64(&r);
    reply.count = omq_reader_u64(&r);
    reply.detail = omq_reader_u64(&r);
    reply.data = omq_reader_bytes16(&r);
    reply.term = omq_reader_u64(&r);
    reply.run = omq_reader_u64(&r);
    reply.clock = omq_reader_u64(&r);
    if (r.failed || reply.status > OMQ_REPLY_DENIED || reply.log == 0)
        return OMQ_ERR_MALFORMED;
    *out = reply;
    return OMQ_OK;
}

omq_time omq_fetch_hold(const struct omq_params *params) {
    return omq_time_min(4 * OMQ_SECOND, omq_params_grace(params) / 2);
}
