/* What a rekeyer holds and how often it rotates, at the limits and just past them. */

#include "access/grant.h"
#include "access/rekey/rekey.h"
#include "access/rotation.h"
#include "base/log.h"
#include "broker/state.h"
#include "space/seal.h"
#include "tests/support/spaces.h"
#include "tests/support/stage.h"
#include "tests/support/unit.h"

#define NOW TEST_GRANT_TIME

/* limit: Access: Generations that history */
static void history_reaches_three_generations_back(void **state) {
    struct test_stage *stage = test_stage_new(test_space_new(false, NULL));
    struct test_actor *owner = stage->actors;
    (void)state;
    for (uint32_t present = 2; present <= OMQ_SPACE_MAX_GENERATIONS + 2; present++) {
        test_actor_rotate(owner);
        test_stage_settle(stage);
        assert_int_equal(owner->space->reading, present);
        assert_int_equal(omq_space_next_past(owner->space, 0, 0), present <= 4 ? 1 : present - 3);
    }
    test_actor_publish(owner);
    test_stage_settle(stage);
    assert_int_equal(owner->received[0], 1);
    test_stage_free(stage);
}

/* limit: Access: Rotations for expired */
static void grants_that_expire_within_a_minute_share_a_rotation(void **state) {
    (void)state;
    for (uint64_t last = 60; last <= 61; last++) {
        struct omq_space *owner = test_space_new(true, NULL);
        for (uint64_t second = 0; second < 60; second += 6)
            omq_space_free(test_grant(owner, "a/#", false, NOW + 100 + second));
        omq_space_free(test_grant(owner, "a/#", false, NOW + 100 + last));
        struct test_stage *stage = test_stage_new(owner);
        test_stage_wait(stage, 5 * OMQ_MINUTE);
        assert_int_equal(stage->actors->space->reading, last == 60 ? 3 : 4);
        test_stage_free(stage);
    }
}

static void present_chain(struct test_actor *owner, const struct omq_space *member) {
    struct omq_buf ask = {0};
    assert_ok(omq_ask_write(&ask, member, (uint8_t[OMQ_NONCE_LEN]){0}, 1, NOW, test_space_rng()));
    omq_owner_ask(&owner->rekey->owner, &(struct omq_message){.payload = omq_buf_view(&ask)});
    omq_rekey_work(owner->rekey);
    omq_buf_free(&ask);
}

/* limit: Access: Expiry times */
static void the_owner_remembers_the_earliest_expiries(void **state) {
    struct test_stage *stage = test_stage_new(test_space_new(true, NULL));
    struct test_actor *owner = stage->actors;
    struct omq_space *middle = test_grant(owner->space, "#", false, OMQ_CERT_FOREVER);
    size_t own_chain = middle->credentials.len;
    (void)state;
    test_stage_settle(stage);
    for (uint64_t until = NOW + 256; until > NOW; until--) {
        struct omq_space *member = test_grant(middle, "#", false, until);
        present_chain(owner, member);
        omq_space_free(member);
        /* It forgets the grant, which keeps the next one quick. */
        middle->credentials.len = own_chain - 1;
        omq_buf_u8(&middle->credentials, ')');
    }
    assert_int_equal(owner->rekey->state.keyring.expiry_count, 255);
    for (size_t i = 0; i < 255; i++)
        assert_in_range(owner->rekey->state.keyring.expiries[i], NOW + 2, NOW + 256);
    omq_space_free(middle);
    test_stage_free(stage);
}

/* limit: Access: Answers waiting */
static void an_owner_with_a_backlog_answers_later(void **state) {
    struct test_stage *stage = test_stage_new(test_space_new(true, NULL));
    struct test_actor *owner = stage->actors;
    struct omq_space *member = test_grant(owner->space, "#", false, OMQ_CERT_FOREVER);
    struct omq_rekey *k = owner->rekey;
    struct omq_bytes filler = {omq_alloc(16, OMQ_MIB), 16 * OMQ_MIB};
    (void)state;
    test_stage_settle(stage);
    omq_outbox_put(k->state.outbox, OMQ_OUTBOX_CONTROL, filler);
    present_chain(owner, member);
    assert_int_equal(k->state.outbox->queues[OMQ_OUTBOX_CONTROL].items.len, 1);
    omq_owner_ask(&k->owner, &(struct omq_message){.payload = filler});
    present_chain(owner, member);
    assert_int_equal(k->owner.asks.len, 2);
    assert_true(omq_outbox_take(k->state.outbox));
    omq_rekey_work(k);
    assert_int_equal(k->owner.asks.len, 0);
    assert_int_equal(k->state.outbox->queues[OMQ_OUTBOX_CONTROL].items.len, 1);
    omq_outbox_restart(k->state.outbox); /* the filler is no event, and must not reach the log */
    free((void *)filler.data);
    omq_space_free(member);
    test_stage_free(stage);
}

