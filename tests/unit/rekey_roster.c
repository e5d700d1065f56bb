/* The owner remembers delegates, so that a rotation makes no member ask for its keys. */

#include "access/join.h"
#include "access/roster.h"
#include "base/log.h"
#include "tests/support/spaces.h"
#include "tests/support/stage.h"
#include "tests/support/stage_broker.h"

#define FOREVER OMQ_CERT_FOREVER
#define NOW TEST_GRANT_TIME

static struct test_stage *stage;
static struct test_actor *owner, *middle, *leaf;

static size_t asks(void) {
    uint64_t feed = omq_filter_feed(middle->space->control, omq_bytes_of(OMQ_ASK_TOPIC)).token;
    const struct omq_log_record *record;
    size_t count = 0;
    for (size_t i = 0; (record = omq_deque_at(&stage->log.tenant->records, i)); i++)
        count += omq_event_feed(record->event).token == feed;
    return count;
}

static void begin(struct omq_space *space) {
    stage = test_stage_new(space);
    owner = stage->actors;
    middle = test_actor_grant(owner, FOREVER);
    leaf = test_actor_grant(middle, FOREVER);
    test_stage_settle(stage);
    assert_int_equal(asks(), 1);
}

static int setup(void **state) {
    (void)state;
    begin(test_space_new(true, NULL));
    return 0;
}

static int teardown(void **state) {
    (void)state;
    test_stage_free(stage);
    return 0;
}

static void restart(struct test_actor *actor) {
    test_actor_crash(actor);
    test_actor_start(actor);
}

static void rotate(void) {
    test_actor_rotate(owner);
    test_stage_wait(stage, 2 * OMQ_MINUTE);
}

static void rotate_and_publish(void) {
    test_actor_rotate(owner);
    test_actor_publish(owner);
    test_stage_wait(stage, 2 * OMQ_MINUTE);
}

static void assert_refused(const struct test_actor *member, const char *cause) {
    struct omq_diag diag;
    assert_int_equal(member->space->reading, owner->space->reading);
    assert_int_equal(omq_space_newest(member->space)->branch_count, 0);
    assert_true(omq_rekey_problem(member->rekey, &diag));
    assert_contains(diag.cause, cause);
}

static void add_grant(struct test_actor *member, struct test_actor *issuer, const char *filter,
                      uint64_t until) {
    struct omq_space *space = test_actor_edit(member), *from = test_actor_edit(issuer);
    struct omq_space *grant = test_grant_to(from, space->identity, filter, true, until);
    test_actor_apply(issuer, from);
    assert_ok(omq_join_merge(space, grant, NOW, NULL));
    test_actor_apply(member, space);
    omq_space_free(grant);
}

static bool may_publish(const struct test_actor *member, const char *topic) {
    return omq_space_may_publish(member->space, omq_bytes_of(topic));
}

static void a_delegate_sends_nothing_across_rotations_and_restarts(void **state) {
    (void)state;
    for (size_t n = 0; n < 4; n++) {
        if (n & 1)
            restart(owner);
        if (n & 2)
            restart(leaf);
        test_actor_rotate(owner);
        test_actor_publish(owner);
        for (bool busy = true; busy;) {
            assert_false(test_link_take(&leaf->link));
            busy = test_actor_step(owner) || test_actor_step(leaf);
        }
        test_stage_wait(stage, OMQ_HOUR);
        assert_int_equal(leaf->received[0], n + 1);
    }
    assert_int_equal(asks(), 1);
}

static void a_delegate_that_was_off_catches_up_without_the_owner(void **state) {
    (void)state;
    test_actor_crash(leaf);
    rotate_and_publish();
    rotate_and_publish();
    test_actor_crash(owner);
    test_actor_start(leaf);
    test_actor_publish(leaf);
    test_stage_settle(stage);
    assert_int_equal(leaf->received[0], 2);
    assert_int_equal(middle->received[2], 1);
    assert_int_equal(leaf->gaps, 0);
    assert_int_equal(asks(), 1);
}

