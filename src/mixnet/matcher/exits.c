#include "mixnet/matcher/exits.h"

struct omq_exits omq_exits_find(const struct omq_directory *directory, const struct omq_plan *plan,
                                const struct omq_node *me, bool shares_store) {
    struct omq_exits exits = {0};
    bool has_others = false;
    for (size_t i = 0; i < plan->cascade_count; i++) {
        const struct omq_cascade *cascade = &plan->cascades[i];
        const struct omq_node *last = &directory->nodes[cascade->mixes[OMQ_CASCADE_LEN - 1]];
        for (size_t j = 0; j < cascade->matcher_count; j++) {
            if (&directory->nodes[cascade->matchers[j]] == me) {
                omq_buf_put(&exits.ids, last->id, OMQ_ID_LEN);
                omq_buf_u8(&exits.places, (uint8_t)j);
            } else {
                has_others = true;
            }
        }
    }
    exits.would_fork = has_others && exits.ids.len > 0 && !shares_store;
    if (exits.would_fork)
        omq_exits_free(&exits);
    return exits;
}

static size_t index_of(const struct omq_exits *exits, const uint8_t *id) {
    size_t i = 0;
    while (i < exits->places.len && memcmp(exits->ids.data + i * OMQ_ID_LEN, id, OMQ_ID_LEN) != 0)
        i++;
    return i;
}

bool omq_exits_have(const struct omq_exits *exits, const uint8_t id[static OMQ_ID_LEN]) {
    return index_of(exits, id) < exits->places.len;
}

size_t omq_exits_place(const struct omq_exits *exits, const uint8_t id[static OMQ_ID_LEN]) {
    return exits->places.data[index_of(exits, id)];
}

void omq_exits_free(struct omq_exits *exits) {
    omq_buf_free(&exits->ids);
    omq_buf_free(&exits->places);
}