/* limit: Access: Sent events kept */
static void sent_events_stay_in_the_outbox_until_they_are_confirmed(void **state) {
    struct test_stage *stage = test_stage_new(test_space_new(false, NULL));
    struct test_actor *actor = stage->actors;
    char *payload = memset(omq_alloc(1, OMQ_MIB), 'x', OMQ_MIB - 8192);
    (void)state;
    test_stage_settle(stage);
    for (size_t n = 0; n < 64; n++) {
        assert_false(omq_broker_status(actor->broker).outbox_full);
        test_actor_retain(actor, "a/x", payload);
        assert_true(test_link_take(&actor->link) && test_link_append(&actor->link) &&
                    test_link_acknowledge(&actor->link));
    }
    assert_true(omq_broker_status(actor->broker).outbox_full);
    test_stage_settle(stage);
    assert_false(omq_broker_status(actor->broker).outbox_full);

    actor->space->mode = OMQ_MODE_TREE;
    omq_rekey_work(actor->rekey);
    test_actor_publish(actor);
    test_stage_wait(stage, 90 * OMQ_SECOND);
    assert_int_not_equal(omq_outbox_unconfirmed(actor->rekey->state.outbox), 0);
    test_stage_wait(stage, 2 * OMQ_SECOND);
    assert_int_equal(omq_outbox_unconfirmed(actor->rekey->state.outbox), 0);
    free(payload);
    test_stage_free(stage);
}

static size_t open_lookups, forgotten;

static enum omq_err count_lookup(void *ctx, uint64_t id, const struct omq_lookup_request *lookup) {
    (void)ctx, (void)id, (void)lookup;
    if (open_lookups == OMQ_NETWORK_MAX_LOOKUPS)
        return OMQ_ERR_FULL;
    open_lookups++;
    return OMQ_OK;
}

static void forget_lookup(void *ctx, uint64_t id) {
    (void)ctx, (void)id;
    open_lookups--;
    forgotten++;
}

/* Without one of its own, an owner would rotate and move no retained value. */
static void apps_cannot_use_up_the_rekey_lookups(void **state) {
    struct test_stage *stage = test_stage_new(test_space_new(false, NULL));
    struct omq_rekey *k = stage->actors->rekey;
    struct omq_session *last = NULL;
    (void)state;
    k->state.network.ask = count_lookup;
    k->state.network.forget = forget_lookup;
    stage->actors->broker->env.network = k->state.network;
    for (size_t asked = SIZE_MAX; asked != open_lookups;) {
        asked = open_lookups;
        struct omq_session *app = test_actor_subscribe(stage->actors, "a/x");
        last = asked != open_lookups ? app : last;
    }
    assert_int_not_equal(omq_key_state_ask_retained(&k->state, 1, "#"), 0);
    size_t before = open_lookups;
    omq_session_close(last);
    assert_true(open_lookups == before && forgotten == 1); /* the app that waited has its place */
    test_stage_free(stage);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(apps_cannot_use_up_the_rekey_lookups),
        cmocka_unit_test(history_reaches_three_generations_back),
        cmocka_unit_test(grants_that_expire_within_a_minute_share_a_rotation),
        cmocka_unit_test(the_owner_remembers_the_earliest_expiries),
        cmocka_unit_test(an_owner_with_a_backlog_answers_later),
        cmocka_unit_test(sent_events_stay_in_the_outbox_until_they_are_confirmed),
    };
    omq_log_set_level(OMQ_LOG_ERROR);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
