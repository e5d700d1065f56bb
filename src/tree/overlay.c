#include "tree/overlay.h"

#include "tree/floods.h"
#include "tree/keyed_choice.h"
#include "tree/paths.h"
#include "tree/retained.h"
#include "tree/routes.h"
#include "tree/window.h"

/* However many dial us, we choose some neighbours ourselves, so that nobody can surround us. */
#define MIN_DIALLED 2
#define GOSSIP_SIZE 12
#define GOSSIP_EVERY (30 * OMQ_SECOND)
#define VISIT_EVERY (5 * OMQ_MINUTE)
#define TRIAL (20 * OMQ_SECOND)     /* before a visit or a side link is asked to end */
#define SLOW_DIAL (10 * OMQ_SECOND) /* before another member is dialled as well */
#define DIAL_TIMEOUT (90 * OMQ_SECOND)
#define MAX_DIALS 8
#define MAX_MISSED 1000 /* failed dials, about a day's worth, before a neighbour is given up */

static size_t most_neighbours(const struct omq_tree *t) {
    return OMQ_MIN(3 * t->config.settings.neighbours, OMQ_TREE_MAX_NEIGHBOURS);
}

static bool is_away(const struct omq_tree *t, const struct omq_tree_member *member) {
    const struct omq_tree_peer *peer = omq_tree_links_to(t, &member->address);
    return !peer || peer->state != OMQ_PEER_OPEN;
}

static size_t count_away(const struct omq_tree *t) {
    size_t away = 0;
    for (size_t i = 0; i < t->members->len; i++)
        away += t->members->list[i].close && is_away(t, &t->members->list[i]);
    return away;
}

/* A neighbour that is away keeps its place, since we may be its guard or it ours. A newcomer may
 * have that place only if we lack links, or a third of the places stay empty after a start. */
static bool has_free_place(const struct omq_tree *t) {
    size_t open = omq_tree_peers_count(omq_tree_links_neighbours(t));
    return open + count_away(t) < most_neighbours(t) || open < t->config.settings.neighbours ||
           (3 * open < 2 * most_neighbours(t) && t->now - t->links->linked_at > DIAL_TIMEOUT);
}

static bool has_room(const struct omq_tree *t, enum omq_tree_peer_kind kind) {
    size_t side_links = 0;
    struct omq_tree_peer *peer;
    if (kind != OMQ_PEER_SIDE)
        return has_free_place(t);
    OMQ_EACH_PEER(t, peer, t->links->all) {
        side_links += peer->kind == OMQ_PEER_SIDE;
    }
    return side_links < OMQ_TREE_MAX_SIDE_LINKS;
}

static bool is_ours(const struct omq_tree *t, const struct omq_tree_address *address) {
    return strcmp(address->text, t->overlay->address.text) == 0;
}

static struct omq_tree_member *member_at(struct omq_tree *t,
                                         const struct omq_tree_address *address) {
    return omq_tree_members_add(t->members, address, t->config.rng);
}

static void hear_of(struct omq_tree *t, const struct omq_tree_address *address) {
    if (!is_ours(t, address))
        member_at(t, address);
}

void omq_tree_learn(struct omq_tree *t, struct omq_bytes members, size_t neighbours) {
    struct omq_reader list = omq_reader_of(members);
    struct omq_tree_address address;
    for (size_t i = 0; omq_tree_address_next(&list, &address); i++)
        member_at(t, &address)->close |= i < neighbours;
    omq_tree_housekeep_soon(t);
}

static void hash_id(uint8_t out[static OMQ_ID_LEN], const uint8_t id[static OMQ_ID_LEN],
                    const char *text) {
    uint8_t hash[OMQ_HASH_LEN];
    omq_hmac(hash, OMQ_BYTES(id, OMQ_ID_LEN), omq_bytes_of(text), (struct omq_bytes){0});
    memcpy(out, hash, OMQ_ID_LEN);
}

/* Anyone can claim an address, so a node derives a password for each peer's address. It sends the
 * password when it dials that address, but only its hash to a caller, who is unproven. The peer
 * gets the same identity from either. */
