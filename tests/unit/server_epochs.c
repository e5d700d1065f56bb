/* What a node keeps for each epoch: its packet keys and its replay filters. */
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "mix/relay/filters.h"
#include "mix/relay/keys.h"
#include "mixnet/mix/replay.h"
#include "tests/support/unit.h"

static struct omq_seeded seeded;

static void put_file(const char *dir, const char *name, struct omq_bytes bytes) {
    char *path = omq_format("%s/%s", dir, name);
    assert_ok(omq_file_write(path, bytes, NULL));
    free(path);
}

static void put_sample(const char *dir, const char *name, const char *sample) {
    struct omq_buf bytes = {0};
    test_read(sample, &bytes);
    put_file(dir, name, omq_buf_view(&bytes));
    omq_buf_free(&bytes);
}

static void keys_roll_over_and_the_old_one_is_gone(void **state) {
    struct omq_rng rng = omq_seeded_rng(&seeded, 1);
    struct omq_packet_keys keys;
    struct omq_buf file = {0};
    char *path = omq_format("%s/" OMQ_PACKET_KEYS_FILE, (char *)*state);
    assert_ok(omq_packet_keys_load(&keys, *state, NULL));
    assert_null(omq_packet_keys_at(&keys, 0));
    assert_true(omq_packet_keys_advance(&keys, OMQ_HOUR, 100, rng));
    assert_false(omq_packet_keys_advance(&keys, OMQ_HOUR, 100, rng));
    assert_ok(omq_packet_keys_save(&keys, *state, NULL));
    struct omq_packet_keys before = keys;
    int old_file = open(path, O_RDONLY);

    assert_true(omq_packet_keys_advance(&keys, OMQ_HOUR, 101, rng));
    assert_ok(omq_packet_keys_save(&keys, *state, NULL));
    assert_ok(omq_packet_keys_load(&keys, *state, NULL));
    assert_null(omq_packet_keys_at(&keys, 100));
    assert_memory_equal(keys.secrets, before.secrets[1], (OMQ_NODE_MAX_KEYS - 1) * OMQ_KEM_LEN);
    assert_memory_not_equal(omq_packet_keys_at(&keys, 126), keys.secrets[24], OMQ_KEM_LEN);

    assert_ok(omq_file_read(path, OMQ_MIB, &file, NULL));
    size_t len = file.len;
    assert_int_equal(read(old_file, omq_buf_extend(&file, len), len), len);
    assert_null(memmem(file.data, file.len, before.secrets[0], OMQ_KEM_LEN));
    close(old_file);
    omq_buf_free(&file);
    free(path);
}

static void key_files_are_checked(void **state) {
    struct omq_packet_keys keys;
    char *stray = omq_format("%s/" OMQ_PACKET_KEYS_FILE ".a1B2c3", (char *)*state);
    put_sample(*state, OMQ_PACKET_KEYS_FILE ".a1B2c3", "samples/packet-keys-v1");
    put_sample(*state, OMQ_PACKET_KEYS_FILE, "samples/packet-keys-v1");
    assert_ok(omq_packet_keys_load(&keys, *state, NULL));
    assert_false(omq_file_exists(stray));
    free(stray);
    assert_true(keys.epoch_length == OMQ_HOUR && omq_packet_keys_at(&keys, 125)[0] == 25);
    assert_ok(omq_packet_keys_discard(*state, NULL));
    assert_ok(omq_packet_keys_load(&keys, *state, NULL));
    assert_null(omq_packet_keys_at(&keys, 0));
    put_file(*state, OMQ_PACKET_KEYS_FILE, omq_bytes_of("\2"));
    assert_int_equal(omq_packet_keys_load(&keys, *state, NULL), OMQ_ERR_VERSION);
    put_file(*state, OMQ_PACKET_KEYS_FILE, omq_bytes_of("\1short"));
    assert_int_equal(omq_packet_keys_load(&keys, *state, NULL), OMQ_ERR_MALFORMED);
}

static struct omq_filters *open_filters(const char *dir, const char *boot, uint32_t first,
                                        uint32_t last) {
    struct omq_filters *filters = NULL;
    assert_ok(omq_filters_open(&filters, dir, boot, NULL));
    assert_ok(omq_filters_advance(filters, (struct omq_epochs){first, last}, 100, NULL));
    return filters;
}

