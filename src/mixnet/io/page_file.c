#include "mixnet/io/page_file.h"

#include "base/log.h"
#include "base/reader.h"
#include "base/writer.h"
#include "crypto/cipher.h"
#include "mixnet/io/page_overlay.h"

/* So many items are checked on opening, which is all of a small file. */
#define CHECKED_ITEMS 8192

/* With rowids, a 4 KiB leaf holds two items of 2,000 bytes. Without, each would spill into an
 * overflow page of its own. SQLite does not notice damage inside a value, so that has a checksum.
 */
static const char *const steps[] = {
    "CREATE TABLE items (tbl INTEGER NOT NULL, key INTEGER NOT NULL, checksum INTEGER NOT NULL,"
    " value BLOB NOT NULL, UNIQUE (tbl, key))",
    NULL};
static const struct omq_db_schema schema = {"page store", 0x6f6d7170 /* "omqp" */, steps};

#define SELECT "SELECT tbl, key, checksum, value FROM items "
enum column { TABLE, KEY, CHECKSUM, VALUE };

struct page_file {
    char *path;
    struct omq_writer *writer;
    struct omq_db *reader;
    struct omq_page_overlay overlay;
    struct omq_waker durable;
    struct omq_buf found;
    bool failed;
    struct omq_diag why;
};

static uint32_t checksum(uint64_t table, uint64_t key, struct omq_bytes value) {
    uint8_t hash[OMQ_HASH_LEN];
    omq_sha256(hash, value);
    return (uint32_t)(omq_load_u64(hash) + (table << 24) + key);
}

static void fail(struct page_file *f) {
    omq_diag_hint(&f->why, "the file has been removed, and its contents will be fetched or made "
                           "again; restart this program if that does not begin");
    omq_log_diag(OMQ_LOG_ERROR, &f->why);
    omq_db_remove(f->path);
    omq_page_overlay_free(&f->overlay);
    f->failed = true;
    omq_wake(f->durable);
}

/* The writer has no callback for a commit that fails, so each call asks. */
static bool is_usable(struct page_file *f) {
    if (!f->failed && omq_writer_error(f->writer) == OMQ_ERR_MALFORMED) {
        f->why = *omq_writer_trouble(f->writer);
        fail(f);
    }
    return !f->failed;
}

struct reading {
    void (*show)(void *arg, uint64_t key, struct omq_bytes value); /* may be NULL */
    void *arg;
    bool damaged;
};

static bool on_row(void *ctx, const struct omq_db_row *row) {
    struct reading *r = ctx;
    uint64_t key = omq_db_int(row, KEY);
    struct omq_bytes value = omq_db_blob(row, VALUE);
    r->damaged = omq_db_int(row, CHECKSUM) != checksum(omq_db_int(row, TABLE), key, value);
    if (!r->damaged && r->show)
        r->show(r->arg, key, value);
    return !r->damaged;
}

static enum omq_err read_rows(struct page_file *f, const char *sql, const struct omq_db_value *args,
                              struct reading reading) {
    enum omq_err err = omq_db_run(f->reader, sql, args, on_row, &reading, &f->why);
    if (reading.damaged)
        return OMQ_FAIL(&f->why, OMQ_ERR_MALFORMED, "",
                        "an item of the page store in %s is damaged", f->path);
    return err;
}

static void keep(void *arg, uint64_t key, struct omq_bytes value) {
    (void)key;
    omq_buf_put(arg, value.data, value.len);
}

static struct omq_bytes get(void *ctx, uint64_t table, uint64_t key) {
    struct page_file *f = ctx;
    struct omq_bytes value;
    if (omq_page_overlay_get(&f->overlay, table, key, &value) && is_usable(f))
        return value;
    f->found.len = 0;
    if (is_usable(f) && read_rows(f, SELECT "WHERE tbl = ? AND key = ?",
                                  OMQ_DB_ARGS(OMQ_DB_INT(table), OMQ_DB_INT(key)),
                                  (struct reading){keep, &f->found}) != OMQ_OK)
        fail(f);
    return omq_buf_view(&f->found);
}

/* Merges the overlay with the file's rows. */
struct merge {
    const struct omq_page_overlay *overlay;
    uint64_t table;
    uint64_t key;           /* of the overlay's next value */
    struct omq_bytes value; /* empty after the last */
    struct reading to;
};

static void show_overlay_before(struct merge *m, uint64_t key) {
    while (m->value.len > 0 && m->key < key) {
        m->to.show(m->to.arg, m->key++, m->value);
        m->value = omq_page_overlay_next(m->overlay, m->table, &m->key);
    }
}

static void show_merged(void *arg, uint64_t key, struct omq_bytes value) {
    struct merge *m = arg;
    struct omq_bytes newer;
    show_overlay_before(m, key);
    if (!omq_page_overlay_get(m->overlay, m->table, key, &newer))
        m->to.show(m->to.arg, key, value);
}

