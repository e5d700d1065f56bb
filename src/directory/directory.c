#include "directory/directory.h"

void omq_node_id(uint8_t id[static OMQ_ID_LEN], const uint8_t identity[static OMQ_SIGN_KEY_LEN]) {
    uint8_t hash[OMQ_HASH_LEN];
    omq_sha256(hash, OMQ_BYTES(identity, OMQ_SIGN_KEY_LEN));
    memcpy(id, hash, OMQ_ID_LEN);
}

const uint8_t *omq_node_key(const struct omq_node *node, uint32_t epoch) {
    if (epoch < node->first_epoch || epoch - node->first_epoch >= node->key_count)
        return NULL;
    return node->keys[epoch - node->first_epoch];
}

const struct omq_plan *omq_directory_plan(const struct omq_directory *directory, omq_time now) {
    const struct omq_plan *last = &directory->plans[directory->plan_count - 1];
    return omq_params_epoch_at(&last->params, now) >= last->start_epoch ? last : directory->plans;
}
