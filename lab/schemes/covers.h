/* covers.h - the attack on range tokens.
 * An event's tokens are a path in a tree whose nodes have four children, and a clause of a query
 * covers one interval of its leaves. From the root down, the attack puts each node's children in
 * the order that keeps every cover in one piece and best fits the sample's frequencies. */
#pragma once

#include "lab/schemes/inference.h"

/* `paths` has `levels` tokens for each event, the leaf first. The leaked filters are queries. */
void omq_guess_by_covers(const struct omq_leakage *leak, size_t attribute, const uint64_t *paths,
                         unsigned levels, struct omq_plain_event *guesses);
