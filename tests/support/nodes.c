#include "tests/support/nodes.h"

#include <stdio.h>

const uint8_t test_network_seed[OMQ_SIGN_KEY_LEN] = "the network of the tests";

const uint8_t *test_network_key(void) {
    static uint8_t key[OMQ_SIGN_KEY_LEN];
    omq_sign_public(key, test_network_seed);
    return key;
}

struct omq_params test_default_params(void) {
    struct omq_params params = {0};
    omq_config_defaults(omq_params_keys, &params);
    enum omq_err err = omq_params_finish(&params, NULL);
    OMQ_ASSERT(err == OMQ_OK);
    return params;
}

struct omq_node test_node(uint8_t number, enum omq_role role, const char *operator_name) {
    uint8_t seed[OMQ_SIGN_KEY_LEN] = {number};
    struct omq_node node = {
        .role = role, .first_epoch = 100, .key_count = 2, .keys = {{number, 1}, {number, 2}}};
    snprintf(node.operator_name, sizeof node.operator_name, "%s", operator_name);
    snprintf(node.address, sizeof node.address, "127.0.0.1:%d", 1000 + number);
    omq_document_sign_node(&node, seed, test_network_key());
    return node;
}
