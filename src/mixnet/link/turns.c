#include "mixnet/link/turns.h"

void omq_turns_remove(struct omq_turns *t, const struct omq_mix_link_user *user) {
    for (size_t left = t->users.len; left > 0; left--) {
        void *other = omq_deque_pop(&t->users);
        if (other != user)
            omq_deque_push(&t->users, other);
    }
}

static const struct omq_mix_link_user *take_turn(struct omq_turns *t, size_t *next) {
    return t->users.len ? omq_deque_at(&t->users, (*next)++ % t->users.len) : NULL;
}

static bool offer(struct omq_turns *t, size_t *next, bool only_behind, bool whole,
                  struct omq_request *request, struct omq_pending_request *pending) {
    for (size_t tries = 0; tries < t->users.len; tries++) {
        const struct omq_mix_link_user *user = pending->user = take_turn(t, next);
        if ((!only_behind || user->is_behind(user->ctx)) &&
            user->write(user->ctx, whole, request, pending))
            return true;
    }
    return false;
}

bool omq_turns_write(struct omq_turns *t, bool whole, struct omq_request *request,
                     struct omq_pending_request *pending) {
    if (pending->slot == OMQ_SLOT_FETCH) {
        t->behind_last =
            !t->behind_last && offer(t, &t->next_behind, true, whole, request, pending);
        if (t->behind_last)
            return true;
    }
    return offer(t, &t->next[pending->slot], false, whole, request, pending);
}

bool omq_turns_choose(struct omq_turns *t, struct omq_page_choice *choice) {
    for (size_t tries = 0; tries < t->users.len; tries++) {
        const struct omq_mix_link_user *user = take_turn(t, &t->next_reader[choice->need]);
        if (user->choose_page(user->ctx, choice))
            return true;
    }
    return false;
}

const struct omq_mix_link_user *omq_turns_cover(struct omq_turns *t) {
    return take_turn(t, &t->next_cover);
}
