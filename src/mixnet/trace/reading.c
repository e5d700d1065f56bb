#include "mixnet/trace/reading.h"

#include "mixnet/pages/bulletin.h"

#define WORDS (OMQ_VECTOR_LEN / sizeof(uint64_t))

/* Marsaglia's xorshift, which is linear and has the full period; and its inverse. */
static uint64_t step(uint64_t x) {
    x ^= x << 7;
    return x ^ x >> 9;
}

static uint64_t step_back(uint64_t x) {
    for (unsigned shift = 9; shift < 64; shift *= 2)
        x ^= x >> shift;
    for (unsigned shift = 7; shift < 64; shift *= 2)
        x ^= x << shift;
    return x;
}

uint64_t omq_vector_digest(const uint8_t vector[static OMQ_VECTOR_LEN]) {
    uint64_t digest = 0;
    for (size_t word = WORDS; word-- > 0;)
        digest = step(digest) ^ __builtin_bswap64(omq_load_u64(vector + 8 * word));
    return digest;
}

uint64_t omq_row_digest(size_t row) {
    uint64_t digest = (uint64_t)1 << row % 64;
    for (size_t word = row / 64; word > 0; word--)
        digest = step(digest);
    return digest;
}

bool omq_digest_row(size_t *row, uint64_t digest) {
    for (size_t word = 0; word < WORDS && digest != 0; word++, digest = step_back(digest)) {
        *row = 64 * word + (size_t)__builtin_ctzll(digest);
        if ((digest & (digest - 1)) == 0)
            return true;
    }
    return false;
}

void omq_observer_frame(struct omq_observer observer, struct omq_observation seen,
                        enum omq_frame_type type, struct omq_bytes body) {
    struct omq_read_query query = {0};
    struct omq_read_answer answer;
    struct omq_bulletin bulletin;
    if (!observer.see || type == OMQ_FRAME_REQUEST || type == OMQ_FRAME_REPLY)
        return;
    if (type == OMQ_FRAME_ANSWER && omq_read_answer_parse(&answer, body) == OMQ_OK)
        query = (struct omq_read_query){answer.round, answer.unit};
    if (query.round || (type == OMQ_FRAME_QUERY && omq_read_query_parse(&query, body) == OMQ_OK)) {
        seen.mark = omq_packet_mark(body, 0);
        seen.value = query.round;
    } else if (type == OMQ_FRAME_BULLETIN && body.len >= OMQ_BULLETIN_LEN &&
               omq_bulletin_parse(&bulletin, OMQ_BYTES(body.data, OMQ_BULLETIN_LEN)) == OMQ_OK) {
        seen.mark = bulletin.first;
        seen.value = bulletin.count;
    }
    seen.kind = OMQ_SAW_FRAME;
    seen.size = (uint32_t)body.len;
    seen.name = type | query.unit << 8 | query.ordered << 16;
    observer.see(observer.ctx, &seen);
}

void omq_observer_read(struct omq_observer observer, struct omq_observation seen,
                       const struct omq_suite *suite,
                       const struct omq_read_key keys[static OMQ_MIX_LAYERS],
                       struct omq_read_unit unit, const uint8_t *query) {
    if (!observer.see)
        return;
    uint8_t vectors[OMQ_CASCADE_LEN][OMQ_UNIT_READS * OMQ_VECTOR_LEN] = {0};
    memcpy(vectors[0], query, sizeof *vectors);
    for (size_t i = 0; i < OMQ_MIX_LAYERS; i++)
        omq_read_xor_vectors(vectors[1 + i], suite, &keys[i], unit);
    seen.kind = OMQ_SAW_VECTOR;
    seen.value = unit.round;
    for (size_t read = 0; read < OMQ_UNIT_READS; read++) {
        seen.size = (uint32_t)(OMQ_UNIT_READS * unit.index + read);
        for (seen.name = 1; seen.name <= OMQ_CASCADE_LEN; seen.name++) {
            seen.mark = omq_vector_digest(vectors[seen.name - 1] + read * OMQ_VECTOR_LEN);
            observer.see(observer.ctx, &seen);
        }
    }
}

void omq_observer_page(struct omq_observer observer, struct omq_observation seen, uint64_t page,
                       struct omq_bytes event) {
    struct omq_event parsed;
    if (!observer.see || omq_event_parse(&parsed, event) != OMQ_OK)
        return;
    seen.kind = OMQ_SAW_PAGE;
    seen.place = OMQ_PLACE_MATCHER;
    seen.mark = omq_load_u64(parsed.id);
    seen.name = page;
    for (size_t i = 0; i < omq_event_token_count(&parsed); i++) {
        seen.value = omq_event_token(&parsed, i);
        observer.see(observer.ctx, &seen);
    }
}
