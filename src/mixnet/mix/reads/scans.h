/* scans.h - the units whose rows a mix has yet to add, and the jobs in which worker threads do so.
 * Only omq_scan_job_run is for those threads. */
#pragma once

#include "mixnet/mix/held.h"
#include "mixnet/mix/reads/order.h"
#include "mixnet/pages/stripes.h"

struct omq_scans {
    struct omq_mix_output *output;
    struct omq_stripes stripes;
    struct omq_deque waiting;
    omq_time due; /* of the unit that is due first */
    /* The last state that was worked out, and from what. Most units share it. */
    struct omq_read_state state;
    uint8_t state_of[OMQ_BULLETIN_LEN + OMQ_UNIT_READS * OMQ_HASH_LEN];
};

struct omq_pending_scan {
    struct omq_origin to;
    struct omq_read_unit unit;
    /* Mixes 2 and 3 have a key, and send on a share. The entry has vectors, and sends an answer. */
    const struct omq_read_key *key;
    const struct omq_order *share;
    struct omq_bytes vectors, pages;
    omq_time due; /* it may wait for others until then; UTC */
};

/* Copies what it needs. OMQ_ERR_FULL if there is no room. `elapsed` never steps. */
enum omq_err omq_scans_add(struct omq_scans *s, const struct omq_pending_scan *scan,
                           struct omq_page_copy *copy, const struct omq_page_view *view,
                           omq_time elapsed);
/* When there is a job to take. */
omq_time omq_scans_deadline(const struct omq_scans *s);
/* Drops the units that are in no job, and the stripes. */
void omq_scans_clear(struct omq_scans *s);

struct omq_scan_job;

/* One worker's part of what is due, when so many are idle; or NULL. */
struct omq_scan_job *omq_scans_take(struct omq_scans *s, size_t idle, omq_time now);
void omq_scan_job_run(struct omq_scan_job *job);
/* Sends the job's frames, and frees it. */
void omq_scans_finish(struct omq_scans *s, struct omq_scan_job *job);
