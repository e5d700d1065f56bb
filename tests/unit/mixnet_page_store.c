/* Both page stores, against one model. */
#include <event2/event.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/file.h"
#include "lab/sim/memory_store.h"
#include "mixnet/io/page_file.h"
#include "tests/support/loop.h"

#define KEYS 48
#define LARGE 2000

static const uint64_t tables[] = {0, 1, UINT64_MAX};

struct rig {
    struct test_loop *loop;
    struct omq_file_path path;
    struct omq_page_store store;
    size_t woken;
};

static void on_durable(void *ctx) {
    ((struct rig *)ctx)->woken++;
}

static enum omq_err try_open(struct rig *rig, struct omq_diag *diag) {
    return omq_page_file_open(&rig->store, rig->loop->base, rig->path.text,
                              (struct omq_waker){rig, on_durable}, diag);
}

static void close_store(struct rig *rig) {
    omq_page_file_close(rig->store);
    rig->store = (struct omq_page_store){0};
}

static void reopen(struct rig *rig) {
    close_store(rig);
    assert_ok(try_open(rig, NULL));
}

static void limit_files(rlim_t size) {
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
    limit.rlim_cur = OMQ_MIN(size, limit.rlim_max);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

static int set_up(void **state) {
    struct rig *rig = omq_alloc(1, sizeof *rig);
    assert_int_equal(test_loop_setup(state), 0);
    rig->loop = *state;
    rig->path = omq_file_path(rig->loop->dir, "pages.db");
    *state = rig;
    reopen(rig);
    return 0;
}

static int tear_down(void **state) {
    struct rig *rig = *state;
    limit_files(RLIM_INFINITY);
    close_store(rig);
    *state = rig->loop;
    free(rig);
    return test_loop_teardown(state);
}

static void settle(struct rig *rig) {
    run_until(rig->loop, rig->store.backlog(rig->store.ctx) == 0);
}

static void put_text(struct rig *rig, uint64_t table, uint64_t key, const char *text) {
    rig->store.put(rig->store.ctx, table, key, omq_bytes_of(text));
}

static bool has(struct rig *rig, uint64_t table, uint64_t key, const char *text) {
    return omq_bytes_equal(rig->store.get(rig->store.ctx, table, key), omq_bytes_of(text));
}

/* Half of the model's keys are the lowest there are, and half the highest. */
static uint64_t key_of(size_t index) {
    return index < KEYS / 2 ? index : OMQ_STORE_END - KEYS + index;
}

static void list_item(void *arg, uint64_t key, struct omq_bytes value) {
    omq_buf_u64(arg, key);
    omq_buf_bytes32(arg, value);
}

static void compare(struct omq_page_store store, uint64_t table, const struct omq_buf *model) {
    struct omq_buf wanted = {0}, shown = {0};
    for (size_t i = 0; i < KEYS; i++) {
        assert_true(
            omq_bytes_equal(store.get(store.ctx, table, key_of(i)), omq_buf_view(&model[i])));
        if (model[i].len > 0)
            list_item(&wanted, key_of(i), omq_buf_view(&model[i]));
    }
    store.each(store.ctx, table, list_item, &shown);
    assert_true(omq_bytes_equal(omq_buf_view(&shown), omq_buf_view(&wanted)));
    omq_buf_free(&wanted);
    omq_buf_free(&shown);
}

static void change(struct omq_page_store store, uint64_t table, struct omq_buf *model,
                   struct omq_rng rng) {
    size_t from = omq_rng_below(rng, KEYS), to = omq_rng_below(rng, KEYS + 1);
    uint64_t kind = omq_rng_below(rng, 12);
    if (kind < 2) {
        to = kind == 0 ? to : OMQ_MIN(from + to % 4, KEYS);
        store.erase(store.ctx, table, key_of(from), key_of(to));
        for (; from < to; from++)
            model[from].len = 0;
    } else if (kind == 2 && model[to % KEYS].len > 0) {
        store.put(store.ctx, table, key_of(from), store.get(store.ctx, table, key_of(to % KEYS)));
        struct omq_buf copy = {0};
        omq_buf_put(&copy, model[to % KEYS].data, model[to % KEYS].len);
        omq_buf_free(&model[from]);
        model[from] = copy;
    } else {
        size_t len = 1 + omq_rng_below(rng, kind == 3 ? 3 * LARGE : 40);
        model[from].len = 0;
        omq_rng_fill(rng, omq_buf_extend(&model[from], len), len);
        store.put(store.ctx, table, key_of(from), omq_buf_view(&model[from]));
    }
}

/* With a rig, commits begin and are reported between the changes, and the file is opened again. */
static void follow_the_model(const struct omq_page_store *store, struct rig *rig) {
    struct omq_buf model[OMQ_COUNT(tables)][KEYS] = {0};
    struct omq_seeded seeded;
    struct omq_rng rng = omq_seeded_rng(&seeded, 1);
    for (int step = 0; step < 1500; step++) {
        size_t t = omq_rng_below(rng, OMQ_COUNT(tables));
        uint64_t then = omq_rng_below(rng, 100);
        for (uint64_t n = 1 + omq_rng_below(rng, 4); n > 0; n--)
            change(*store, tables[t], model[t], rng);
        if (rig && then < 1)
            reopen(rig);
        else if (rig && then < 4)
            settle(rig);
        else if (rig && then < 25)
            event_base_loop(rig->loop->base, EVLOOP_NONBLOCK);
        compare(*store, tables[t], model[t]);
    }
    for (size_t t = 0; t < OMQ_COUNT(tables); t++) {
        compare(*store, tables[t], model[t]);
        for (size_t i = 0; i < KEYS; i++)
            omq_buf_free(&model[t][i]);
    }
}

static void the_store_in_memory_follows_the_model(void **state) {
    struct omq_page_store store = omq_memory_store_new();
    (void)state;
    follow_the_model(&store, NULL);
    assert_int_equal(store.backlog(store.ctx), 0);
    omq_memory_store_free(store);
}

static void the_file_follows_the_model(void **state) {
    struct rig *rig = *state;
    assert_non_null(rig);
    follow_the_model(&rig->store, rig);
    assert_null(omq_page_file_trouble(rig->store));
}

static void a_commit_ends_the_backlog_and_wakes_the_owner(void **state) {
    struct rig *rig = *state;
    struct omq_page_store other;
    put_text(rig, 1, 1, "one");
    assert_true(rig->store.backlog(rig->store.ctx) > 0 && rig->woken == 0);
    settle(rig);
    assert_int_equal(rig->woken, 1);
    assert_ok(
        omq_page_file_open(&other, rig->loop->base, rig->path.text, (struct omq_waker){0}, NULL));
    assert_int_equal(other.get(other.ctx, 1, 1).len, 3);
    omq_page_file_close(other);
}

static void put_large(struct rig *rig, uint64_t from, uint64_t to, uint8_t fill) {
    uint8_t value[LARGE];
    memset(value, fill, sizeof value);
    for (; from < to; from++)
        rig->store.put(rig->store.ctx, 15, ((uint64_t)1 << 40) + from, OMQ_BYTES(value, LARGE));
}

static void the_file_wastes_little_as_pages_come_change_and_go(void **state) {
    struct rig *rig = *state;
    const uint64_t kept = 1000, step = 50;
    struct stat info;
    for (uint64_t count = step; count <= 3 * kept; count += step) {
        put_large(rig, count - step, count, 1);
        put_large(rig, count - step / 2, count - step / 4, 2);
        rig->store.erase(rig->store.ctx, 15, 0, ((uint64_t)1 << 40) + count - kept);
    }
    close_store(rig);
    assert_int_equal(stat(rig->path.text, &info), 0);
    assert_in_range(info.st_size, kept * LARGE, kept * LARGE * 115 / 100);
}

static void replace_file(struct rig *rig, const struct omq_buf *contents) {
    close_store(rig);
    assert_ok(omq_file_write(rig->path.text, omq_buf_view(contents), NULL));
}

static void the_first_format_still_opens_and_a_newer_is_refused(void **state) {
    struct rig *rig = *state;
    struct omq_buf sample = {0}, after = {0};
    struct omq_diag diag;
    test_read("samples/pages-v1.db", &sample);
    replace_file(rig, &sample);
    reopen(rig);
    assert_true(has(rig, 1, 7, "first") && has(rig, UINT64_MAX, OMQ_STORE_END - 1, "second"));

    sample.data[63] = 99; /* the last byte of SQLite's user_version */
    replace_file(rig, &sample);
    assert_int_equal(try_open(rig, &diag), OMQ_ERR_VERSION);
    assert_contains(diag.cause, "version 99");
    assert_contains(diag.hint, "upgrade");
    assert_ok(omq_file_read(rig->path.text, OMQ_MIB, &after, NULL));
    assert_true(omq_bytes_equal(omq_buf_view(&after), omq_buf_view(&sample)));
    omq_buf_free(&sample);
    omq_buf_free(&after);
}

static void assert_begins_afresh(struct rig *rig) {
    reopen(rig);
    assert_true(has(rig, 1, 7, "") && has(rig, UINT64_MAX, OMQ_STORE_END - 1, ""));
    put_text(rig, 1, 8, "new");
    reopen(rig);
    assert_true(has(rig, 1, 8, "new"));
    assert_null(omq_page_file_trouble(rig->store));
}

static void a_damaged_file_is_begun_afresh(void **state) {
    struct rig *rig = *state;
    for (int damage = 0; damage < 5; damage++) {
        struct omq_buf sample = {0};
        test_read("samples/pages-v1.db", &sample);
        if (damage == 0)
            *(uint8_t *)memmem(sample.data, sample.len, "first", 5) ^= 1;
        else if (damage < 3)
            memset(sample.data + (damage == 1 ? 0 : 4096), 0xff, 4096);
        else
            sample.len = damage == 3 ? 0 : 5000;
        replace_file(rig, &sample);
        assert_begins_afresh(rig);
        omq_buf_free(&sample);
    }
}

static void assert_has_failed(struct rig *rig, const char *cause) {
    assert_true(omq_page_file_has_failed(rig->store) && rig->woken > 0);
    assert_contains(omq_page_file_trouble(rig->store)->cause, cause);
    put_text(rig, 1, 7, "dropped");
    assert_true(has(rig, 1, 7, "") && rig->store.backlog(rig->store.ctx) > 0);
    assert_false(omq_file_exists(rig->path.text));
    assert_begins_afresh(rig);
}

/* Damages an item that is too far into the file to be checked on opening it. */
static void damage_late_item(struct rig *rig, size_t len) {
    struct omq_buf file = {0};
    for (uint64_t key = 0; key < 9000; key++)
        put_text(rig, 1, key, "early");
    put_text(rig, 2, 0, "late");
    close_store(rig);
    assert_ok(omq_file_read(rig->path.text, OMQ_MIB, &file, NULL));
    size_t at = (size_t)((uint8_t *)memmem(file.data, file.len, "late", 4) - file.data);
    memset(file.data + at - at % len, 0xff, len);
    replace_file(rig, &file);
    reopen(rig);
    assert_true(has(rig, 1, 7, "early"));
    omq_buf_free(&file);
}

static void damage_that_a_read_finds_fails_the_store(void **state) {
    struct rig *rig = *state;
    damage_late_item(rig, 1);
    assert_true(has(rig, 2, 0, ""));
    assert_has_failed(rig, "damaged");
}

static void damage_that_a_write_finds_fails_the_store(void **state) {
    struct rig *rig = *state;
    damage_late_item(rig, 4096);
    put_text(rig, 2, 0, "later");
    run_until(rig->loop, omq_page_file_trouble(rig->store));
    assert_has_failed(rig, "malformed");
}

static void fill_the_disk(struct rig *rig) {
    limit_files(OMQ_MIB);
    put_large(rig, 0, OMQ_MIB / LARGE + 1, 1);
    run_until(rig->loop, omq_page_file_trouble(rig->store));
    assert_contains(omq_page_file_trouble(rig->store)->hint, "space");
}

static void a_full_disk_delays_writes_and_loses_none(void **state) {
    struct rig *rig = *state;
    fill_the_disk(rig);
    put_text(rig, 1, 7, "waits");
    assert_true(has(rig, 1, 7, "waits") && rig->woken == 0);
    limit_files(RLIM_INFINITY);
    settle(rig);
    assert_null(omq_page_file_trouble(rig->store));
    reopen(rig);
    assert_true(has(rig, 1, 7, "waits"));
}

/* limit: Network and matcher: Writes to a page store */
static void a_backlog_past_its_limit_fails_the_store(void **state) {
    struct rig *rig = *state;
    uint8_t *value = omq_alloc(1, OMQ_MIB);
    size_t taken = 0;
    fill_the_disk(rig);
    for (; taken < 1000 && !omq_page_file_has_failed(rig->store); taken++)
        rig->store.put(rig->store.ctx, 3, 0, OMQ_BYTES(value, OMQ_MIB));
    assert_in_range(taken, 126, 129);
    free(value);
    assert_has_failed(rig, "128 MiB");
}

#define test_with_file(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_store_in_memory_follows_the_model),
        test_with_file(the_file_follows_the_model),
        test_with_file(a_commit_ends_the_backlog_and_wakes_the_owner),
        test_with_file(the_file_wastes_little_as_pages_come_change_and_go),
        test_with_file(the_first_format_still_opens_and_a_newer_is_refused),
        test_with_file(a_damaged_file_is_begun_afresh),
        test_with_file(damage_that_a_read_finds_fails_the_store),
        test_with_file(damage_that_a_write_finds_fails_the_store),
        test_with_file(a_full_disk_delays_writes_and_loses_none),
        test_with_file(a_backlog_past_its_limit_fails_the_store),
    };
    signal(SIGXFSZ, SIG_IGN);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
