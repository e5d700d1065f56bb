#include "mixnet/matcher/store/sqlite.h"

#include <event2/event.h>

#include "base/deque.h"
#include "base/writer.h"
#include "crypto/random.h"

static const struct omq_db_schema schema = {
    .what = "event log",
    .application_id = 0x6f6d716c, /* "omql" */
    .steps = (const char *const[]){
        "CREATE TABLE meta (one INTEGER PRIMARY KEY CHECK (one = 1), id INTEGER NOT NULL,"
        "  trimmed INTEGER NOT NULL);"
        "CREATE TABLE log (position INTEGER PRIMARY KEY, time INTEGER NOT NULL,"
        "  space BLOB NOT NULL, event BLOB NOT NULL);"
        "CREATE TABLE retained (space BLOB NOT NULL, slot BLOB NOT NULL,"
        "  position INTEGER NOT NULL, time INTEGER NOT NULL, event BLOB NOT NULL,"
        "  UNIQUE (space, slot));"
        "CREATE INDEX removals ON retained (position) WHERE event = x'';",
        NULL,
    }};

/* A record on its way to the disk. */
struct pending {
    uint64_t ticket;
    struct omq_stored_record record;
    uint8_t event[];
};

struct store {
    struct omq_store_listener listener;
    struct omq_db *reader;
    struct event *replay, *failure;
    struct omq_diag unreadable; /* why a record could not be read again */
    bool replayed;
    struct omq_writer *writer;
    struct omq_deque pending;
    uint64_t log, trimmed;
    uint64_t head; /* the last position given out */
};

static enum omq_err damaged(struct omq_diag *diag) {
    return OMQ_FAIL(diag, OMQ_ERR_MALFORMED, "move it away to start with an empty log",
                    "%s has a damaged entry", OMQ_SQLITE_STORE_FILE);
}

static void append(void *ctx, const struct omq_stored_record *record) {
    struct store *s = ctx;
    struct pending *p = omq_alloc(1, sizeof *p + record->event.len);
    p->record = *record;
    p->record.position = ++s->head;
    if (record->event.len > 0)
        p->record.event.data = memcpy(p->event, record->event.data, record->event.len);
    p->ticket = omq_writer_put(s->writer, "INSERT OR REPLACE INTO log VALUES (?, ?, ?, ?)",
                               OMQ_DB_ARGS(OMQ_DB_INT(s->head), OMQ_DB_INT(record->time),
                                           OMQ_DB_BLOB(OMQ_BYTES(record->space, OMQ_ID_LEN)),
                                           OMQ_DB_BLOB(record->event)));
    omq_deque_push(&s->pending, p);
}

static bool note_row(void *ctx, const struct omq_db_row *row) {
    (void)row;
    *(bool *)ctx = true;
    return false;
}

/* The replay repeats each write that was erased later, and the writer would hold them all. */
static bool is_outranked(struct store *s, const struct omq_db_value *args) {
    bool found = false;
    return omq_db_run(s->reader,
                      "SELECT 1 FROM retained WHERE space = ? AND slot = ? AND position >= ?", args,
                      note_row, &found, NULL) == OMQ_OK &&
           found;
}

static void retain(void *ctx, const uint8_t slot[static OMQ_ID_LEN],
                   const struct omq_stored_record *record) {
    struct store *s = ctx;
    struct omq_db_value space = OMQ_DB_BLOB(OMQ_BYTES(record->space, OMQ_ID_LEN));
    struct omq_db_value name = OMQ_DB_BLOB(OMQ_BYTES(slot, OMQ_ID_LEN));
    if (!s->replayed && is_outranked(s, OMQ_DB_ARGS(space, name, OMQ_DB_INT(record->position))))
        return;
    /* A removal stays as an empty row while the log still holds a value that it must outrank. */
    omq_writer_put(s->writer,
                   "INSERT INTO retained VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (space, slot)"
                   " DO UPDATE SET position = ?3, time = ?4, event = ?5 WHERE position < ?3",
                   OMQ_DB_ARGS(space, name, OMQ_DB_INT(record->position), OMQ_DB_INT(record->time),
                               OMQ_DB_BLOB(record->event)));
}

static void trim(void *ctx, uint64_t through) {
    struct store *s = ctx;
    through = OMQ_MIN(through, s->head);
    if (through <= s->trimmed)
        return;
    s->trimmed = through;
    const struct omq_db_value *args = OMQ_DB_ARGS(OMQ_DB_INT(through));
    omq_writer_put(s->writer, "UPDATE meta SET trimmed = ?", args);
    omq_writer_put(s->writer, "DELETE FROM log WHERE position <= ?", args);
    omq_writer_put(s->writer, "DELETE FROM retained WHERE event = x'' AND position <= ?", args);
}

static bool copy_event(void *ctx, const struct omq_db_row *row) {
    omq_buf_put(ctx, omq_db_blob(row, 0).data, omq_db_blob(row, 0).len);
    return false;
}

