/* Real keepers and keys, between a model of the broker and a model of the log. */
#include <stdlib.h>
#include <string.h>

#include "access/join.h"
#include "base/log.h"
#include "tests/support/spaces.h"
#include "tests/support/stage.h"

static size_t below(size_t bound) {
    return omq_rng_below(test_space_rng(), bound);
}

static void a_hundred_members_lose_nothing_to_a_revocation(void **state) {
    enum { MEMBERS = 100, EVENTS = 12 };
    struct test_stage *stage = test_stage_new(test_space_new(true, NULL));
    struct test_actor *actors = stage->actors;
    (void)state;
    for (size_t i = 1; i <= MEMBERS; i++) {
        struct omq_space *issuer = actors[i % 10 == 0 ? i / 10 : 0].space;
        test_stage_add(stage, test_grant(issuer, "a/#", i == 1, OMQ_CERT_FOREVER));
    }
    test_stage_settle(stage);
    for (size_t i = 3; i <= MEMBERS; i += 3)
        test_actor_stop(&actors[i]);
    for (size_t n = 0; n < EVENTS; n++) {
        if (n == EVENTS / 2) {
            test_revoke(actors[0].space, actors[2].space);
            test_actor_refresh(&actors[0]);
        }
        test_actor_publish(&actors[0], "a/flow", false);
        test_actor_publish(&actors[1], "a/flow", false);
        for (size_t steps = 0; steps < 2 * MEMBERS; steps++)
            test_actor_step(&actors[below(2) ? below(2) : below(MEMBERS + 1)]);
    }
    for (size_t i = 3; i <= MEMBERS; i += 3)
        test_actor_start(&actors[i]);
    test_stage_settle(stage);
    for (size_t i = 2; i <= MEMBERS; i++) {
        if (i == 2 || i == 20) {
            assert_in_range(actors[i].received[0], 0, EVENTS / 2);
        } else {
            assert_int_equal(actors[i].received[0], EVENTS);
            assert_int_equal(actors[i].received[1], EVENTS);
        }
    }
    test_stage_free(stage);
}

/* In a guarded space a gateway may crash at any time. In an ordinary one it drains first. */
static void run_schedule(bool guarded) {
    struct test_stage *stage = test_stage_new(test_space_new(guarded, NULL));
    struct test_actor *actors = stage->actors;
    for (size_t i = 1; i < 4; i++)
        test_stage_add(stage, guarded
                                  ? test_grant(actors[i == 3].space, "a/#", true, OMQ_CERT_FOREVER)
                                  : test_space_join(actors[0].space));
    test_stage_settle(stage);
    for (size_t steps = 0; steps < 150; steps++) {
        struct test_actor *actor = &actors[below(4)];
        size_t dice = below(100);
        if (dice < 3) {
            assert_ok(omq_space_rotate(actors[0].space, NULL));
            test_actor_refresh(&actors[0]);
        } else if (dice < 7 && (guarded || !omq_keeper_is_in_doubt(actor->keeper))) {
            test_actor_stop(actor);
            test_actor_start(actor);
        } else if (dice < 15) {
            test_actor_publish(actor, "a/flow", false);
        } else {
            test_actor_step(actor);
        }
    }
    test_stage_settle(stage);
    for (size_t i = 0; i < 16; i++)
        assert_int_equal(actors[i / 4].received[i % 4], actors[i % 4].outbox.len);
    for (size_t i = 0; i < 4; i++) {
        assert_int_equal(actors[i].committed, actors[i].outbox.len);
        assert_int_equal(actors[i].space->reading, omq_space_generation(actors[0].space));
    }
    test_stage_free(stage);
}

/* The stage fails any event that comes out of its publisher's order. */
static void rotations_and_crashes_lose_and_reorder_nothing(void **state) {
    const char *setting = getenv("OMQ_SCHEDULES");
    (void)state;
    for (size_t n = setting ? strtoul(setting, NULL, 10) : 12; n > 0; n--) {
        run_schedule(true);
        run_schedule(false);
    }
}

static void a_revoked_writer_is_not_heard_after_the_record(void **state) {
    struct test_stage *stage = test_stage_new(test_space_new(true, NULL));
    struct test_actor *owner = &stage->actors[0];
    struct test_actor *writer =
        test_stage_add(stage, test_grant(owner->space, "a/#", true, OMQ_CERT_FOREVER));
    struct omq_space *modified = test_grant(writer->space, "a/#", true, OMQ_CERT_FOREVER);
    struct omq_buf event = {0};
    (void)state;
    test_stage_settle(stage);
    test_revoke(owner->space, writer->space);
    test_actor_refresh(owner);
    test_actor_publish(writer, "a/flow", false);
    while (test_actor_step(owner))
        continue;
    test_stage_settle(stage);
    assert_int_equal(writer->committed, 1); /* or its outbox would never empty */

    /* Even if the matcher hands it over, whatever its tokens. */
    assert_ok(test_seal_event(&event, modified, test_message("a/flow", "1 0")));
    owner->keeper_side.deliver(owner->keeper_side.ctx, owner->cursor, omq_buf_view(&event));
    assert_int_equal(owner->received[1], 0);
    omq_buf_free(&event);
    omq_space_free(modified);
    test_stage_free(stage);
}

