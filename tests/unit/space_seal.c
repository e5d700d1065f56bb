#include "space/audience.h"
#include "space/keys.h"
#include "space/retained.h"
#include "space/selector.h"
#include "tests/support/spaces.h"

static void assert_arrives(struct omq_space *from, struct omq_space *to, struct omq_message sent,
                           size_t limit) {
    struct omq_buf submission = {0}, storage = {0}, before = {0}, after = {0};
    struct omq_message opened;
    struct omq_event event;
    assert_ok(omq_space_seal(&submission, from, &sent, test_space_rng(), NULL));
    assert_in_range(submission.len, 1, limit);
    assert_ok(omq_event_parse_submission(&event, omq_buf_view(&submission)));
    assert_ok(omq_space_open(&opened, &storage, to, event.whole));
    omq_message_write(&before, &sent);
    omq_message_write(&after, &opened);
    assert_true(omq_bytes_equal(omq_buf_view(&before), omq_buf_view(&after)));
    assert_null(memmem(submission.data, submission.len, "secret", 6));
    omq_buf_free(&submission);
    omq_buf_free(&storage);
    omq_buf_free(&before);
    omq_buf_free(&after);
}

static void every_field_reaches_another_member(void **state) {
    struct omq_space *host = test_space_new(false, NULL);
    struct omq_space *guest = test_space_join(host);
    struct omq_buf properties = {0};
    (void)state;
    omq_property_put(&properties, omq_bytes_of("secret"), omq_bytes_of("1"));
    omq_property_put(&properties, omq_bytes_of("secret"), omq_bytes_of(""));
    struct omq_message full = {
        .topic = omq_bytes_of("secret//a level of over sixteen bytes/é"),
        .payload = OMQ_BYTES("secret\0\xff", 8),
        .qos = 2,
        .retain = true,
        .time = 1800000000,
        .utf8 = true,
        .expires = true,
        .expiry = 60,
        .content_type = omq_bytes_of(""),
        .response_topic = omq_bytes_of("secret/reply"),
        .correlation = OMQ_BYTES("\0", 1),
        .user_properties = omq_buf_view(&properties),
    };
    assert_arrives(host, guest, full, 512);
    assert_arrives(guest, host, full, 512);
    assert_arrives(guest, guest, test_message("/", ""), 256);
    assert_false(omq_message_expired(&full, 1800000060 * OMQ_SECOND));
    assert_true(omq_message_expired(&full, 1800000061 * OMQ_SECOND));
    omq_buf_free(&properties);
    omq_space_free(host);
    omq_space_free(guest);
}

static void sizes_fall_into_classes(void **state) {
    struct omq_space *space = test_space_new(false, NULL);
    struct omq_message message = test_message("a/b/c", "");
    struct omq_buf event = {0};
    uint8_t payload[8000] = {0};
    size_t classes = 0;
    (void)state;
    for (size_t len = 0, last = 0; len <= sizeof payload; len += 20, last = event.len) {
        message.payload = OMQ_BYTES(payload, len);
        assert_ok(test_seal_event(&event, space, message));
        classes += event.len != last;
        if (len == 100)
            assert_int_equal(event.len, 311);
    }
    assert_int_equal(classes, 16 + 3 * 8);
    omq_buf_free(&event);
    omq_space_free(space);
}

/* The longest and deepest topic, full properties, a signature chain and the largest audience. */
static void the_largest_message_fits_the_network(void **state) {
    struct omq_space *space = test_space_new(true, NULL);
    struct omq_principal members[OMQ_AUDIENCE_MAX_MEMBERS];
    struct omq_params params = {.max_event = OMQ_MIB};
    uint8_t *text = omq_alloc(params.max_event, 1);
    uint8_t *topic = omq_alloc(OMQ_TOPIC_MAX_LEN, 1);
    (void)state;
    memset(text, 'x', params.max_event);
    memset(topic, 'x', OMQ_TOPIC_MAX_LEN);
    memset(topic, '/', OMQ_TOPIC_MAX_LEVELS - 1);
    omq_rng_fill(test_space_rng(), members, sizeof members);
    omq_audience_set(space, omq_bytes_of("#"), members, OMQ_COUNT(members));
    struct omq_message message = {
        .topic = OMQ_BYTES(topic, OMQ_TOPIC_MAX_LEN),
        .retain = true,
        .content_type = OMQ_BYTES(text, UINT16_MAX),
        .correlation = OMQ_BYTES(text, OMQ_MESSAGE_MAX_PROPERTIES - UINT16_MAX),
    };
    /* With a max_event that puts the plaintext just past the edge of a size class. */
    for (params.max_event = 914 * OMQ_KIB; params.max_event < OMQ_MIB; params.max_event += 80000) {
        message.payload = OMQ_BYTES(text, params.max_event);
        size_t schema_tokens = (size_t)8 * 368;
        assert_arrives(space, space, message, omq_params_max_sealed(&params) - schema_tokens);
    }
    params.max_event = message.payload.len = 1;
    assert_arrives(space, space, message, omq_params_max_sealed(&params));
    message.correlation.len++;
    struct omq_buf event = {0};
    assert_int_equal(test_seal_event(&event, space, message), OMQ_ERR_LIMIT);
    free(text);
    free(topic);
    omq_space_free(space);
}

