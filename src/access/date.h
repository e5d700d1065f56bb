/* date.h - dates in UTC, as seconds since 1970. */
#pragma once

#include "base/text.h"

#define OMQ_DATE_MAX ((uint64_t)253402300799) /* the end of the year 9999 */

/* "2030-01-31_12:00:00" as in SPKI, or with another character between date and time. */
struct omq_label omq_date_text(uint64_t seconds, char separator);
/* Reads that, with a space, T or _ in the middle, and perhaps Z or UTC after. The seconds may be
 * left out. A date alone is its last second. */
bool omq_date_parse(struct omq_bytes text, uint64_t *seconds);
