/* auth_state.h - a node's overlay keys, the newest record, and what it knows of each link. */
#pragma once

#include "base/bucket.h"
#include "tree/auth/auth_cell.h"

/* A message on its way across a link. */
struct omq_auth_message {
    uint8_t kind; /* OMQ_AUTH_OTHER if there is none */
    struct omq_buf bytes;
    size_t mark; /* how much is sent; or how much is to come in all */
};

struct omq_auth_link {
    void *ctx;
    uint8_t binding[OMQ_AUTH_BINDING_LEN];
    bool dialled;
    bool admitted; /* the tree has it; until then its peer is a guest */
    bool held, stalled, backlog, dead;
    enum omq_err fault;
    struct omq_auth_statement said, heard;
    uint32_t proven; /* the generation of `heard`, once we have checked its proof */
    omq_time since;  /* it was added; or, once admitted, it last passed the check */
    omq_time last_sent;
    /* Of a guest that we dialled: since when only its proof is missing, and since when it has had
     * all that we can give it. Each is 0 until then. */
    omq_time awaited_since, idle_since;
    struct omq_auth_message in, out;
    struct omq_bucket bytes_heard, messages_heard;
    uint32_t offered;   /* the generation of the last record sent */
    uint64_t own_ask;   /* the number of the last ask of ours sent */
    struct omq_buf ask; /* the guest's, until it is passed on */
    struct omq_buf answer;
    bool asking, answered;
    uint64_t token; /* of the topic on which the guest awaits its answer */
    omq_time asked_at, answer_at;
    struct omq_auth_link *prev, *next;
};

struct omq_auth {
    struct omq_auth_config config; /* its cursor follows the tree's */
    struct omq_network tree;
    omq_time now;
    struct omq_auth_link *links; /* oldest first */
    struct omq_buf cell;
    struct omq_bucket to_guests, from_guests;

    uint32_t demanded, claimed;
    omq_time grace_ends; /* the owner's, or 0 */
    struct omq_buf record;
    struct omq_auth_control announced; /* what `record` says */
    omq_time deliver_at;           /* when the rekeyer is next shown it, if it has not followed */
    uint8_t inspected[OMQ_ID_LEN]; /* the record that the tree last retained */

    struct omq_buf own_ask; /* this node's, as a guest; or empty */
    uint64_t own_ask_number;
    uint64_t own_token; /* of the answer to that */
    bool subscribed;    /* to the answers for guests */
};

uint32_t omq_auth_in_force(const struct omq_auth *a);
bool omq_auth_key(const struct omq_auth *a, uint32_t generation, uint8_t out[static OMQ_KEY_LEN]);
uint64_t omq_auth_awaited(const struct omq_auth *a);
bool omq_auth_has_key(const struct omq_auth *a);
struct omq_auth_control omq_auth_inspect(const struct omq_auth *a, struct omq_bytes event);
/* Keeps an event if it is a newer record. The second also stores it for the next start. */
bool omq_auth_keep(struct omq_auth *a, struct omq_bytes event, struct omq_auth_control control);
void omq_auth_adopt(struct omq_auth *a, struct omq_bytes event, struct omq_auth_control control);
