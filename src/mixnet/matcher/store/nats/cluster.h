/* cluster.h - the store's stream and bucket, through calls that wait for the cluster.
 * OMQ_ERR_IO means that a call may be tried again. One thread uses a cluster at a time. */
#pragma once

#include "mixnet/matcher/store/backend.h"
#include "mixnet/matcher/store/nats/format.h"

/* A batch is closed once it has this many bytes. One event may make it larger. */
#define OMQ_NATS_BATCH (256 * OMQ_KIB)

struct omq_cluster;

/* Checks the config and reads its files, but does not connect. */
OMQ_MUST_USE enum omq_err omq_cluster_new(struct omq_cluster **out,
                                          const struct omq_store_config *config,
                                          struct omq_diag *diag);
void omq_cluster_free(struct omq_cluster *c); /* accepts NULL */
/* Connects, and makes the stream and the bucket if they are missing. Later outages heal alone. */
OMQ_MUST_USE enum omq_err omq_cluster_connect(struct omq_cluster *c, struct omq_diag *diag);

/* After OMQ_ERR_IO the batch may be stored all the same; matchers drop the repeated events.
 * OMQ_ERR_EXPIRED if it lands before the sequence number `unread`: the stream has lost its end. */
OMQ_MUST_USE enum omq_err omq_cluster_append(struct omq_cluster *c, struct omq_bytes batch,
                                             uint64_t unread, struct omq_diag *diag);
/* Whether any matcher has announced a batch since the last call. Never waits. */
bool omq_cluster_has_news(struct omq_cluster *c);
/* The sequence numbers of the stream's first message, and of the one that will follow its last. */
OMQ_MUST_USE enum omq_err omq_cluster_extent(struct omq_cluster *c, uint64_t *first, uint64_t *end,
                                             struct omq_diag *diag);
/* Appends one message to `out`, or gives OMQ_ERR_NOT_FOUND. */
OMQ_MUST_USE enum omq_err omq_cluster_get(struct omq_cluster *c, uint64_t sequence,
                                          struct omq_buf *out, struct omq_diag *diag);

/* Each scan calls `each` for its messages in order, until that fails. */
typedef enum omq_err omq_cluster_each(void *ctx, uint64_t sequence, struct omq_bytes message,
                                      struct omq_diag *diag);
OMQ_MUST_USE enum omq_err omq_cluster_scan_log(struct omq_cluster *c, uint64_t from,
                                               omq_cluster_each *each, void *ctx,
                                               struct omq_diag *diag);
OMQ_MUST_USE enum omq_err omq_cluster_scan_retained(struct omq_cluster *c, omq_cluster_each *each,
                                                    void *ctx, struct omq_diag *diag);

/* Stores a slot's value, a batch of one entry, unless the slot has this position or a later one.
 * `*sequence` is the new value's, or 0. */
OMQ_MUST_USE enum omq_err omq_cluster_retain(struct omq_cluster *c,
                                             const uint8_t space[static OMQ_ID_LEN],
                                             const uint8_t slot[static OMQ_ID_LEN],
                                             struct omq_bytes value, uint64_t *sequence,
                                             struct omq_diag *diag);
/* Deletes one value, if it is still its slot's. */
OMQ_MUST_USE enum omq_err omq_cluster_unretain(struct omq_cluster *c, uint64_t sequence,
                                               struct omq_diag *diag);

/* OMQ_ERR_NOT_FOUND if there is no log yet. */
OMQ_MUST_USE enum omq_err omq_cluster_mark(struct omq_cluster *c, struct omq_nats_mark *out,
                                           struct omq_diag *diag);
/* Starts a log, or moves its mark forwards, and discards the messages before the mark. A mark that
 * is further on, or another log's, stays. */
OMQ_MUST_USE enum omq_err omq_cluster_set_mark(struct omq_cluster *c,
                                               const struct omq_nats_mark *mark,
                                               struct omq_diag *diag);
