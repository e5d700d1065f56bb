#include "tree/routes.h"

struct omq_tree_route {
    struct {
        uint8_t use;
        uint8_t subject[OMQ_ID_LEN];
    } key;
    struct omq_tree_hops hops; /* none if the walk ends here */
    UT_hash_handle hh;
};

static struct omq_tree_peer *link_to(const struct omq_tree *t, const uint8_t *identity,
                                     omq_tree_peers among) {
    struct omq_tree_peer *peer;
    OMQ_EACH_PEER(t, peer, among) {
        if (memcmp(peer->identity, identity, OMQ_ID_LEN) == 0)
            return peer;
    }
    return NULL;
}

static const struct omq_tree_member *kept_member(const struct omq_tree *t,
                                                 const uint8_t *identity) {
    for (size_t i = 0; i < t->members->len; i++) {
        const struct omq_tree_member *member = &t->members->list[i];
        if (member->close && memcmp(member->identity, identity, OMQ_ID_LEN) == 0)
            return member;
    }
    return NULL;
}

/* A full list gives up its first hop that has gone for good, or else its last. */
static void append(const struct omq_tree *t, struct omq_tree_hops *hops,
                   const struct omq_tree_peer *peer) {
    if (hops->len == OMQ_TREE_ROUTE_HOPS) {
        size_t at = 0;
        hops->len--;
        while (at < hops->len && kept_member(t, hops->list[at]))
            at++;
        for (; at < hops->len; at++)
            memcpy(hops->list[at], hops->list[at + 1], OMQ_ID_LEN);
    }
    memcpy(hops->list[hops->len++], peer->identity, OMQ_ID_LEN);
}

static struct omq_tree_peer *first_open(const struct omq_tree *t, const struct omq_tree_hops *hops,
                                        omq_tree_peers choices) {
    struct omq_tree_peer *peer = NULL;
    for (size_t i = 0; !peer && i < hops->len; i++)
        peer = link_to(t, hops->list[i], choices);
    return peer;
}

/* A hop is remembered only if it was chosen among enough links. Otherwise a new node's guard would
 * always be the member who invited it. */
static bool has_full_choice(const struct omq_tree *t) {
    return omq_tree_peers_count(omq_tree_links_open(t, OMQ_PEER_OVERLAY)) >=
           t->config.settings.neighbours;
}

static struct omq_tree_route *find(const struct omq_tree_routes *routes,
                                   const struct omq_tree_route *wanted) {
    struct omq_tree_route *route;
    HASH_FIND(hh, routes->relayed, &wanted->key, sizeof wanted->key, route);
    return route;
}

/* Replaces any route with that key, and makes it the newest. */
static void keep(struct omq_tree_routes *routes, const struct omq_tree_route *value) {
    struct omq_tree_route *route = find(routes, value);
    if (!route && HASH_COUNT(routes->relayed) == OMQ_TREE_MAX_ROUTES)
        route = routes->relayed;
    if (route)
        HASH_DEL(routes->relayed, route);
    free(route);
    route = omq_dup(value, sizeof *value);
    HASH_ADD(hh, routes->relayed, key, sizeof route->key, route);
}

struct omq_tree_peer *omq_tree_routes_step(struct omq_tree *t, struct omq_tree_choice choice,
                                           double go_on, omq_tree_peers choices) {
    struct omq_tree_route route = {.key.use = (uint8_t)choice.use};
    OMQ_ASSERT(choice.subject.len == OMQ_ID_LEN);
    memcpy(route.key.subject, choice.subject.data, OMQ_ID_LEN);
    const struct omq_tree_route *known = find(t->routes, &route);
    if (known) {
        route.hops = known->hops;
        go_on = route.hops.len > 0 || go_on >= 1;
    }
    struct omq_tree_peer *peer = first_open(t, &route.hops, choices);
    if (!peer && (peer = omq_tree_choice_step(t, choice, go_on, choices)) != NULL)
        append(t, &route.hops, peer);
    if (known || (choices && has_full_choice(t)))
        keep(t->routes, &route);
    return peer;
}

struct omq_tree_peer *omq_tree_routes_guard(struct omq_tree *t, enum omq_tree_own_route route,
                                            omq_tree_peers choices) {
    struct omq_tree_hops *hops = &t->routes->own[route];
    struct omq_tree_peer *peer = first_open(t, hops, choices);
    if (peer)
        return peer;
    uint8_t subject = (uint8_t)route;
    peer = omq_tree_choice_step(
        t, (struct omq_tree_choice){OMQ_CHOICE_GUARD, OMQ_BYTES(&subject, 1)}, 1, choices);
    if (peer && (hops->len > 0 || has_full_choice(t))) {
        append(t, hops, peer);
        t->counters.guard_changes++;
    }
    return peer;
}

