/* Replays a SQLite log into NATS. The mark goes last, so until then no matcher sees a log. */
#include <event2/event.h>

#include "base/file.h"
#include "event/event.h"
#include "mixnet/matcher/store/nats/cluster.h"
#include "mixnet/matcher/store/nats/nats.h"
#include "mixnet/matcher/store/sqlite.h"

struct import {
    struct omq_cluster *cluster;
    struct omq_nats_mark mark;
    struct omq_buf batch;
    uint64_t events;
    enum omq_err err;
    struct omq_diag *diag;
};

static void on_restore(void *ctx, const struct omq_stored_record *record) {
    struct import *im = ctx;
    struct omq_buf value = {0};
    struct omq_event event;
    uint64_t sequence;
    if (im->err || omq_event_parse(&event, record->event) != OMQ_OK)
        return;
    omq_nats_batch_add(&value, record);
    im->err = omq_cluster_retain(im->cluster, record->space, event.slot, omq_buf_view(&value),
                                 &sequence, im->diag);
    omq_buf_free(&value);
}

static void flush(struct import *im) {
    if (!im->err && im->batch.len > 0)
        im->err = omq_cluster_append(im->cluster, omq_buf_view(&im->batch), 0, im->diag);
    im->batch.len = 0;
}

static void on_follow(void *ctx, const struct omq_stored_record *record) {
    struct import *im = ctx;
    omq_nats_batch_add(&im->batch, record);
    im->events += !omq_is_terms_space(record->space);
    if (im->batch.len >= OMQ_NATS_BATCH)
        flush(im);
}

static void on_ready(void *ctx, uint64_t log, uint64_t trimmed) {
    struct import *im = ctx;
    im->mark.log = log;
    im->mark.trimmed = im->mark.position = trimmed;
}

static void on_caught_up(void *ctx) {
    flush(ctx);
}

static void on_failed(void *ctx, const struct omq_diag *diag) {
    struct import *im = ctx;
    im->err = OMQ_FAIL(im->diag, OMQ_ERR_MALFORMED, diag->hint, "%s", diag->cause);
}

static enum omq_err copy(struct import *im, const char *dir) {
    struct omq_store_options options = {
        NULL,
        dir,
        event_base_new(),
        {im, on_restore, on_follow, on_ready, on_caught_up, on_failed}};
    struct omq_store_backend source;
    OMQ_ASSERT(options.base);
    im->err = omq_sqlite_store_open(&source, &options, im->diag);
    if (!im->err) {
        while (!im->err && im->mark.log == 0)
            event_base_loop(options.base, EVLOOP_ONCE);
        source.close(source.store.ctx);
    }
    event_base_free(options.base);
    return im->err;
}

/* Gives OMQ_ERR_NOT_FOUND if the cluster has no log, and OMQ_OK if it has the one being moved. */
static enum omq_err check_mark(struct import *im) {
    struct omq_nats_mark stored;
    enum omq_err err = omq_cluster_mark(im->cluster, &stored, im->diag);
    if (err || stored.log == im->mark.log)
        return err;
    return OMQ_FAIL(
        im->diag, OMQ_ERR_EXISTS,
        "move the log before any matcher uses NATS, or choose another matcher.nats_name",
        "the NATS cluster has a log already");
}

static enum omq_err move(struct import *im, const char *dir) {
    uint64_t first;
    enum omq_err err = omq_cluster_connect(im->cluster, im->diag);
    if (err || (err = check_mark(im)) != OMQ_ERR_NOT_FOUND)
        return err;
    err = omq_cluster_extent(im->cluster, &first, &im->mark.sequence, im->diag);
    if (!err)
        err = copy(im, dir);
    if (!err)
        err = omq_cluster_set_mark(im->cluster, &im->mark, im->diag);
    return err ? err : check_mark(im);
}

enum omq_err omq_nats_import(const struct omq_store_config *config, const char *dir,
                             uint64_t *events, struct omq_diag *diag) {
    struct import im = {.diag = diag};
    char *path = omq_format("%s/%s", dir, OMQ_SQLITE_STORE_FILE);
    enum omq_err err = omq_file_exists(path)
                           ? omq_cluster_new(&im.cluster, config, diag)
                           : OMQ_FAIL(diag, OMQ_ERR_NOT_FOUND, "give the matcher's --dir",
                                      "there is no log at %s", path);
    if (!err)
        err = move(&im, dir);
    *events = im.events;
    omq_cluster_free(im.cluster);
    omq_buf_free(&im.batch);
    free(path);
    return err;
}
