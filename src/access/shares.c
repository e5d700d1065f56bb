#include "access/shares.h"

#include "access/grant.h"
#include "access/shamir.h"
#include "base/text.h"
#include "crypto/line.h"

#define SHARE_VERSION 1
#define MAX_SHARES 32
#define MAX_SECRET (16 * OMQ_KIB)
#define MAX_TRAILING_LINES 32 /* of other text after a share */

/* share  = version:u8 | threshold:u8 | set[8] | x:u8 | y
 * secret = SHA-256 of the rest | is_grant:u8 | the line's body */
#define HEAD_LEN ((size_t)10)

static bool parse_split(const char *split, uint64_t *threshold, uint64_t *count) {
    const char *slash = strchr(split, '/');
    if (!slash)
        return false;
    char *first = omq_dup(split, (size_t)(slash - split));
    bool good = omq_text_to_u64(first, threshold) && omq_text_to_u64(slash + 1, count);
    free(first);
    return good && *threshold >= 2 && *threshold <= *count && *count <= MAX_SHARES;
}

enum omq_err omq_shares_split(struct omq_buf *out, struct omq_bytes line, const char *split,
                              struct omq_rng rng, struct omq_diag *diag) {
    uint64_t threshold;
    uint64_t count;
    if (!parse_split(split, &threshold, &count))
        return OMQ_FAIL(diag, OMQ_ERR_USAGE, "write, for example, --split 2/3: any 2 of 3 shares",
                        "--split takes K/N, with 2 <= K <= N <= %d", MAX_SHARES);
    bool is_grant = omq_line_find(line, OMQ_GRANT_LINE) == 0;
    struct omq_buf secret = {0};
    omq_buf_extend(&secret, OMQ_HASH_LEN);
    omq_buf_u8(&secret, is_grant);
    enum omq_err err =
        omq_line_read(&secret, is_grant ? OMQ_GRANT_LINE : OMQ_INVITE_LINE, "invite", line, diag);
    if (err == OMQ_OK && secret.len > OMQ_HASH_LEN + 1 + MAX_SECRET)
        err = OMQ_FAIL(diag, OMQ_ERR_LIMIT, "grant to one key at a time",
                       "the invite is over 16 KiB, too large to split");
    if (err == OMQ_OK) {
        struct omq_buf shares[MAX_SHARES] = {0};
        uint8_t head[HEAD_LEN] = {SHARE_VERSION, (uint8_t)threshold};
        omq_rng_fill(rng, head + 2, HEAD_LEN - 2);
        omq_sha256(secret.data, OMQ_BYTES(secret.data + OMQ_HASH_LEN, secret.len - OMQ_HASH_LEN));
        for (size_t i = 0; i < count; i++)
            omq_buf_put(&shares[i], head, sizeof head);
        omq_shamir_split(shares, count, threshold, omq_buf_view(&secret), rng);
        for (size_t i = 0; i < count; i++) {
            omq_line_write(out, OMQ_SHARE_LINE, omq_buf_view(&shares[i]));
            omq_buf_u8(out, '\n');
            omq_buf_free(&shares[i]);
        }
    }
    omq_buf_free(&secret);
    return err;
}

/* A share may be wrapped, so only its checksum can tell at which line it ends. */
static enum omq_err read_share(struct omq_buf *share, struct omq_bytes text,
                               struct omq_diag *diag) {
    enum omq_err err = omq_line_read(share, OMQ_SHARE_LINE, "share", text, diag);
    for (size_t cuts = 0; err != OMQ_OK && cuts < MAX_TRAILING_LINES; cuts++) {
        const uint8_t *line_end = memrchr(text.data, '\n', text.len);
        if (!line_end)
            break;
        text.len = (size_t)(line_end - text.data);
        err = omq_line_read(share, OMQ_SHARE_LINE, "share", text, NULL);
    }
    if (err == OMQ_OK &&
        (share->len <= HEAD_LEN + 1 + OMQ_HASH_LEN || share->data[0] != SHARE_VERSION))
        return OMQ_FAIL(diag, OMQ_ERR_VERSION, "upgrade onionmq",
                        "the share is in a format that this onionmq does not know");
    return err;
}

struct collection {
    struct omq_buf shares[MAX_SHARES + 1];
    size_t count;
};

static enum omq_err collect(struct collection *all, struct omq_bytes text, struct omq_diag *diag) {
    struct omq_buf *share = &all->shares[all->count];
    share->len = 0;
    enum omq_err err = read_share(share, text, diag);
    if (err != OMQ_OK)
        return err;
    if (memcmp(share->data, all->shares[0].data, HEAD_LEN) != 0)
        return OMQ_FAIL(diag, OMQ_ERR_MALFORMED, "use shares that one run of --split printed",
                        "the share is from another set than the first");
    for (size_t i = 0; i < all->count; i++)
        if (all->shares[i].data[HEAD_LEN] == share->data[HEAD_LEN])
            return OMQ_OK;
    all->count += all->count < MAX_SHARES;
    return OMQ_OK;
}

static enum omq_err recover(struct omq_buf *line, const struct collection *all,
                            struct omq_diag *diag) {
    size_t threshold = all->count > 0 ? all->shares[0].data[1] : 2;
    if (all->count < threshold)
        return OMQ_FAIL(diag, OMQ_ERR_NOT_FOUND, "paste them all together, in any order",
                        "%zu different shares are needed, and there %s %zu", threshold,
                        all->count == 1 ? "is" : "are", all->count);
    struct omq_bytes views[MAX_SHARES];
    struct omq_buf secret = {0};
    uint8_t hash[OMQ_HASH_LEN];
    for (size_t i = 0; i < all->count; i++)
        views[i] = OMQ_BYTES(all->shares[i].data + HEAD_LEN, all->shares[i].len - HEAD_LEN);
    bool good = omq_shamir_combine(&secret, views, all->count) == OMQ_OK;
    if (good) {
        struct omq_bytes rest = OMQ_BYTES(secret.data + OMQ_HASH_LEN, secret.len - OMQ_HASH_LEN);
        omq_sha256(hash, rest);
        good = omq_secret_equal(hash, secret.data, sizeof hash);
        if (good)
            omq_line_write(line, rest.data[0] ? OMQ_GRANT_LINE : OMQ_INVITE_LINE,
                           OMQ_BYTES(rest.data + 1, rest.len - 1));
    }
    omq_buf_free(&secret);
    return good ? OMQ_OK
                : OMQ_FAIL(diag, OMQ_ERR_AUTH, "try other shares, or ask for a new set",
                           "the shares do not fit together: one has been altered");
}

enum omq_err omq_shares_combine(struct omq_buf *line, struct omq_bytes text,
                                struct omq_diag *diag) {
    struct collection all = {0};
    struct omq_reader r = omq_reader_of(text);
    enum omq_err err = OMQ_OK;
    omq_reader_take(&r, omq_line_find(text, OMQ_SHARE_LINE));
    for (size_t number = 1; r.left > 0 && err == OMQ_OK; number++) {
        size_t len = 1 + omq_line_find(OMQ_BYTES(r.pos + 1, r.left - 1), OMQ_SHARE_LINE);
        err = collect(&all, omq_reader_take(&r, len), diag);
        if (err != OMQ_OK)
            omq_diag_prefix(diag, "share %zu", number);
    }
    if (err == OMQ_OK)
        err = recover(line, &all, diag);
    for (size_t i = 0; i < OMQ_COUNT(all.shares); i++)
        omq_buf_free(&all.shares[i]);
    return err;
}
