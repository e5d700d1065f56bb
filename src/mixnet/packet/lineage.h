/* lineage.h - the recent terms of a log. A term starts whenever a matcher does, and has a random
 * id. So a log that is put back from an older copy goes on under terms of its own, and a gateway
 * can tell where that history parts from the one that it knows.
 *
 *   lineage = count:u8 | (id:u64 | start:u64) * count, oldest first */
#pragma once

#include "base/buf.h"
#include "base/reader.h"

#define OMQ_MAX_TERMS 30

struct omq_lineage {
    size_t count;
    struct omq_term {
        uint64_t id;
        uint64_t start; /* one more than the log's head when it began */
    } terms[OMQ_MAX_TERMS];
};

void omq_lineage_write(struct omq_buf *out, const struct omq_lineage *lineage);
/* Fails the reader if there are too many terms, or they are out of order. */
void omq_lineage_read(struct omq_reader *r, struct omq_lineage *out);
/* The index of a term, or the count if it is not there. */
size_t omq_lineage_find(const struct omq_lineage *lineage, uint64_t id);
