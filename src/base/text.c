#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <strings.h>

#define MAX_WORD 64

struct omq_bytes omq_text_trim(struct omq_bytes text) {
    while (text.len > 0 && isspace(text.data[0]))
        text = OMQ_BYTES(text.data + 1, text.len - 1);
    while (text.len > 0 && isspace(text.data[text.len - 1]))
        text.len--;
    return text;
}

bool omq_text_is_utf8(struct omq_bytes text) {
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    for (size_t i = 0; i < text.len;) {
        uint32_t point = text.data[i++];
        if (point < 0x80)
            continue;
        size_t more = point >= 0xf0 ? 3 : point >= 0xe0 ? 2 : 1;
        if (point < 0xc0 || point > 0xf4 || more > text.len - i)
            return false;
        point &= 0x3fU >> more;
        for (size_t end = i + more; i < end; i++) {
            if ((text.data[i] & 0xc0) != 0x80)
                return false;
            point = point << 6 | (text.data[i] & 0x3fU);
        }
        if (point < least[more] || point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff))
            return false;
    }
    return true;
}

enum omq_err omq_text_accept(struct omq_bytes *text, const char *name, struct omq_diag *diag) {
    if (omq_bytes_start(*text, omq_bytes_of("\xff\xfe")) ||
        omq_bytes_start(*text, omq_bytes_of("\xfe\xff")))
        return OMQ_FAIL(diag, OMQ_ERR_MALFORMED, "save it as UTF-8", "%s is in UTF-16", name);
    if (text->len > 0 && memchr(text->data, 0, text->len))
        return OMQ_FAIL(diag, OMQ_ERR_MALFORMED, "save it as UTF-8 text",
                        "%s holds zero bytes, so it is in UTF-16 or is not text", name);
    if (omq_bytes_start(*text, omq_bytes_of("\xef\xbb\xbf")))
        *text = OMQ_BYTES(text->data + 3, text->len - 3);
    return OMQ_OK;
}

static bool is_word(const char *text, const char *word) {
    struct omq_bytes trimmed = omq_text_trim(omq_bytes_of(text));
    return trimmed.len == strlen(word) &&
           strncasecmp((const char *)trimmed.data, word, trimmed.len) == 0;
}

static const char *skip_blanks(const char *text) {
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

/* Reads leading digits, and returns what follows them, or NULL. */
static const char *scan_u64(const char *text, uint64_t *out) {
    char *end;
    text = skip_blanks(text);
    if (!isdigit((unsigned char)*text))
        return NULL;
    errno = 0;
    *out = strtoull(text, &end, 10);
    return errno ? NULL : end;
}

/* The same for a decimal number. strtod alone would also take "inf" and hexadecimal. */
static const char *scan_double(const char *text, double *out) {
    char *end;
    text = skip_blanks(text);
    *out = strtod(text, &end);
    bool decimal = end > text && (size_t)(end - text) <= strspn(text, "0123456789+-.eE");
    return decimal && isfinite(*out) ? end : NULL;
}

bool omq_text_to_u64(const char *text, uint64_t *out) {
    uint64_t value;
    const char *rest = scan_u64(text, &value);
    if (!rest || !is_word(rest, ""))
        return false;
    *out = value;
    return true;
}

bool omq_text_to_double(const char *text, double *out) {
    double value;
    const char *rest = scan_double(text, &value);
    if (!rest || !is_word(rest, ""))
        return false;
    *out = value;
    return true;
}

bool omq_text_to_bool(const char *text, bool *out) {
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};
    for (size_t i = 0; i < OMQ_COUNT(words); i++) {
        if (is_word(text, words[i])) {
            *out = i % 2;
            return true;
        }
    }
    return false;
}

/* Largest first. Of the spellings of a unit, the first is the one written. */
struct unit {
    const char *name;
    uint64_t scale;
};

static const struct unit durations[] = {
    {"d", OMQ_DAY},   {"h", OMQ_HOUR}, {"m", OMQ_MINUTE}, {"min", OMQ_MINUTE}, {"s", OMQ_SECOND},
    {"", OMQ_SECOND}, {"ms", OMQ_MS},  {"us", OMQ_US},    {"ns", 1},           {NULL, 0},
};

static const struct unit sizes[] = {
    {"GiB", 1 << 30}, {"g", 1 << 30},  {"gb", 1 << 30},  {"MiB", 1 << 20},
    {"m", 1 << 20},   {"mb", 1 << 20}, {"KiB", 1 << 10}, {"k", 1 << 10},
    {"kb", 1 << 10},  {"", 1},         {"b", 1},         {NULL, 0},
};

static bool to_scaled(const char *text, const struct unit *unit, uint64_t *out) {
    double value;
    const char *rest = scan_double(text, &value);
    while (rest && unit->name && !is_word(rest, unit->name))
        unit++;
    if (!rest || !unit->name || value < 0 || value * (double)unit->scale >= 0x1p63)
        return false;
    uint64_t whole = (uint64_t)value;
    *out = whole * unit->scale + (uint64_t)llround((value - (double)whole) * (double)unit->scale);
    return true;
}

