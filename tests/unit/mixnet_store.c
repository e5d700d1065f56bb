/* What every store must do. A store joins with a set-up function and a CONTRACT line in main. */
#include <event2/event.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef OMQ_NATS
#include <nats/nats.h>
#endif

#include "base/file.h"
#include "mixnet/matcher/store/nats/format.h"
#include "mixnet/matcher/store/sqlite.h"
#include "tests/support/unit.h"

#define MAX_SEEN 512

struct seen {
    struct omq_stored_record records[MAX_SEEN];
    size_t len;
};

struct rig {
    void *dir;
    struct omq_store_config config;
    struct event_base *base;
    struct omq_store_backend backend;
    struct seen retained, followed;
    size_t caught_up; /* records followed when that was last said */
    uint64_t log, trimmed;
    bool failed, readable;
    pid_t server;
};

static void note(struct seen *seen, const struct omq_stored_record *record) {
    assert_true(seen->len < MAX_SEEN);
    seen->records[seen->len] = *record;
    seen->records[seen->len++].event.data = omq_dup(record->event.data, record->event.len);
}

static void forget(struct seen *seen) {
    while (seen->len > 0)
        free((void *)seen->records[--seen->len].event.data);
}

static void on_restore(void *ctx, const struct omq_stored_record *record) {
    struct rig *rig = ctx;
    assert_true(rig->log == 0 && rig->followed.len == 0);
    note(&rig->retained, record);
}

static void on_follow(void *ctx, const struct omq_stored_record *record) {
    struct seen *seen = &((struct rig *)ctx)->followed;
    assert_true(record->position > (seen->len ? seen->records[seen->len - 1].position : 0));
    note(seen, record);
}

static void on_ready(void *ctx, uint64_t log, uint64_t trimmed) {
    struct rig *rig = ctx;
    assert_true(rig->log == 0 && log != 0);
    rig->log = log;
    rig->trimmed = trimmed;
}

static void on_caught_up(void *ctx) {
    struct rig *rig = ctx;
    assert_true(rig->log != 0);
    rig->caught_up = rig->followed.len;
}

static void on_failed(void *ctx, const struct omq_diag *diag) {
    assert_true(diag->cause[0] && diag->hint[0]);
    ((struct rig *)ctx)->failed = true;
}

static void on_readable(void *ctx) {
    ((struct rig *)ctx)->readable = true;
}

static void start(struct rig *rig) {
    rig->base = event_base_new();
    struct omq_store_options options = {
        &rig->config,
        rig->dir,
        rig->base,
        {rig, on_restore, on_follow, on_ready, on_caught_up, on_failed, on_readable}};
    assert_ok(omq_store_open(&rig->backend, &options, NULL));
    assert_true(rig->log == 0 && rig->retained.len == 0 && rig->followed.len == 0);
    while (rig->log == 0 && !rig->failed)
        event_base_loop(rig->base, EVLOOP_ONCE);
}

static void stop(struct rig *rig) {
    rig->backend.close(rig->backend.store.ctx);
    event_base_free(rig->base);
    forget(&rig->retained);
    forget(&rig->followed);
    rig->log = rig->caught_up = 0;
}

static void restart(struct rig *rig) {
    stop(rig);
    start(rig);
}

static struct omq_stored_record record_of(uint8_t space, uint64_t position, const char *event) {
    return (struct omq_stored_record){
        position, 1700000000 * OMQ_SECOND + strlen(event), {space}, omq_bytes_of(event)};
}

/* Appends copies of an event, waits for them to come back, and returns the last position. */
static uint64_t append(struct rig *rig, const char *event, size_t copies) {
    size_t before = rig->followed.len;
    struct omq_stored_record record = record_of(1, 0, event);
    for (size_t i = 0; i < copies; i++)
        rig->backend.store.append(rig->backend.store.ctx, &record);
    assert_int_equal(rig->followed.len, before);
    while (rig->caught_up < before + copies)
        event_base_loop(rig->base, EVLOOP_ONCE);
    assert_int_equal(rig->followed.len, before + copies);
    return rig->followed.records[rig->followed.len - 1].position;
}

static void retain(struct rig *rig, uint8_t space, uint8_t slot, uint64_t at, const char *event) {
    struct omq_stored_record record = record_of(space, at, event);
    rig->backend.store.retain(rig->backend.store.ctx, (uint8_t[OMQ_ID_LEN]){slot}, &record);
}

