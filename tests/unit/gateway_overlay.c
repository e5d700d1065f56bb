/* Who holds which overlay key, with real spaces. */

#include "access/rotation.h"
#include "proxy/gateway/overlay.h"
#include "space/keys.h"
#include "space/seal.h"
#include "tests/support/spaces.h"

static struct omq_space *new_space(bool guarded, const char *public_name) {
    struct omq_space_options options = {OMQ_MODE_TREE, .public_name = public_name,
                                        .guarded = guarded};
    struct omq_space *space = NULL;
    assert_ok(omq_space_new(&space, &options, test_space_rng(), NULL));
    return space;
}

static struct omq_space *relay_of(const struct omq_space *host) {
    struct omq_buf line = {0};
    struct omq_space *relay = NULL;
    assert_ok(omq_space_invite(&line, host, true, NULL));
    assert_ok(omq_space_join(&relay, omq_buf_view(&line), NULL));
    omq_buf_free(&line);
    return relay;
}

static bool share(const struct omq_space *a, const struct omq_space *b, uint32_t generation) {
    uint8_t keys[2][OMQ_KEY_LEN];
    return omq_space_overlay_key(keys[0], a, generation) &&
           omq_space_overlay_key(keys[1], b, generation) &&
           memcmp(keys[0], keys[1], OMQ_KEY_LEN) == 0;
}

static struct omq_auth_control inspect(struct omq_space *space, const struct omq_buf *bytes) {
    struct omq_event event;
    assert_ok(omq_event_parse(&event, omq_buf_view(bytes)));
    return omq_overlay_keys(space).inspect(space, &event);
}

static void each_generation_has_its_own_key(void **state) {
    struct omq_space *owner = new_space(true, NULL);
    struct omq_space *revoked = test_grant(owner, "#", true, OMQ_CERT_FOREVER);
    struct omq_space *stale = relay_of(revoked);
    struct omq_buf line = {0};
    uint8_t keys[2][OMQ_KEY_LEN];
    (void)state;
    test_revoke(owner, revoked);
    struct omq_space *narrow = test_grant(owner, "a/b/#", false, OMQ_CERT_FOREVER);
    struct omq_space *relay = relay_of(narrow), *second = relay_of(relay);
    assert_true(share(owner, revoked, 1) && share(owner, stale, 1));
    assert_true(share(owner, narrow, 2) && share(owner, relay, 2) && share(owner, second, 2));
    assert_int_equal(omq_overlay_keys(second).in_force(second), 2);
    assert_true(omq_space_overlay_key(keys[0], owner, 1) &&
                omq_space_overlay_key(keys[1], owner, 2));
    assert_memory_not_equal(keys[0], keys[1], OMQ_KEY_LEN);

    /* What a refusal leaves: the new number on the old token key. */
    struct omq_generation *none = omq_generation_bare(omq_space_newest(revoked));
    none->number = 2;
    omq_space_add(revoked, none);
    assert_false(omq_space_overlay_key(keys[0], revoked, 2) ||
                 omq_space_overlay_key(keys[0], stale, 2));
    assert_int_equal(omq_space_invite(&line, revoked, true, NULL), OMQ_ERR_DENIED);
    assert_int_equal(line.len, 0);
    test_spaces_free((struct omq_space *[]){owner, revoked, stale, narrow, relay, second, NULL});
}

static void the_key_stays_where_nobody_is_shut_out(void **state) {
    struct omq_space *spaces[] = {new_space(false, NULL), new_space(false, "news"),
                                  new_space(true, "news"), NULL};
    (void)state;
    for (size_t i = 0; spaces[i]; i++)
        assert_null(omq_overlay_keys(spaces[i]).in_force);
    test_spaces_free(spaces);
}

static void a_relay_knows_the_owners_record_and_reads_nothing_else(void **state) {
    struct omq_space *owner = new_space(true, NULL), *other = new_space(true, NULL);
    struct omq_space *relay = relay_of(owner);
    struct omq_buf record = {0}, event = {0};
    (void)state;
    assert_ok(test_seal_event(&event, owner, test_message("a", "x")));
    assert_int_equal(test_open(relay, &event), OMQ_ERR_DENIED);
    assert_int_equal(test_open(relay->relay.control, &event), OMQ_ERR_DENIED);
    assert_null(omq_generation_find(relay->relay.control->control,
                                    omq_prefix_of(omq_bytes_of(OMQ_ASK_TOPIC)), true));

    omq_overlay_keys(owner).announce(owner, 2, &record);
    assert_int_equal(inspect(relay, &record).kind, OMQ_AUTH_RECORD);
    assert_int_equal(inspect(relay, &record).generation, 2);
    assert_int_equal(inspect(other, &record).kind, OMQ_AUTH_OTHER);
    record.data[record.len - 1] ^= 1;
    assert_int_equal(inspect(relay, &record).kind, OMQ_AUTH_OTHER);
    omq_buf_free(&record);
    omq_buf_free(&event);
    test_spaces_free((struct omq_space *[]){owner, other, relay, NULL});
}

static void no_query_of_an_app_passes_for_that_of_an_answer(void **state) {
    struct omq_space *owner = new_space(true, NULL);
    struct omq_buf bytes = {0};
    struct omq_query query;
    struct omq_message answer = test_message("answer/00", "");
    (void)state;
    assert_ok(omq_space_seal_under(&bytes, owner, owner->control, &answer, test_space_rng(), NULL));
    uint64_t token = inspect(owner, &bytes).token;
    bytes.len = 0;
    assert_ok(test_query(&bytes, owner, "answer/00"));
    assert_ok(omq_query_parse(&query, omq_buf_view(&bytes)));
    assert_false(query.prefix == token);
    bytes.len = 0;
    assert_ok(omq_filter_query(&bytes, owner->control, omq_bytes_of("answer/00")));
    assert_ok(omq_query_parse(&query, omq_buf_view(&bytes)));
    assert_true(query.prefix == token);
    omq_buf_free(&bytes);
    omq_space_free(owner);
}

static void relay_invites_of_both_versions_open(void **state) {
    static const char *const names[] = {"samples/relay-invite-v1", "samples/relay-invite-v2"};
    struct omq_space *owner = NULL;
    struct omq_buf bytes = {0};
    (void)state;
    test_read("samples/relay-owner-v1", &bytes);
    assert_ok(omq_space_parse(&owner, omq_buf_view(&bytes), "sample", NULL));
    for (uint32_t generation = 1; generation <= OMQ_COUNT(names); generation++) {
        struct omq_space *relay = NULL, *stored = NULL;
        bytes.len = 0;
        test_read(names[generation - 1], &bytes);
        assert_ok(omq_space_join(&relay, omq_buf_view(&bytes), NULL));
        bytes.len = 0;
        omq_space_write(&bytes, relay);
        assert_int_equal(bytes.data[0], generation);
        assert_ok(omq_space_parse(&stored, omq_buf_view(&bytes), "relay", NULL));
        assert_int_equal(omq_overlay_keys(stored).in_force(stored), generation);
        assert_true(omq_space_is_relay(stored) && share(owner, stored, generation));
        test_spaces_free((struct omq_space *[]){relay, stored, NULL});
    }
    omq_buf_free(&bytes);
    omq_space_free(owner);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_generation_has_its_own_key),
        cmocka_unit_test(the_key_stays_where_nobody_is_shut_out),
        cmocka_unit_test(a_relay_knows_the_owners_record_and_reads_nothing_else),
        cmocka_unit_test(no_query_of_an_app_passes_for_that_of_an_answer),
        cmocka_unit_test(relay_invites_of_both_versions_open),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
