/* text.h - numbers, durations, sizes and bytes as people write them.
 * Parsers ignore letter case and surrounding blanks, and leave *out alone on failure. */
#pragma once

#include "base/buf.h"
#include "base/time.h"

/* Without leading and trailing ASCII white space. */
struct omq_bytes omq_text_trim(struct omq_bytes text);
/* Well-formed UTF-8: no overlong form, no surrogate, nothing past U+10FFFF. */
bool omq_text_is_utf8(struct omq_bytes text);

/* Checks a file that a person saved, and removes a UTF-8 byte order mark from *text.
 * UTF-16 and binary data get an error that calls the file `name`. */
OMQ_MUST_USE enum omq_err omq_text_accept(struct omq_bytes *text, const char *name,
                                          struct omq_diag *diag);

bool omq_text_to_u64(const char *text, uint64_t *out);
/* A finite decimal number. */
bool omq_text_to_double(const char *text, double *out);
/* yes, no, true, false, on, off, 1 or 0. */
bool omq_text_to_bool(const char *text, bool *out);
/* "50ms", "1.5 s", "2h"; the units are us, ms, s, m or min, h and d. A bare number is seconds. */
bool omq_text_to_duration(const char *text, omq_time *out);
/* A Unix time in seconds, or how long before `now`: "10m", "1h30m". */
bool omq_text_to_past(const char *text, omq_time now, omq_time *out);
/* "4096", "16k", "1 MiB"; k, m and g are powers of 1024 however they are spelt. */
bool omq_text_to_size(const char *text, uint64_t *out);

/* Short text returned by value, for use inside a printf call. */
struct omq_label {
    char text[32];
};
/* Both give exact text that the parsers above read back. */
struct omq_label omq_text_duration(omq_time duration);
struct omq_label omq_text_size(uint64_t bytes);

/* Lower-case hexadecimal, and unpadded lower-case base32 (RFC 4648). The decoders append to
 * `out`, and return false on any other character or on leftover bits. */
void omq_text_put_hex(struct omq_buf *out, struct omq_bytes bytes);
void omq_text_put_base32(struct omq_buf *out, struct omq_bytes bytes);
bool omq_text_from_hex(struct omq_buf *out, struct omq_bytes text);
bool omq_text_from_base32(struct omq_buf *out, struct omq_bytes text);
struct omq_hex {
    char text[2 * 32 + 1];
};
/* An id or a hash of up to 32 bytes, by value. Not for secrets, since it is never wiped. */
struct omq_hex omq_text_hex(const uint8_t *bytes, size_t len);
/* Padded base64. */
void omq_text_put_base64(struct omq_buf *out, struct omq_bytes bytes);

/* Finds the candidate that a mistyped word most resembles. Set `word`, offer each candidate, and
 * read `best`, which stays NULL if none is close. */
struct omq_nearest {
    const char *word;
    const char *best;
    size_t distance;
};
void omq_nearest_offer(struct omq_nearest *nearest, const char *candidate);
