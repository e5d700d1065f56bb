/* routes.h - the next hops that a node has chosen, which it keeps across restarts.
 *
 * Every new hop is a new chance for a spy. So a node picks each walk's next hop once, by a keyed
 * choice, and keeps it whatever links it gains. While that neighbour is away it uses a second, and
 * keeps that too. The first hops of the node's own walks are its guards, as in Tor. */
#pragma once

#include "crypto/table.h"
#include "tree/keyed_choice.h"
#include "tree/members.h"

#define OMQ_TREE_MAX_ROUTES 1024 /* of others' walks; the one longest unused is forgotten */
#define OMQ_TREE_ROUTE_HOPS 4
/* How long our own walks wait for a guard: from the first link after a start, and from the last
 * cell of a lost link. Both are short enough that the window still holds what was missed. */
#define OMQ_TREE_AWAIT_AFTER_START (15 * OMQ_SECOND)
#define OMQ_TREE_AWAIT_AFTER_LOSS (30 * OMQ_SECOND)
#define OMQ_TREE_AWAIT_FAILURES 2 /* failed dials that end the wait early */

enum omq_tree_own_route { OMQ_ROUTE_PATHS, OMQ_ROUTE_EVENTS, OMQ_OWN_ROUTES };

/* Neighbours' identities, in the order in which they are tried. */
struct omq_tree_hops {
    uint8_t list[OMQ_TREE_ROUTE_HOPS][OMQ_ID_LEN];
    size_t len;
};

/* A zeroed struct is empty. */
struct omq_tree_routes {
    struct omq_tree_hops own[OMQ_OWN_ROUTES];
    struct omq_tree_route *relayed;
};

/* As omq_tree_choice_step, for another's walk. The subject is OMQ_ID_LEN bytes. */
struct omq_tree_peer *omq_tree_routes_step(struct omq_tree *t, struct omq_tree_choice choice,
                                           double go_on, omq_tree_peers choices);
/* The first step of a walk of our own. NULL only if there are no choices. */
struct omq_tree_peer *omq_tree_routes_guard(struct omq_tree *t, enum omq_tree_own_route route,
                                            omq_tree_peers choices);
/* False while a better first step than any that is open may yet come up. */
bool omq_tree_routes_is_ready(const struct omq_tree *t, enum omq_tree_own_route route);
/* Whether the member is the first choice of one of our own routes. */
bool omq_tree_routes_is_guard(const struct omq_tree *t, const struct omq_tree_member *member);
/* Whether the link is any choice of one of them. */
bool omq_tree_routes_use(const struct omq_tree *t, const struct omq_tree_peer *peer);

void omq_tree_routes_write(const struct omq_tree *t, struct omq_buf *out);
/* Reads to the end, or fails the reader. */
void omq_tree_routes_read(struct omq_tree *t, struct omq_reader *r);
void omq_tree_routes_free(struct omq_tree *t);