static void identify(uint8_t identity[static OMQ_ID_LEN], const struct omq_tree_frame *hello,
                     const struct omq_tree_address *address, bool dialled) {
    memcpy(identity, hello->id, OMQ_ID_LEN);
    if (!dialled)
        hash_id(identity, identity, "");
    hash_id(identity, identity, address->text);
}

static void say_hello(struct omq_tree *t, struct omq_tree_peer *peer) {
    struct omq_buf list = {0};
    omq_buf_bytes8(&list, omq_bytes_of(t->overlay->address.text));
    struct omq_tree_frame hello = {
        .type = OMQ_TREE_HELLO, .number = peer->kind, .addresses = omq_buf_view(&list)};
    struct omq_tree_choice password = {OMQ_CHOICE_PROOF, omq_bytes_of(peer->address.text)};
    omq_tree_choice_derive(t, password, 0, hello.id);
    if (!peer->dialled)
        hash_id(hello.id, hello.id, "");
    omq_tree_links_send(t, peer, &hello);
    omq_buf_free(&list);
}

static void gossip(struct omq_tree *t, struct omq_tree_peer *peer) {
    const struct omq_tree_members *members = t->members;
    struct omq_buf list = {0};
    size_t start = omq_rng_below(t->config.rng, members->len + 1), told = 0;
    for (size_t i = 0; i < members->len && told < GOSSIP_SIZE; i++) {
        const struct omq_tree_member *member = &members->list[(start + i) % members->len];
        if (member->failures > 0)
            continue;
        omq_buf_bytes8(&list, omq_bytes_of(member->address.text));
        told++;
    }
    struct omq_tree_frame frame = {.type = OMQ_TREE_MEMBERS, .addresses = omq_buf_view(&list)};
    omq_tree_links_send(t, peer, &frame);
    omq_buf_free(&list);
}

/* The other end hangs up, once it has read all that we queued. */
static void say_bye(struct omq_tree *t, struct omq_tree_peer *peer) {
    omq_tree_links_send(t, peer, &(struct omq_tree_frame){.type = OMQ_TREE_BYE});
    peer->state = OMQ_PEER_PARTING;
    peer->since = t->now;
}

struct omq_tree_peer *omq_tree_overlay_dial(struct omq_tree *t,
                                            const struct omq_tree_address *address,
                                            enum omq_tree_peer_kind kind) {
    struct omq_tree_peer *peer = omq_tree_links_add(t, address);
    if (peer) {
        peer->kind = kind;
        say_hello(t, peer);
    }
    return peer;
}

struct omq_tree_peer *omq_tree_overlay_reach(struct omq_tree *t,
                                             const struct omq_tree_address *address) {
    struct omq_tree_peer *peer = omq_tree_links_to(t, address);
    if (peer) {
        /* Of the links that are still being made, only a side link is sure to be kept. */
        bool is_coming = peer->state < OMQ_PEER_OPEN && peer->kind == OMQ_PEER_SIDE;
        return is_coming || peer->state == OMQ_PEER_OPEN ? peer : NULL;
    }
    if (is_ours(t, address) || !has_room(t, OMQ_PEER_SIDE))
        return NULL;
    return omq_tree_overlay_dial(t, address, OMQ_PEER_SIDE);
}

/* With too many neighbours to keep, the one that has been away longest goes, but never a guard. */
static void keep_neighbour(struct omq_tree *t, const struct omq_tree_peer *peer) {
    struct omq_tree_member *newcomer = member_at(t, &peer->address), *worst = NULL;
    size_t kept = 0;
    if (!newcomer->close)
        newcomer->temporary = peer->dialled && peer->kind == OMQ_PEER_OVERLAY && count_away(t) > 0;
    newcomer->close = newcomer->identified = true;
    newcomer->missed = 0;
    memcpy(newcomer->identity, peer->identity, OMQ_ID_LEN);
    for (size_t i = 0; i < t->members->len; i++) {
        struct omq_tree_member *member = &t->members->list[i];
        kept += member->close;
        if (member->close && member != newcomer && is_away(t, member) &&
            !omq_tree_routes_is_guard(t, member) && (!worst || member->missed > worst->missed))
            worst = member;
    }
    if (worst && kept > most_neighbours(t) + t->config.settings.neighbours)
        worst->close = false;
}