static void any_changed_byte_is_refused(void **state) {
    struct omq_space *space = test_space_new(false, NULL);
    struct omq_space *stranger = test_space_new(false, NULL);
    struct omq_message message = test_message("a/b", "hello");
    struct omq_buf event = {0};
    (void)state;
    message.retain = true;
    assert_ok(test_seal_event(&event, space, message));
    for (size_t i = 0; i < event.len; i++) {
        event.data[i] ^= 2;
        assert_int_not_equal(test_open(space, &event), OMQ_OK);
        event.data[i] ^= 2;
    }
    assert_ok(test_open(space, &event));
    assert_int_equal(test_open(stranger, &event), OMQ_ERR_AUTH);
    omq_buf_free(&event);
    omq_space_free(space);
    omq_space_free(stranger);
}

static struct omq_space *narrow(const struct omq_space *from, const char *filter, bool writes) {
    struct omq_space *space = omq_space_outline(from);
    struct omq_generation *keys = omq_generation_bare(omq_space_newest(from));
    assert_ok(omq_generation_give(keys, omq_space_newest(from), omq_prefix_of(omq_bytes_of(filter)),
                                  writes));
    omq_space_add(space, keys);
    return space;
}

static void narrowed_keys_reach_only_their_prefix(void **state) {
    struct omq_space *owner = test_space_new(true, NULL);
    struct omq_space *writer = narrow(owner, "plant/#", true);
    struct omq_space *reader = narrow(writer, "plant/a/#", false);
    struct omq_buf event = {0}, query = {0};
    (void)state;
    assert_arrives(writer, reader, test_message("plant/a", "x"), 1024);
    assert_arrives(writer, owner, test_message("plant/a/1", "x"), 1024);
    assert_ok(test_seal_event(&event, writer, test_message("plant/b", "x")));
    assert_int_equal(test_open(reader, &event), OMQ_ERR_DENIED);
    assert_ok(test_query(&query, owner, "#"));
    assert_true(test_query_matches(&query, &event));

    assert_int_equal(test_seal_event(&event, writer, test_message("office", "x")), OMQ_ERR_DENIED);
    assert_int_equal(test_seal_event(&event, reader, test_message("plant/a", "x")), OMQ_ERR_DENIED);
    assert_int_equal(test_query(&query, reader, "plant/+/1"), OMQ_ERR_DENIED);
    assert_ok(test_query(&query, reader, "plant/a/+"));
    omq_buf_free(&event);
    omq_buf_free(&query);
    omq_space_free(owner);
    omq_space_free(writer);
    omq_space_free(reader);
}

/* Nothing in an event, inside the seal or out, depends on who made it. */
static void two_writers_make_the_same_bytes(void **state) {
    struct omq_space *owner = test_space_new(true, NULL);
    struct omq_space *writer = narrow(owner, "a/b/#", true);
    struct omq_message message = test_message("a/b/c", "x");
    struct omq_buf first = {0}, second = {0};
    struct omq_seeded seeded;
    (void)state;
    assert_ok(omq_space_seal(&first, owner, &message, omq_seeded_rng(&seeded, 7), NULL));
    assert_ok(omq_space_seal(&second, writer, &message, omq_seeded_rng(&seeded, 7), NULL));
    assert_true(omq_bytes_equal(omq_buf_view(&first), omq_buf_view(&second)));
    omq_buf_free(&first);
    omq_buf_free(&second);
    omq_space_free(owner);
    omq_space_free(writer);
}