static void trim(struct rig *rig, uint64_t through) {
    rig->backend.store.trim(rig->backend.store.ctx, through);
}

static bool has(const struct seen *seen, uint8_t space, uint64_t position, const char *event) {
    struct omq_stored_record want = record_of(space, position, event);
    for (const struct omq_stored_record *e = seen->records; e < seen->records + seen->len; e++)
        if (e->position == position && e->time == want.time &&
            memcmp(e->space, want.space, OMQ_ID_LEN) == 0 && omq_bytes_equal(e->event, want.event))
            return true;
    return false;
}

static void records_come_back_in_order_and_stay(void **state) {
    struct rig *rig = *state;
    uint64_t log = rig->log;
    char *large = memset(omq_alloc(2 * OMQ_MIB, 1), 'x', OMQ_MIB + 64 * OMQ_KIB);
    uint64_t first = append(rig, "first", 1);
    uint64_t second = append(rig, large, 1);
    uint64_t last = append(rig, "many", 200);
    for (int pass = 0; pass < 2; pass++) {
        assert_int_equal(rig->followed.len, 202);
        assert_true(has(&rig->followed, 1, first, "first"));
        assert_true(has(&rig->followed, 1, second, large));
        assert_true(has(&rig->followed, 1, last, "many"));
        assert_null(rig->backend.trouble(rig->backend.store.ctx));
        restart(rig);
        assert_true(rig->log == log && rig->trimmed == 0);
    }
    free(large);
}

/* Returns 0 if the store gives the event, or else how far it says that the log is trimmed. */
static uint64_t read_back(struct rig *rig, uint64_t position, struct omq_bytes want) {
    const struct omq_store *store = &rig->backend.store;
    struct omq_buf event = {0};
    uint64_t gone = 0;
    while (!store->read(store->ctx, position, &event, &gone)) {
        if (gone >= position)
            return gone;
        for (rig->readable = false; !rig->readable;)
            event_base_loop(rig->base, EVLOOP_ONCE);
    }
    assert_true(omq_bytes_equal(omq_buf_view(&event), want));
    omq_buf_free(&event);
    return 0;
}

static void records_can_be_read_again_in_any_order(void **state) {
    struct rig *rig = *state;
    for (size_t i = 1; i <= 20; i++) {
        char *event = memset(omq_alloc(5000 * i + 1, 1), 'a' + (int)i, 5000 * i);
        append(rig, event, 1 + i % 7);
        free(event);
    }
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < 2 * rig->followed.len; i++) {
            const struct omq_stored_record *r = &rig->followed.records[i * 37 % rig->followed.len];
            assert_int_equal(read_back(rig, r->position, r->event), 0);
        }
        restart(rig);
    }
}

static void a_trim_is_remembered_and_frees_no_position(void **state) {
    struct rig *rig = *state;
    uint64_t old = append(rig, "old", 3);
    uint64_t young = append(rig, "young", 1);
    trim(rig, old);
    trim(rig, old - 1);
    restart(rig);
    assert_int_equal(rig->trimmed, old);
    assert_int_equal(rig->followed.len, 1);
    assert_true(has(&rig->followed, 1, young, "young"));
    trim(rig, young);
    restart(rig);
    assert_int_equal(rig->trimmed, young);
    assert_int_equal(rig->followed.len, 0);
    assert_true(append(rig, "new", 1) > young);
}

static void the_highest_retained_position_wins(void **state) {
    struct rig *rig = *state;
    uint64_t last = append(rig, "filler", 9);
    retain(rig, 1, 1, 1, "replaced");
    retain(rig, 1, 1, 3, "kept");
    retain(rig, 1, 1, 2, "late");
    retain(rig, 1, 1, 2, "");
    retain(rig, 2, 1, 4, "in another space");
    retain(rig, 1, 2, 5, "removed");
    retain(rig, 1, 2, 6, "");
    retain(rig, 1, 2, 5, "removed");
    for (int pass = 0; pass < 2; pass++) {
        restart(rig);
        assert_int_equal(rig->retained.len, 2);
        assert_true(has(&rig->retained, 1, 3, "kept"));
        assert_true(has(&rig->retained, 2, 4, "in another space"));
        trim(rig, last);
    }
}

