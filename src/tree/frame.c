#include "tree/frame.h"

enum field {
    ID = 1 << 0,
    OTHER = 1 << 1,
    NUMBER = 1 << 2,
    COUNT = 1 << 3,
    CLOCK = 1 << 4,
    LEASE = 1 << 5,
    ADDRESSES = 1 << 6,
    QUERY = 1 << 7,
    TARGETS = 1 << 8,
    ENVELOPE = 1 << 9,
};

static const struct {
    unsigned fields;
    bool ordered;
} layouts[OMQ_TREE_FRAME_TYPES] = {
    [OMQ_TREE_HELLO] = {ID | NUMBER | ADDRESSES, false},
    [OMQ_TREE_MEMBERS] = {ADDRESSES, false},
    [OMQ_TREE_RELEASE] = {0, true},
    [OMQ_TREE_BYE] = {0, true},
    [OMQ_TREE_FLOOD] = {NUMBER | COUNT | LEASE | QUERY, false},
    [OMQ_TREE_REPAIR] = {ID | NUMBER | COUNT, false},
    [OMQ_TREE_WALK] = {ID | OTHER | QUERY, false},
    [OMQ_TREE_COVER] = {ID | OTHER, false},
    [OMQ_TREE_REFUSE] = {ID, false},
    [OMQ_TREE_CLOSE] = {ID, false},
    [OMQ_TREE_SWAP] = {ID | NUMBER | ADDRESSES, true},
    [OMQ_TREE_ACCEPT] = {ID | NUMBER | ADDRESSES, true},
    [OMQ_TREE_JOIN] = {ID | NUMBER | ADDRESSES, true},
    [OMQ_TREE_JOINED] = {ID | NUMBER, true},
    [OMQ_TREE_READY] = {ID | NUMBER, true},
    [OMQ_TREE_COMMIT] = {ID | NUMBER, true},
    [OMQ_TREE_LEAVE] = {ID | NUMBER, true},
    [OMQ_TREE_ABORT] = {ID | NUMBER, true},
    [OMQ_TREE_HAND] = {ENVELOPE, true},
    [OMQ_TREE_TAKEN] = {ID, false},
    [OMQ_TREE_COPY] = {TARGETS | ENVELOPE, true},
    [OMQ_TREE_OFFER] = {ID | OTHER | CLOCK, true},
    [OMQ_TREE_WANT] = {ID, true},
    [OMQ_TREE_VALUE] = {ENVELOPE, true},
    [OMQ_TREE_SYNC] = {NUMBER, true},
};

bool omq_tree_frame_is_ordered(enum omq_tree_frame_type type) {
    return layouts[type].ordered;
}

size_t omq_tree_max_sealed(void) {
    return omq_params_max_sealed(&(struct omq_params){.max_event = OMQ_TREE_MAX_PAYLOAD});
}

size_t omq_tree_max_frame(void) {
    return omq_tree_max_sealed() + OMQ_TREE_MAX_TARGETS * OMQ_ID_LEN + OMQ_KIB;
}

void omq_tree_frame_write(struct omq_buf *out, const struct omq_tree_frame *frame) {
    unsigned fields = layouts[frame->type].fields;
    omq_buf_u8(out, (uint8_t)frame->type);
    if (fields & ID)
        omq_buf_put(out, frame->id, OMQ_ID_LEN);
    if (fields & OTHER)
        omq_buf_put(out, frame->other, OMQ_ID_LEN);
    if (fields & NUMBER)
        omq_buf_u32(out, frame->number);
    if (fields & COUNT)
        omq_buf_u32(out, frame->count);
    if (fields & CLOCK)
        omq_buf_u64(out, frame->clock);
    if (fields & LEASE) {
        omq_buf_put(out, frame->lease.key, OMQ_SIGN_KEY_LEN);
        omq_buf_put(out, frame->lease.signature, OMQ_SIGNATURE_LEN);
        omq_buf_u16(out, frame->lease.seconds);
    }
    if (fields & ADDRESSES)
        omq_buf_bytes16(out, frame->addresses);
    if (fields & QUERY)
        omq_buf_bytes16(out, frame->query);
    if (fields & TARGETS)
        omq_buf_bytes32(out, frame->targets);
    if (fields & ENVELOPE) {
        omq_buf_put(out, frame->envelope.after, OMQ_ID_LEN);
        omq_buf_u32(out, frame->envelope.age);
        omq_buf_u64(out, frame->envelope.clock);
        omq_buf_put(out, frame->envelope.event.whole.data, frame->envelope.event.whole.len);
    }
}

static void read_envelope(struct omq_reader *r, struct omq_tree_envelope *out) {
    omq_reader_copy(r, out->after, OMQ_ID_LEN);
    out->age = omq_reader_u32(r);
    out->clock = omq_reader_u64(r);
    struct omq_bytes event = omq_reader_rest(r);
    if (event.len > omq_tree_max_sealed() || omq_event_parse(&out->event, event) != OMQ_OK)
        r->failed = true;
}