static void a_delegate_and_the_owner_need_never_run_together(void **state) {
    (void)state;
    test_actor_crash(owner);
    struct test_actor *late = test_actor_grant(middle, FOREVER);
    test_stage_settle(stage);
    restart(late);
    test_stage_settle(stage);
    test_actor_crash(late);
    test_actor_start(owner);
    test_stage_settle(stage);
    rotate_and_publish();
    test_actor_crash(owner);
    test_actor_start(late);
    test_stage_wait(stage, OMQ_HOUR);
    assert_int_equal(late->received[0], 1);
    assert_int_equal(asks(), 2);
}

static void an_ask_that_a_crash_lost_is_sent_at_the_next_start(void **state) {
    struct test_actor *late = test_actor_grant(middle, FOREVER);
    (void)state;
    while (late->link.outbox->queues[OMQ_OUTBOX_CONTROL].items.len == 0)
        assert_true(test_link_deliver(&late->link) || test_link_answer(&late->link));
    restart(late);
    assert_int_equal(asks(), 1);
    test_stage_settle(stage);
    assert_int_equal(asks(), 2);
}

static void a_log_that_loses_records_makes_no_reader_ask(void **state) {
    size_t copy = stage->log.submissions.len;
    (void)state;
    rotate();
    test_actor_crash(leaf);
    rotate();
    test_stage_put_back(stage, copy);
    test_actor_start(leaf);
    rotate_and_publish();
    assert_int_equal(leaf->received[0] + middle->received[0], 2);
    assert_int_equal(asks(), 1);
}

static void the_revoked_and_their_delegates_are_refused_without_asking(void **state) {
    struct test_actor *other = test_actor_grant(middle, FOREVER);
    (void)state;
    test_stage_settle(stage);
    test_actor_revoke(owner, other);
    test_stage_settle(stage);
    assert_refused(other, "revoked");
    assert_true(may_publish(leaf, "a"));
    test_actor_revoke(owner, middle);
    test_stage_settle(stage);
    rotate();
    assert_refused(middle, "revoked");
    assert_refused(leaf, "revoked");
    assert_int_equal(asks(), 2);

    add_grant(leaf, owner, "a/#", FOREVER);
    rotate();
    assert_true(may_publish(leaf, "a"));
}

static void edit_group(const struct test_actor *member, bool adds) {
    struct omq_space *space = test_actor_edit(owner);
    struct omq_admission admission = {NOW, test_space_rng()};
    char *key = test_key_line(member->space->identity);
    assert_ok(adds ? omq_group_add(space, "staff", key, &admission, NULL)
                   : omq_group_remove(space, "staff", key, NULL));
    test_actor_apply(owner, space);
    omq_buf_free(&admission.line);
    free(key);
}

static void a_removal_from_a_group_and_a_return_need_no_ask(void **state) {
    struct omq_space *space = test_actor_edit(owner), *joined;
    struct omq_admission admission = {NOW, test_space_rng()};
    struct omq_grant grant = {
        .to = {"staff"}, .to_count = 1, .rights.count = 1, .delegates = true, .until = FOREVER};
    uint8_t identity[OMQ_KEY_LEN] = {1};
    char *key = test_key_line(identity);
    (void)state;
    assert_ok(omq_group_add(space, "staff", key, &admission, NULL));
    grant.rights.items[0].writes = true;
    assert_ok(omq_grant_issue(space, &grant, &admission, NULL));
    test_actor_apply(owner, space);
    assert_ok(omq_join(&joined, omq_buf_view(&admission.line), identity, NOW, NULL));
    struct test_actor *staff = test_stage_add(stage, joined);
    struct test_actor *deputy = test_actor_grant(staff, FOREVER);
    test_stage_settle(stage);

    test_actor_crash(owner);
    edit_group(staff, false);
    test_actor_start(owner);
    test_stage_settle(stage);
    assert_refused(staff, "withdrawn");
    rotate();
    assert_refused(staff, "withdrawn");
    assert_refused(deputy, "withdrawn");
    edit_group(staff, true);
    rotate_and_publish();
    assert_true(may_publish(staff, "a") && may_publish(deputy, "a"));
    assert_int_equal(asks(), 2);
    omq_buf_free(&admission.line);
    free(key);
}