static enum omq_err add(struct omq_filters *filters, uint32_t epoch, uint8_t number) {
    uint8_t tag[OMQ_SPHINX_TAG_LEN];
    struct omq_tag_store store = omq_filters_store(filters);
    size_t size = 0;
    void *memory = store.filter(store.ctx, epoch, &size);
    memset(tag, number, sizeof tag);
    return memory ? omq_replay_add(memory, size, tag, omq_seeded_rng(&seeded, 1))
                  : OMQ_ERR_NOT_FOUND;
}

/* Adds tag 1 to epoch 100 in a process that never closes its filters. */
static void crash(const char *dir, const char *boot) {
    int status = -1;
    pid_t child = fork();
    if (child == 0)
        _exit((int)add(open_filters(dir, boot, 100, 100), 100, 1));
    assert_true(waitpid(child, &status, 0) == child && status == 0);
}

static void tags_survive_a_crash_and_a_clean_reboot(void **state) {
    assert_false(omq_filters_exist(*state));
    crash(*state, "first boot");
    assert_true(omq_filters_exist(*state));
    struct omq_filters *filters = open_filters(*state, "first boot", 100, 100);
    assert_int_equal(add(filters, 100, 1), OMQ_ERR_REPLAY);
    assert_ok(add(filters, 100, 2));
    omq_filters_close(filters);

    filters = open_filters(*state, "second boot", 100, 100);
    assert_int_equal(add(filters, 100, 2), OMQ_ERR_REPLAY);
    assert_ok(add(filters, 100, 3));
    omq_filters_close(filters);
}

static void a_crash_of_the_machine_closes_the_filters_in_use(void **state) {
    crash(*state, "first boot");
    omq_filters_close(open_filters(*state, "second boot", 100, 100));
    struct omq_filters *filters = open_filters(*state, "second boot", 100, 101);
    assert_int_equal(add(filters, 100, 2), OMQ_ERR_FULL);
    assert_ok(add(filters, 101, 2));
    omq_filters_close(filters);

    filters = open_filters(*state, "second boot", 101, 101);
    char *path = omq_format("%s/replay/100", (char *)*state);
    assert_int_equal(add(filters, 100, 2), OMQ_ERR_NOT_FOUND);
    assert_false(omq_file_exists(path));
    omq_filters_close(filters);
    free(path);
}

static void a_large_filter_fills_from_its_start_and_forgets_nothing(void **state) {
    enum { CAPACITY = 800001, TAGS = 60000 };
    size_t size = omq_replay_size(CAPACITY);
    uint8_t *memory = omq_alloc(1, size);
    uint8_t tag[OMQ_SPHINX_TAG_LEN];
    (void)state;
    for (int pass = 0; pass < 2; pass++) {
        struct omq_seeded tags;
        struct omq_rng rng = omq_seeded_rng(&tags, 2);
        for (int i = 0; i < TAGS; i++) {
            omq_rng_fill(rng, tag, sizeof tag);
            assert_int_equal(omq_replay_add(memory, size, tag, omq_seeded_rng(&seeded, 1)),
                             pass ? OMQ_ERR_REPLAY : OMQ_OK);
        }
    }
    assert_memory_equal(memory + size / 8, memory + size / 8 + 1, size - size / 8 - 1);
    free(memory);
}

static void stored_filters_open_unless_they_are_newer(void **state) {
    omq_filters_close(open_filters(*state, "boot", 100, 100));
    put_sample(*state, "replay/100", "samples/replay-v1/100");
    put_sample(*state, "replay/state", "samples/replay-v1/state");
    struct omq_filters *filters = open_filters(*state, "boot", 100, 100);
    assert_int_equal(add(filters, 100, 1), OMQ_ERR_REPLAY);
    assert_ok(add(filters, 100, 2));
    omq_filters_close(filters);
    put_file(*state, "replay/state", omq_bytes_of("2 clean"));
    assert_int_equal(omq_filters_open(&filters, *state, "boot", NULL), OMQ_ERR_VERSION);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(keys_roll_over_and_the_old_one_is_gone, test_dir_setup,
                                        test_dir_teardown),
        cmocka_unit_test_setup_teardown(key_files_are_checked, test_dir_setup, test_dir_teardown),
        cmocka_unit_test_setup_teardown(tags_survive_a_crash_and_a_clean_reboot, test_dir_setup,
                                        test_dir_teardown),
        cmocka_unit_test_setup_teardown(a_crash_of_the_machine_closes_the_filters_in_use,
                                        test_dir_setup, test_dir_teardown),
        cmocka_unit_test(a_large_filter_fills_from_its_start_and_forgets_nothing),
        cmocka_unit_test_setup_teardown(stored_filters_open_unless_they_are_newer, test_dir_setup,
                                        test_dir_teardown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
