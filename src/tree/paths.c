#include "tree/paths.h"

#include "tree/floods.h"
#include "tree/keyed_choice.h"
#include "tree/routes.h"

#define STABLE_TIME OMQ_MINUTE /* a path that lives this long was not a failure */
#define FAILURES_PER_CHOICE 4  /* after which another route is tried, at the price of a new leak */
#define FAILURES_PER_GUARD (3 * FAILURES_PER_CHOICE)
#define FIRST_WAIT (250 * OMQ_MS)
#define MAX_DOUBLINGS 5

struct omq_tree_path *omq_tree_paths_find(const struct omq_tree *t,
                                          const uint8_t id[static OMQ_ID_LEN]) {
    struct omq_tree_path *path;
    HASH_FIND(hh, t->paths->table, id, OMQ_ID_LEN, path);
    return path;
}

bool omq_tree_paths_use(const struct omq_tree *t, const struct omq_tree_peer *peer) {
    for (const struct omq_tree_path *path = t->paths->table; path; path = path->hh.next)
        if ((path->edges | path->swap.asked) & omq_tree_peer_bit(peer))
            return true;
    return false;
}

struct omq_tree_frame omq_tree_path_frame(enum omq_tree_frame_type type,
                                          const uint8_t id[static OMQ_ID_LEN]) {
    struct omq_tree_frame frame = {.type = type};
    memcpy(frame.id, id, OMQ_ID_LEN);
    return frame;
}

static struct omq_tree_path *add(struct omq_tree *t, const uint8_t id[static OMQ_ID_LEN],
                                 const uint8_t subject[static OMQ_ID_LEN], struct omq_bytes query) {
    struct omq_tree_path *path = omq_alloc(1, sizeof *path);
    memcpy(path->id, id, OMQ_ID_LEN);
    memcpy(path->subject, subject, OMQ_ID_LEN);
    omq_buf_put(&path->query, query.data, query.len);
    HASH_ADD(hh, t->paths->table, id, OMQ_ID_LEN, path);
    return path;
}

static void drop(struct omq_tree *t, struct omq_tree_path *path) {
    if (path->inviter)
        t->paths->per_inviter[path->inviter->place]--;
    HASH_DEL(t->paths->table, path);
    omq_buf_free(&path->query);
    free(path);
}

static void schedule_walk(struct omq_tree *t, struct omq_tree_subscriber *sub) {
    sub->failures = t->now - sub->walk_at < STABLE_TIME ? sub->failures + 1 : 0;
    omq_time wait = FIRST_WAIT << OMQ_MIN(sub->failures, MAX_DOUBLINGS);
    sub->path = NULL;
    sub->walk_at = t->now + omq_rng_below(t->config.rng, wait);
    t->counters.rebuilds++;
    omq_tree_housekeep_soon(t);
}

void omq_tree_paths_close(struct omq_tree *t, struct omq_tree_path *path,
                          const struct omq_tree_peer *told) {
    struct omq_tree_frame frame = omq_tree_path_frame(OMQ_TREE_CLOSE, path->id);
    omq_tree_links_send_all(t, (path->edges | path->swap.asked) & ~omq_tree_peer_bit(told), &frame);
    if (path->flood)
        omq_tree_floods_end(t, path->flood);
    if (path->sub)
        schedule_walk(t, path->sub);
    drop(t, path);
}

/* Leaves out links that a swap has asked to join: a failed swap would remove such an edge again. */
static omq_tree_peers untried(const struct omq_tree *t, const struct omq_tree_path *path) {
    return omq_tree_links_open(t, OMQ_PEER_OVERLAY) &
           ~(path->edges | path->tried | path->swap.asked);
}

static void invite(struct omq_tree *t, struct omq_tree_path *path, enum omq_tree_frame_type type,
                   omq_tree_peers whom) {
    struct omq_tree_frame frame = omq_tree_path_frame(type, path->id);
    memcpy(frame.other, path->subject, OMQ_ID_LEN);
    frame.query = omq_buf_view(&path->query);
    omq_tree_links_send_all(t, whom, &frame);
    path->edges |= whom;
    path->invited |= whom;
    path->tried |= whom;
}

static bool walk_on(struct omq_tree *t, struct omq_tree_path *path, double go_on) {
    struct omq_tree_choice choice = {OMQ_CHOICE_WALK, OMQ_BYTES(path->subject, OMQ_ID_LEN)};
    omq_tree_peers choices = untried(t, path);
    path->ahead = omq_tree_peer_bit(path->sub ? omq_tree_routes_guard(t, OMQ_ROUTE_PATHS, choices)
                                              : omq_tree_routes_step(t, choice, go_on, choices));
    invite(t, path, OMQ_TREE_WALK, path->ahead);
    return path->ahead != 0;
}

/* The subscriber always recruits one cover node. Otherwise it would be the only node on the walk
 * with a single edge, which would give it away. */