static bool read_event(void *ctx, uint64_t position, struct omq_buf *event, uint64_t *gone) {
    struct store *s = ctx;
    size_t before = event->len;
    if (position <= s->trimmed) {
        *gone = s->trimmed;
        return false;
    }
    enum omq_err err =
        omq_db_run(s->reader, "SELECT event FROM log WHERE position = ?",
                   OMQ_DB_ARGS(OMQ_DB_INT(position)), copy_event, event, &s->unreadable);
    if (!err && event->len == before)
        err = damaged(&s->unreadable);
    if (err)
        event_active(s->failure, 0, 0);
    return !err;
}

static void on_failure(evutil_socket_t fd, short what, void *ctx) {
    (void)fd, (void)what;
    struct store *s = ctx;
    s->listener.failed(s->listener.ctx, &s->unreadable);
}

static void on_committed(void *ctx, uint64_t ticket) {
    struct store *s = ctx;
    bool any = false;
    for (struct pending *p; (p = omq_deque_at(&s->pending, 0)) && p->ticket <= ticket;) {
        omq_deque_pop(&s->pending);
        s->listener.follow(s->listener.ctx, &p->record);
        free(p);
        any = true;
    }
    if (any)
        s->listener.caught_up(s->listener.ctx);
}

struct replay {
    void (*report)(void *ctx, const struct omq_stored_record *record);
    void *ctx;
    bool damaged;
};

static bool replay_row(void *ctx, const struct omq_db_row *row) {
    struct replay *replay = ctx;
    struct omq_stored_record record = {omq_db_int(row, 0), omq_db_int(row, 1)};
    record.event = omq_db_blob(row, 3);
    replay->damaged = !omq_db_copy(row, 2, record.space, sizeof record.space);
    if (!replay->damaged)
        replay->report(replay->ctx, &record);
    return !replay->damaged;
}

static bool replay_rows(struct store *s, const char *sql,
                        void (*report)(void *ctx, const struct omq_stored_record *record),
                        struct omq_diag *diag) {
    struct replay replay = {report, s->listener.ctx};
    enum omq_err err = omq_db_run(s->reader, sql, NULL, replay_row, &replay, diag);
    if (replay.damaged)
        err = damaged(diag);
    return err == OMQ_OK;
}

static void on_replay(evutil_socket_t fd, short what, void *ctx) {
    (void)fd, (void)what;
    struct store *s = ctx;
    struct omq_diag diag = {0};
    uint64_t trimmed = s->trimmed;
    bool ok = replay_rows(s, "SELECT position, time, space, event FROM retained WHERE event != x''",
                          s->listener.restore, &diag) &&
              replay_rows(s, "SELECT position, time, space, event FROM log ORDER BY position",
                          s->listener.follow, &diag);
    s->replayed = true;
    if (!ok) {
        s->listener.failed(s->listener.ctx, &diag);
        return;
    }
    s->listener.ready(s->listener.ctx, s->log, trimmed);
    s->listener.caught_up(s->listener.ctx);
}

static bool read_meta(void *ctx, const struct omq_db_row *row) {
    struct store *s = ctx;
    s->log = omq_db_int(row, 0);
    s->trimmed = omq_db_int(row, 1);
    s->head = OMQ_MAX(s->trimmed, omq_db_int(row, 2));
    return false;
}

static enum omq_err load_meta(struct store *s, struct omq_diag *diag) {
    enum omq_err err =
        omq_db_run(s->reader, "SELECT id, trimmed, (SELECT max(position) FROM log) FROM meta", NULL,
                   read_meta, s, diag);
    if (err != OMQ_OK || s->log != 0)
        return err;
    s->log = 1 + omq_rng_below(omq_rng_system(), INT64_MAX);
    return omq_db_run(s->reader, "INSERT INTO meta VALUES (1, ?, 0)",
                      OMQ_DB_ARGS(OMQ_DB_INT(s->log)), NULL, NULL, diag);
}

static const struct omq_diag *trouble(void *ctx) {
    const struct store *s = ctx;
    return omq_writer_trouble(s->writer);
}

static void close_store(void *ctx) {
    struct store *s = ctx;
    if (s->replay)
        event_free(s->replay);
    if (s->failure)
        event_free(s->failure);
    omq_db_close(s->reader);
    omq_writer_close(s->writer);
    omq_deque_free_all(&s->pending);
    free(s);
}

enum omq_err omq_sqlite_store_open(struct omq_store_backend *out,
                                   const struct omq_store_options *options, struct omq_diag *diag) {
    struct store *s = omq_alloc(1, sizeof *s);
    s->listener = options->listener;
    char *path = omq_format("%s/%s", options->dir, OMQ_SQLITE_STORE_FILE);
    enum omq_err err = omq_db_open(&s->reader, path, &schema, diag);
    if (err == OMQ_OK)
        err = load_meta(s, diag);
    if (err == OMQ_OK)
        err = omq_writer_open(&s->writer, options->base, path, &schema, on_committed, s, diag);
    free(path);
    if (err != OMQ_OK) {
        close_store(s);
        return err;
    }
    s->replay = event_new(options->base, -1, 0, on_replay, s);
    s->failure = event_new(options->base, -1, 0, on_failure, s);
    OMQ_ASSERT(s->replay && s->failure);
    event_active(s->replay, 0, 0);
    *out = (struct omq_store_backend){
        .store = {.ctx = s, .append = append, .retain = retain, .trim = trim, .read = read_event},
        .trouble = trouble,
        .close = close_store};
    return OMQ_OK;
}
