#include "base/db.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "tests/support/unit.h"

#define FIRST_STEP "CREATE TABLE t (n INTEGER, b BLOB NOT NULL)"

static const struct omq_db_schema first = {"notes", 1, (const char *const[]){FIRST_STEP, NULL}};
static const struct omq_db_schema second = {
    "notes", 1, (const char *const[]){FIRST_STEP, "UPDATE t SET n = n + 1", NULL}};

static enum omq_err open_in(const char *dir, const struct omq_db_schema *schema, struct omq_db **db,
                            struct omq_diag *diag) {
    char *path = omq_format("%s/test.db", dir);
    enum omq_err err = omq_db_open(db, path, schema, diag);
    free(path);
    return err;
}

static bool take_int(void *ctx, const struct omq_db_row *row) {
    *(uint64_t *)ctx = omq_db_int(row, 0);
    return false;
}

static uint64_t ask(struct omq_db *db, const char *sql) {
    uint64_t value = 0;
    assert_ok(omq_db_run(db, sql, NULL, take_int, &value, NULL));
    return value;
}

static void insert(struct omq_db *db, uint64_t n) {
    assert_ok(omq_db_run(db, "INSERT INTO t VALUES (?, ?)",
                         OMQ_DB_ARGS(OMQ_DB_INT(n), OMQ_DB_BLOB(OMQ_BYTES(NULL, 0))), NULL, NULL,
                         NULL));
}

static void opens_private_and_durable(void **state) {
    struct omq_db *db = NULL;
    umask(0);
    assert_ok(open_in(*state, &first, &db, NULL));
    insert(db, UINT64_MAX);
    assert_int_equal(ask(db, "SELECT n FROM t"), UINT64_MAX);
    assert_int_equal(ask(db, "SELECT journal_mode = 'wal' FROM pragma_journal_mode"), 1);
    assert_int_equal(ask(db, "PRAGMA synchronous"), 2);
    assert_int_equal(ask(db, "PRAGMA secure_delete"), 1);
    static const char *const suffixes[] = {"", "-wal", "-shm"};
    for (size_t i = 0; i < OMQ_COUNT(suffixes); i++) {
        char *path = omq_format("%s/test.db%s", (char *)*state, suffixes[i]);
        struct stat info;
        assert_int_equal(stat(path, &info), 0);
        assert_int_equal(info.st_mode & 0777, 0600);
        free(path);
    }
    omq_db_close(db);
}

static void upgrades_once_and_refuses_to_go_back(void **state) {
    struct omq_db *db = NULL;
    struct omq_diag diag;
    assert_ok(open_in(*state, &first, &db, NULL));
    insert(db, 7);
    omq_db_close(db);
    for (int i = 0; i < 2; i++) {
        assert_ok(open_in(*state, &second, &db, NULL));
        assert_int_equal(ask(db, "SELECT n FROM t"), 8);
        omq_db_close(db);
        assert_int_equal(open_in(*state, &first, &db, &diag), OMQ_ERR_VERSION);
        assert_contains(diag.cause, "has version 2, and this program reads up to 1");
    }
}

static void a_failed_upgrade_changes_nothing(void **state) {
    const struct omq_db_schema broken = {
        "notes", 1, (const char *const[]){FIRST_STEP, "DELETE FROM t", "nonsense", NULL}};
    struct omq_db *db = NULL;
    assert_ok(open_in(*state, &first, &db, NULL));
    insert(db, 7);
    omq_db_close(db);
    assert_int_equal(open_in(*state, &broken, &db, NULL), OMQ_ERR_IO);
    assert_ok(open_in(*state, &first, &db, NULL));
    assert_int_equal(ask(db, "SELECT n FROM t"), 7);
    omq_db_close(db);
}

static void refuses_other_files(void **state) {
    const struct omq_db_schema other = {"outbox", 2, first.steps};
    struct omq_db *db = NULL;
    struct omq_diag diag;
    assert_ok(open_in(*state, &first, &db, NULL));
    omq_db_close(db);
    assert_int_equal(open_in(*state, &other, &db, &diag), OMQ_ERR_MALFORMED);
    assert_contains(diag.cause, "not onionmq's outbox");

    char *path = omq_format("%s/test.db", (char *)*state);
    assert_ok(omq_file_write(path, omq_bytes_of("a letter, and no database at all"), NULL));
    assert_int_equal(open_in(*state, &first, &db, &diag), OMQ_ERR_MALFORMED);
    assert_contains(diag.cause, "not a database");
    assert_int_equal(open_in(path, &first, &db, &diag), OMQ_ERR_IO);
    assert_contains(diag.cause, "cannot create");
    free(path);
}

static void an_emptied_file_is_refused_and_a_deleted_one_is_noticed(void **state) {
    char *path = omq_format("%s/test.db", (char *)*state);
    struct omq_db *db = NULL;
    struct omq_diag diag;
    assert_false(omq_db_is_lost(path));
    assert_ok(open_in(*state, &first, &db, NULL));
    omq_db_close(db);
    assert_false(omq_db_is_lost(path));
    assert_ok(omq_file_write(path, omq_bytes_of(""), NULL));
    assert_int_equal(open_in(*state, &first, &db, &diag), OMQ_ERR_MALFORMED);
    assert_contains(diag.cause, "has been emptied");
    assert_int_equal(remove(path), 0);
    assert_true(omq_db_is_lost(path));
    assert_ok(open_in(*state, &first, &db, NULL));
    omq_db_close(db);
    assert_false(omq_db_is_lost(path));
    free(path);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(opens_private_and_durable, test_dir_setup,
                                        test_dir_teardown),
        cmocka_unit_test_setup_teardown(upgrades_once_and_refuses_to_go_back, test_dir_setup,
                                        test_dir_teardown),
        cmocka_unit_test_setup_teardown(a_failed_upgrade_changes_nothing, test_dir_setup,
                                        test_dir_teardown),
        cmocka_unit_test_setup_teardown(an_emptied_file_is_refused_and_a_deleted_one_is_noticed,
                                        test_dir_setup, test_dir_teardown),
        cmocka_unit_test_setup_teardown(refuses_other_files, test_dir_setup, test_dir_teardown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
