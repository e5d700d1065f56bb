/* directory.h - the network's one signed document: its nodes, cascades and parameters. */
#pragma once

#include "crypto/kem.h"
#include "crypto/sign.h"
#include "event/params.h"

#define OMQ_NODE_MAX_KEYS 26 /* the last epoch, this one and the next 24 */
#define OMQ_CASCADE_MAX_MATCHERS 8

enum omq_role { OMQ_ROLE_MIX, OMQ_ROLE_MATCHER };

struct omq_node {
    enum omq_role role;
    char operator_name[64];
    char address[128]; /* host:port */
    uint8_t identity[OMQ_SIGN_KEY_LEN];
    uint8_t id[OMQ_ID_LEN]; /* what packets call it: see omq_node_id */
    uint32_t first_epoch;
    size_t key_count;
    uint8_t keys[OMQ_NODE_MAX_KEYS][OMQ_KEM_LEN];
    uint8_t signature[OMQ_SIGNATURE_LEN]; /* the node's own, over its keys */
};

/* Members are indices into the directory's nodes. Matchers stand in the order of failover. */
struct omq_cascade {
    size_t mixes[OMQ_CASCADE_LEN];
    size_t matchers[OMQ_CASCADE_MAX_MATCHERS];
    size_t matcher_count; /* at least 1 */
};

/* What is in force from an epoch on. Cascades stand in the order of failover. The length of an
 * epoch is the same in every plan. */
struct omq_plan {
    uint32_t start_epoch;
    struct omq_params params;
    struct omq_cascade *cascades;
    size_t cascade_count; /* 0 while a network is being set up */
};

struct omq_directory {
    uint64_t serial;
    struct omq_node *nodes;
    size_t node_count;
    struct omq_plan plans[2]; /* the present one, and perhaps the next */
    size_t plan_count;
    uint8_t hash[OMQ_HASH_LEN];
    uint8_t network[OMQ_SIGN_KEY_LEN]; /* the key that signed it */
};

/* The first 16 bytes of the SHA-256 of an identity key. */
void omq_node_id(uint8_t id[static OMQ_ID_LEN], const uint8_t identity[static OMQ_SIGN_KEY_LEN]);
/* The node's packet key for an epoch, or NULL. */
const uint8_t *omq_node_key(const struct omq_node *node, uint32_t epoch);
/* The last plan that has started, or else the first. */
const struct omq_plan *omq_directory_plan(const struct omq_directory *directory, omq_time now);
