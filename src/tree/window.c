#include "tree/window.h"

static size_t size_of(const struct omq_tree_kept *kept) {
    return sizeof *kept + kept->envelope.event.whole.len;
}

static void drop_oldest(struct omq_tree_window *w) {
    struct omq_tree_kept *kept = w->events;
    for (struct omq_tree_pass *pass = kept->passes, *next; pass; pass = next) {
        next = pass->next;
        OMQ_ASSERT(w->passes);
        HASH_DEL(w->passes, pass);
        w->bytes -= sizeof *pass;
        free(pass);
    }
    w->bytes -= size_of(kept);
    HASH_DEL(w->events, kept);
    omq_tree_envelope_free(&kept->envelope);
    free(kept);
}

void omq_tree_window_expire(struct omq_tree_window *w, omq_time now) {
    while (w->events && (now - w->events->at > OMQ_TREE_WINDOW || w->bytes > OMQ_TREE_WINDOW_BYTES))
        drop_oldest(w);
}

struct omq_tree_kept *omq_tree_window_find(const struct omq_tree_window *w,
                                           const uint8_t ref[static OMQ_ID_LEN],
                                           const uint8_t way[static OMQ_ID_LEN]) {
    struct omq_tree_kept wanted, *kept;
    memcpy(wanted.key.ref, ref, OMQ_ID_LEN);
    memcpy(wanted.key.way, way, OMQ_ID_LEN);
    HASH_FIND(hh, w->events, &wanted.key, sizeof wanted.key, kept);
    return kept;
}

struct omq_tree_kept *omq_tree_window_keep(struct omq_tree_window *w,
                                           const struct omq_tree_envelope *envelope,
                                           const uint8_t way[static OMQ_ID_LEN], omq_time now) {
    uint8_t ref[OMQ_ID_LEN];
    omq_tree_window_expire(w, now);
    omq_tree_envelope_ref(ref, envelope);
    struct omq_tree_kept *kept = omq_tree_window_find(w, ref, way);
    if (kept)
        return kept;
    kept = omq_alloc(1, sizeof *kept);
    memcpy(kept->key.ref, ref, OMQ_ID_LEN);
    memcpy(kept->key.way, way, OMQ_ID_LEN);
    omq_tree_envelope_copy(&kept->envelope, envelope);
    kept->at = now;
    w->bytes += size_of(kept);
    HASH_ADD(hh, w->events, key, sizeof kept->key, kept);
    return kept;
}

struct omq_tree_pass *omq_tree_window_pass(struct omq_tree_window *w, struct omq_tree_kept *kept,
                                           enum omq_tree_pass_kind kind,
                                           const uint8_t target[static OMQ_ID_LEN], bool *fresh) {
    struct omq_tree_pass wanted = {.key.kind = (uint8_t)kind, .next = kept->passes}, *pass;
    memcpy(wanted.key.ref, kept->key.ref, OMQ_ID_LEN);
    memcpy(wanted.key.target, target, OMQ_ID_LEN);
    HASH_FIND(hh, w->passes, &wanted.key, sizeof wanted.key, pass);
    *fresh = pass == NULL;
    if (pass)
        return pass;
    pass = omq_dup(&wanted, sizeof wanted);
    kept->passes = pass;
    w->bytes += sizeof *pass;
    HASH_ADD(hh, w->passes, key, sizeof pass->key, pass);
    return pass;
}

void omq_tree_window_strand(struct omq_tree_window *w, const struct omq_tree_peer *peer) {
    w->reroute = true;
    for (struct omq_tree_pass *pass = w->passes; pass; pass = pass->hh.next) {
        if (pass->to == peer) {
            pass->to = NULL;
            pass->stranded = true;
        }
    }
}
