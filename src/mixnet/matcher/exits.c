#include "mixnet/matcher/exits.h"

#include "mixnet/packet/request.h"

struct omq_exits omq_exits_find(const struct omq_directory *directory, const struct omq_plan *plan,
                                const struct omq_node *me, bool shares_store) {
    struct omq_exits exits = {0};
    bool has_others = false;
    for (size_t i = 0; i < plan->cascade_count; i++) {
        const struct omq_cascade *cascade = &plan->cascades[i];
        const struct omq_node *last = &directory->nodes[cascade->mixes[OMQ_CASCADE_LEN - 1]];
        for (size_t j = 0; j < cascade->matcher_count; j++) {
            if (&directory->nodes[cascade->matchers[j]] == me)
                omq_buf_put(&exits.ids, last->id, OMQ_ID_LEN);
            else
                has_others = true;
        }
    }
    exits.would_fork = has_others && exits.ids.len > 0 && !shares_store;
    if (exits.would_fork)
        omq_buf_free(&exits.ids);
    return exits;
}

bool omq_exits_have(const struct omq_exits *exits, const uint8_t id[static OMQ_ID_LEN]) {
    for (size_t at = 0; at < exits->ids.len; at += OMQ_ID_LEN)
        if (memcmp(exits->ids.data + at, id, OMQ_ID_LEN) == 0)
            return true;
    return false;
}

bool omq_exits_is_crossing(const struct omq_origin *from, struct omq_bytes packet) {
    struct omq_request request;
    return omq_request_parse(&request, packet) == OMQ_OK &&
           memcmp(request.reply_block.first_hop, from->id, OMQ_ID_LEN) != 0;
}
