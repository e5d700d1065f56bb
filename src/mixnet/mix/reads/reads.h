/* reads.h - a mix's side of private reads, under steady: its copy of the pages, which it takes from
 * the node after it and passes on, and its part in each read. docs/spec/reading.md has the rules.
 * `now` is UTC, and `elapsed` never steps. */
#pragma once

#include "mixnet/mix/packet_keys.h"
#include "mixnet/mix/reads/readers.h"
#include "mixnet/mix/reads/scans.h"
#include "mixnet/mix/replay.h"

struct omq_reads;

/* Borrows them all. */
struct omq_reads *omq_reads_new(struct omq_scans *scans, struct omq_page_store store,
                                struct omq_key_ring *ring, struct omq_replay_filter *replay);
void omq_reads_free(struct omq_reads *r); /* accepts NULL */
/* Drops the readers and the reads, and keeps the copy. */
void omq_reads_clear(struct omq_reads *r);
struct omq_page_copy *omq_reads_copy(const struct omq_reads *r);
struct omq_readers *omq_reads_readers(struct omq_reads *r);

/* Says whether the output's next node has a link. Call when that, or the node, may have changed. */
void omq_reads_set_linked(struct omq_reads *r, bool linked);
/* Takes a frame of reading, from a peer that is in the place which `from` says. */
enum omq_err omq_reads_take(struct omq_reads *r, const struct omq_origin *from,
                            enum omq_frame_type type, struct omq_bytes body, omq_time now,
                            omq_time elapsed);
/* Sends what is due. Returns the next deadline. */
omq_time omq_reads_work(struct omq_reads *r, omq_time now, omq_time elapsed);