static void what_came_back_survives_a_kill(void **state) {
    struct rig *rig = *state;
    stop(rig);
#ifdef OMQ_NATS
    if (rig->server)
        nats_CloseAndWait(0); /* its threads would be missing in the child */
#endif
    pid_t child = fork();
    if (child == 0) {
        start(rig);
        append(rig, "committed", 50);
        raise(SIGKILL);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    start(rig);
    assert_int_equal(rig->followed.len, 50);
}

static int tear_down(void **state) {
    struct rig *rig = *state;
    stop(rig);
    if (rig->server && kill(rig->server, SIGKILL) == 0)
        waitpid(rig->server, NULL, 0);
    omq_config_free(omq_store_keys, &rig->config);
    int result = test_dir_teardown(&rig->dir);
    free(rig);
    return result;
}

static int sqlite(void **state) {
    struct rig *rig = *state = omq_alloc(1, sizeof *rig);
    assert_int_equal(test_dir_setup(&rig->dir), 0);
    rig->config.kind = OMQ_STORE_SQLITE;
    start(rig);
    return 0;
}

static void replace_file(struct rig *rig, struct omq_bytes contents) {
    stop(rig);
    char *path = omq_format("%s/%s", (char *)rig->dir, OMQ_SQLITE_STORE_FILE);
    if (contents.len > 0)
        assert_ok(omq_file_write(path, contents, NULL));
    else
        assert_int_equal(unlink(path), 0);
    free(path);
    start(rig);
}

static void sqlite_gives_a_new_file_a_new_id(void **state) {
    struct rig *rig = *state;
    uint64_t log = rig->log;
    replace_file(rig, omq_bytes_of(""));
    assert_true(rig->log != 0 && rig->log != log);
}

static void sqlite_reads_the_first_format_and_reports_damage(void **state) {
    struct rig *rig = *state;
    struct omq_buf sample = {0};
    test_read("samples/log-v1.db", &sample);
    replace_file(rig, omq_buf_view(&sample));
    assert_true(rig->log == 12345 && rig->trimmed == 1);
    assert_true(rig->followed.len == 1 && has(&rig->followed, 1, 2, "second"));
    assert_true(rig->retained.len == 1 && has(&rig->retained, 1, 1, "first"));

    uint8_t *row = memmem(sample.data, sample.len, "first", 5);
    assert_non_null(row);
    size_t page = (size_t)sample.data[16] << 8;
    memset(sample.data + (size_t)(row - sample.data) / page * page, 0xff, page);
    replace_file(rig, omq_buf_view(&sample));
    assert_true(rig->failed && rig->log == 0);
    omq_buf_free(&sample);
}

static void read_nats_samples(const char *batch_name, uint64_t unread) {
    struct rig *rig = omq_alloc(1, sizeof *rig);
    struct omq_buf batch = {0}, stored = {0};
    struct omq_nats_mark mark;
    test_read(batch_name, &batch);
    assert_int_equal(omq_nats_batch_unread(omq_buf_view(&batch)), unread);
    test_read("samples/nats-mark-v1", &stored);
    assert_ok(omq_nats_mark_read(&mark, omq_buf_view(&stored), NULL));
    assert_true(mark.log == 12345 && mark.trimmed == 6 && mark.sequence == 3 && mark.position == 5);
    assert_ok(omq_nats_batch_read(omq_buf_view(&batch), &mark.position, on_follow, rig, NULL));
    assert_true(has(&rig->followed, 1, 7, "first") && has(&rig->followed, 1, 8, "second"));
    forget(&rig->followed);
    free(rig);
    omq_buf_free(&batch);
    omq_buf_free(&stored);
}

static void nats_reads_every_format(void **state) {
    (void)state;
    read_nats_samples("samples/nats-batch-v1", 0);
    read_nats_samples("samples/nats-batch-v2", 9);
}

#ifdef OMQ_NATS
/* Runs a server on a free port, and learns the port from the file that it writes. */
static int nats(void **state) {
    struct rig *rig = *state = omq_alloc(1, sizeof *rig);
    struct omq_buf ports = {0};
    char *url;
    assert_int_equal(test_dir_setup(&rig->dir), 0);
    rig->server = fork();
    if (rig->server == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (chdir(rig->dir) == 0 &&
            !omq_file_write("conf", omq_bytes_of("max_payload: 4MB\n"), NULL))
            execl("/bin/sh", "sh", "-c",
                  "PATH=$PATH:/usr/sbin exec nats-server -c conf -js -sd . -l log "
                  "-a 127.0.0.1 -p -1 --ports_file_dir .",
                  NULL);
        _exit(1);
    }
    char *path = omq_format("%s/nats-server_%d.ports", (char *)rig->dir, rig->server);
    while (omq_file_read(path, OMQ_KIB, &ports, NULL) ||
           !(url = strstr(omq_buf_text(&ports), "nats://"))) {
        assert_int_equal(waitpid(rig->server, NULL, WNOHANG), 0);
        usleep(10000);
    }
    url[strcspn(url, "\"")] = '\0';
    const struct omq_config_section sections[] = {{"matcher", omq_store_keys, &rig->config}, {0}};
    char *text = omq_format("store = nats\nnats_replicas = 1\nnats_url = %s\n", url);
    omq_config_defaults(omq_store_keys, &rig->config);
    assert_ok(omq_config_parse(sections, omq_bytes_of(text), "test", NULL));
    free(text);
    free(path);
    omq_buf_free(&ports);
    start(rig);
    return 0;
}

static void purge(struct rig *rig, const char *stream, const char *subject) {
    natsConnection *connection = NULL;
    jsCtx *js = NULL;
    assert_int_equal(natsConnection_ConnectTo(&connection, rig->config.nats_url.items[0]), NATS_OK);
    assert_int_equal(natsConnection_JetStream(&js, connection, NULL), NATS_OK);
    assert_int_equal(
        js_PurgeStream(js, stream, &(jsOptions){.Stream.Purge.Subject = subject}, NULL), NATS_OK);
    jsCtx_Destroy(js);
    natsConnection_Destroy(connection);
}

static void nats_tells_of_what_another_matcher_trimmed(void **state) {
    struct rig *rig = *state, *other = omq_alloc(1, sizeof *other);
    uint64_t old = append(rig, "old", 3), young = append(rig, "young", 1);
    other->config = rig->config;
    start(other);
    trim(other, old);
    stop(other);
    free(other);
    assert_int_equal(read_back(rig, old - 1, omq_bytes_of("old")), old);
    assert_int_equal(read_back(rig, young, omq_bytes_of("young")), 0);
}

/* First the bucket is ahead of the stream, and then it is all that is left. */
static void nats_writes_outrank_values_that_outlived_their_stream(void **state) {
    struct rig *rig = *state;
    uint64_t log = rig->log;
    retain(rig, 1, 1, 50, "old");
    restart(rig);
    while (rig->followed.len == 0)
        event_base_loop(rig->base, EVLOOP_ONCE);
    assert_true(append(rig, "new", 1) > 50);
    stop(rig);
    purge(rig, "KV_onionmq", "$KV.onionmq.mark");
    start(rig);
    assert_true(rig->log != log && has(&rig->retained, 1, 50, "old"));
    assert_true(rig->trimmed == 50 && append(rig, "new", 1) > 50);
}
#endif

#define CASE(store, test)                                                                          \
    { #store ": " #test, test, store, tear_down, NULL }
#define CONTRACT(store)                                                                            \
    CASE(store, records_come_back_in_order_and_stay),                                              \
        CASE(store, records_can_be_read_again_in_any_order),                                       \
        CASE(store, a_trim_is_remembered_and_frees_no_position),                                   \
        CASE(store, the_highest_retained_position_wins),                                           \
        CASE(store, what_came_back_survives_a_kill)

int main(void) {
    alarm(240); /* the waits above have no limit of their own */
    const struct CMUnitTest tests[] = {
        CONTRACT(sqlite),
        CASE(sqlite, sqlite_gives_a_new_file_a_new_id),
        CASE(sqlite, sqlite_reads_the_first_format_and_reports_damage),
        cmocka_unit_test(nats_reads_every_format),
#ifdef OMQ_NATS
        CONTRACT(nats),
        CASE(nats, nats_tells_of_what_another_matcher_trimmed),
        CASE(nats, nats_writes_outrank_values_that_outlived_their_stream),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
