/* mirror.h - one matcher's place in the shared log: what it has read, and what it may trim.
 * Its calls wait for the cluster, and may be tried again after OMQ_ERR_IO. */
#pragma once

#include "base/deque.h"
#include "crypto/hash.h"
#include "mixnet/matcher/store/nats/cluster.h"

/* Set the first three members of a zeroed struct. */
struct omq_mirror {
    struct omq_cluster *cluster;
    void *ctx;
    /* Takes a retained value, or a batch of the log whose records follow `position`. */
    void (*emit)(void *ctx, bool retained, uint64_t position, struct omq_bytes batch);

    struct omq_nats_mark mark;
    uint64_t sequence, position;     /* the next message, and the last record before it */
    struct omq_deque starts;         /* the same pair for each message since the mark */
    struct omq_deque removals;       /* the same for each retained value that is a removal */
    uint64_t retained_through;       /* the highest position in the bucket, at start */
    uint8_t last_hash[OMQ_HASH_LEN]; /* of the message before `sequence`, if one was read */
    bool has_read;
    bool unchecked; /* that message is to be compared with the stream's before the next is taken */
};

/* Connects, starts a log if there is none, and emits everything stored. */
OMQ_MUST_USE enum omq_err omq_mirror_start(struct omq_mirror *m, struct omq_diag *diag);
OMQ_MUST_USE enum omq_err omq_mirror_append(struct omq_mirror *m, struct omq_bytes batch,
                                            struct omq_diag *diag);
/* Emits the next message, or gives OMQ_ERR_NOT_FOUND. */
OMQ_MUST_USE enum omq_err omq_mirror_read(struct omq_mirror *m, struct omq_diag *diag);
/* Fails for good if the next message was trimmed before this matcher read it. After it, the next
 * read fails for good if the stream has gone back, and has another message where it had read. */
OMQ_MUST_USE enum omq_err omq_mirror_check(struct omq_mirror *m, struct omq_diag *diag);
/* Appends again the message that holds a record, and sets `position` to that of the record before
 * the message. Gives OMQ_ERR_NOT_FOUND if it has been trimmed, through the `position` then set.
 * The record is one that has been emitted. */
OMQ_MUST_USE enum omq_err omq_mirror_reread(struct omq_mirror *m, uint64_t *position,
                                            struct omq_buf *batch, struct omq_diag *diag);
OMQ_MUST_USE enum omq_err omq_mirror_retain(struct omq_mirror *m,
                                            const uint8_t slot[static OMQ_ID_LEN],
                                            const struct omq_stored_record *record,
                                            struct omq_diag *diag);
OMQ_MUST_USE enum omq_err omq_mirror_trim(struct omq_mirror *m, uint64_t through,
                                          struct omq_diag *diag);
void omq_mirror_free(struct omq_mirror *m);
