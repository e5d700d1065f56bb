#include "mixnet/link/sessions.h"

/* A mix that has lost its keys lists others for the same epoch. */
static bool fits(const struct omq_link_session *session, uint32_t epoch,
                 const struct omq_path *path) {
    bool same = session->epoch == epoch;
    for (size_t i = 0; same && i < OMQ_MIX_LAYERS; i++)
        same = memcmp(session->public_keys[i], path->mixes[i], OMQ_KEM_LEN) == 0;
    return same;
}

const struct omq_link_session *omq_link_sessions_at(struct omq_link_sessions *s,
                                                    const struct omq_mix_route *route,
                                                    omq_time round, const struct omq_suite *suite,
                                                    struct omq_rng rng) {
    uint32_t epoch = omq_params_epoch_at(&route->plan->params, round);
    struct omq_link_session *session;
    struct omq_path path;
    if (!omq_mix_route_path(route, round, &path))
        return NULL;
    for (size_t i = 0; (session = omq_deque_at(&s->list, i)); i++)
        if (fits(session, epoch, &path))
            return session;
    session = omq_alloc(1, sizeof *session);
    session->epoch = epoch;
    for (size_t i = 0; i < OMQ_MIX_LAYERS; i++) {
        memcpy(session->public_keys[i], path.mixes[i], OMQ_KEM_LEN);
        if (suite->kem_encaps(suite->ctx, session->keys[i].shared, session->sent.ciphertexts[i],
                              path.mixes[i], rng) != OMQ_OK) {
            omq_wipe_free(session, sizeof *session);
            return NULL;
        }
    }
    omq_deque_push(&s->list, session);
    return session;
}

void omq_link_sessions_expire(struct omq_link_sessions *s, uint32_t epoch) {
    struct omq_link_session *session;
    while ((session = omq_deque_at(&s->list, 0)) && session->epoch < epoch)
        omq_wipe_free(omq_deque_pop(&s->list), sizeof *session);
}

void omq_link_sessions_clear(struct omq_link_sessions *s) {
    while (s->list.len > 0)
        omq_wipe_free(omq_deque_pop(&s->list), sizeof(struct omq_link_session));
    omq_deque_free(&s->list);
}