/* One member's clock is a little behind, so it meets the record before its grant has ended. */
static void each_expiry_leads_to_a_rotation_and_to_no_ask(void **state) {
    struct test_actor *first = test_actor_grant(middle, NOW + 100);
    struct test_actor *second = test_actor_grant(middle, NOW + 200);
    (void)state;
    first->clock_error = -20;
    test_stage_settle(stage);
    /* As if the table of expiries had been full. */
    owner->rekey->state.keyring.expiry_count = 1;
    owner->rekey->state.keyring.expiries[0] = NOW + 101;
    test_stage_wait(stage, 10 * OMQ_MINUTE);
    assert_int_equal(leaf->space->reading, 3);
    assert_int_equal(omq_space_generation(first->space), 1);
    assert_int_equal(omq_space_generation(second->space), 2);
    assert_int_equal(asks(), 3);
}

static void a_chain_is_presented_when_it_grows_and_not_when_it_shrinks(void **state) {
    struct test_actor *other = test_actor_grant(owner, FOREVER);
    (void)state;
    add_grant(other, owner, "b/#", FOREVER);
    test_stage_settle(stage);
    add_grant(leaf, other, "b/#", NOW + 300);
    test_stage_settle(stage);
    size_t before = asks();
    rotate_and_publish();
    assert_true(may_publish(leaf, "a") && may_publish(leaf, "b"));
    test_stage_wait(stage, 10 * OMQ_MINUTE);
    assert_int_equal(leaf->space->reading, 3);
    assert_true(may_publish(leaf, "a") && !may_publish(leaf, "b"));
    assert_int_equal(asks(), before);
}

/* The box has only the keys of the chain that the owner knew. */
static void an_ask_that_crosses_a_record_is_not_sent_again(void **state) {
    struct test_actor *other = test_actor_grant(owner, FOREVER);
    (void)state;
    add_grant(other, owner, "b/#", FOREVER);
    test_stage_settle(stage);
    size_t before = asks();
    test_actor_rotate(owner);
    add_grant(leaf, other, "b/#", FOREVER);
    assert_true(test_link_take(&leaf->link) && test_link_append(&leaf->link));
    test_actor_publish(owner);
    test_stage_wait(stage, 10 * OMQ_MINUTE);
    assert_true(may_publish(leaf, "a") && may_publish(leaf, "b"));
    assert_int_equal(leaf->received[0], 1);
    assert_int_equal(asks(), before + 1);
}

static void a_restored_owner_recovers_later_delegates(void **state) {
    struct test_files backup = test_actor_backup(owner);
    struct test_actor *later = test_actor_grant(middle, FOREVER);
    (void)state;
    test_stage_settle(stage);
    test_actor_crash(owner);
    test_actor_restore(owner, backup);
    owner->link.first = stage->log.journal.head; /* the log no longer has the asks */
    test_actor_start(owner);
    rotate_and_publish();
    assert_int_equal(leaf->received[0] + later->received[0], 2);
    assert_int_equal(asks(), 2);
}

static void a_delegate_that_the_owner_has_lost_asks_once(void **state) {
    (void)state;
    owner->space->delegates.len = 0;
    rotate_and_publish();
    rotate_and_publish();
    assert_int_equal(leaf->received[0], 2);
    assert_int_equal(asks(), 2);
}

/* Takes a keyring back to format 2, which has the hash of the presented chain and no roster. */
static void downgrade(struct test_actor *actor) {
    struct omq_standing standing = omq_standing_of(actor->space, NOW);
    struct omq_buf old = {0}, keys = {0}, *stored = &actor->files.keyring;
    struct omq_reader r = omq_reader_of(omq_buf_view(stored));
    omq_generation_write(&keys, omq_space_newest(actor->space));
    size_t tail = 8 + actor->space->delegates.len + keys.len;
    omq_buf_put(&old, omq_reader_take(&r, 26).data, 26);
    old.data[0] = 2;
    omq_reader_bytes16(&r);
    omq_reader_bytes16(&r);
    omq_buf_put(&old, standing.hash, sizeof standing.hash);
    struct omq_bytes rest = omq_reader_rest(&r);
    omq_buf_put(&old, rest.data, rest.len - tail);
    omq_buf_put(&old, keys.data, keys.len);
    test_broker_save(actor->broker);
    test_actor_flush(actor);
    test_actor_crash(actor);
    omq_buf_free(stored);
    omq_buf_free(&keys);
    *stored = old;
}