/* A gateway that skips its own checks, with every key that it was given. */
static void a_modified_member_cannot_forge_or_clobber(void **state) {
    struct omq_space *owner = test_space_new(true, NULL);
    struct omq_space *writer = narrow(owner, "mine/#", true);
    struct omq_message message = test_message("theirs/x", "forged");
    struct omq_buf real = {0}, forged = {0};
    struct omq_event real_event, forged_event;
    const struct omq_branch *mine = &writer->generations[0]->branches[0];
    (void)state;
    message.retain = true;
    assert_ok(test_seal_event(&real, owner, message));
    assert_ok(omq_event_parse(&real_event, omq_buf_view(&real)));

    /* It reads theirs/#, and lends that branch the writing keys of its own. */
    struct omq_space *forger = narrow(owner, "theirs/#", false);
    struct omq_branch *branch = &forger->generations[0]->branches[0];
    branch->writes = true;
    memcpy(branch->write, mine->write, OMQ_KEY_LEN);
    omq_buf_put(&branch->chain, mine->chain.data, mine->chain.len);
    assert_ok(test_seal_event(&forged, forger, message));
    assert_int_equal(test_open(owner, &forged), OMQ_ERR_AUTH);
    assert_ok(test_open(owner, &real));
    assert_int_equal(test_open(owner, &forged), OMQ_ERR_AUTH);

    /* Its retain key names another slot, and the matcher refuses it for the real one. */
    assert_ok(omq_event_parse(&forged_event, omq_buf_view(&forged)));
    assert_memory_not_equal(forged_event.slot, real_event.slot, OMQ_ID_LEN);
    omq_branch_retain_key(omq_buf_extend(&real, OMQ_KEY_LEN), branch);
    assert_int_equal(omq_event_parse_submission(&real_event, omq_buf_view(&real)), OMQ_ERR_AUTH);

    /* Claiming that its keys are those of the root gets it no further. */
    struct omq_branch *claimed = &writer->generations[0]->branches[0];
    claimed->depth = claimed->name.len = claimed->path.len = 0;
    real.len -= OMQ_KEY_LEN;
    assert_int_equal(test_open(writer, &real), OMQ_ERR_AUTH);
    assert_ok(test_query(&forged, writer, "theirs/#"));
    assert_false(test_query_matches(&forged, &real));
    omq_buf_free(&real);
    omq_buf_free(&forged);
    omq_space_free(owner);
    omq_space_free(writer);
    omq_space_free(forger);
}

static bool replaces(struct omq_space *judge, const struct omq_buf *held,
                     const struct omq_buf *offered) {
    struct omq_event events[2];
    assert_ok(omq_event_parse(&events[0], omq_buf_view(held ? held : offered)));
    assert_ok(omq_event_parse(&events[1], omq_buf_view(offered)));
    return omq_space_may_replace(judge, held ? &events[0] : NULL, &events[1]);
}

/* Seals a retained value and stamps it, after `held` if that is not NULL. */
static void stamp(struct omq_buf *out, struct omq_space *writer, struct omq_message message,
                  const struct omq_buf *held, uint64_t clock) {
    struct omq_buf sealed = {0};
    struct omq_event event, before;
    message.retain = true;
    assert_ok(test_seal_event(&sealed, writer, message));
    assert_ok(omq_event_parse(&event, omq_buf_view(&sealed)));
    assert_ok(omq_event_parse(&before, omq_buf_view(held ? held : &sealed)));
    out->len = 0;
    assert_true(omq_space_stamp(out, writer, &event, held ? &before : NULL, &clock));
    omq_buf_free(&sealed);
}

/* In tree mode no matcher checks the slot, so any member can offer anything for it. */
static void a_reader_keeps_a_retained_value_against_all_but_a_later_one(void **state) {
    struct omq_space *owner = test_space_new(true, NULL);
    struct omq_space *reader = narrow(owner, "a/#", false);
    static const struct {
        const char *topic;
        uint64_t clock;
        bool damaged, replaces;
    } cases[] = {
        {"a/x", 1001, false, true},  {"a/x", 1001, true, false},  {"a/x", 600, false, false},
        {"a/y", 1001, false, false}, {"b/x", 1001, false, false},
    };
    struct omq_buf held = {0}, offered = {0};
    (void)state;
    stamp(&held, owner, test_message("a/x", "value"), NULL, 1000);
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        stamp(&offered, owner, test_message(cases[i].topic, "value"), NULL, cases[i].clock);
        offered.data[offered.len - 1] ^= cases[i].damaged;
        assert_int_equal(replaces(reader, &held, &offered), cases[i].replaces);
        assert_int_equal(replaces(reader, NULL, &offered), !cases[i].damaged);
    }
    omq_buf_free(&held);
    omq_buf_free(&offered);
    test_spaces_free((struct omq_space *[]){owner, reader, NULL});
}

