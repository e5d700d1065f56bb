/* trim.h - drops an edition's oldest pages, once no feed needs them. */
#pragma once

#include "mixnet/matcher/pages/edition.h"

/* Moves the mark's `first`, `trimmed` and `trimmed_time` on, and has the feeds that keep `first`
 * back write what they need to. */
void omq_trim_pages(struct omq_edition *e);
/* The number of pages past which the oldest go at once, even if a snapshot needs them. */
uint64_t omq_trim_hard_limit(const struct omq_edition *e);
