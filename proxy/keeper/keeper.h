/* keeper.h - carries a space through changes of its keys. docs/access.md has the protocol.
 *
 * The keeper stands between a broker and its network, and is a network to the one and a listener
 * to the other. It follows rotation records, obtains keys, shuts out old generations and reseals
 * what this gateway published under them. On the owner's gateway it also announces and hands out
 * keys. It does no I/O, and sends only through the network's ordinary slots. */
#ifndef OMQ_PROXY_KEEPER_KEEPER_H
#define OMQ_PROXY_KEEPER_KEEPER_H

#include "core/network.h"
#include "proxy/keeper/keyring.h"

struct omq_keeper_host {
    void *ctx;
    omq_time (*now)(void *ctx);
    /* Asks for one call of omq_keeper_work, in place of any earlier request. */
    void (*wake_at)(void *ctx, omq_time deadline);
    /* Stores the keyring and the space's keys before it returns. */
    void (*store)(void *ctx, const struct omq_keyring *keyring);
    /* The broker must make its queries again. */
    void (*requery)(void *ctx, omq_time since);
    /* Adds a generation to the owner's space and stores it. False if that must wait. */
    bool (*rotate)(void *ctx);
};

struct omq_keeper_config {
    struct omq_space *space; /* borrowed, and changed in place; it has a `control` generation */
    const char *name;        /* the space's alias, for the log */
    struct omq_keyring keyring;
    struct omq_keeper_host host;
    struct omq_network_listener broker;
    struct omq_cursor cursor; /* the broker's */
    struct omq_rng rng;
};

struct omq_keeper;

/* To start: make the keeper, make the network with its listener, and give the broker the network
 * that omq_keeper_start returns. */
struct omq_keeper *omq_keeper_new(const struct omq_keeper_config *config);
struct omq_network_listener omq_keeper_listener(struct omq_keeper *k);
struct omq_network omq_keeper_start(struct omq_keeper *k, struct omq_network network);
void omq_keeper_free(struct omq_keeper *k); /* never calls the network; accepts NULL */

/* Call after the space was given new keys or certificates from outside. */
void omq_keeper_refresh(struct omq_keeper *k);
void omq_keeper_work(struct omq_keeper *k);

const struct omq_keyring *omq_keeper_keyring(const struct omq_keeper *k);
/* True while a rotation may have overtaken an event that the outbox has given up, so that a stop
 * could lose it. Never in tree mode, where the doubt lasts too long to wait for. */
bool omq_keeper_is_in_doubt(const struct omq_keeper *k);
/* Words what keeps this member from reading or publishing. False if there is nothing. */
bool omq_keeper_problem(const struct omq_keeper *k, struct omq_diag *out);

#endif