/* If no member could be reached, the fault was likely ours, so every back-off is reset. */
static void come_online(struct omq_tree *t) {
    t->links->linked_at = t->now;
    for (size_t i = 0; i < t->members->len; i++) {
        struct omq_tree_member *member = &t->members->list[i];
        if (!member->close)
            continue;
        member->failures = 0;
        member->retry_at = 0;
        member->awaited_until = t->now + OMQ_TREE_AWAIT_AFTER_START;
    }
}

static void open_link(struct omq_tree *t, struct omq_tree_peer *peer) {
    struct omq_tree_member *member = member_at(t, &peer->address);
    member->answered = member->answered || peer->dialled;
    member->failures = 0;
    if (peer->kind == OMQ_PEER_OVERLAY && omq_tree_links_open(t, OMQ_PEER_OVERLAY) == 0)
        come_online(t);
    if (peer->kind == OMQ_PEER_OVERLAY)
        keep_neighbour(t, peer);
    peer->state = OMQ_PEER_OPEN;
    peer->since = t->now;
    peer->release_at = t->now + TRIAL;
    if (peer->kind == OMQ_PEER_SIDE)
        return;
    gossip(t, peer);
    omq_tree_floods_greet(t, peer);
    omq_tree_retained_greet(t, peer);
    t->window->reroute = true;
}

/* A neighbour that we keep may take its own place, even from its own old link. */
static bool has_room_for(struct omq_tree *t, const struct omq_tree_address *address,
                         enum omq_tree_peer_kind kind) {
    const struct omq_tree_member *member = member_at(t, address);
    if (kind != OMQ_PEER_OVERLAY || !member->close)
        return has_room(t, kind);
    return !is_away(t, member) ||
           omq_tree_peers_count(omq_tree_links_neighbours(t)) < most_neighbours(t);
}

/* An open link stands, unless the same member calls again, as it does after a crash. If two nodes
 * dial each other at once the dial of the lower address wins, and the other may yet arrive late. */
static bool may_join(struct omq_tree *t, const struct omq_tree_peer *caller,
                     const struct omq_tree_address *address, enum omq_tree_peer_kind kind) {
    struct omq_tree_peer *rival = omq_tree_links_to(t, address);
    if (is_ours(t, address) || !has_room_for(t, address, kind))
        return false;
    const struct omq_tree_member *member = member_at(t, address);
    if (member->close && member->identified &&
        !omq_secret_equal(member->identity, caller->identity, OMQ_ID_LEN))
        return false;
    if (!rival)
        return true;
    if (rival->state < OMQ_PEER_OPEN
            ? strcmp(t->overlay->address.text, address->text) < 0
            : t->now - rival->since < TRIAL ||
                  !omq_secret_equal(rival->identity, caller->identity, OMQ_ID_LEN))
        return false;
    rival->dead = true;
    return true;
}

static enum omq_err on_hello(struct omq_tree *t, struct omq_tree_peer *from,
                             const struct omq_tree_frame *frame) {
    struct omq_reader list = omq_reader_of(frame->addresses);
    struct omq_tree_address address;
    if (from->state != OMQ_PEER_GREETING || frame->number > OMQ_PEER_SIDE ||
        !omq_tree_address_next(&list, &address))
        return OMQ_ERR_MALFORMED;
    enum omq_tree_peer_kind kind =
        from->dialled ? from->kind : (enum omq_tree_peer_kind)frame->number;
    identify(from->identity, frame, from->dialled ? &from->address : &address, from->dialled);
    if (from->dialled ? kind != OMQ_PEER_SIDE && !has_room_for(t, &from->address, kind)
                      : !may_join(t, from, &address, kind)) {
        hear_of(t, from->dialled ? &from->address : &address);
        gossip(t, from);
        say_bye(t, from);
        return OMQ_OK;
    }
    if (!from->dialled) {
        from->address = address;
        from->kind = kind;
        say_hello(t, from);
    }
    open_link(t, from);
    return OMQ_OK;
}