static void old_values_cannot_be_put_back_whatever_the_clocks(void **state) {
    struct omq_space *owner = test_space_new(true, NULL);
    struct omq_message ahead = test_message("a", "value"), behind = test_message("a", "");
    struct omq_buf old = {0}, erasure = {0};
    (void)state;
    ahead.time = 5000000;
    stamp(&old, owner, ahead, NULL, 5000000);
    stamp(&erasure, owner, behind, &old, 1);
    assert_true(replaces(owner, &old, &erasure));
    assert_false(replaces(owner, &erasure, &old));
    old.data[1]++; /* its clock */
    assert_false(replaces(owner, &erasure, &old));
    omq_buf_drop(&old, 1 + sizeof(struct omq_stamp));
    assert_true(replaces(owner, NULL, &old));
    assert_false(replaces(owner, &erasure, &old));
    omq_buf_free(&old);
    omq_buf_free(&erasure);
    omq_space_free(owner);
}

static void a_writer_can_sign_under_its_own_name(void **state) {
    struct omq_space *owner = test_space_new(true, NULL);
    struct omq_space *ordinary = test_space_new(false, NULL);
    struct omq_message message = test_message("a", "x");
    struct omq_buf properties = {0}, event = {0}, storage = {0}, line = {0};
    struct omq_principal member;
    struct omq_bytes signer;
    (void)state;
    omq_identity_principal(&member, owner->identity);
    omq_principal_put_line(&line, &member);
    omq_property_put(&properties, omq_bytes_of("$signer"), omq_buf_view(&line));
    message.user_properties = omq_buf_view(&properties);
    assert_int_equal(test_seal_event(&event, owner, message), OMQ_ERR_DENIED);

    properties.len = 0;
    omq_property_put(&properties, omq_bytes_of("$signer"), omq_bytes_of("me"));
    message.user_properties = omq_buf_view(&properties);
    assert_int_equal(test_seal_event(&event, ordinary, message), OMQ_ERR_DENIED);
    assert_ok(test_seal_event(&event, owner, message));
    assert_ok(omq_space_open(&message, &storage, owner, omq_buf_view(&event)));
    assert_true(omq_property_find(message.user_properties, omq_bytes_of("$signer"), &signer));
    assert_true(omq_bytes_equal(signer, omq_buf_view(&line)));
    omq_buf_free(&properties);
    omq_buf_free(&event);
    omq_buf_free(&storage);
    omq_buf_free(&line);
    omq_space_free(owner);
    omq_space_free(ordinary);
}

static void an_audience_shuts_out_other_readers(void **state) {
    struct omq_space *owner = test_space_new(true, "[attribute n]\nmatch = equal");
    struct omq_space *writer = narrow(owner, "a/#", true);
    struct omq_space *chosen = narrow(owner, "a/#", false);
    struct omq_buf event = {0}, query = {0};
    struct omq_principal member;
    (void)state;
    writer->has_identity = chosen->has_identity = true;
    chosen->identity[0] = 1;
    omq_identity_principal(&member, chosen->identity);
    omq_audience_set(writer, omq_bytes_of("a/private/#"), &member, 1);
    assert_arrives(writer, chosen, test_message("a/private/x", "secret"), 2048);
    assert_arrives(writer, owner, test_message("a/other", "secret"), 2048);
    assert_ok(test_seal_event(&event, writer, test_message("a/private", "{\"n\": 1}")));
    assert_int_equal(test_open(owner, &event), OMQ_ERR_DENIED);
    /* Its tokens say nothing of its attributes, so every condition must let it through. */
    assert_ok(test_query(&query, chosen, "$where/n = 2/a/#"));
    assert_true(test_query_matches(&query, &event));
    omq_buf_free(&event);
    omq_buf_free(&query);
    omq_space_free(owner);
    omq_space_free(writer);
    omq_space_free(chosen);
}

