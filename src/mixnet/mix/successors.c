#include "mixnet/mix/successors.h"

/* Well under the silence after which gateways leave the cascade, at the default parameters. */
#define PATIENCE (10 * OMQ_SECOND)

static size_t place_of(const struct omq_successors *s, const uint8_t *id) {
    size_t place = 0;
    while (place < s->count && memcmp(s->ids[place], id, OMQ_ID_LEN) != 0)
        place++;
    return place;
}

void omq_successors_set(struct omq_successors *s, const struct omq_node *const *nodes,
                        size_t count) {
    struct omq_successors old = *s;
    *s = (struct omq_successors){.count = count};
    for (size_t i = 0; i < count; i++) {
        size_t place = place_of(&old, nodes[i]->id);
        memcpy(s->ids[i], nodes[i]->id, OMQ_ID_LEN);
        s->linked[i] = place < old.count && old.linked[place];
        if (place < old.count && place == old.chosen)
            s->chosen = i;
    }
}

void omq_successors_set_linked(struct omq_successors *s, const uint8_t id[static OMQ_ID_LEN],
                               bool linked) {
    if (place_of(s, id) < s->count)
        s->linked[place_of(s, id)] = linked;
}

void omq_successors_note_sent(struct omq_successors *s, omq_time now) {
    if (!s->unanswered_since)
        s->unanswered_since = now;
}

void omq_successors_note_reply(struct omq_successors *s, const uint8_t id[static OMQ_ID_LEN]) {
    if (place_of(s, id) == s->chosen)
        s->unanswered_since = 0;
}

void omq_successors_review(struct omq_successors *s, omq_time now) {
    if (s->linked[s->chosen] && (!s->unanswered_since || now < s->unanswered_since + PATIENCE))
        return;
    s->unanswered_since = 0;
    for (size_t step = 1; step < s->count; step++) {
        if (s->linked[(s->chosen + step) % s->count]) {
            s->chosen = (s->chosen + step) % s->count;
            return;
        }
    }
}