/* Whether a neighbour that is away is worth waiting for, after a start or the loss of its link. */
static bool is_awaited(const struct omq_tree *t, const struct omq_tree_member *member) {
    const struct omq_tree_peer *dial = omq_tree_links_to(t, &member->address);
    return t->now < member->awaited_until && member->failures < OMQ_TREE_AWAIT_FAILURES &&
           !(dial && dial->stalled);
}

/* Whether the first dials after a start are still under way. */
static bool is_starting(const struct omq_tree *t) {
    struct omq_tree_peer *peer;
    OMQ_EACH_PEER(t, peer, t->links->all) {
        if (peer->dialled && peer->kind == OMQ_PEER_OVERLAY && peer->state < OMQ_PEER_OPEN &&
            !peer->stalled)
            return t->now - t->links->linked_at < OMQ_TREE_AWAIT_AFTER_START;
    }
    return false;
}

bool omq_tree_routes_is_ready(const struct omq_tree *t, enum omq_tree_own_route route) {
    const struct omq_tree_hops *hops = &t->routes->own[route];
    omq_tree_peers open = omq_tree_links_open(t, OMQ_PEER_OVERLAY);
    for (size_t i = 0; open && i < hops->len; i++) {
        if (link_to(t, hops->list[i], open))
            return true;
        const struct omq_tree_member *member = kept_member(t, hops->list[i]);
        if (member && is_awaited(t, member))
            return false;
    }
    return open && (has_full_choice(t) || !is_starting(t));
}

bool omq_tree_routes_is_guard(const struct omq_tree *t, const struct omq_tree_member *member) {
    for (size_t route = 0; route < OMQ_OWN_ROUTES; route++) {
        const struct omq_tree_hops *hops = &t->routes->own[route];
        const struct omq_tree_member *first = NULL;
        for (size_t i = 0; !first && i < hops->len; i++)
            first = kept_member(t, hops->list[i]);
        if (first == member)
            return true;
    }
    return false;
}

bool omq_tree_routes_use(const struct omq_tree *t, const struct omq_tree_peer *peer) {
    for (size_t route = 0; route < OMQ_OWN_ROUTES; route++)
        if (first_open(t, &t->routes->own[route], omq_tree_peer_bit(peer)))
            return true;
    return false;
}

static void write_hops(struct omq_buf *out, const struct omq_tree_hops *hops) {
    omq_buf_bytes8(out, OMQ_BYTES((const uint8_t *)hops->list, hops->len * OMQ_ID_LEN));
}

static void read_hops(struct omq_reader *r, struct omq_tree_hops *hops) {
    struct omq_bytes bytes = omq_reader_bytes8(r);
    r->failed = r->failed || bytes.len % OMQ_ID_LEN != 0 || bytes.len > sizeof hops->list;
    hops->len = r->failed ? 0 : bytes.len / OMQ_ID_LEN;
    if (hops->len > 0)
        memcpy(hops->list, bytes.data, bytes.len);
}

/* In thousandths. It is stored with each route, so that a change of the setting takes effect. */
static uint16_t chance_of(const struct omq_tree *t, uint8_t use) {
    const struct omq_tree_settings *settings = &t->config.settings;
    return (uint16_t)(1000 * (use == OMQ_CHOICE_EVENT ? settings->publish_walk : settings->decoy));
}

void omq_tree_routes_write(const struct omq_tree *t, struct omq_buf *out) {
    for (size_t route = 0; route < OMQ_OWN_ROUTES; route++)
        write_hops(out, &t->routes->own[route]);
    for (const struct omq_tree_route *route = t->routes->relayed; route; route = route->hh.next) {
        omq_buf_u8(out, route->key.use);
        omq_buf_put(out, route->key.subject, OMQ_ID_LEN);
        omq_buf_u16(out, chance_of(t, route->key.use));
        write_hops(out, &route->hops);
    }
}

void omq_tree_routes_read(struct omq_tree *t, struct omq_reader *r) {
    for (size_t route = 0; route < OMQ_OWN_ROUTES; route++)
        read_hops(r, &t->routes->own[route]);
    while (!r->failed && r->left > 0) {
        struct omq_tree_route route = {.key.use = omq_reader_u8(r)};
        omq_reader_copy(r, route.key.subject, OMQ_ID_LEN);
        uint16_t chance = omq_reader_u16(r);
        read_hops(r, &route.hops);
        if (!r->failed && chance == chance_of(t, route.key.use))
            keep(t->routes, &route);
    }
}

void omq_tree_routes_free(struct omq_tree *t) {
    OMQ_TABLE_FREE_ALL(t->routes->relayed);
}