static bool is_needed(const struct omq_tree *t, const struct omq_tree_peer *peer) {
    if (omq_tree_paths_use(t, peer))
        return true;
    if (peer->kind == OMQ_PEER_SIDE)
        return false;
    return peer->kind == OMQ_PEER_OVERLAY || t->floods->children_of[peer->place] > 0 ||
           omq_tree_peers_count(omq_tree_links_neighbours(t)) <= t->config.settings.neighbours;
}

enum omq_err omq_tree_overlay_receive(struct omq_tree *t, struct omq_tree_peer *from,
                                      const struct omq_tree_frame *frame) {
    struct omq_reader list = omq_reader_of(frame->addresses);
    struct omq_tree_address address;
    switch (frame->type) {
    case OMQ_TREE_HELLO:
        return on_hello(t, from, frame);
    case OMQ_TREE_MEMBERS:
        while (omq_tree_address_next(&list, &address) && omq_tree_links_charge_demand(t, from))
            hear_of(t, &address);
        omq_tree_housekeep_soon(t);
        break;
    case OMQ_TREE_RELEASE:
        if (from->state == OMQ_PEER_OPEN && !is_needed(t, from))
            say_bye(t, from);
        break;
    default:
        if (from->state == OMQ_PEER_OPEN && from->kind == OMQ_PEER_OVERLAY)
            member_at(t, &from->address)->close = false;
        from->dead = true;
    }
    return OMQ_OK;
}

/* Every neighbour is dialled again for as long, so none can tell from that whether it is a guard.
 * Failures count against it only while others answer, since otherwise the fault is likely ours. */
void omq_tree_overlay_lost(struct omq_tree *t, const struct omq_tree_peer *peer) {
    bool was_brief = peer->state != OMQ_PEER_OPEN || t->now - peer->since < TRIAL;
    if (peer->state == OMQ_PEER_OPEN && peer->kind == OMQ_PEER_OVERLAY)
        member_at(t, &peer->address)->awaited_until = peer->last_heard + OMQ_TREE_AWAIT_AFTER_LOSS;
    if (!peer->dialled || !was_brief || peer->kind == OMQ_PEER_SIDE)
        return;
    struct omq_tree_member *member = member_at(t, &peer->address);
    if (!is_away(t, member))
        return;
    omq_tree_member_failed(member, t->now, t->config.rng);
    if (member->close && omq_tree_links_neighbours(t) && ++member->missed >= MAX_MISSED)
        member->close = false;
}

/* Picks among the members that are due, and prefers those that have not failed. */
static bool dial_someone(struct omq_tree *t, enum omq_tree_peer_kind kind, bool only_close) {
    const struct omq_tree_member *choice = NULL;
    uint64_t best = 0;
    for (size_t i = 0; i < t->members->len; i++) {
        const struct omq_tree_member *member = &t->members->list[i];
        if ((only_close && !member->close) || member->retry_at > t->now ||
            is_ours(t, &member->address))
            continue;
        uint64_t rank = omq_rng_u64(t->config.rng) >> OMQ_MIN(member->failures, 4);
        if (rank >= best && !omq_tree_links_to(t, &member->address)) {
            choice = member;
            best = rank;
        }
    }
    return choice && omq_tree_overlay_dial(t, &choice->address, kind);
}

/* A member counts as our choice if it ever answered our dial, whoever dialled the present link. */
static bool is_chosen(struct omq_tree *t, const struct omq_tree_peer *peer) {
    return peer->dialled || member_at(t, &peer->address)->answered;
}

/* Closes a link that was dialled to replace an absent neighbour, once it is spare. Otherwise links
 * would only ever be added, until no member had room for a newcomer. */
