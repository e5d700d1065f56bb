/* world_parts.h - what the files of the simulated world share. Nothing else includes it. */
#ifndef OMQ_LAB_SIM_WORLD_PARTS_H
#define OMQ_LAB_SIM_WORLD_PARTS_H

#include "base/deque.h"
#include "lab/sim/seeded.h"
#include "lab/sim/world.h"
#include "mixnet/mix/mix.h"

#define OMQ_WORLD_EPOCHS 4 /* whose keys exist at once: the last, this one and the next two */

/* What nodes and gateways have in common. */
struct omq_world_process {
    struct omq_world *world;
    struct omq_party party;
    struct omq_seeded seeded;
    struct omq_rng rng;
    uint64_t incarnation; /* grows when the packets on their way to it are lost */
    int64_t skew;         /* how far its wall clock is ahead */
    omq_time wake;        /* of its earliest timer on the event queue */
    void (*serve)(struct omq_world_process *process); /* polls its core, if that is running */
};

struct omq_world_node {
    struct omq_world_process process; /* first, so that one pointer serves for both */
    struct omq_hop_keys *ring;        /* NULL while stopped */
    struct omq_epochs epochs;         /* in the ring */
    struct omq_mix *mix;
    struct omq_matcher *matcher;
    struct {
        uint32_t epoch;
        void *memory;
    } filters[OMQ_WORLD_EPOCHS];
    struct omq_circuit *circuits; /* to each node */
};

struct omq_world_subscription {
    struct omq_buf query; /* empty once it has ended */
    omq_time since;
};

struct omq_world_gateway {
    struct omq_world_process process; /* likewise */
    struct omq_mix_client *client;    /* NULL while stopped */
    struct omq_world_node *entry;     /* the mix that it has, or is making, a link to */
    bool linked;
    struct omq_circuit up, down;
    /* What a gateway keeps on its disk. */
    uint8_t entry_id[OMQ_ID_LEN];
    struct omq_cursor cursor;
    struct omq_buf lineage;
    struct omq_outbox outbox;
    struct omq_deque subscriptions; /* by id, less one */
};

struct omq_world_store {
    uint64_t log, head, trimmed;
    struct omq_deque records;
    struct omq_world_record *retained;
};

struct omq_world {
    struct omq_world_config config;
    struct omq_event_queue event_queue;
    struct omq_seeded seeded;
    struct omq_rng rng;
    struct omq_directory directory;
    struct omq_world_node *nodes; /* mixes, then matchers, as in the directory */
    struct omq_world_gateway *gateways;
    struct omq_world_store store, backup;
};

/* world.c */
void omq_world_secret(const struct omq_world *w, size_t node, uint32_t epoch,
                      uint8_t secret[static OMQ_KEM_LEN]);
struct omq_world_node *omq_world_find_node(struct omq_world *w, const uint8_t *id);
/* The process's wall clock. */
omq_time omq_world_utc(const struct omq_world_process *process);
/* Its clock that never steps. */
omq_time omq_world_elapsed(void *process);
/* As omq_world_wake, for a deadline on that clock. */
void omq_world_wake_at_utc(struct omq_world_process *process, omq_time deadline);
/* Has the process served at `deadline`, at the latest. */
void omq_world_wake(struct omq_world_process *process, omq_time deadline);
void omq_world_send(struct omq_world_process *from, struct omq_world_process *to,
                    struct omq_circuit *circuit, bool reply, struct omq_bytes packet);

/* world_node.c */
void omq_world_node_start(struct omq_world_node *node);
void omq_world_node_stop(struct omq_world_node *node);
void omq_world_node_serve(struct omq_world_process *process);
/* `packet` is the transit's own, which may be changed. */
void omq_world_node_receive(struct omq_world_node *node, const struct omq_transit *transit,
                            uint8_t *packet);
void omq_world_node_free(struct omq_world_node *node);

/* world_gateway.c */
void omq_world_gateway_start(struct omq_world_gateway *g);
void omq_world_gateway_stop(struct omq_world_gateway *g);
void omq_world_gateway_serve(struct omq_world_process *process);
void omq_world_gateway_receive(struct omq_world_gateway *g, const struct omq_transit *transit);
/* The gateway to which `entry` delivers on a link, or NULL if that has closed. */
struct omq_world_gateway *omq_world_gateway_on(struct omq_world_node *entry, const uint8_t *link);
void omq_world_gateway_lose_link(struct omq_world_gateway *g);
void omq_world_gateway_free(struct omq_world_gateway *g);

/* world_store.c */
struct omq_store omq_world_store_for(struct omq_world_node *node);
void omq_world_store_replay(struct omq_world_node *node);
void omq_world_store_commit(struct omq_world *w, const struct omq_stored_record *entry);
void omq_world_store_clear(struct omq_world_store *store);

#endif