static void each(void *ctx, uint64_t table,
                 void (*show)(void *arg, uint64_t key, struct omq_bytes value), void *arg) {
    struct page_file *f = ctx;
    struct merge m = {&f->overlay, table, .to = {show, arg}};
    if (!is_usable(f))
        return;
    m.value = omq_page_overlay_next(&f->overlay, table, &m.key);
    if (read_rows(f, SELECT "WHERE tbl = ? ORDER BY key", OMQ_DB_ARGS(OMQ_DB_INT(table)),
                  (struct reading){show_merged, &m}) == OMQ_OK)
        show_overlay_before(&m, UINT64_MAX);
    else
        fail(f);
}

static bool takes_writes(struct page_file *f) {
    if (is_usable(f) && omq_writer_backlog(f->writer) >= OMQ_PAGE_FILE_MAX_BACKLOG) {
        omq_diag_cause(&f->why,
                       "%zu MiB wait to be written to the page store in %s, whose disk is full or "
                       "too slow",
                       OMQ_PAGE_FILE_MAX_BACKLOG / OMQ_MIB, f->path);
        fail(f);
    }
    return !f->failed;
}

/* An update keeps the row in its place, where a replacement would leave a hole. */
static void put(void *ctx, uint64_t table, uint64_t key, struct omq_bytes value) {
    struct page_file *f = ctx;
    OMQ_ASSERT(key < OMQ_STORE_END && value.len > 0);
    if (!takes_writes(f))
        return;
    uint64_t ticket =
        omq_writer_put(f->writer,
                       "INSERT INTO items VALUES (?1, ?2, ?3, ?4)"
                       " ON CONFLICT (tbl, key) DO UPDATE SET checksum = ?3, value = ?4",
                       OMQ_DB_ARGS(OMQ_DB_INT(table), OMQ_DB_INT(key),
                                   OMQ_DB_INT(checksum(table, key, value)), OMQ_DB_BLOB(value)));
    omq_page_overlay_write(&f->overlay, ticket, table, key, key + 1, value);
}

static void erase(void *ctx, uint64_t table, uint64_t from, uint64_t to) {
    struct page_file *f = ctx;
    to = OMQ_MIN(to, OMQ_STORE_END);
    if (from >= to || !takes_writes(f))
        return;
    uint64_t ticket =
        omq_writer_put(f->writer, "DELETE FROM items WHERE tbl = ? AND key >= ? AND key < ?",
                       OMQ_DB_ARGS(OMQ_DB_INT(table), OMQ_DB_INT(from), OMQ_DB_INT(to)));
    omq_page_overlay_write(&f->overlay, ticket, table, from, to, (struct omq_bytes){0});
}

static size_t backlog(void *ctx) {
    struct page_file *f = ctx;
    return is_usable(f) ? omq_writer_backlog(f->writer) : OMQ_PAGE_FILE_MAX_BACKLOG;
}

static void on_committed(void *ctx, uint64_t ticket) {
    struct page_file *f = ctx;
    omq_page_overlay_forget(&f->overlay, ticket);
    omq_wake(f->durable);
}

static enum omq_err open_reader(struct page_file *f) {
    enum omq_err err = omq_db_open(&f->reader, f->path, &schema, &f->why);
    return err != OMQ_OK ? err
                         : read_rows(f, SELECT "ORDER BY tbl, key LIMIT ?",
                                     OMQ_DB_ARGS(OMQ_DB_INT(CHECKED_ITEMS)), (struct reading){0});
}

enum omq_err omq_page_file_open(struct omq_page_store *out, struct event_base *base,
                                const char *path, struct omq_waker durable, struct omq_diag *diag) {
    struct page_file *f = omq_alloc(1, sizeof *f);
    struct omq_page_store store = {f, get, put, erase, each, backlog};
    *f = (struct page_file){.path = omq_strdup(path), .durable = durable};
    enum omq_err err = open_reader(f);
    if (err == OMQ_ERR_MALFORMED) {
        omq_log(OMQ_LOG_WARN, "%s. Starting with an empty one, which fills again by itself",
                f->why.cause);
        omq_db_close(f->reader);
        f->reader = NULL;
        omq_db_remove(path);
        err = open_reader(f);
    }
    if (err == OMQ_OK)
        err = omq_writer_open(&f->writer, base, path, &schema, on_committed, f, &f->why);
    if (err == OMQ_OK) {
        *out = store;
        return OMQ_OK;
    }
    err = OMQ_FAIL(diag, err, f->why.hint, "%s", f->why.cause);
    omq_page_file_close(store);
    return err;
}

void omq_page_file_close(struct omq_page_store store) {
    struct page_file *f = store.ctx;
    if (!f)
        return;
    omq_db_close(f->reader);
    omq_writer_close(f->writer);
    omq_page_overlay_free(&f->overlay);
    omq_buf_free(&f->found);
    free(f->path);
    free(f);
}

const struct omq_diag *omq_page_file_trouble(struct omq_page_store store) {
    struct page_file *f = store.ctx;
    return is_usable(f) ? omq_writer_trouble(f->writer) : &f->why;
}

bool omq_page_file_has_failed(struct omq_page_store store) {
    return !is_usable(store.ctx);
}
