/* An owner that is restored from a backup older than its last grants and removals. */

#include "access/ledger.h"
#include "access/move.h"
#include "access/replica.h"
#include "access/rotation.h"
#include "base/log.h"
#include "mixnet/matcher/retained.h"
#include "tests/support/spaces.h"
#include "tests/support/stage.h"

#define FOREVER OMQ_CERT_FOREVER

enum { OWNER, KEPT, REVOKED, LATER };

/* Leaves the owner stopped, with its backup restored. */
static struct test_stage *revoke_after_a_backup(void) {
    struct test_stage *stage = test_stage_new(test_space_new(true, NULL));
    struct test_actor *actors = stage->actors;
    test_actor_grant(actors, FOREVER);
    test_actor_grant(actors, FOREVER);
    test_stage_settle(stage);
    struct test_files backup = test_actor_backup(actors);
    test_actor_revoke(actors, &actors[REVOKED]);
    test_actor_grant(actors, FOREVER);
    test_stage_settle(stage);
    test_actor_crash(actors);
    test_actor_restore(actors, backup);
    return stage;
}

static void expect_readers(struct test_stage *stage, bool kept) {
    struct test_actor *actors = stage->actors;
    test_actor_publish(actors);
    test_stage_settle(stage);
    assert_int_equal(actors[KEPT].received[OWNER], kept);
    assert_int_equal(actors[LATER].received[OWNER], 1);
    assert_int_equal(actors[REVOKED].received[OWNER], 0);
    assert_false(omq_space_may_publish(actors[REVOKED].space, omq_bytes_of("a")));
    assert_false(actors->files.restored);
}

static void a_restored_owner_learns_of_grants_and_revocations_before_it_rotates(void **state) {
    (void)state;
    for (size_t steps = 0, more = 1; more; steps++) {
        struct test_stage *stage = revoke_after_a_backup();
        struct test_actor *owner = stage->actors;
        owner->files.restored = steps % 2; /* a copy of the directory has no mark */
        test_actor_rotate(owner);
        test_actor_start(owner);
        for (size_t n = 0; n < steps / 2; n++)
            more = test_actor_step(owner);
        test_actor_crash(owner);
        test_actor_start(owner);
        test_stage_settle(stage);
        assert_true(owner->space->reading >= 3);
        expect_readers(stage, true);
        test_stage_free(stage);
    }
}

/* The command takes the number of a generation whose keys that member already has. */
static void a_revocation_made_before_recovery_takes_effect(void **state) {
    struct test_stage *stage = revoke_after_a_backup();
    (void)state;
    test_actor_revoke(stage->actors, &stage->actors[KEPT]);
    test_actor_start(stage->actors);
    expect_readers(stage, false);
    test_stage_free(stage);
}

static void without_the_replica_an_owner_hands_out_no_keys_until_told_to(void **state) {
    struct test_stage *stage = revoke_after_a_backup();
    struct test_actor *owner = stage->actors;
    struct omq_diag diag;
    (void)state;
    omq_retained_drop_all(stage->log.tenant);
    test_actor_rotate(owner);
    test_actor_start(owner);
    uint64_t head = stage->log.journal.head;
    test_stage_wait(stage, OMQ_HOUR);
    assert_int_equal(stage->log.journal.head, head);
    assert_true(omq_rekey_problem(owner->rekey, &diag));
    assert_contains(diag.hint, "--force");

    owner->files.restored = false;
    test_actor_revoke(owner, &stage->actors[REVOKED]);
    test_stage_settle(stage);
    assert_false(omq_rekey_problem(owner->rekey, &diag));
    assert_int_equal(stage->actors[KEPT].space->reading, 3);
    test_stage_free(stage);
}

struct copy {
    const struct omq_space *space;
    struct omq_buf parts;
};

static void gather(void *ctx, struct omq_message message) {
    struct copy *copy = ctx;
    assert_in_range(message.payload.len, 1, OMQ_BROKER_SMALL_EVENT);
    if (!omq_bytes_equal(message.topic, omq_bytes_of(OMQ_REPLICA_HEAD_TOPIC)))
        omq_replica_gather(&copy->parts, copy->space, message.payload);
}

