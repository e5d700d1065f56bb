/* rights.h - the vocabulary of tags, and what a chain comes to: prefixes to read or to write. */
#pragma once

#include "access/chain.h"
#include "space/keys.h"

#define OMQ_RIGHTS_MAX_SEARCHES 512 /* for one member; past it, rights go unfound */

/* Writing includes reading. */
struct omq_right {
    struct omq_prefix prefix;
    bool writes;
};

struct omq_rights {
    struct omq_right items[OMQ_MAX_BRANCHES];
    size_t count;
};

/* Adds a right unless one covers it, and drops those that it covers. False if there is no room. */
bool omq_rights_add(struct omq_rights *rights, struct omq_right right);
/* Reads a filter of the form PREFIX/#, and keeps a view of it. */
OMQ_MUST_USE enum omq_err omq_right_parse(struct omq_prefix *out, const char *filter,
                                          struct omq_diag *diag);
/* Appends PREFIX/#. */
void omq_right_put_filter(struct omq_buf *out, struct omq_prefix prefix);

void omq_rights_put_tag(struct omq_buf *out, const struct omq_rights *rights);
/* Adds the rights that a tag of that shape names. */
void omq_rights_of_tag(struct omq_rights *rights, struct omq_bytes tag);

/* Whether the member has a right; if not, the diag says why. */
OMQ_MUST_USE enum omq_err omq_rights_check(const struct omq_graph *graph,
                                           const struct omq_principal *member,
                                           struct omq_right right, bool delegates,
                                           struct omq_diag *diag);
/* All of a member's rights, with views into the ledger. Appends the certificates that prove them to
 * `chain`, unless that is NULL. With no right at all it fails, and the diag says why. */
OMQ_MUST_USE enum omq_err omq_rights_find(struct omq_rights *out, struct omq_buf *chain,
                                          const struct omq_graph *graph,
                                          const struct omq_ledger *ledger,
                                          const struct omq_principal *member,
                                          struct omq_diag *diag);
/* The keys of those rights, as far as `from` holds them. */
struct omq_generation *omq_rights_keys(const struct omq_rights *rights,
                                       const struct omq_generation *from, bool is_public);