static void recruit(struct omq_tree *t, struct omq_tree_path *path) {
    const struct omq_tree_settings *settings = &t->config.settings;
    struct omq_tree_choice choice = {OMQ_CHOICE_COVER, OMQ_BYTES(path->subject, OMQ_ID_LEN)};
    omq_tree_peers whom = 0;
    if (settings->cover > 0)
        whom = omq_tree_choice_select(t, choice, settings->cover, untried(t, path));
    if (!whom && path->sub && (settings->cover > 0 || (settings->shell > 0 && path->ahead)))
        whom = omq_tree_peer_bit(omq_tree_choice_step(t, choice, 1, untried(t, path)));
    invite(t, path, OMQ_TREE_COVER, whom);
}

void omq_tree_paths_start(struct omq_tree *t, struct omq_tree_subscriber *sub,
                          struct omq_bytes query) {
    uint8_t id[OMQ_ID_LEN], subject[OMQ_ID_LEN];
    sub->walk_at = t->now;
    if (!omq_tree_routes_is_ready(t, OMQ_ROUTE_PATHS))
        return;
    omq_tree_choice_derive(t, (struct omq_tree_choice){OMQ_CHOICE_PATH, query},
                           sub->failures / FAILURES_PER_CHOICE, subject);
    omq_rng_fill(t->config.rng, id, sizeof id);
    struct omq_tree_path *path = sub->path = add(t, id, subject, query);
    path->sub = sub;
    unsigned skip = sub->failures / FAILURES_PER_GUARD % OMQ_TREE_ROUTE_HOPS;
    for (; skip > 0 && omq_tree_peers_count(untried(t, path)) > 1; skip--)
        path->tried |=
            omq_tree_peer_bit(omq_tree_routes_guard(t, OMQ_ROUTE_PATHS, untried(t, path)));
    if (t->config.settings.decoy > 0)
        walk_on(t, path, 1);
    else
        path->flood = omq_tree_floods_start(t, omq_buf_view(&path->query), path);
    recruit(t, path);
}

static void on_invitation(struct omq_tree *t, struct omq_tree_peer *from,
                          const struct omq_tree_frame *frame) {
    if (omq_tree_paths_find(t, frame->id) || HASH_COUNT(t->paths->table) >= OMQ_TREE_MAX_PATHS ||
        t->paths->per_inviter[from->place] >= OMQ_TREE_MAX_PATHS_PER_LINK ||
        !omq_tree_links_charge_demand(t, from)) {
        struct omq_tree_frame refusal = omq_tree_path_frame(OMQ_TREE_REFUSE, frame->id);
        omq_tree_links_send(t, from, &refusal);
        return;
    }
    struct omq_tree_path *path = add(t, frame->id, frame->other, frame->query);
    path->edges = omq_tree_peer_bit(from);
    path->inviter = from;
    t->paths->per_inviter[from->place]++;
    if (frame->type == OMQ_TREE_WALK && !walk_on(t, path, t->config.settings.decoy))
        path->flood = omq_tree_floods_start(t, omq_buf_view(&path->query), path);
    recruit(t, path);
}

static void on_refusal(struct omq_tree *t, struct omq_tree_path *path,
                       const struct omq_tree_peer *from) {
    path->edges &= ~omq_tree_peer_bit(from);
    path->invited &= ~omq_tree_peer_bit(from);
    if (omq_tree_peer_bit(from) != path->ahead || walk_on(t, path, 1))
        return;
    if (path->sub)
        omq_tree_paths_close(t, path, NULL); /* rather than flood from the subscriber */
    else
        path->flood = omq_tree_floods_start(t, omq_buf_view(&path->query), path);
}

void omq_tree_paths_receive(struct omq_tree *t, struct omq_tree_peer *from,
                            const struct omq_tree_frame *frame) {
    if (frame->type == OMQ_TREE_WALK || frame->type == OMQ_TREE_COVER) {
        on_invitation(t, from, frame);
        return;
    }
    struct omq_tree_path *path = omq_tree_paths_find(t, frame->id);
    if (!path || !((path->edges | path->swap.asked) & omq_tree_peer_bit(from)))
        return;
    if (frame->type == OMQ_TREE_CLOSE)
        omq_tree_paths_close(t, path, from);
    else if (path->invited & omq_tree_peer_bit(from))
        on_refusal(t, path, from);
}

bool omq_tree_path_survives(struct omq_tree *t, struct omq_tree_path *path,
                            const struct omq_tree_peer *lost) {
    path->tried &= ~omq_tree_peer_bit(lost);
    if (path->inviter == lost) {
        t->paths->per_inviter[lost->place]--;
        path->inviter = NULL;
    }
    if (!(path->edges & omq_tree_peer_bit(lost)))
        return true;
    omq_tree_paths_close(t, path, lost);
    return false;
}

void omq_tree_paths_free(struct omq_tree *t) {
    while (t->paths->table)
        drop(t, t->paths->table);
}
