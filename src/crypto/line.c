#include "crypto/line.h"

#include <ctype.h>
#include <strings.h>

#include "base/text.h"
#include "crypto/hash.h"

#define CHECKSUM_LEN 4

static void checksum(uint8_t out[static OMQ_HASH_LEN], const char *kind, struct omq_bytes body) {
    omq_hmac(out, omq_bytes_of(kind), body, OMQ_BYTES(NULL, 0));
}

void omq_line_write(struct omq_buf *out, const char *kind, struct omq_bytes body) {
    struct omq_buf checked = {0};
    uint8_t sum[OMQ_HASH_LEN];
    checksum(sum, kind, body);
    omq_buf_put(&checked, body.data, body.len);
    omq_buf_put(&checked, sum, CHECKSUM_LEN);
    omq_buf_printf(out, "%s:", kind);
    omq_text_put_base32(out, omq_buf_view(&checked));
    omq_buf_free(&checked);
}

/* Drops what cannot be part of a line and comes with pasting. Bytes past ASCII are curly quotes,
 * and spaces that do not break or do not show. */
static void clean(struct omq_buf *out, struct omq_bytes text) {
    for (size_t i = 0; i < text.len; i++) {
        int c = text.data[i];
        if (c < 0x80 && !isspace(c) && !strchr("\"'`<>()[].,;=\\", c))
            omq_buf_u8(out, (uint8_t)tolower(c));
    }
}

static enum omq_err decode(struct omq_buf *checked, const char *kind, const char *noun,
                           const char *line, struct omq_diag *diag) {
    uint8_t sum[OMQ_HASH_LEN];
    size_t kind_len = strlen(kind);
    const char *start = strstr(line, kind);
    if (!*line)
        return OMQ_FAIL(diag, OMQ_ERR_MALFORMED, "paste the whole line", "the %s is empty", noun);
    if (!start || start[kind_len] != ':') {
        omq_diag_cause(diag, "that is not a valid %s", noun);
        omq_diag_hint(diag, "paste the whole line, which starts with \"%s:\"", kind);
        return OMQ_ERR_MALFORMED;
    }
    if (omq_text_from_base32(checked, omq_bytes_of(start + kind_len + 1)) &&
        checked->len > CHECKSUM_LEN) {
        checked->len -= CHECKSUM_LEN;
        checksum(sum, kind, omq_buf_view(checked));
        if (memcmp(sum, checked->data + checked->len, CHECKSUM_LEN) == 0)
            return OMQ_OK;
    }
    return OMQ_FAIL(diag, OMQ_ERR_MALFORMED, "copy the whole line again, with nothing after it",
                    "the %s is mistyped or cut short: its checksum does not match", noun);
}

enum omq_err omq_line_read(struct omq_buf *body, const char *kind, const char *noun,
                           struct omq_bytes text, struct omq_diag *diag) {
    struct omq_buf line = {0}, checked = {0};
    omq_buf_printf(&line, "the %s", noun);
    enum omq_err err = omq_text_accept(&text, omq_buf_text(&line), diag);
    line.len = 0;
    clean(&line, text);
    if (!err)
        err = decode(&checked, kind, noun, omq_buf_text(&line), diag);
    if (!err)
        omq_buf_put(body, checked.data, checked.len);
    omq_buf_free(&line);
    omq_buf_free(&checked);
    return err;
}

size_t omq_line_find(struct omq_bytes text, const char *kind) {
    size_t len = strlen(kind);
    for (size_t at = 0; at + len <= text.len; at++)
        if (strncasecmp((const char *)text.data + at, kind, len) == 0)
            return at;
    return text.len;
}
