/* auth.h - admits to a tree-mode node only those who hold the overlay key in force.
 * docs/spec/overlay-key.md has the protocol.
 *
 * Both ends of a link prove the key before the link reaches the tree, and again after a rotation.
 * A peer that cannot is a guest: it can exchange a rotation record, hand in an ask and get its
 * answer. For that, this module sees the events of generation 0 as they leave the outbox, and as
 * the tree delivers them to the rekeyer. It does no I/O. */
#pragma once

#include "event/outbox.h"
#include "tree/settings.h"

#define OMQ_AUTH_BINDING_LEN 32
#define OMQ_AUTH_MAX_GUESTS 32
#define OMQ_AUTH_GUEST_TIME (90 * OMQ_SECOND)
#define OMQ_AUTH_DIAL_PATIENCE (5 * OMQ_SECOND)
#define OMQ_AUTH_OWNER_GRACE (10 * OMQ_SECOND)

/* What an event of generation 0 is. */
struct omq_auth_control {
    enum { OMQ_AUTH_OTHER, OMQ_AUTH_RECORD, OMQ_AUTH_ASK, OMQ_AUTH_ANSWER } kind;
    uint32_t generation; /* that a record announces */
    uint64_t time;       /* of a record */
    uint64_t token;      /* of an answer's topic */
};

/* What this module needs of a space's keys. Zeroed where the overlay key never changes. */
struct omq_auth_keys {
    void *ctx;
    bool is_owner, is_relay;
    uint32_t (*in_force)(void *ctx);
    /* The overlay key of a generation after the first. False if this member lacks it. */
    bool (*key)(void *ctx, uint32_t generation, uint8_t out[static OMQ_KEY_LEN]);
    /* An event that is forged or damaged is OMQ_AUTH_OTHER. */
    struct omq_auth_control (*inspect)(void *ctx, const struct omq_event *event);
    /* Appends the query for every answer. */
    void (*query_answers)(void *ctx, struct omq_buf *query);
    /* The token of the answer that this member has asked for, or 0. */
    uint64_t (*awaited_answer)(void *ctx);
    /* The owner's: appends the event of a record. */
    void (*announce)(void *ctx, uint32_t generation, struct omq_buf *event);
};

/* The first five take a link's own context. None may call this module. */
struct omq_auth_host {
    void (*send)(void *link, struct omq_bytes cell);
    /* Hands the link to the tree, held. False if there is no room for it. */
    bool (*admit)(void *link);
    /* A dial has reached a peer that will not be admitted soon. */
    void (*stall)(void *link);
    /* While a link is held, the tree must send nothing on it. */
    void (*hold)(void *link, bool held);
    /* The link is gone from this module. `why` is NULL if there is nothing to tell. */
    void (*close)(void *link, const struct omq_diag *why);
    /* Keeps the newest record for the next start. */
    void (*store)(void *ctx, struct omq_bytes record);
    void *ctx;
};

struct omq_auth_config {
    struct omq_tree_settings settings;
    uint8_t first_key[OMQ_KEY_LEN];
    struct omq_auth_keys keys;
    struct omq_auth_host host;
    struct omq_outbox *outbox;
    struct omq_network_listener rekey;
    struct omq_cursor cursor;
    struct omq_bytes record; /* as last stored, or empty; read during the call only */
};

struct omq_auth;
struct omq_auth_link;

/* To start: make this, make the tree with its listener, and call omq_auth_start. */
struct omq_auth *omq_auth_new(const struct omq_auth_config *config);
struct omq_network_listener omq_auth_listener(struct omq_auth *a);
void omq_auth_start(struct omq_auth *a, struct omq_network tree);
void omq_auth_free(struct omq_auth *a); /* after its links; wipes; accepts NULL */

/* A link whose TLS handshake is done. `binding` is that session's channel binding. */
struct omq_auth_link *omq_auth_add(struct omq_auth *a, void *ctx, bool dialled,
                                   const uint8_t binding[static OMQ_AUTH_BINDING_LEN],
                                   omq_time now);
void omq_auth_remove(struct omq_auth *a, struct omq_auth_link *link); /* accepts NULL */
/* Takes one of this module's cells. It may admit the link, and closes none before the next work. */
void omq_auth_receive(struct omq_auth *a, struct omq_auth_link *link, struct omq_bytes cell,
                      omq_time now);
/* The tree sent a cell. Under the steady pace, this module's take the ticks that follow. */
void omq_auth_note_sent(struct omq_auth_link *link, omq_time now);
/* While the transport has a backlog on a link, no cell is sent on it. */
void omq_auth_note_backlog(struct omq_auth_link *link, bool backlog);

/* Call before and after polling the tree. */
void omq_auth_work(struct omq_auth *a, omq_time now);
omq_time omq_auth_deadline(const struct omq_auth *a);

struct omq_auth_status {
    uint32_t generation; /* whose key a peer must prove */
    bool has_key;
    uint32_t claimed; /* the highest that a peer demands, on its word alone */
    size_t guests;
};
struct omq_auth_status omq_auth_status(const struct omq_auth *a);
