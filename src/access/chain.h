/* chain.h - name reduction and chain discovery over a ledger, after Clarke et al. (2001). */
#pragma once

#include "access/ledger.h"

/* Steps of name reduction. Past it some names stay unresolved, which only denies. */
#define OMQ_GRAPH_MAX_RULES ((size_t)1 << 18)

struct omq_graph;

/* Resolves the names among the certificates that are valid at `now`, in seconds, and not from a
 * revoked key. The ledger is borrowed, and its signatures are taken as checked. */
struct omq_graph *omq_graph_new(const struct omq_ledger *ledger, uint64_t now);
void omq_graph_free(struct omq_graph *graph); /* accepts NULL */
/* Every key that the certificates name; NULL past the last. */
const struct omq_principal *omq_graph_member(const struct omq_graph *graph, size_t index);

struct omq_claim {
    const struct omq_principal *member;
    struct omq_bytes request; /* a tag; or empty, to pass over all tags */
    bool delegates;           /* the member may also pass it on */
};

/* True if a chain leads from the owner to the member. Then marks its certificates in `used`, which
 * has an entry for each in the ledger, or is NULL. */
bool omq_graph_find(const struct omq_graph *graph, const struct omq_claim *claim, bool *used);
/* Marks each authorisation that could be part of some chain to the member. */
void omq_graph_mark_near(const struct omq_graph *graph, const struct omq_principal *member,
                         bool *near);
/* Words why omq_graph_find failed: OMQ_ERR_EXPIRED or OMQ_ERR_DENIED. */
enum omq_err omq_graph_explain(const struct omq_graph *graph, const struct omq_claim *claim,
                               struct omq_diag *diag);