static void merge(struct omq_space *into, const struct omq_space *from) {
    struct copy copy = {from};
    struct omq_replica_head head;
    omq_replica_sum(&head, from);
    omq_replica_write(from, &head, &(struct omq_replica_head){0}, OMQ_MIB, test_space_rng(), gather,
                      &copy);
    assert_ok(omq_replica_merge(into, omq_buf_view(&copy.parts), TEST_GRANT_TIME, NULL));
    omq_buf_free(&copy.parts);
}

static struct omq_space *copy_of(const struct omq_space *space) {
    struct omq_space *copy;
    struct omq_buf bytes = {0};
    omq_space_write(&bytes, space);
    assert_ok(omq_space_parse(&copy, omq_buf_view(&bytes), "copy", NULL));
    omq_buf_free(&bytes);
    return copy;
}

static size_t certificates(const struct omq_space *space) {
    struct omq_ledger ledger = {0};
    assert_ok(omq_ledger_of(&ledger, space, NULL));
    size_t count = ledger.count;
    omq_ledger_free(&ledger);
    return count;
}

static void add_to_group(struct omq_space *space, const char *key) {
    struct omq_admission admission = {TEST_GRANT_TIME, test_space_rng()};
    assert_ok(omq_group_add(space, "staff", key, &admission, NULL));
}

static void a_removal_from_a_group_and_a_return_to_it_both_outlast_a_merge(void **state) {
    struct omq_space *owner = test_space_new(true, NULL);
    char *key = test_key_line((uint8_t[OMQ_KEY_LEN]){1});
    (void)state;
    add_to_group(owner, key);
    struct omq_space *backup = copy_of(owner);
    assert_ok(omq_group_remove(owner, "staff", key, NULL));
    merge(owner, backup);
    assert_int_equal(certificates(owner), 0);
    merge(backup, owner);
    assert_int_equal(certificates(backup), 0);
    add_to_group(owner, key);
    merge(owner, backup);
    merge(backup, owner);
    assert_int_equal(certificates(backup), 1);
    free(key);
    test_spaces_free((struct omq_space *[]){owner, backup, NULL});
}

/* limit: Access: Removals from groups */
static void a_ledger_with_the_most_removals_is_recovered_whole(void **state) {
    struct omq_space *owner = test_space_new(true, NULL), *backup = copy_of(owner);
    struct omq_ledger ledger = {0};
    struct omq_replica_head head;
    uint8_t hash[OMQ_HASH_LEN] = {0};
    (void)state;
    assert_ok(omq_ledger_of(&ledger, owner, NULL));
    for (size_t n = 0; n < OMQ_LEDGER_MAX_WITHDRAWN; n++) {
        struct omq_principal member = {0};
        omq_store_u64(hash, n);
        omq_store_u64(member.sign, n % OMQ_LEDGER_MAX_REVOKED);
        omq_ledger_add_withdrawn(&ledger, hash);
        omq_ledger_revoke(&ledger, &member);
    }
    assert_ok(omq_ledger_store(&ledger, owner, NULL));
    hash[0] = 1;
    omq_ledger_add_withdrawn(&ledger, hash);
    assert_int_equal(omq_ledger_check_size(&ledger, NULL), OMQ_ERR_LIMIT);
    merge(backup, owner);
    assert_int_equal(omq_replica_sum(&head, backup), omq_replica_sum(&head, owner));
    assert_int_equal(head.removals, OMQ_LEDGER_MAX_WITHDRAWN + OMQ_LEDGER_MAX_REVOKED);
    omq_ledger_free(&ledger);
    test_spaces_free((struct omq_space *[]){owner, backup, NULL});
}

