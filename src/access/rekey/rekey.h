/* rekey.h - carries a space through changes of its keys. docs/access.md has the protocol.
 *
 * The rekeyer listens to the network, and passes on to the broker what is under the keys in force.
 * It follows rotation records, obtains keys, shuts out old generations and has the
 * outbox resealed. On the owner's gateway it also announces keys, hands them out and moves the
 * retained values. It does no I/O, and sends only through the network's ordinary slots.
 *
 * Nothing that it holds in memory is needed after a crash. Each step follows from the keyring, the
 * outbox and what the network holds, and may be taken twice. */
#ifndef OMQ_ACCESS_REKEY_REKEY_H
#define OMQ_ACCESS_REKEY_REKEY_H

#include "access/rekey/keyring.h"
#include "event/outbox.h"

struct omq_rekey_host {
    void *ctx;
    omq_time (*utc)(void *ctx);     /* only for certificates, and for what events say */
    omq_time (*elapsed)(void *ctx); /* a clock that never steps, for every wait */
    /* Asks for one call of omq_rekey_work, by `elapsed`, in place of any earlier request. */
    void (*wake_at)(void *ctx, omq_time deadline);
    /* Stores the keyring and the space's keys before it returns. */
    void (*store)(void *ctx, const struct omq_keyring *keyring);
    /* The broker must make its queries again. */
    void (*requery)(void *ctx, omq_time since);
    /* Adds a generation to the owner's space and stores it. False if that must wait. */
    bool (*rotate)(void *ctx);
    /* Does omq_replica_merge to the owner's stored space, and to the one in use. OMQ_ERR_FULL if
     * that must wait. */
    enum omq_err (*merge)(void *ctx, struct omq_bytes parts, struct omq_diag *diag);
    /* A mark on disk, which commands set and clear too: the owner's ledger may be out of date. */
    bool (*is_restored)(void *ctx);
    void (*set_restored)(void *ctx, bool restored);
};

struct omq_rekey_config {
    struct omq_space *space; /* borrowed, and changed in place; it has a `control` generation */
    const char *name;        /* the space's alias, for the log */
    struct omq_keyring keyring;
    struct omq_rekey_host host;
    struct omq_network_listener broker;
    struct omq_outbox *outbox; /* borrowed */
    struct omq_cursor cursor;  /* the broker's */
    bool resumes; /* the broker has stored subscriptions, even if it has no cursor yet */
    struct omq_rng rng;
};

struct omq_rekey;

/* To start: make the rekeyer, make the network with its listener, and call omq_rekey_start before
 * the broker starts. */
struct omq_rekey *omq_rekey_new(const struct omq_rekey_config *config);
struct omq_network_listener omq_rekey_listener(struct omq_rekey *k);
void omq_rekey_start(struct omq_rekey *k, struct omq_network network);
void omq_rekey_free(struct omq_rekey *k); /* never calls the network; accepts NULL */

/* Call after the space was given new keys or certificates from outside. */
void omq_rekey_refresh(struct omq_rekey *k);
void omq_rekey_work(struct omq_rekey *k);

const struct omq_keyring *omq_rekey_keyring(const struct omq_rekey *k);
/* True while a rotation may have overtaken an event that the network has, so that a stop could put
 * it off until the next start. Never in tree mode, where the doubt lasts too long to wait for. */
bool omq_rekey_is_in_doubt(const struct omq_rekey *k);
/* Words what keeps this member from reading or publishing. False if there is nothing. */
bool omq_rekey_problem(const struct omq_rekey *k, struct omq_diag *out);

#endif
