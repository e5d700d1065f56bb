#include "tree/floods.h"

#include "tree/window.h"

#define SIGNED_CONTEXT "onionmq tree flood v1"
#define RENEW_EVERY (OMQ_TREE_LEASE / 4)
#define REFLOOD_GAP OMQ_SECOND
#define FIRST_ASK_GAP (4 * OMQ_SECOND)
#define MAX_REQUEST_STEP 1024 /* so that nobody can use up the numbers */

const struct omq_tree_signer omq_tree_ed25519 = {
    .public_key = omq_sign_public, .sign = omq_sign, .verify = omq_sign_verify};

struct omq_tree_flood *omq_tree_floods_find(const struct omq_tree *t,
                                            const uint8_t id[static OMQ_ID_LEN]) {
    struct omq_tree_flood *flood;
    HASH_FIND(hh, t->floods->table, id, OMQ_ID_LEN, flood);
    return flood;
}

bool omq_tree_flood_is_orphan(const struct omq_tree_flood *flood) {
    return flood->entry && !flood->parent && !flood->path;
}

static void id_of(uint8_t id[static OMQ_ID_LEN], const uint8_t key[static OMQ_SIGN_KEY_LEN]) {
    uint8_t hash[OMQ_HASH_LEN];
    omq_sha256(hash, OMQ_BYTES(key, OMQ_SIGN_KEY_LEN));
    memcpy(id, hash, OMQ_ID_LEN);
}

static void write_signed(struct omq_buf *out, uint32_t sequence, uint32_t renewal,
                         struct omq_bytes query) {
    omq_buf_u32(out, sequence);
    omq_buf_u32(out, renewal);
    omq_buf_put(out, query.data, query.len);
}

static void set_parent(struct omq_tree *t, struct omq_tree_flood *flood,
                       struct omq_tree_peer *parent) {
    if (flood->parent)
        t->floods->children_of[flood->parent->place]--;
    if (parent)
        t->floods->children_of[parent->place]++;
    flood->parent = parent;
}

static void set_query(struct omq_tree *t, struct omq_tree_flood *flood, struct omq_bytes bytes) {
    struct omq_query query;
    if (omq_bytes_equal(bytes, omq_buf_view(&flood->query)))
        return;
    if (flood->entry)
        omq_index_remove(t->floods->index, flood->entry);
    flood->entry = NULL;
    omq_buf_free(&flood->query);
    if (omq_query_parse(&query, bytes) != OMQ_OK)
        return;
    omq_buf_put(&flood->query, bytes.data, bytes.len);
    flood->entry = omq_index_add(t->floods->index, &query, flood);
    t->window->backfill = true;
}

static void drop(struct omq_tree *t, struct omq_tree_flood *flood) {
    set_parent(t, flood, NULL);
    set_query(t, flood, (struct omq_bytes){0});
    HASH_DEL(t->floods->table, flood);
    omq_wipe_free(flood, sizeof *flood);
}

/* In a full table, the neighbour that brought the most trees loses its newest, unless it is the
 * one that brings more. Trees that have ended or lost their parent go first. */
static bool make_room(struct omq_tree *t, const struct omq_tree_peer *from) {
    struct omq_tree_floods *floods = t->floods;
    if (HASH_COUNT(floods->table) < OMQ_TREE_MAX_TREES)
        return true;
    size_t top = 0, parented = 0;
    for (size_t place = 0; place < OMQ_TREE_MAX_LINKS; place++) {
        parented += floods->children_of[place];
        if (floods->children_of[place] > floods->children_of[top])
            top = place;
    }
    bool has_strays = parented + floods->roots < OMQ_TREE_MAX_TREES;
    if (!has_strays && from && floods->children_of[from->place] + 1 >= floods->children_of[top])
        return false;
    const struct omq_tree_peer *loser = has_strays ? NULL : t->links->places[top];
    struct omq_tree_flood *victim =
        ELMT_FROM_HH(floods->table->hh.tbl, floods->table->hh.tbl->tail);
    while (victim && (victim->path || victim->parent != loser))
        victim = victim->hh.prev;
    if (victim)
        drop(t, victim);
    return victim != NULL;
}

static struct omq_tree_flood *add(struct omq_tree *t, const uint8_t key[static OMQ_SIGN_KEY_LEN]) {
    struct omq_tree_flood *flood = omq_alloc(1, sizeof *flood);
    memcpy(flood->key, key, OMQ_SIGN_KEY_LEN);
    id_of(flood->id, key);
    HASH_ADD(hh, t->floods->table, id, OMQ_ID_LEN, flood);
    return flood;
}

