/* internal.h - what the keeper's parts share. */
#ifndef OMQ_PROXY_KEEPER_INTERNAL_H
#define OMQ_PROXY_KEEPER_INTERNAL_H

#include "access/rotation.h"
#include "base/deque.h"
#include "proxy/keeper/keeper.h"
#include "space/seal.h"

/* The ids of our own subscriptions and questions; the broker's are below. */
#define OMQ_KEEPER_FIRST_ID ((uint64_t)1 << 63)

/* A rotation record, and the place after which its generation is in force. */
struct omq_notice {
    uint32_t generation; /* 0 if there is none */
    struct omq_cursor at;
    omq_time time;  /* by the owner's clock */
    omq_time heard; /* by ours */
};

/* outgoing.c: what goes to the network. */
struct omq_outgoing {
    struct omq_deque own;   /* the keeper's submissions, not yet taken */
    struct omq_deque again; /* the apps', to be resealed */
    struct omq_deque sent;  /* the apps', kept until no rotation can have overtaken them */
    size_t committed;       /* how many of `sent` are */
    size_t own_bytes, sent_bytes;
    uint64_t serial, own_serial, committed_serial; /* the network's */
    uint64_t reported, dropped_serial;             /* the broker's */
    size_t urgent; /* how many of `own` must go before anything of the apps' */
    bool apps_turn;
    struct omq_submission *lent;
};

/* owner.c: the steps of announcing a generation. */
enum omq_phase {
    OMQ_PHASE_IDLE,
    OMQ_PHASE_CARRYING,  /* resealing the retained values, before anyone else has the keys */
    OMQ_PHASE_ANNOUNCED, /* the record is on its way */
    OMQ_PHASE_SWEEPING,  /* looking for values that changed in between */
    OMQ_PHASE_CHECKING,  /* and whether anyone has written those topics since */
    OMQ_PHASE_CLEARING,  /* the last corrections and erasures are on their way */
};

struct omq_owner {
    enum omq_phase phase;
    uint32_t target;
    uint64_t question;
    struct omq_carried *carried;
    struct omq_buf erasures; /* submissions, each as bytes16 */
    uint64_t due;            /* the second in which a grant's expiry calls for a rotation */
    omq_time not_before;
};

struct omq_keeper {
    struct omq_space *space; /* `reading` is the generation in force */
    char *name;
    struct omq_keyring keyring;
    struct omq_keeper_host host;
    struct omq_network_listener broker;
    struct omq_network network;
    struct omq_rng rng;
    uint64_t last_id;
    size_t subscriptions, questions; /* the broker's */
    struct omq_cursor cursor, first_cursor;

    uint64_t sync_question; /* for the retained record; 0 once answered */
    uint64_t look_question; /* the same, again and again in tree mode */
    omq_time next_look;
    uint8_t looked_at[OMQ_ID_LEN];
    uint32_t latest;           /* the newest generation that a record has announced */
    struct omq_notice ahead;   /* a retained record that the cursor has yet to reach */
    struct omq_notice waiting; /* a record whose keys we lack; the broker's cursor stands still */
    struct omq_buf ahead_record;
    struct omq_standing standing;

    uint64_t answer_subscription; /* 0 unless we are asking */
    uint8_t nonce[OMQ_NONCE_LEN];
    unsigned asks;
    omq_time next_ask;
    struct omq_diag refusal;

    struct omq_outgoing outgoing;
    struct omq_owner owner;
};

/* keeper.c */
void omq_keeper_begin(struct omq_keeper *k);
/* Tells the space which generation is in force, and which were before it. */
void omq_keeper_apply_eras(struct omq_keeper *k);
/* The start of a second, or OMQ_NEVER if that is too far off. */
omq_time omq_keeper_instant(uint64_t second);
omq_time omq_keeper_now(const struct omq_keeper *k);
bool omq_keeper_is_tree(const struct omq_keeper *k);
/* A record has announced a generation that is not yet in force here. */
bool omq_keeper_is_behind(const struct omq_keeper *k);
void omq_keeper_store(struct omq_keeper *k);
/* Each returns the id. */
uint64_t omq_keeper_subscribe(struct omq_keeper *k, struct omq_bytes topic, omq_time since);
uint64_t omq_keeper_ask_retained(struct omq_keeper *k, uint32_t generation, const char *filter);
/* Does whatever has become due, and asks to be woken for the rest. */
void omq_keeper_review(struct omq_keeper *k);

/* follow.c: every member's side of a rotation. */
void omq_follow_sync(struct omq_keeper *k);
void omq_follow_record(struct omq_keeper *k, const struct omq_message *record,
                       struct omq_cursor at);
void omq_follow_retained(struct omq_keeper *k, const struct omq_message *record, uint64_t position);
void omq_follow_answer(struct omq_keeper *k, const struct omq_message *answer);
omq_time omq_follow_review(struct omq_keeper *k);

/* outgoing.c */
bool omq_outgoing_next(struct omq_keeper *k, uint64_t *serial, struct omq_bytes *submission);
void omq_outgoing_committed(struct omq_keeper *k, uint64_t serial, struct omq_cursor by);
/* Lets go of what is safely in the log. */
void omq_outgoing_retire(struct omq_keeper *k);
/* Sends again whatever a record of this time may have overtaken. */
void omq_outgoing_rewind(struct omq_keeper *k, omq_time record_time);
/* Queue a submission of the keeper's own; the second seals a message under generation 0. */
void omq_outgoing_push(struct omq_keeper *k, struct omq_bytes submission);
void omq_outgoing_publish(struct omq_keeper *k, struct omq_message message);
/* The network has all of the keeper's own. */
bool omq_outgoing_is_drained(const struct omq_keeper *k);
void omq_outgoing_free(struct omq_outgoing *o);

/* owner.c */
void omq_owner_ask(struct omq_keeper *k, const struct omq_message *ask);
void omq_owner_announce(struct omq_keeper *k, uint32_t generation);
void omq_owner_synced(struct omq_keeper *k);
void omq_owner_note_expiries(struct omq_keeper *k);
omq_time omq_owner_review(struct omq_keeper *k);

/* carry.c: the owner moves retained values to a new generation. */
void omq_carry_begin(struct omq_keeper *k, enum omq_phase phase);
void omq_carry_value(struct omq_keeper *k, uint64_t position, const struct omq_event *event);
void omq_carry_answered(struct omq_keeper *k);
/* This gateway's apps are writing a slot, so no older value may follow. */
void omq_carry_touch(struct omq_keeper *k, const struct omq_event *event);
void omq_carry_free(struct omq_owner *owner);

#endif
