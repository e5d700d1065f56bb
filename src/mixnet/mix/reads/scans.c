#include "mixnet/mix/reads/scans.h"

/* A scan reads the whole table, however few vectors it has. These take about 20 and 50 ms. */
#define SMALL_JOB ((size_t)256)
#define LARGE_JOB ((size_t)1024)

struct unit {
    struct omq_origin to;
    struct omq_read_unit unit;
    omq_time added;
    bool has_key;
    struct omq_read_key key;
    struct omq_read_state state;
    struct omq_page_table *tables[OMQ_UNIT_READS];
    struct omq_xor_scan scans[OMQ_UNIT_READS]; /* of those */
    uint8_t vectors[OMQ_UNIT_VECTORS_LEN];
    struct omq_buf frame; /* it ends with the pages */
};

#define COST (sizeof(struct unit) + OMQ_UNIT_PAGES_LEN)

struct omq_scan_job {
    const struct omq_suite *suite;
    size_t count;
    struct unit *units[];
};

/* The hash of the tables is this mix's own, so a read of planted rows gets a mask of its own. */
static struct omq_read_state state_of(struct omq_scans *s, const struct omq_page_view *view,
                                      struct omq_page_table *const *tables) {
    uint8_t input[sizeof s->state_of], *hashes = input + OMQ_BULLETIN_LEN;
    memcpy(input, view->bytes, OMQ_BULLETIN_LEN);
    for (size_t read = 0; read < OMQ_UNIT_READS; read++)
        omq_page_table_hash(hashes + read * OMQ_HASH_LEN, tables[read]);
    if (memcmp(input, s->state_of, sizeof input) != 0) {
        memcpy(s->state_of, input, sizeof input);
        omq_sha256(s->state.bulletin, OMQ_BYTES(input, OMQ_BULLETIN_LEN));
        omq_sha256(s->state.tables, OMQ_BYTES(hashes, OMQ_UNIT_READS * OMQ_HASH_LEN));
    }
    return s->state;
}

static void write_frame(struct unit *u, const struct omq_pending_scan *scan, uint64_t serial) {
    static const uint8_t zeros[OMQ_UNIT_PAGES_LEN];
    struct omq_bytes pages = scan->pages.len ? scan->pages : OMQ_BYTES(zeros, sizeof zeros);
    if (scan->share) {
        struct omq_order share = *scan->share;
        share.serial = serial;
        share.pages = pages;
        omq_order_write(&u->frame, &share);
    } else {
        struct omq_read_answer answer = {u->unit.round, u->unit.index, serial, .pages = pages};
        memcpy(answer.tables, u->state.tables, OMQ_HASH_LEN);
        omq_read_answer_write(&u->frame, &answer);
    }
}

static void free_unit(struct omq_scans *s, struct unit *u) {
    for (size_t read = 0; read < OMQ_UNIT_READS; read++)
        omq_page_table_release(u->tables[read]);
    omq_buf_free(&u->frame);
    omq_wipe_free(u, sizeof *u);
    s->output->stats.queued_bytes -= COST;
}

/* Workers that cannot keep up would otherwise answer ever older rounds, and their queue would leave
 * no room for packets. */
static void drop_stale(struct omq_scans *s, omq_time elapsed) {
    omq_time longest = OMQ_MAX(s->output->hop.params.lead, OMQ_SECOND);
    for (const struct unit *u;
         (u = omq_deque_at(&s->waiting, 0)) && elapsed > u->added + longest;) {
        free_unit(s, omq_deque_pop(&s->waiting));
        s->output->stats.reads_refused++;
    }
}