/* A flood that is passed on at once is identical at every hop, so it does not reveal the distance
 * to the root. */
static void pass_on(struct omq_tree *t, const struct omq_tree_flood *flood, omq_tree_peers to) {
    struct omq_tree_frame frame = {.type = OMQ_TREE_FLOOD,
                                   .number = flood->sequence,
                                   .count = flood->renewal,
                                   .query = omq_buf_view(&flood->query)};
    memcpy(frame.lease.key, flood->key, OMQ_SIGN_KEY_LEN);
    memcpy(frame.lease.signature, flood->signature, OMQ_SIGNATURE_LEN);
    frame.lease.seconds = (uint16_t)(omq_time_since(flood->expires, t->now) / OMQ_SECOND);
    omq_tree_links_send_all(t, to, &frame);
}

static void flood_from_here(struct omq_tree *t, struct omq_tree_flood *flood) {
    struct omq_buf message = {0};
    write_signed(&message, flood->sequence, flood->renewal, omq_buf_view(&flood->query));
    t->config.signer->sign(flood->signature, flood->seed, SIGNED_CONTEXT, omq_buf_view(&message));
    omq_buf_free(&message);
    flood->expires = t->now + OMQ_TREE_LEASE;
    flood->flooded_at = t->now;
    pass_on(t, flood, omq_tree_links_neighbours(t));
}

static void reflood(struct omq_tree *t, struct omq_tree_flood *flood) {
    flood->sequence++;
    flood->renewal = flood->requests = 0;
    flood->repair_due = false;
    flood_from_here(t, flood);
}

struct omq_tree_flood *omq_tree_floods_start(struct omq_tree *t, struct omq_bytes query,
                                             struct omq_tree_path *path) {
    uint8_t seed[OMQ_SIGN_KEY_LEN], key[OMQ_SIGN_KEY_LEN];
    make_room(t, NULL);
    omq_rng_fill(t->config.rng, seed, sizeof seed);
    t->config.signer->public_key(key, seed);
    struct omq_tree_flood *flood = add(t, key);
    memcpy(flood->seed, seed, sizeof seed);
    omq_wipe(seed, sizeof seed);
    flood->path = path;
    t->floods->roots++;
    set_query(t, flood, query);
    reflood(t, flood);
    return flood;
}

void omq_tree_floods_end(struct omq_tree *t, struct omq_tree_flood *flood) {
    flood->path = NULL;
    t->floods->roots--;
    set_query(t, flood, (struct omq_bytes){0});
    reflood(t, flood);
    omq_wipe(flood->seed, sizeof flood->seed);
}

void omq_tree_floods_greet(struct omq_tree *t, struct omq_tree_peer *peer) {
    for (struct omq_tree_flood *flood = t->floods->table; flood; flood = flood->hh.next) {
        if (omq_tree_flood_is_orphan(flood))
            flood->ask_at = omq_time_min(flood->ask_at, t->now + FIRST_ASK_GAP);
        else if (flood->entry && flood->expires > t->now + RENEW_EVERY)
            pass_on(t, flood, omq_tree_peer_bit(peer));
    }
}

/* A renewal is accepted only from the parent. It therefore follows the tree, and shows a spy no new
 * order of arrival. A branch that was cut off unnoticed expires, and is then learnt afresh. */
static bool is_news(const struct omq_tree_flood *flood, const struct omq_tree_peer *from,
                    const struct omq_tree_frame *frame) {
    if (!flood)
        return true;
    if (flood->path || frame->number < flood->sequence)
        return false;
    return frame->number > flood->sequence ||
           (frame->count > flood->renewal && from == flood->parent);
}

static bool is_signed(const struct omq_tree *t, const struct omq_tree_frame *frame) {
    struct omq_buf message = {0};
    write_signed(&message, frame->number, frame->count, frame->query);
    bool good = t->config.signer->verify(frame->lease.signature, frame->lease.key, SIGNED_CONTEXT,
                                         omq_buf_view(&message));
    omq_buf_free(&message);
    return good;
}

