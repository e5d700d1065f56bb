#include "crypto/backup.h"

#include <unistd.h>

#include "base/file.h"
#include "crypto/hash.h"
#include "tests/support/unit.h"

static struct omq_backup_file plain(const char *path) {
    return (struct omq_backup_file){.path = path, .plain = true};
}

static enum omq_err restore(const char *path, const char *program, const char *dir) {
    struct omq_buf storage = {0};
    struct omq_bytes entries;
    enum omq_err err = omq_backup_load(&entries, &storage, plain(path), program, NULL);
    if (!err)
        err = omq_backup_restore(entries, dir, NULL);
    omq_buf_free(&storage);
    return err;
}

static void the_sample_is_restored_and_saved_again(void **state) {
    char *names[] = {"passwords", "absent", "spaces/demo/space"};
    struct omq_config_list list = {names, OMQ_COUNT(names)};
    struct omq_buf sample = {0}, again = {0};
    char *path = test_path("samples/backup-v1"), *copy = omq_format("%s/copy", (char *)*state);
    assert_int_equal(omq_backup_save(plain(copy), "onionmq", *state, &list, NULL),
                     OMQ_ERR_NOT_FOUND);
    assert_int_equal(restore(path, "onionmqd", *state), OMQ_ERR_MALFORMED);
    assert_ok(restore(path, "onionmq", *state));
    assert_ok(restore(path, "onionmq", *state));
    assert_ok(omq_backup_save(plain(copy), "onionmq", *state, &list, NULL));
    assert_int_equal(omq_backup_save(plain(copy), "onionmq", *state, &list, NULL), OMQ_ERR_EXISTS);
    test_read("samples/backup-v1", &sample);
    assert_ok(omq_file_read_secret(copy, OMQ_MIB, &again, NULL));
    assert_true(omq_bytes_equal(omq_buf_view(&sample), omq_buf_view(&again)));
    omq_buf_free(&sample);
    omq_buf_free(&again);
    free(path);
    free(copy);
}

static void a_clash_restores_nothing(void **state) {
    char *path = test_path("samples/backup-v1");
    char *first = omq_format("%s/passwords", (char *)*state);
    char *second = omq_format("%s/spaces/demo/space", (char *)*state);
    assert_ok(restore(path, "onionmq", *state));
    assert_int_equal(unlink(first), 0);
    struct omq_buf keys = {0};
    assert_ok(omq_file_read(second, OMQ_MIB, &keys, NULL));
    omq_buf_u8(&keys, 0);
    struct omq_bytes others[] = {omq_bytes_of("newer keys"), omq_buf_view(&keys),
                                 OMQ_BYTES(keys.data, keys.len - 2)};
    for (size_t i = 0; i < OMQ_COUNT(others); i++) {
        assert_ok(omq_file_write(second, others[i], NULL));
        assert_int_equal(restore(path, "onionmq", *state), OMQ_ERR_EXISTS);
        assert_false(omq_file_exists(first));
    }
    omq_buf_free(&keys);
    free(path);
    free(first);
    free(second);
}

static void any_damage_is_refused(void **state) {
    struct omq_buf sample = {0};
    struct omq_bytes entries;
    (void)state;
    test_read("samples/backup-v1", &sample);
    for (size_t i = 0; i < sample.len; i++) {
        assert_true(omq_backup_parse(&entries, OMQ_BYTES(sample.data, i), "onionmq", NULL));
        sample.data[i] ^= 2;
        assert_int_equal(omq_backup_parse(&entries, omq_buf_view(&sample), "onionmq", NULL),
                         i == 10 ? OMQ_ERR_VERSION : OMQ_ERR_MALFORMED);
        sample.data[i] ^= 2;
    }
    omq_buf_free(&sample);
}

static void the_encrypted_sample_holds_the_plain_one(void **state) {
    struct omq_buf sample = {0}, opened = {0};
    struct omq_bytes entries;
    char *path = test_path("samples/backup-v2"), *phrase = omq_format("%s/phrase", (char *)*state);
    assert_ok(omq_file_write(phrase, omq_bytes_of("correct horse battery staple\n"), NULL));
    assert_ok(omq_backup_load(&entries, &opened, (struct omq_backup_file){path, phrase}, "onionmq",
                              NULL));
    test_read("samples/backup-v1", &sample);
    assert_true(omq_bytes_equal(omq_buf_view(&sample), omq_buf_view(&opened)));
    omq_buf_free(&sample);
    omq_buf_free(&opened);
    free(path);
    free(phrase);
}

static void damage_shows_without_the_passphrase(void **state) {
    struct omq_buf sample = {0};
    struct omq_backup_sealed sealed;
    (void)state;
    test_read("samples/backup-v2", &sample);
    assert_ok(omq_backup_parse_sealed(&sealed, omq_buf_view(&sample), NULL));
    for (size_t i = 0; i < sample.len; i++) {
        enum omq_err expected = i <= 10 ? OMQ_ERR_NOT_FOUND : OMQ_ERR_MALFORMED;
        assert_int_equal(omq_backup_parse_sealed(&sealed, OMQ_BYTES(sample.data, i), NULL),
                         expected);
        sample.data[i] ^= 2;
        assert_int_equal(omq_backup_parse_sealed(&sealed, omq_buf_view(&sample), NULL), expected);
        sample.data[i] ^= 2;
    }
    omq_buf_free(&sample);
}

static void a_name_cannot_leave_the_directory(void **state) {
    static const char *const names[] = {"a/b.c", "../x", "/x", "a/../../x", "a//x", "a/", ""};
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(names); i++) {
        struct omq_buf backup = {0};
        struct omq_bytes entries;
        uint8_t sum[OMQ_HASH_LEN];
        omq_buf_printf(&backup, "omq-backup\1\1p");
        omq_buf_bytes8(&backup, omq_bytes_of(names[i]));
        omq_buf_u32(&backup, 0);
        omq_sha256(sum, omq_buf_view(&backup));
        omq_buf_put(&backup, sum, sizeof sum);
        assert_int_equal(omq_backup_parse(&entries, omq_buf_view(&backup), "p", NULL),
                         i == 0 ? OMQ_OK : OMQ_ERR_MALFORMED);
        omq_buf_free(&backup);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(the_sample_is_restored_and_saved_again, test_dir_setup,
                                        test_dir_teardown),
        cmocka_unit_test_setup_teardown(a_clash_restores_nothing, test_dir_setup,
                                        test_dir_teardown),
        cmocka_unit_test(any_damage_is_refused),
        cmocka_unit_test_setup_teardown(the_encrypted_sample_holds_the_plain_one, test_dir_setup,
                                        test_dir_teardown),
        cmocka_unit_test(damage_shows_without_the_passphrase),
        cmocka_unit_test(a_name_cannot_leave_the_directory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