static void after_an_upgrade_only_delegates_present_their_chains_and_once(void **state) {
    (void)state;
    for (size_t i = 0; i < stage->count; i++)
        downgrade(&stage->actors[i]);
    for (size_t i = 0; i < stage->count; i++)
        test_actor_start(&stage->actors[i]);
    test_stage_settle(stage);
    assert_int_equal(asks(), 2);
    restart(leaf);
    restart(middle);
    rotate_and_publish();
    assert_int_equal(leaf->received[0], 1);
    assert_int_equal(asks(), 2);
}

static void in_a_public_space_a_writer_whose_grant_ended_reads_on(void **state) {
    struct omq_space_options options = {
        .network = omq_bytes_of("network"), .public_name = "news", .guarded = true};
    struct omq_space *space;
    (void)state;
    assert_ok(omq_space_new(&space, &options, test_space_rng(), NULL));
    begin(space);
    struct test_actor *brief = test_actor_grant(owner, NOW + 100);
    test_actor_revoke(owner, leaf);
    rotate_and_publish();
    rotate_and_publish();
    assert_int_equal(brief->received[0] + leaf->received[0], 4);
    assert_false(may_publish(brief, "a") || may_publish(leaf, "a"));
    assert_int_equal(asks(), 1);
}

static bool remember(struct omq_space *space, size_t number, const struct omq_space *chain) {
    struct omq_principal member = {0};
    omq_store_u64(member.sign, number);
    return omq_roster_remember(space, &member, omq_buf_view(&chain->credentials), NOW);
}

/* Any member can publish a copy of another's ask. */
static void an_older_chain_takes_nothing_from_a_newer(void **state) {
    struct omq_space *other = test_grant(middle->space, "a/b/#", false, FOREVER);
    (void)state;
    assert_true(remember(owner->space, 1, leaf->space) && remember(owner->space, 1, other));
    assert_false(remember(owner->space, 1, leaf->space) || remember(owner->space, 1, other));
    omq_space_free(other);
}

/* limit: Access: Delegates that the owner */
static void past_the_limit_a_delegate_asks_until_there_is_room(void **state) {
    (void)state;
    for (size_t n = 1; n < 1024; n++)
        assert_true(remember(owner->space, n, leaf->space));
    assert_false(remember(owner->space, 1024, leaf->space));
    struct test_actor *last = test_actor_grant(middle, FOREVER);
    test_stage_settle(stage);
    assert_int_equal(asks(), 2);
    rotate_and_publish(); /* which drops those whose chains give them nothing */
    rotate_and_publish();
    assert_int_equal(leaf->received[0] + last->received[0], 4);
    assert_int_equal(asks(), 3);
}

static struct omq_space *holder_of_a_chain(size_t name_len) {
    struct omq_space *holder = omq_alloc(1, sizeof *holder);
    struct omq_buf terms = {0}, name = {0};
    memset(omq_buf_extend(&name, name_len), 'n', name_len);
    omq_principal_put(&terms, &(struct omq_principal){0});
    omq_buf_printf(&holder->credentials, "(8:sequence");
    omq_principal_put(&holder->credentials, &(struct omq_principal){0});
    for (uint64_t n = 0; n < 2; n++)
        omq_cert_issue(&holder->credentials,
                       &(struct omq_cert){.name = omq_buf_view(&name),
                                          .terms = omq_buf_view(&terms),
                                          .threshold = 1,
                                          .not_after = NOW + n},
                       middle->space->identity);
    omq_buf_u8(&holder->credentials, ')');
    omq_buf_free(&terms);
    omq_buf_free(&name);
    return holder;
}