/* The sample is an owner's space before and after two removals, and then what the log retained. */
static void a_stored_replica_record_and_move_still_read(void **state) {
    struct omq_buf sample = {0}, storage = {0}, parts = {0};
    struct omq_space *backup, *owner;
    struct omq_replica_head head = {0}, sum;
    uint32_t previous = 0, moves = 0;
    (void)state;
    test_read("samples/rotation-v2", &sample);
    struct omq_reader r = omq_reader_of(omq_buf_view(&sample));
    assert_ok(omq_space_parse(&backup, omq_reader_bytes32(&r), "sample", NULL));
    assert_ok(omq_space_parse(&owner, omq_reader_bytes32(&r), "sample", NULL));
    while (r.left > 0) {
        struct omq_event event;
        struct omq_message m;
        assert_ok(omq_event_parse(&event, omq_reader_bytes32(&r)));
        if (omq_space_open_control(&m, &storage, backup, &event) != OMQ_OK)
            moves += omq_move_is_own(owner, &event) &&
                     omq_space_open(&m, &storage, owner, event.whole) == OMQ_OK;
        else if (omq_bytes_equal(m.topic, omq_bytes_of(OMQ_RECORD_TOPIC)))
            previous = omq_rotation_previous(m.payload);
        else if (omq_bytes_equal(m.topic, omq_bytes_of(OMQ_REPLICA_HEAD_TOPIC)))
            assert_true(omq_replica_read_head(&head, backup, m.payload));
        else
            omq_replica_gather(&parts, backup, m.payload);
    }
    assert_true(previous == 1 && moves == 1 && head.removals == 2);
    assert_ok(omq_replica_merge(backup, omq_buf_view(&parts), TEST_GRANT_TIME, NULL));
    assert_int_equal(omq_replica_sum(&sum, owner), omq_replica_sum(&sum, backup));
    assert_memory_equal(sum.digests, head.digests, sizeof sum.digests);
    omq_buf_free(&sample);
    omq_buf_free(&storage);
    omq_buf_free(&parts);
    test_spaces_free((struct omq_space *[]){owner, backup, NULL});
}

static void a_restored_owner_rotates_when_a_later_delegates_grant_ends(void **state) {
    struct test_stage *stage = test_stage_new(test_space_new(true, NULL));
    struct test_actor *owner = stage->actors, *middle = test_actor_grant(owner, FOREVER);
    (void)state;
    test_stage_settle(stage);
    struct test_files backup = test_actor_backup(owner);
    test_actor_grant(middle, TEST_GRANT_TIME + 600);
    test_stage_settle(stage);
    test_actor_crash(owner);
    test_actor_restore(owner, backup);
    owner->link.first = stage->log.journal.head; /* the log no longer has the delegate's ask */
    test_actor_start(owner);
    test_stage_wait(stage, 11 * OMQ_MINUTE);
    assert_int_equal(owner->space->reading, 2);
    test_stage_free(stage);
}

static void a_replica_that_lacks_any_part_is_not_whole(void **state) {
    struct omq_space *owner = test_space_new(true, NULL);
    struct omq_space *member = test_grant(owner, "#", false, FOREVER);
    struct copy copy = {owner};
    struct omq_replica_head head;
    (void)state;
    omq_space_free(test_grant(owner, "#", false, FOREVER));
    test_revoke(owner, member);
    omq_replica_sum(&head, owner);
    omq_replica_write(owner, &head, &(struct omq_replica_head){0}, OMQ_MIB, test_space_rng(),
                      gather, &copy);
    assert_true(omq_replica_is_whole(&head, owner, omq_buf_view(&copy.parts)));
    for (struct omq_reader r = omq_reader_of(omq_buf_view(&copy.parts)); r.left > 0;) {
        struct omq_bytes part = omq_reader_bytes32(&r);
        assert_false(omq_replica_is_whole(&head, owner, OMQ_BYTES(part.data - 4, part.len + 4)));
    }
    omq_buf_free(&copy.parts);
    test_spaces_free((struct omq_space *[]){owner, member, NULL});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_restored_owner_learns_of_grants_and_revocations_before_it_rotates),
        cmocka_unit_test(a_revocation_made_before_recovery_takes_effect),
        cmocka_unit_test(without_the_replica_an_owner_hands_out_no_keys_until_told_to),
        cmocka_unit_test(a_removal_from_a_group_and_a_return_to_it_both_outlast_a_merge),
        cmocka_unit_test(a_ledger_with_the_most_removals_is_recovered_whole),
        cmocka_unit_test(a_stored_replica_record_and_move_still_read),
        cmocka_unit_test(a_restored_owner_rotates_when_a_later_delegates_grant_ends),
        cmocka_unit_test(a_replica_that_lacks_any_part_is_not_whole),
    };
    omq_log_set_level(OMQ_LOG_ERROR);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