static void drop_temporary(struct omq_tree *t) {
    omq_tree_peers open = omq_tree_links_open(t, OMQ_PEER_OVERLAY);
    struct omq_tree_peer *peer, *spare = NULL;
    size_t chosen = 0;
    if (omq_tree_peers_count(open) <= t->config.settings.neighbours)
        return;
    OMQ_EACH_PEER(t, peer, open) {
        chosen += is_chosen(t, peer);
        if (member_at(t, &peer->address)->temporary && t->now - peer->since > TRIAL &&
            !omq_tree_routes_use(t, peer) && !omq_tree_paths_use(t, peer))
            spare = peer;
    }
    if (spare && chosen > MIN_DIALLED) {
        member_at(t, &spare->address)->close = false;
        say_bye(t, spare);
    }
}

static void keep_degree(struct omq_tree *t) {
    size_t links = 0, dialled = 0, dials = 0;
    struct omq_tree_peer *peer;
    OMQ_EACH_PEER(t, peer, t->links->all) {
        bool dialling = peer->dialled && peer->state < OMQ_PEER_OPEN;
        dials += dialling;
        if (peer->dead || peer->kind != OMQ_PEER_OVERLAY)
            continue;
        if (peer->state == OMQ_PEER_OPEN || (dialling && t->now - peer->since < SLOW_DIAL)) {
            links++;
            dialled += is_chosen(t, peer);
        }
    }
    for (; links < most_neighbours(t) && dials < MAX_DIALS; links++, dialled++, dials++) {
        bool lacking = links < t->config.settings.neighbours || dialled < MIN_DIALLED;
        if (!dial_someone(t, OMQ_PEER_OVERLAY, true) &&
            !(lacking && dial_someone(t, OMQ_PEER_OVERLAY, false)))
            break;
    }
}

static void check_link(struct omq_tree *t, struct omq_tree_peer *peer) {
    omq_time age = t->now - peer->since, timeout = t->config.settings.timeout;
    if (peer->state <= OMQ_PEER_DIALLING)
        peer->dead = peer->dead || age > DIAL_TIMEOUT;
    else if (t->now - peer->last_heard > timeout || (peer->state != OMQ_PEER_OPEN && age > timeout))
        peer->dead = true;
    if (peer->state != OMQ_PEER_OPEN || peer->kind == OMQ_PEER_OVERLAY)
        return;
    if (peer->kind == OMQ_PEER_VISIT && age > 3 * TRIAL) {
        peer->kind = OMQ_PEER_OVERLAY;
        keep_neighbour(t, peer);
    } else if (peer->dialled && t->now >= peer->release_at) {
        peer->release_at = t->now + TRIAL;
        if (!is_needed(t, peer))
            omq_tree_links_send(t, peer, &(struct omq_tree_frame){.type = OMQ_TREE_RELEASE});
    }
}

/* True once for each random interval; the first call only starts one. */
static bool is_time(struct omq_tree *t, omq_time *next, omq_time mean) {
    if (t->now < *next)
        return false;
    bool started = *next != 0;
    *next = t->now + omq_rng_exponential(t->config.rng, mean);
    return started;
}

void omq_tree_overlay_housekeeping(struct omq_tree *t) {
    struct omq_tree_peer *peer;
    if (t->overlay->address.text[0] == '\0')
        return;
    OMQ_EACH_PEER(t, peer, t->links->all) {
        check_link(t, peer);
    }
    keep_degree(t);
    drop_temporary(t);
    if (is_time(t, &t->overlay->next_gossip, GOSSIP_EVERY)) {
        peer = omq_tree_peers_pick(t, omq_tree_links_neighbours(t));
        if (peer)
            gossip(t, peer);
    }
    /* Two halves of a split overlay can each have all the neighbours that they want. */
    if (is_time(t, &t->overlay->next_visit, VISIT_EVERY) && has_room(t, OMQ_PEER_VISIT))
        dial_someone(t, OMQ_PEER_VISIT, false);
}
