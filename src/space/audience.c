#include "space/audience.h"

#include "space/topic.h"

#define BOX_LEN (OMQ_BOX_OVERHEAD + OMQ_KEY_LEN)

bool omq_audience_next(struct omq_reader *r, struct omq_bytes *filter, struct omq_bytes *members) {
    if (r->left == 0)
        return false;
    *filter = omq_reader_bytes16(r);
    *members = omq_reader_bytes32(r);
    return !r->failed;
}

bool omq_audience_set(struct omq_space *space, struct omq_bytes filter,
                      const struct omq_principal *members, size_t count) {
    struct omq_buf kept = {0};
    struct omq_reader r = omq_reader_of(omq_buf_view(&space->audiences));
    struct omq_bytes other;
    struct omq_bytes others;
    size_t audiences = 1;
    while (omq_audience_next(&r, &other, &others)) {
        if (omq_bytes_equal(other, filter))
            continue;
        omq_buf_bytes16(&kept, other);
        omq_buf_bytes32(&kept, others);
        audiences++;
    }
    if (count > 0 && audiences > OMQ_SPACE_MAX_AUDIENCES) {
        omq_buf_free(&kept);
        return false;
    }
    if (count > 0) {
        omq_buf_bytes16(&kept, filter);
        omq_buf_bytes32(&kept, OMQ_BYTES(members, count * sizeof *members));
    }
    omq_buf_free(&space->audiences);
    space->audiences = kept;
    return true;
}

struct omq_bytes omq_audience_find(const struct omq_space *space, struct omq_bytes topic) {
    struct omq_reader r = omq_reader_of(omq_buf_view(&space->audiences));
    struct omq_bytes best = {0};
    size_t best_depth = 0;
    struct omq_bytes filter;
    struct omq_bytes members;
    while (omq_audience_next(&r, &filter, &members)) {
        struct omq_prefix prefix = omq_prefix_of(filter);
        if (prefix.depth >= best_depth && omq_prefix_covers(prefix, omq_prefix_of(topic))) {
            best = members;
            best_depth = prefix.depth;
        }
    }
    return best;
}

void omq_audience_seal(struct omq_buf *out, const struct omq_space *space, struct omq_bytes members,
                       struct omq_bytes plain, struct omq_rng rng) {
    uint8_t key[OMQ_KEY_LEN];
    struct omq_buf boxes = {0};
    struct omq_principal member;
    struct omq_reader r = omq_reader_of(members);
    omq_rng_fill(rng, key, sizeof key);
    omq_identity_principal(&member, space->identity);
    while (!r.failed) {
        /* A key that cannot be sealed to only shuts out its own holder. */
        enum omq_err ignored = omq_box_seal(&boxes, &member, OMQ_BYTES(key, sizeof key), rng);
        (void)ignored;
        omq_reader_copy(&r, &member, sizeof member);
    }
    omq_buf_bytes32(out, omq_buf_view(&boxes));
    omq_aead_seal(out, key, OMQ_BYTES(NULL, 0), plain);
    omq_wipe(key, sizeof key);
    omq_buf_free(&boxes);
}

enum omq_err omq_audience_open(struct omq_buf *out, const struct omq_space *space,
                               struct omq_bytes envelope) {
    struct omq_reader r = omq_reader_of(envelope);
    struct omq_bytes boxes = omq_reader_bytes32(&r);
    struct omq_bytes sealed = omq_reader_rest(&r);
    if (r.failed || boxes.len > (OMQ_AUDIENCE_MAX_MEMBERS + 1) * BOX_LEN)
        return OMQ_ERR_AUTH;
    struct omq_buf key = {0};
    enum omq_err err =
        space->has_identity ? omq_box_open(&key, space->identity, boxes) : OMQ_ERR_DENIED;
    if (err == OMQ_OK)
        err = key.len == OMQ_KEY_LEN ? omq_aead_open(out, key.data, OMQ_BYTES(NULL, 0), sealed)
                                     : OMQ_ERR_AUTH;
    omq_buf_free(&key);
    return err;
}
