#include "net/http/coding.h"

#include <ctype.h>
#include <openssl/evp.h>
#include <strings.h>

#include "base/text.h"

/* Appends `text`, where `mark` and two hex digits stand for a byte, and `space` for a space. */
static void unquote(struct omq_buf *out, struct omq_bytes text, uint8_t mark, uint8_t space) {
    for (size_t i = 0; i < text.len; i++) {
        const uint8_t *c = &text.data[i];
        if (*c == mark && i + 2 < text.len && isxdigit(c[1]) && isxdigit(c[2])) {
            omq_buf_u8(out, (uint8_t)strtoul((const char[]){(char)c[1], (char)c[2], 0}, NULL, 16));
            i += 2;
        } else {
            omq_buf_u8(out, *c == space ? ' ' : *c);
        }
    }
}

char *omq_http_unescape(struct omq_bytes text, bool form) {
    struct omq_buf plain = {0};
    unquote(&plain, text, '%', form ? '+' : ' ');
    const char *decoded = omq_buf_text(&plain);
    char *result = strlen(decoded) == plain.len ? omq_strdup(decoded) : NULL;
    omq_buf_free(&plain);
    return result;
}

bool omq_http_from_base64(struct omq_buf *out, struct omq_bytes text) {
    while (text.len > 0 && text.data[text.len - 1] == '=')
        text.len--;
    struct omq_buf whole = {0};
    bool ok = text.len % 4 != 1;
    for (size_t i = 0; i < text.len; i++) {
        uint8_t c = text.data[i] == '-' ? '+' : text.data[i] == '_' ? '/' : text.data[i];
        ok = ok && c < 0x80 && (isalnum(c) || c == '+' || c == '/');
        omq_buf_u8(&whole, c);
    }
    while (whole.len % 4 != 0)
        omq_buf_u8(&whole, 'A');
    if (ok && whole.len > 0) {
        size_t start = out->len;
        EVP_DecodeBlock(omq_buf_extend(out, whole.len / 4 * 3), whole.data, (int)whole.len);
        out->len = start + text.len * 3 / 4;
    }
    omq_buf_free(&whole);
    return ok;
}

static void put_text(struct omq_buf *out, struct omq_bytes text, bool latin1) {
    if (!latin1) {
        omq_buf_put(out, text.data, text.len);
        return;
    }
    for (size_t i = 0; i < text.len; i++) {
        uint8_t c = text.data[i];
        if (c >= 0x80)
            omq_buf_u8(out, (uint8_t)(0xc0 | c >> 6));
        omq_buf_u8(out, c >= 0x80 ? (uint8_t)(0x80 | (c & 0x3f)) : c);
    }
}

/* word = "=?" charset "?" ("B" | "Q") "?" text "?=". Appends the word that `at` starts with, and
 * returns its length, or 0 if there is none. */
static size_t decode_word(struct omq_buf *out, const char *at) {
    if (strncmp(at, "=?", 2) != 0)
        return 0;
    struct omq_bytes charset = OMQ_BYTES(at + 2, strcspn(at + 2, "?"));
    const char *mode = at + 2 + charset.len;
    bool latin1 = omq_http_is(charset, "iso-8859-1");
    bool base64 = strncasecmp(mode, "?b?", 3) == 0;
    if (!(latin1 || omq_http_is(charset, "utf-8") || omq_http_is(charset, "us-ascii")) ||
        !(base64 || strncasecmp(mode, "?q?", 3) == 0))
        return 0;
    struct omq_bytes text = OMQ_BYTES(mode + 3, strcspn(mode + 3, "?"));
    const char *end = mode + 3 + text.len;
    struct omq_buf plain = {0};
    bool ok = strncmp(end, "?=", 2) == 0 && (!base64 || omq_http_from_base64(&plain, text));
    if (ok && !base64)
        unquote(&plain, text, '=', '_');
    ok = ok && strlen(omq_buf_text(&plain)) == plain.len; /* a zero byte would cut the text short */
    if (ok)
        put_text(out, omq_buf_view(&plain), latin1);
    omq_buf_free(&plain);
    return ok ? (size_t)(end + 2 - at) : 0;
}

void omq_http_header_text(struct omq_buf *out, const char *value) {
    bool latin1 = !omq_text_is_utf8(omq_bytes_of(value));
    bool after_word = false;
    while (*value) {
        /* Blanks between two words are not part of the text. */
        size_t blanks = after_word ? strspn(value, " \t") : 0;
        size_t used = decode_word(out, value + blanks);
        after_word = used > 0;
        if (!after_word)
            put_text(out, OMQ_BYTES(value, 1), latin1);
        value += after_word ? blanks + used : 1;
    }
}

bool omq_http_next_item(struct omq_bytes *list, char separator, struct omq_bytes *item) {
    while (list->len > 0) {
        const uint8_t *end = memchr(list->data, separator, list->len);
        size_t len = end ? (size_t)(end - list->data) : list->len;
        *item = omq_text_trim(OMQ_BYTES(list->data, len));
        len += end != NULL;
        *list = OMQ_BYTES(list->data + len, list->len - len);
        if (item->len > 0)
            return true;
    }
    return false;
}

bool omq_http_is(struct omq_bytes text, const char *word) {
    return text.len == strlen(word) &&
           (text.len == 0 || strncasecmp((const char *)text.data, word, text.len) == 0);
}
