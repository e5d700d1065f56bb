/* coding.h - the ways in which HTTP carries text and bytes. */
#pragma once

#include "base/buf.h"

/* Decodes %XX into a new string; NULL if that gives a zero byte. A stray % stands for itself.
 * With `form`, as in a query, + is a space. */
char *omq_http_unescape(struct omq_bytes text, bool form);

/* Takes either alphabet, with or without padding. Appends nothing on failure. */
bool omq_http_from_base64(struct omq_buf *out, struct omq_bytes text);

/* Appends a header's value as UTF-8. It decodes RFC 2047 words in UTF-8, ASCII and Latin-1, and
 * reads a value that is not UTF-8 as Latin-1, which is what Python and browsers send. */
void omq_http_header_text(struct omq_buf *out, const char *value);

/* Cuts the next item from a list, trims it, and skips empty ones. False at the end. */
bool omq_http_next_item(struct omq_bytes *list, char separator, struct omq_bytes *item);
/* Compares without regard to ASCII letter case. */
bool omq_http_is(struct omq_bytes text, const char *word);