static void long_chains_fill_the_roster_sooner(void **state) {
    struct omq_space *large = holder_of_a_chain(31 * OMQ_KIB);
    struct omq_space *over = holder_of_a_chain(32 * OMQ_KIB);
    size_t count = 0;
    (void)state;
    assert_false(remember(owner->space, 0, over));
    while (remember(owner->space, count, large))
        count++;
    assert_in_range(owner->space->delegates.len, 3 * OMQ_MIB - 64 * OMQ_KIB, 3 * OMQ_MIB);
    assert_true(omq_roster_is_valid(omq_buf_view(&owner->space->delegates)));
    test_spaces_free((struct omq_space *[]){large, over, NULL});
}

/* The second sample is an owner's space, a delegate's, one that was revoked, and the payloads of a
 * record, of the replica's head and of its parts. */
static void a_stored_roster_its_replica_and_its_boxes_still_read(void **state) {
    struct omq_buf keyring = {0}, sample = {0}, record = {0}, delegates = {0};
    struct omq_space *spaces[4] = {0};
    struct omq_replica_head head, sum;
    struct omq_keyring ring;
    (void)state;
    test_read("samples/keyring-v3", &keyring);
    test_read("samples/roster-v1", &sample);
    struct omq_reader r = omq_reader_of(omq_buf_view(&sample));
    for (size_t i = 0; i < 3; i++)
        assert_ok(omq_space_parse(&spaces[i], omq_reader_bytes32(&r), "sample", NULL));
    struct omq_bytes payload = omq_reader_bytes32(&r);
    omq_buf_put(&record, payload.data, payload.len);
    assert_ok(test_take(spaces[1], &record));
    assert_int_equal(test_take(spaces[2], &record), OMQ_ERR_DENIED);
    assert_true(omq_replica_read_head(&head, spaces[0], omq_reader_bytes32(&r)));
    while (r.left > 0)
        omq_replica_gather_delegates(&delegates, spaces[0], omq_reader_bytes32(&r));

    assert_ok(omq_keyring_read(&ring, spaces[0], omq_buf_view(&keyring), "sample", NULL));
    omq_replica_sum(&sum, spaces[0]);
    assert_memory_equal(sum.delegates, head.delegates, sizeof sum.delegates);
    assert_true(delegates.len > 0 && delegates.len == spaces[0]->delegates.len);
    assert_int_equal(spaces[0]->grouped.len, sizeof(struct omq_principal));
    omq_buf_free(&keyring);
    omq_buf_free(&sample);
    omq_buf_free(&record);
    omq_buf_free(&delegates);
    test_spaces_free(spaces);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_delegate_sends_nothing_across_rotations_and_restarts),
        TEST(a_delegate_that_was_off_catches_up_without_the_owner),
        TEST(a_delegate_and_the_owner_need_never_run_together),
        TEST(an_ask_that_a_crash_lost_is_sent_at_the_next_start),
        TEST(a_log_that_loses_records_makes_no_reader_ask),
        TEST(the_revoked_and_their_delegates_are_refused_without_asking),
        TEST(a_removal_from_a_group_and_a_return_need_no_ask),
        TEST(each_expiry_leads_to_a_rotation_and_to_no_ask),
        TEST(a_chain_is_presented_when_it_grows_and_not_when_it_shrinks),
        TEST(an_ask_that_crosses_a_record_is_not_sent_again),
        TEST(a_restored_owner_recovers_later_delegates),
        TEST(a_delegate_that_the_owner_has_lost_asks_once),
        TEST(after_an_upgrade_only_delegates_present_their_chains_and_once),
        cmocka_unit_test_teardown(in_a_public_space_a_writer_whose_grant_ended_reads_on, teardown),
        TEST(an_older_chain_takes_nothing_from_a_newer),
        TEST(past_the_limit_a_delegate_asks_until_there_is_room),
        TEST(long_chains_fill_the_roster_sooner),
        cmocka_unit_test(a_stored_roster_its_replica_and_its_boxes_still_read),
    };
    omq_log_set_level(OMQ_LOG_ERROR);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
