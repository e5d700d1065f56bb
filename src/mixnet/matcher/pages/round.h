/* round.h - starts an edition, or takes up the stored one, and fills its pages for a bulletin. */
#pragma once

#include "mixnet/matcher/pages/edition.h"
#include "mixnet/matcher/terms.h"

/* The edition then replays the log, from where its pages end. */
void omq_round_start(struct omq_edition *e, const struct omq_terms *terms);
/* Changes at most so many pages. False if nothing could be done. */
bool omq_round_fill(struct omq_edition *e, size_t changes);
bool omq_round_has_work(const struct omq_edition *e);
