/* internal.h - what the rekeyer's parts share. Waits are by the host's `elapsed` clock. */
#ifndef OMQ_ACCESS_REKEY_INTERNAL_H
#define OMQ_ACCESS_REKEY_INTERNAL_H

#include "access/rekey/rekey.h"
#include "access/replica.h"
#include "access/rotation.h"
#include "base/deque.h"
#include "space/seal.h"

/* Of asks, answers or moves that wait in memory. What does not fit is asked for again. */
#define OMQ_REKEY_MAX_QUEUED (16 * OMQ_MIB)

/* A rotation record, and the place after which its generation is in force. */
struct omq_notice {
    uint32_t generation; /* 0 if there is none */
    uint32_t previous;   /* the generation that ends exactly here, or 0 */
    struct omq_cursor at;
    omq_time time; /* by the owner's clock */
    omq_time heard;
};

/* owner.c */
struct omq_owner {
    struct omq_replica_head ledger; /* its sum */
    uint64_t removals;              /* the digest of those in it */
    uint32_t told;                  /* the generation announced since the network was last asked */
    uint64_t last_second;           /* the latest time on a retained event of generation 0 */
    struct omq_deque asks;          /* of struct omq_buf, which wait for the ledger to be known */
    size_t ask_bytes;
    uint64_t due; /* the second in which a grant's expiry calls for a rotation */
    omq_time not_before, frozen_until, synced_at;
};

/* recovery.c */
struct omq_recovery {
    enum {
        OMQ_RECOVERY_DONE,
        OMQ_RECOVERY_CHECKING, /* whether the replica is as this gateway left it */
        OMQ_RECOVERY_FETCHING,
        OMQ_RECOVERY_MERGING,
        OMQ_RECOVERY_FAILED, /* until the next try, or until the user overrules it */
    } state;
    uint64_t lookup;
    bool has_head;
    struct omq_replica_head head; /* the network's; zeros without one */
    struct omq_buf parts;
    unsigned failures;
    omq_time retry_at;
    struct omq_diag why;
};

/* move.c */
struct omq_mover {
    uint32_t target, source; /* generations; `target` is 0 while there is nothing to move */
    uint32_t told;           /* the generation last said to hold all values */
    uint64_t lookup;
    struct omq_examined *examined; /* the values of the source that this round has dealt with */
    size_t found, left_over;       /* in this answer: new values, and those that a move left */
    unsigned failures;
    omq_time not_before, began, clear_at;
};

struct omq_rekey {
    struct omq_space *space; /* `reading` is the generation in force */
    char *name;
    struct omq_keyring keyring;
    struct omq_rekey_host host;
    struct omq_network_listener broker;
    struct omq_outbox *outbox;
    struct omq_network network;
    struct omq_rng rng;
    uint64_t last_id;
    struct omq_cursor cursor, first_cursor, broker_cursor;

    uint64_t sync_lookup; /* for the retained record; 0 once answered */
    uint64_t look_lookup; /* the same, again and again in tree mode */
    omq_time next_look;
    uint8_t looked_at[2][OMQ_ID_LEN]; /* the events of its last answer */
    uint32_t latest;                  /* the newest generation that a record has announced */
    struct omq_notice ahead;          /* a retained record that the cursor has yet to reach */
    struct omq_notice waiting;        /* a record whose keys we lack */
    struct omq_buf ahead_record;
    struct omq_standing standing;
    uint64_t standing_second; /* at which that was found */
    omq_time lapsed_at;

    uint64_t answer_subscription; /* 0 unless we are asking */
    uint8_t nonce[OMQ_NONCE_LEN];
    unsigned asks;
    omq_time next_ask;
    struct omq_diag refusal;

    struct omq_deque receipts; /* tree mode: how far the outbox had got at what time */
    size_t dropped;            /* by the resealing under way */
    bool resealed; /* the outbox holds nothing of a past generation that may have to go again */
    struct omq_owner owner;
    struct omq_recovery recovery;
    struct omq_mover mover;
};

/* rekey.c */
/* Tells the space which generation is in force, and which were before it. */
void omq_rekey_apply_periods(struct omq_rekey *k);
/* While a member lacks keys or rights, the broker's cursor stands still, so that it loses nothing
 * if they come. A wrong clock can make a grant seem to have lapsed. */