static bool lists_are_valid(const struct omq_tree_frame *frame) {
    struct omq_reader list = omq_reader_of(frame->addresses);
    struct omq_tree_address address;
    size_t addresses = 0;
    while (omq_tree_address_next(&list, &address))
        addresses++;
    if (list.failed || addresses > OMQ_TREE_MAX_ADDRESSES)
        return false;
    if ((frame->type == OMQ_TREE_HELLO || frame->type == OMQ_TREE_JOIN) && addresses != 1)
        return false;
    struct omq_query query;
    if ((frame->query.len > 0 || frame->type == OMQ_TREE_WALK) &&
        omq_query_parse(&query, frame->query) != OMQ_OK)
        return false;
    return frame->targets.len % OMQ_ID_LEN == 0 &&
           frame->targets.len / OMQ_ID_LEN <= OMQ_TREE_MAX_TARGETS;
}

enum omq_err omq_tree_frame_parse(struct omq_tree_frame *out, struct omq_bytes bytes) {
    struct omq_reader r = omq_reader_of(bytes);
    uint8_t type = omq_reader_u8(&r);
    if (type < OMQ_TREE_HELLO || type >= OMQ_TREE_FRAME_TYPES)
        return OMQ_ERR_MALFORMED;
    struct omq_tree_frame frame = {.type = (enum omq_tree_frame_type)type};
    unsigned fields = layouts[type].fields;
    if (fields & ID)
        omq_reader_copy(&r, frame.id, OMQ_ID_LEN);
    if (fields & OTHER)
        omq_reader_copy(&r, frame.other, OMQ_ID_LEN);
    if (fields & NUMBER)
        frame.number = omq_reader_u32(&r);
    if (fields & COUNT)
        frame.count = omq_reader_u32(&r);
    if (fields & CLOCK)
        frame.clock = omq_reader_u64(&r);
    if (fields & LEASE) {
        omq_reader_copy(&r, frame.lease.key, OMQ_SIGN_KEY_LEN);
        omq_reader_copy(&r, frame.lease.signature, OMQ_SIGNATURE_LEN);
        frame.lease.seconds = omq_reader_u16(&r);
    }
    if (fields & ADDRESSES)
        frame.addresses = omq_reader_bytes16(&r);
    if (fields & QUERY)
        frame.query = omq_reader_bytes16(&r);
    if (fields & TARGETS)
        frame.targets = omq_reader_bytes32(&r);
    if (fields & ENVELOPE)
        read_envelope(&r, &frame.envelope);
    if (!omq_reader_done(&r) || !lists_are_valid(&frame))
        return OMQ_ERR_MALFORMED;
    *out = frame;
    return OMQ_OK;
}

bool omq_tree_address_set(struct omq_tree_address *out, struct omq_bytes text) {
    if (text.len == 0 || text.len > OMQ_TREE_MAX_ADDRESS)
        return false;
    for (size_t i = 0; i < text.len; i++)
        if (text.data[i] <= ' ' || text.data[i] > '~')
            return false;
    memcpy(out->text, text.data, text.len);
    out->text[text.len] = '\0';
    return true;
}

bool omq_tree_address_next(struct omq_reader *list, struct omq_tree_address *out) {
    if (list->failed || list->left == 0)
        return false;
    if (!omq_tree_address_set(out, omq_reader_bytes8(list)))
        list->failed = true;
    return !list->failed;
}

void omq_tree_envelope_ref(uint8_t ref[static OMQ_ID_LEN],
                           const struct omq_tree_envelope *envelope) {
    uint8_t hash[OMQ_HASH_LEN];
    omq_sha256(hash, envelope->event.whole);
    memcpy(ref, hash, OMQ_ID_LEN);
}

void omq_tree_envelope_copy(struct omq_tree_envelope *out,
                            const struct omq_tree_envelope *envelope) {
    struct omq_bytes whole = envelope->event.whole;
    *out = *envelope;
    whole.data = omq_dup(whole.data, whole.len);
    OMQ_ASSERT(omq_event_parse(&out->event, whole) == OMQ_OK);
    out->event.whole = whole;
}

void omq_tree_envelope_free(struct omq_tree_envelope *envelope) {
    free((void *)envelope->event.whole.data);
    *envelope = (struct omq_tree_envelope){0};
}

struct omq_tree_envelope omq_tree_envelope_aged(const struct omq_tree_envelope *envelope,
                                                omq_time kept) {
    struct omq_tree_envelope aged = *envelope;
    aged.age = (uint32_t)OMQ_MIN(envelope->age + kept / OMQ_TREE_AGE_UNIT, UINT32_MAX);
    return aged;
}
