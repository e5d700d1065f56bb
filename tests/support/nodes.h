/* nodes.h - signed nodes and documents for tests. The same arguments give the same bytes. */
#pragma once

#include "directory/document.h"

extern const uint8_t test_network_seed[OMQ_SIGN_KEY_LEN];
const uint8_t *test_network_key(void);

/* The defaults. */
struct omq_params test_default_params(void);
/* A node whose secret key is `number` followed by zeros, with two keys from epoch 100. */
struct omq_node test_node(uint8_t number, enum omq_role role, const char *operator_name);