bool omq_rekey_is_held(const struct omq_rekey *k);
uint64_t omq_rekey_second(const struct omq_rekey *k); /* UTC */
omq_time omq_rekey_now(const struct omq_rekey *k);
bool omq_rekey_is_tree(const struct omq_rekey *k);
/* A record has announced a generation that is not yet in force here. */
bool omq_rekey_is_behind(const struct omq_rekey *k);
void omq_rekey_store(struct omq_rekey *k);
/* Has the broker read again from a place, with the keys that it has now. Tree mode can reach back
 * only a minute, so apps are told of a gap if they have had nothing since before then. */
void omq_rekey_reread(struct omq_rekey *k, struct omq_cursor from, omq_time stopped_at);
/* The token by which a network knows a topic of generation 0. */
uint64_t omq_rekey_token(const struct omq_rekey *k, struct omq_bytes topic);
/* Each returns the id. */
uint64_t omq_rekey_subscribe(struct omq_rekey *k, struct omq_bytes topic, omq_time since);
uint64_t omq_rekey_ask_retained(struct omq_rekey *k, uint32_t generation, const char *filter);
/* Ends a lookup, if it is open, and sets its id to 0. */
void omq_rekey_forget(struct omq_rekey *k, uint64_t *lookup);
/* Does whatever has become due, and asks to be woken for the rest. */
void omq_rekey_review(struct omq_rekey *k);

/* incoming.c */
/* True if the log has a record that ended the generation before this position. */
bool omq_rekey_is_late(const struct omq_rekey *k, uint32_t generation, uint64_t position);

/* follow.c: every member's side of a rotation. */
void omq_follow_sync(struct omq_rekey *k);
void omq_follow_record(struct omq_rekey *k, const struct omq_message *record, struct omq_cursor at);
void omq_follow_retained(struct omq_rekey *k, const struct omq_message *record, uint64_t position);
void omq_follow_moved(struct omq_rekey *k, const struct omq_message *moved);
void omq_follow_answer(struct omq_rekey *k, const struct omq_message *answer);
omq_time omq_follow_review(struct omq_rekey *k);

/* outgoing.c */
/* As in struct omq_outbox_rekeyer. */
bool omq_outgoing_may_send(void *rekey);
bool omq_outgoing_reseal(void *rekey, struct omq_buf *out, const struct omq_outbox_entry *entry);
/* Confirms the events that no rotation can have overtaken. */
void omq_outgoing_confirm(struct omq_rekey *k);
/* The cursor has come to a record. */
void omq_outgoing_meet_record(struct omq_rekey *k, uint32_t generation);
/* A new generation is in force: what it may have overtaken goes again. */
void omq_outgoing_rotate(struct omq_rekey *k);
/* Call with each rotation record that the network gives. */
void omq_outgoing_note_record(struct omq_rekey *k, const struct omq_event *record,
                              uint64_t position);
omq_time omq_outgoing_review(struct omq_rekey *k);
/* Seals a message under generation 0, and queues it. */
void omq_outgoing_publish(struct omq_rekey *k, struct omq_message message);

/* owner.c */
/* Call at the start, and after any change to the ledger or the generations held. */
void omq_owner_take_stock(struct omq_rekey *k);
/* True from a command that calls for new keys until their record is made. */
bool omq_owner_must_rotate(const struct omq_rekey *k);
void omq_owner_ask(struct omq_rekey *k, const struct omq_message *ask);
void omq_owner_free(struct omq_owner *owner);
void omq_owner_remember_expiry(struct omq_rekey *k, uint64_t expiry);
/* Call before the generation of a record is added to the space. */
void omq_owner_note_record(struct omq_rekey *k, uint32_t generation);
omq_time omq_owner_review(struct omq_rekey *k);

/* recovery.c: the owner of a guarded space keeps its ledger on the network, and gets it back. */
void omq_recovery_begin(struct omq_rekey *k);
void omq_recovery_value(struct omq_rekey *k, const struct omq_message *value);
void omq_recovery_answered(struct omq_rekey *k);
omq_time omq_recovery_review(struct omq_rekey *k);
/* Brings the replica up to date, for a generation that is or is about to be announced. */
void omq_recovery_publish(struct omq_rekey *k, uint32_t generation);

/* move.c: the owner moves retained values to the generation in force. */
void omq_mover_value(struct omq_rekey *k, uint64_t position, const struct omq_event *value);
void omq_mover_answered(struct omq_rekey *k);
omq_time omq_mover_review(struct omq_rekey *k);
/* The next review starts from the newest past generation again. */
void omq_mover_stop(struct omq_rekey *k);
void omq_mover_free(struct omq_mover *mover);

#endif