static struct omq_label from_scaled(uint64_t value, const struct unit *unit) {
    struct omq_label label = {"0"};
    while (value % unit->scale != 0)
        unit++;
    if (value > 0)
        snprintf(label.text, sizeof label.text, "%" PRIu64 "%s", value / unit->scale, unit->name);
    return label;
}

bool omq_text_to_duration(const char *text, omq_time *out) {
    return to_scaled(text, durations, out);
}

static bool sum_durations(const char *text, omq_time *out) {
    *out = 0;
    while (*text) {
        size_t len = strspn(text, "0123456789. ");
        len += strcspn(text + len, "0123456789.");
        char *part = omq_dup(text, len);
        omq_time duration = 0;
        bool ok = omq_text_to_duration(part, &duration);
        free(part);
        if (!ok || __builtin_add_overflow(*out, duration, out))
            return false;
        text += len;
    }
    return true;
}

bool omq_text_to_past(const char *text, omq_time now, omq_time *out) {
    uint64_t number;
    if (omq_text_to_u64(text, &number)) {
        if (number > OMQ_NEVER / OMQ_SECOND) /* as milliseconds by mistake are */
            return false;
        *out = number * OMQ_SECOND;
        return true;
    }
    if (!omq_text_to_duration(text, &number) && (!*text || !sum_durations(text, &number)))
        return false;
    *out = omq_time_since(now, number);
    return true;
}

bool omq_text_to_size(const char *text, uint64_t *out) {
    return to_scaled(text, sizes, out);
}

struct omq_label omq_text_duration(omq_time duration) {
    return from_scaled(duration, durations);
}

struct omq_label omq_text_size(uint64_t bytes) {
    return from_scaled(bytes, sizes);
}

static const char hex[] = "0123456789abcdef";
static const char base32[] = "abcdefghijklmnopqrstuvwxyz234567";
static const char base64[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

static void encode(struct omq_buf *out, struct omq_bytes bytes, const char *digits, unsigned bits) {
    unsigned held = 0, count = 0, mask = (1U << bits) - 1;
    for (size_t i = 0; i < bytes.len; i++) {
        held = (held & 0xff) << 8 | bytes.data[i];
        for (count += 8; count >= bits; count -= bits)
            omq_buf_put(out, &digits[held >> (count - bits) & mask], 1);
    }
    if (count > 0)
        omq_buf_put(out, &digits[held << (bits - count) & mask], 1);
}

static bool decode(struct omq_buf *out, struct omq_bytes text, const char *digits, unsigned bits) {
    unsigned held = 0, count = 0;
    for (size_t i = 0; i < text.len; i++) {
        const char *digit = memchr(digits, tolower(text.data[i]), (size_t)1 << bits);
        if (!digit)
            return false;
        held = held << bits | (unsigned)(digit - digits);
        count += bits;
        if (count >= 8) {
            count -= 8;
            omq_buf_u8(out, (uint8_t)(held >> count));
            held &= (1U << count) - 1;
        }
    }
    return held == 0 && count < bits;
}

void omq_text_put_hex(struct omq_buf *out, struct omq_bytes bytes) {
    encode(out, bytes, hex, 4);
}

struct omq_hex omq_text_hex(const uint8_t *bytes, size_t len) {
    struct omq_hex out = {0};
    OMQ_ASSERT(2 * len < sizeof out.text);
    for (size_t i = 0; i < len; i++)
        snprintf(out.text + 2 * i, 3, "%02x", bytes[i]);
    return out;
}

void omq_text_put_base32(struct omq_buf *out, struct omq_bytes bytes) {
    encode(out, bytes, base32, 5);
}

void omq_text_put_base64(struct omq_buf *out, struct omq_bytes bytes) {
    encode(out, bytes, base64, 6);
    omq_buf_put(out, "==", (3 - bytes.len % 3) % 3);
}

bool omq_text_from_hex(struct omq_buf *out, struct omq_bytes text) {
    return decode(out, text, hex, 4);
}

bool omq_text_from_base32(struct omq_buf *out, struct omq_bytes text) {
    return decode(out, text, base32, 5);
}

/* Levenshtein's distance, on the first MAX_WORD letters of each. */
static size_t distance(const char *a, const char *b) {
    size_t row[MAX_WORD + 1];
    size_t a_len = strnlen(a, MAX_WORD), b_len = strnlen(b, MAX_WORD);
    for (size_t j = 0; j <= MAX_WORD; j++)
        row[j] = j;
    for (size_t i = 0; i < a_len; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < b_len; j++) {
            bool differ = tolower((unsigned char)a[i]) != tolower((unsigned char)b[j]);
            size_t replace = diagonal + differ;
            size_t insert = OMQ_MIN(row[j], row[j + 1]) + 1;
            diagonal = row[j + 1];
            row[j + 1] = OMQ_MIN(replace, insert);
        }
    }
    return row[b_len];
}

void omq_nearest_offer(struct omq_nearest *nearest, const char *candidate) {
    size_t d = distance(nearest->word, candidate);
    if (d <= OMQ_MAX(2, strlen(candidate) / 2) && (!nearest->best || d < nearest->distance)) {
        nearest->best = candidate;
        nearest->distance = d;
    }
}