enum omq_err omq_scans_add(struct omq_scans *s, const struct omq_pending_scan *scan,
                           struct omq_page_copy *copy, const struct omq_page_view *view,
                           omq_time elapsed) {
    struct omq_page_range pages = {view->bulletin.first, view->bulletin.count};
    drop_stale(s, elapsed);
    if (!omq_mix_output_charge(s->output, COST))
        return OMQ_ERR_FULL;
    struct unit *u = omq_alloc(1, sizeof *u);
    u->to = scan->to;
    u->added = elapsed;
    u->unit = scan->unit;
    u->has_key = scan->key != NULL;
    if (scan->key)
        u->key = *scan->key;
    else
        memcpy(u->vectors, scan->vectors.data, sizeof u->vectors);
    for (size_t read = 0; read < OMQ_UNIT_READS; read++) {
        uint64_t table = omq_read_table(&s->output->hop.params, u->unit, read, pages);
        u->tables[read] =
            omq_page_table_hold(omq_stripes_get(&s->stripes, copy, view, table, elapsed));
        u->scans[read] = omq_page_table_scan(u->tables[read]);
    }
    u->state = state_of(s, view, u->tables);
    write_frame(u, scan, view->bulletin.serial);
    s->due = s->waiting.len ? omq_time_min(s->due, scan->due) : scan->due;
    omq_deque_push(&s->waiting, u);
    if (s->waiting.len >= LARGE_JOB)
        s->due = 0;
    return OMQ_OK;
}

omq_time omq_scans_deadline(const struct omq_scans *s) {
    return s->waiting.len ? s->due : OMQ_NEVER;
}

void omq_scans_clear(struct omq_scans *s) {
    while (s->waiting.len > 0)
        free_unit(s, omq_deque_pop(&s->waiting));
    omq_deque_free(&s->waiting);
    omq_stripes_expire(&s->stripes, OMQ_NEVER);
}

struct omq_scan_job *omq_scans_take(struct omq_scans *s, size_t idle, omq_time now) {
    if (idle == 0 || now < omq_scans_deadline(s))
        return NULL;
    size_t share = OMQ_MAX((s->waiting.len + idle - 1) / idle, SMALL_JOB);
    size_t count = OMQ_MIN(OMQ_MIN(share, LARGE_JOB), s->waiting.len);
    struct omq_scan_job *job = omq_alloc(1, sizeof *job + count * sizeof(struct unit *));
    job->suite = s->output->hop.suite;
    while (job->count < count)
        job->units[job->count++] = omq_deque_pop(&s->waiting);
    return job;
}

static uint8_t *pages_of(const struct unit *u) {
    return u->frame.data + u->frame.len - OMQ_UNIT_PAGES_LEN;
}

/* Does every read of the job that has this table, and strikes those off. */
static void scan_table(const struct omq_scan_job *job, struct omq_xor_scan scan) {
    const uint8_t *vectors[LARGE_JOB * OMQ_UNIT_READS];
    uint8_t *sums[LARGE_JOB * OMQ_UNIT_READS];
    for (size_t i = 0; i < job->count; i++) {
        struct unit *u = job->units[i];
        for (size_t read = 0; read < OMQ_UNIT_READS; read++) {
            if (u->scans[read].rows != scan.rows)
                continue;
            u->scans[read].rows = NULL;
            vectors[scan.count] = u->vectors + read * OMQ_VECTOR_LEN;
            sums[scan.count++] = pages_of(u) + read * OMQ_PAGE_LEN;
        }
    }
    scan.vectors = vectors;
    scan.sums = sums;
    job->suite->scan(&scan);
}

void omq_scan_job_run(struct omq_scan_job *job) {
    for (size_t i = 0; i < job->count; i++) {
        struct unit *u = job->units[i];
        if (u->has_key) {
            omq_read_xor_vectors(u->vectors, job->suite, &u->key, u->unit);
            omq_read_xor_mask(pages_of(u), job->suite, &u->key, u->unit, &u->state);
        }
    }
    for (size_t i = 0; i < job->count; i++)
        for (size_t read = 0; read < OMQ_UNIT_READS; read++)
            if (job->units[i]->scans[read].rows)
                scan_table(job, job->units[i]->scans[read]);
}

void omq_scans_finish(struct omq_scans *s, struct omq_scan_job *job) {
    for (size_t i = 0; i < job->count; i++) {
        omq_mix_output_push(s->output, &job->units[i]->to, OMQ_FRAME_ANSWER, &job->units[i]->frame);
        free_unit(s, job->units[i]);
    }
    s->output->stats.reads_answered += job->count * OMQ_UNIT_READS;
    free(job);
}
