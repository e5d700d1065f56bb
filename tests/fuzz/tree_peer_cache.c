/* The peer cache of members, and an invite's hints. */
#include "lab/tree/swarm.h"
#include "proxy/network/peer_cache.h"
#include "tests/support/fuzz.h"

static void restore_routes(struct omq_bytes saved) {
    struct omq_tree_settings settings = {0};
    struct omq_buf again = {0};
    omq_config_defaults(omq_tree_keys, &settings);
    struct omq_swarm *swarm = omq_swarm_new(2, &settings, &(struct omq_links){OMQ_MS}, 1);
    omq_swarm_start_alone(swarm, 0);
    omq_swarm_start_alone(swarm, 1);
    if (omq_tree_restore_routes(swarm->nodes[0].tree, saved) == OMQ_OK) {
        omq_tree_save_routes(swarm->nodes[0].tree, &again);
        OMQ_ASSERT(omq_tree_restore_routes(swarm->nodes[1].tree, omq_buf_view(&again)) == OMQ_OK);
    }
    omq_buf_free(&again);
    omq_swarm_free(swarm);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct omq_peer_cache cache;
    struct omq_buf hints = {0};
    bool usable = omq_peer_cache_parse(&cache, OMQ_BYTES(data, size)) == OMQ_OK ||
                  omq_peer_cache_take_hints(&cache, OMQ_BYTES(data, size), NULL) == OMQ_OK;
    if (usable && omq_peer_cache_give_hints(&cache, &hints, OMQ_TRANSPORT_TCP, NULL))
        OMQ_ASSERT(omq_peer_cache_take_hints(&cache, omq_buf_view(&hints), NULL) == OMQ_OK);
    restore_routes(omq_buf_view(&cache.routes));
    omq_buf_free(&hints);
    omq_peer_cache_free(&cache);
    return 0;
}
