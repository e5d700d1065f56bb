/* log_view.h - what a gateway knows of the log's history, and the id under which the broker sees
 * it.
 *
 * The broker takes positions under one id to be comparable for ever. A log that is put back from a
 * copy keeps its id and uses positions again, so the broker is then given a new, random `alias`.
 * All of this is worked out from replies; no request tells of it.
 *
 *   saved = version:u8 (1) | alias:u64 | forked_from:u64 | fork:u64 | known | former
 *   known, former = log:u64 | head:u64 | lineage */
#pragma once

#include "base/rng.h"
#include "event/network.h"
#include "mixnet/packet/lineage.h"
#include "mixnet/packet/request.h"

struct omq_log_view {
    uint64_t alias;
    /* The history under this alias is that of `forked_from` through the position `fork`. */
    uint64_t forked_from, fork;
    /* The log that was replaced is remembered too, in case a copy of it is put back after all. */
    struct omq_log_history {
        uint64_t log;
        uint64_t head; /* the highest position seen; of the former log, the cursor */
        struct omq_lineage lineage;
    } known, former;
};

/* Starts from what was saved, or from the broker's cursor alone if that is empty or damaged. */
void omq_log_view_load(struct omq_log_view *view, struct omq_bytes saved, struct omq_cursor cursor);
void omq_log_view_save(struct omq_buf *out, const struct omq_log_view *view);

/* Whether a reply's positions are of the known history. If so, its head is noted. */
bool omq_log_view_admit(struct omq_log_view *view, const struct omq_reply *reply);
/* Takes the history of a reply that was not admitted, and whose data is a lineage. The alias
 * changes unless that history goes on from the known one. False, changing nothing, if it is
 * malformed. */
bool omq_log_view_learn(struct omq_log_view *view, const struct omq_reply *reply,
                        struct omq_cursor cursor, struct omq_rng rng);
/* Where a cursor under another alias goes on under this one. */
uint64_t omq_log_view_resume(const struct omq_log_view *view, struct omq_cursor cursor);