/* The owner never saw the grant made, and learns of its end from the delegate's first ask. */
static void a_delegated_grant_ends_in_a_rotation_and_can_be_renewed(void **state) {
    struct test_stage *stage = test_stage_new(test_space_new(true, NULL));
    struct test_actor *owner = &stage->actors[0];
    struct test_actor *middle =
        test_stage_add(stage, test_grant(owner->space, "a/#", true, OMQ_CERT_FOREVER));
    struct test_actor *brief =
        test_stage_add(stage, test_grant(middle->space, "a/#", true, TEST_GRANT_TIME + 600));
    struct omq_diag diag;
    (void)state;
    test_actor_publish(owner, "a/flow", false);
    test_stage_settle(stage);
    assert_int_equal(middle->space->reading, 2);
    test_actor_publish(owner, "a/flow", false);
    test_stage_settle(stage);
    assert_int_equal(middle->received[0], 2);
    assert_int_equal(brief->received[0], 1);
    assert_false(omq_space_may_publish(brief->space, omq_bytes_of("a")));
    assert_true(omq_keeper_problem(brief->keeper, &diag));
    assert_contains(diag.cause, "expired");

    struct omq_space *renewal =
        test_grant_to(middle->space, brief->space->identity, "a/#", true, OMQ_CERT_FOREVER);
    assert_ok(omq_join_merge(brief->space, renewal, TEST_GRANT_TIME, NULL));
    test_actor_refresh(brief);
    test_actor_publish(brief, "a/flow", false);
    test_stage_settle(stage);
    assert_int_equal(owner->received[2], 1);
    assert_int_equal(brief->received[2], 1);
    assert_false(omq_keeper_problem(brief->keeper, &diag));
    omq_space_free(renewal);
    test_stage_free(stage);
}

/* The network confirms a publish before it has ever told the publisher of a cursor. */
static void a_newcomer_resends_what_a_record_overtook(void **state) {
    struct test_stage *stage = test_stage_new(test_space_new(false, NULL));
    struct test_actor *owner = &stage->actors[0];
    struct test_actor *writer = test_stage_add(stage, test_space_join(owner->space));
    (void)state;
    test_stage_settle(stage);
    assert_ok(omq_space_rotate(owner->space, NULL));
    test_actor_refresh(owner);
    while (test_actor_step(owner))
        continue;
    test_actor_publish(writer, "a/flow", false);
    test_actor_send(writer);
    assert_int_equal(writer->committed, 1);
    assert_true(omq_keeper_is_in_doubt(writer->keeper));
    test_stage_settle(stage);
    assert_false(omq_keeper_is_in_doubt(writer->keeper));
    assert_int_equal(owner->received[1], 1);
    test_stage_free(stage);
}

/* A writer races the owner's resealing: its last write must win, and old slots must go. */
static void retained_values_end_as_they_were_last_written(void **state) {
    (void)state;
    for (size_t delay = 0; delay < 12; delay++) {
        struct test_stage *stage = test_stage_new(test_space_new(false, NULL));
        struct test_actor *owner = &stage->actors[0];
        struct test_actor *writer = test_stage_add(stage, test_space_join(owner->space));
        test_stage_settle(stage);
        test_actor_publish(writer, "a/kept", true);
        test_actor_publish(writer, "a/changed", true);
        test_stage_settle(stage);
        assert_ok(omq_space_rotate(owner->space, NULL));
        test_actor_refresh(owner);
        for (size_t n = 0; n < delay; n++)
            test_actor_step(owner);
        test_actor_publish(writer, "a/changed", true);
        while (test_actor_step(writer))
            continue;
        test_stage_settle(stage);
        struct omq_buf values = {0};
        assert_int_equal(test_stage_retained(stage, &values), 2);
        assert_contains(omq_buf_text(&values), "2 a/kept=1 0\n");
        assert_contains(omq_buf_text(&values), "2 a/changed=1 2\n");
        omq_buf_free(&values);
        test_stage_free(stage);
    }
}

static void the_first_format_of_a_keyring_still_reads(void **state) {
    struct omq_space *space = test_space_new(false, NULL);
    struct omq_keyring keyring;
    struct omq_buf bytes = {0};
    (void)state;
    test_read("samples/keyring-v1", &bytes);
    assert_ok(omq_keyring_read(&keyring, space, omq_buf_view(&bytes), "sample", NULL));
    assert_int_equal(keyring.era_count, 0); /* another space's */
    memcpy(space->id, bytes.data + 1, OMQ_ID_LEN);
    assert_ok(omq_keyring_read(&keyring, space, omq_buf_view(&bytes), "sample", NULL));
    assert_int_equal(keyring.eras[1].start.position, 42);
    assert_int_equal(omq_space_generation(space), 2);
    bytes.data[0]++;
    assert_int_equal(omq_keyring_read(&keyring, space, omq_buf_view(&bytes), "sample", NULL),
                     OMQ_ERR_VERSION);
    omq_buf_free(&bytes);
    omq_space_free(space);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hundred_members_lose_nothing_to_a_revocation),
        cmocka_unit_test(rotations_and_crashes_lose_and_reorder_nothing),
        cmocka_unit_test(a_revoked_writer_is_not_heard_after_the_record),
        cmocka_unit_test(a_delegated_grant_ends_in_a_rotation_and_can_be_renewed),
        cmocka_unit_test(a_newcomer_resends_what_a_record_overtook),
        cmocka_unit_test(retained_values_end_as_they_were_last_written),
        cmocka_unit_test(the_first_format_of_a_keyring_still_reads),
    };
    omq_log_set_level(OMQ_LOG_ERROR);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