static enum omq_err on_flood(struct omq_tree *t, struct omq_tree_peer *from,
                             const struct omq_tree_frame *frame) {
    uint8_t id[OMQ_ID_LEN];
    id_of(id, frame->lease.key);
    struct omq_tree_flood *flood = omq_tree_floods_find(t, id);
    /* A short lease could expire while its flood still spreads, and then go round for ever. */
    if (frame->lease.seconds * OMQ_SECOND < RENEW_EVERY || !is_news(flood, from, frame) ||
        !omq_tree_links_charge_demand(t, from))
        return OMQ_OK;
    if (!is_signed(t, frame))
        return OMQ_ERR_AUTH;
    if (!flood && !make_room(t, from)) {
        t->counters.dropped++;
        return OMQ_OK;
    }
    if (!flood)
        flood = add(t, frame->lease.key);
    if (frame->number != flood->sequence) {
        flood->requests = 0;
        if (omq_tree_flood_is_orphan(flood))
            t->window->reroute = true;
    }
    flood->sequence = frame->number;
    flood->renewal = frame->count;
    flood->expires = t->now + omq_time_min(frame->lease.seconds * OMQ_SECOND, OMQ_TREE_LEASE);
    memcpy(flood->signature, frame->lease.signature, OMQ_SIGNATURE_LEN);
    set_query(t, flood, frame->query);
    set_parent(t, flood, flood->entry ? from : NULL);
    pass_on(t, flood, omq_tree_links_neighbours(t) & ~omq_tree_peer_bit(from));
    return OMQ_OK;
}

/* An orphan has no way to the root, so its request floods too. */
static void request_repair(struct omq_tree *t, struct omq_tree_flood *flood, uint32_t request,
                           const struct omq_tree_peer *from) {
    struct omq_tree_frame frame = {
        .type = OMQ_TREE_REPAIR, .number = flood->sequence, .count = request};
    memcpy(frame.id, flood->id, OMQ_ID_LEN);
    flood->requests = request;
    flood->repair_due = flood->path != NULL;
    if (flood->repair_due)
        omq_tree_housekeep_soon(t);
    omq_tree_links_send_all(t, omq_tree_links_neighbours(t) & ~omq_tree_peer_bit(from), &frame);
}

enum omq_err omq_tree_floods_receive(struct omq_tree *t, struct omq_tree_peer *from,
                                     const struct omq_tree_frame *frame) {
    if (from->kind == OMQ_PEER_SIDE)
        return OMQ_ERR_MALFORMED;
    if (frame->type == OMQ_TREE_FLOOD)
        return on_flood(t, from, frame);
    struct omq_tree_flood *flood = omq_tree_floods_find(t, frame->id);
    if (flood && flood->entry && frame->number == flood->sequence &&
        frame->count > flood->requests && frame->count - flood->requests <= MAX_REQUEST_STEP &&
        omq_tree_links_charge_demand(t, from))
        request_repair(t, flood, frame->count, from);
    return OMQ_OK;
}

void omq_tree_floods_lost(struct omq_tree *t, const struct omq_tree_peer *peer) {
    for (struct omq_tree_flood *flood = t->floods->table; flood; flood = flood->hh.next) {
        if (flood->parent != peer)
            continue;
        set_parent(t, flood, NULL);
        flood->ask_at = t->now;
        flood->ask_gap = FIRST_ASK_GAP;
    }
}

static void refresh_root(struct omq_tree *t, struct omq_tree_flood *flood) {
    omq_time quiet = t->now - flood->flooded_at;
    if (flood->repair_due && quiet >= REFLOOD_GAP) {
        t->counters.repairs++;
        reflood(t, flood);
    } else if (quiet >= RENEW_EVERY) {
        flood->renewal++;
        flood_from_here(t, flood);
    }
}

void omq_tree_floods_housekeeping(struct omq_tree *t) {
    struct omq_tree_flood *flood, *next;
    HASH_ITER(hh, t->floods->table, flood, next) {
        if (flood->path) {
            refresh_root(t, flood);
        } else if (t->now >= flood->expires) {
            drop(t, flood);
        } else if (omq_tree_flood_is_orphan(flood) && t->now >= flood->ask_at) {
            request_repair(t, flood, flood->requests + 1, NULL);
            flood->ask_at = t->now + flood->ask_gap;
            flood->ask_gap = omq_time_min(2 * flood->ask_gap, OMQ_TREE_LEASE);
        }
    }
}

void omq_tree_floods_free(struct omq_tree *t) {
    while (t->floods->table)
        drop(t, t->floods->table);
    omq_index_free(t->floods->index);
}