static void resealing_keeps_the_message_and_changes_the_envelope(void **state) {
    struct omq_space *owner = test_space_new(true, NULL);
    struct omq_space *revoked = narrow(owner, "#", false);
    struct omq_buf before = {0}, after = {0}, storage = {0};
    struct omq_message message = test_message("a/b", "x"), opened;
    struct omq_event event;
    (void)state;
    assert_ok(omq_space_seal(&before, owner, &message, test_space_rng(), NULL));
    assert_ok(omq_event_parse(&event, omq_buf_view(&before)));
    omq_space_add(owner, omq_space_derive(owner, 2));
    assert_ok(omq_space_reseal(&after, owner, omq_space_newest(owner), &event));
    assert_null(memmem(after.data, after.len, event.id, OMQ_ID_LEN));
    assert_ok(omq_event_parse(&event, omq_buf_view(&after)));
    assert_int_equal(omq_event_feed(&event).token, omq_space_feed(owner, 2).token);
    assert_ok(omq_space_open(&opened, &storage, owner, omq_buf_view(&after)));
    assert_memory_equal(opened.id, message.id, OMQ_ID_LEN);
    assert_int_equal(test_open(revoked, &after), OMQ_ERR_DENIED);
    omq_buf_free(&before);
    omq_buf_free(&after);
    omq_buf_free(&storage);
    omq_space_free(owner);
    omq_space_free(revoked);
}

static uint64_t feed_of(struct omq_space *space, uint32_t generation, const char *topic) {
    struct omq_message message = test_message(topic, "x");
    struct omq_buf sealed = {0};
    struct omq_event event;
    assert_ok(omq_space_seal_under(&sealed, space, omq_space_find(space, generation), &message,
                                   test_space_rng(), NULL));
    assert_ok(omq_event_parse(&event, omq_buf_view(&sealed)));
    struct omq_feed_name feed = omq_event_feed(&event);
    assert_int_equal(feed.generation, generation);
    omq_buf_free(&sealed);
    return feed.token;
}

static void in_mix_mode_an_event_marks_the_feed_that_its_readers_name(void **state) {
    static const char *const control[][2] = {{"rotation", "rotation/#"},
                                             {"rotation/moved", "rotation/#"},
                                             {"ask", "ask"},
                                             {"answer/00", "answer/ff"},
                                             {"ledger/1/0", "ledger/head"}};
    struct omq_space *owner = test_space_new(true, NULL);
    struct omq_space *writer = narrow(owner, "a/b/#", true);
    uint64_t root = omq_space_feed(writer, 0).token;
    (void)state;
    assert_int_equal(root, omq_space_newest(owner)->root_token & ~(uint64_t)1);
    assert_int_equal(feed_of(writer, 1, "a/b/c"), root);
    assert_int_equal(feed_of(owner, 1, "z"), root);
    for (size_t i = 0; i < OMQ_COUNT(control); i++) {
        uint64_t token = feed_of(owner, 0, control[i][0]);
        assert_int_equal(token, omq_filter_feed(owner->control, omq_bytes_of(control[i][1])).token);
        assert_true((token == feed_of(owner, 0, "rotation")) == (i < 2));
    }
    owner->mode = OMQ_MODE_TREE;
    assert_int_equal(feed_of(owner, 1, "z"), 0);
    omq_space_free(owner);
    omq_space_free(writer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_field_reaches_another_member),
        cmocka_unit_test(sizes_fall_into_classes),
        cmocka_unit_test(the_largest_message_fits_the_network),
        cmocka_unit_test(any_changed_byte_is_refused),
        cmocka_unit_test(narrowed_keys_reach_only_their_prefix),
        cmocka_unit_test(two_writers_make_the_same_bytes),
        cmocka_unit_test(a_modified_member_cannot_forge_or_clobber),
        cmocka_unit_test(a_reader_keeps_a_retained_value_against_all_but_a_later_one),
        cmocka_unit_test(old_values_cannot_be_put_back_whatever_the_clocks),
        cmocka_unit_test(a_writer_can_sign_under_its_own_name),
        cmocka_unit_test(an_audience_shuts_out_other_readers),
        cmocka_unit_test(resealing_keeps_the_message_and_changes_the_envelope),
        cmocka_unit_test(in_mix_mode_an_event_marks_the_feed_that_its_readers_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
