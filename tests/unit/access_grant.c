#include "access/date.h"
#include "access/describe.h"
#include "access/join.h"
#include "access/rotation.h"
#include "access/shares.h"
#include "base/text.h"
#include "crypto/line.h"
#include "tests/support/spaces.h"

#define NOW TEST_GRANT_TIME

/* The member presents its chain; returns what the owner's answer comes to. */
static enum omq_err ask(struct omq_space *owner, struct omq_space *member, uint64_t now,
                        struct omq_diag *diag) {
    uint8_t nonce[OMQ_NONCE_LEN] = {1};
    struct omq_buf asked = {0};
    struct omq_answer answer = {0};
    uint32_t last = omq_space_generation(owner);
    assert_ok(omq_ask_write(&asked, member, nonce, last, NOW, test_space_rng()));
    assert_ok(omq_answer_make(&answer, owner, omq_buf_view(&asked), last, OMQ_MIB, now,
                              test_space_rng()));
    enum omq_err err = omq_answer_take(member, omq_buf_view(&answer.payload), nonce, &last, diag);
    omq_buf_free(&asked);
    omq_buf_free(&answer.payload);
    return err;
}

static bool may_read(const struct omq_space *space, const char *filter) {
    struct omq_buf query = {0};
    enum omq_err err = test_query(&query, space, filter);
    omq_buf_free(&query);
    return err == OMQ_OK;
}

static void a_record_has_keys_for_those_who_remain(void **state) {
    struct omq_space *owner = test_space_new(true, NULL);
    struct omq_space *middle = test_grant(owner, "plant/#", true, OMQ_CERT_FOREVER);
    struct omq_space *leaf = test_grant(middle, "plant/a/#", false, OMQ_CERT_FOREVER);
    struct omq_space *other = test_grant(owner, "office/#", false, OMQ_CERT_FOREVER);
    struct omq_buf record = {0};
    struct omq_diag diag;
    (void)state;
    assert_ok(omq_space_rotate(owner, NULL));
    assert_ok(ask(owner, leaf, NOW, NULL));
    assert_true(may_read(leaf, "plant/a/#") && !may_read(leaf, "plant/#"));
    assert_false(omq_space_may_publish(leaf, omq_bytes_of("plant/a")));

    test_revoke(owner, middle);
    omq_rotation_write(&record, owner, 3, OMQ_MIB, NOW, test_space_rng());
    assert_ok(test_take(other, &record));
    assert_int_equal(test_take(middle, &record), OMQ_ERR_DENIED);
    assert_int_equal(test_take(leaf, &record), OMQ_ERR_DENIED);
    assert_int_equal(ask(owner, middle, NOW, NULL), OMQ_ERR_DENIED);
    assert_int_equal(ask(owner, leaf, NOW, &diag), OMQ_ERR_DENIED);
    assert_contains(diag.cause, "revoked");
    assert_null(omq_space_find(leaf, 3));
    assert_null(memmem(record.data, record.len, omq_space_newest(owner)->token_key, OMQ_KEY_LEN));

    /* Those who do not fit ask instead. */
    record.len = 0;
    omq_rotation_write(&record, owner, 3, 100, NOW, test_space_rng());
    assert_in_range(record.len, 1, 100);
    assert_ok(ask(owner, other, NOW, NULL));
    omq_buf_free(&record);
    test_spaces_free((struct omq_space *[]){owner, middle, leaf, other, NULL});
}

/* A delegate that skips its own checks signs whatever it likes. */
static void add_cert(struct omq_space *to, const struct omq_space *issuer, const char *filter) {
    struct omq_buf terms = {0}, tag = {0};
    struct omq_rights rights = {.count = 1, .items[0].writes = true};
    struct omq_principal subject;
    assert_ok(omq_right_parse(&rights.items[0].prefix, filter, NULL));
    omq_rights_put_tag(&tag, &rights);
    omq_identity_principal(&subject, to->identity);
    omq_principal_put(&terms, &subject);
    to->credentials.len--;
    omq_cert_issue(&to->credentials,
                   &(struct omq_cert){.terms = omq_buf_view(&terms),
                                      .threshold = 1,
                                      .tag = omq_buf_view(&tag),
                                      .not_after = OMQ_CERT_FOREVER},
                   issuer->identity);
    omq_buf_u8(&to->credentials, ')');
    omq_buf_free(&terms);
    omq_buf_free(&tag);
}

static void a_widened_or_altered_chain_earns_nothing_more(void **state) {
    struct omq_space *owner = test_space_new(true, NULL);
    struct omq_space *middle = test_grant(owner, "plant/#", false, NOW + 10);
    struct omq_space *leaf = test_grant(middle, "plant/a/#", false, OMQ_CERT_FOREVER);
    struct omq_diag diag;
    (void)state;
    add_cert(leaf, middle, "#");
    assert_ok(omq_space_rotate(owner, NULL));
    assert_ok(ask(owner, leaf, NOW + 10, NULL));
    assert_true(may_read(leaf, "plant/#") && !may_read(leaf, "#"));
    assert_false(omq_space_may_publish(leaf, omq_bytes_of("plant/a")));
    assert_int_equal(ask(owner, leaf, NOW + 11, &diag), OMQ_ERR_EXPIRED);
    assert_contains(diag.cause, "expired");

    uint8_t *prefix = memmem(middle->credentials.data, middle->credentials.len, "plant/", 6);
    assert_non_null(prefix);
    prefix[0] = 's';
    assert_int_equal(ask(owner, middle, NOW, &diag), OMQ_ERR_DENIED);
    assert_contains(diag.cause, "not what its issuer signed");
    test_spaces_free((struct omq_space *[]){owner, middle, leaf, NULL});
}

static void half_of_a_members_key_earns_none_of_its_rights(void **state) {
    struct omq_space *owner = test_space_new(true, NULL);
    struct omq_space *victim = test_grant(owner, "secret/#", true, OMQ_CERT_FOREVER);
    struct omq_space *got = NULL;
    const uint8_t thief[OMQ_KEY_LEN] = {7};
    struct omq_principal doctored, real;
    struct omq_buf key = {0}, body = {0}, plain = {0};
    struct omq_admission admission = {NOW, test_space_rng()};
    (void)state;
    omq_identity_principal(&real, victim->identity);
    omq_identity_principal(&doctored, thief);
    memcpy(doctored.sign, real.sign, sizeof real.sign);
    omq_principal_put_line(&key, &doctored);
    struct omq_grant grant = {{omq_buf_text(&key)}, 1, {.count = 1}, OMQ_CERT_FOREVER};
    assert_ok(omq_right_parse(&grant.rights.items[0].prefix, "open/#", NULL));
    assert_ok(omq_grant_issue(owner, &grant, &admission, NULL));

    assert_ok(omq_line_read(&body, OMQ_GRANT_LINE, "grant", omq_buf_view(&admission.line), NULL));
    assert_ok(omq_box_open(&plain, thief, OMQ_BYTES(body.data + 1, body.len - 1)));
    assert_ok(omq_space_parse(&got, omq_buf_view(&plain), "the grant", NULL));
    assert_true(may_read(got, "open/#") && !may_read(got, "secret/#"));
    omq_buf_free(&key);
    omq_buf_free(&body);
    omq_buf_free(&plain);
    omq_buf_free(&admission.line);
    test_spaces_free((struct omq_space *[]){owner, victim, got, NULL});
}

static void a_further_grant_plants_no_keys(void **state) {
    struct omq_space *owner = test_space_new(true, NULL);
    struct omq_space *member = test_grant(owner, "mine/#", true, OMQ_CERT_FOREVER);
    struct omq_space *issuer = test_grant(owner, "theirs/#", true, OMQ_CERT_FOREVER);
    struct omq_space *grant =
        test_grant_to(issuer, member->identity, "theirs/#", true, OMQ_CERT_FOREVER);
    const uint8_t invented[OMQ_KEY_LEN] = {7};
    (void)state;
    omq_space_add(grant, omq_generation_new(1, true, invented));
    omq_space_add(grant, omq_generation_new(2, true, invented));
    grant->is_public = true;
    assert_ok(omq_join_merge(member, grant, NOW, NULL));
    assert_int_equal(omq_space_generation(member), 1);
    assert_true(may_read(member, "theirs/#") && !may_read(member, "other/#"));
    test_spaces_free((struct omq_space *[]){owner, member, issuer, grant, NULL});
}

static void only_the_owner_can_write_a_record(void **state) {
    struct omq_space *owner = test_space_new(true, NULL);
    struct omq_space *member = test_grant(owner, "#", true, OMQ_CERT_FOREVER);
    struct omq_message record = test_message(OMQ_RECORD_TOPIC, "x");
    struct omq_buf sealed = {0};
    (void)state;
    assert_int_equal(
        omq_space_seal_under(&sealed, member, member->control, &record, test_space_rng(), NULL),
        OMQ_ERR_DENIED);
    record.topic = omq_bytes_of(OMQ_ASK_TOPIC);
    assert_ok(
        omq_space_seal_under(&sealed, member, member->control, &record, test_space_rng(), NULL));
    assert_int_equal(test_open(owner, &sealed), OMQ_ERR_DENIED); /* never reaches an app */
    omq_buf_free(&sealed);
    test_spaces_free((struct omq_space *[]){owner, member, NULL});
}

static void a_delegate_cannot_grant_more_than_it_holds(void **state) {
    struct omq_space *owner = test_space_new(true, NULL);
    struct omq_space *middle = test_grant(owner, "plant/#", false, NOW + 10);
    char *key = test_key_line(owner->identity);
    static const struct {
        const char *filter;
        bool writes;
        uint64_t now;
        const char *cause;
    } cases[] = {
        {"plants/#", false, NOW, "cannot grant reading on plants/#: that is wider"},
        {"plant/#", true, NOW, "cannot grant publishing"},
        {"plant/#", false, NOW + 11, "expired"},
    };
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        struct omq_grant grant = {{key}, 1, .rights.count = 1, .until = OMQ_CERT_FOREVER};
        struct omq_admission admission = {cases[i].now, test_space_rng()};
        struct omq_diag diag;
        grant.rights.items[0].writes = cases[i].writes;
        assert_ok(omq_right_parse(&grant.rights.items[0].prefix, cases[i].filter, NULL));
        assert_int_not_equal(omq_grant_issue(middle, &grant, &admission, &diag), OMQ_OK);
        assert_contains(diag.cause, cases[i].cause);
    }
    free(key);
    test_spaces_free((struct omq_space *[]){owner, middle, NULL});
}

static void the_first_format_of_a_grant_still_joins(void **state) {
    uint8_t identity[OMQ_KEY_LEN] = {3};
    struct omq_buf line = {0}, words = {0};
    struct omq_space *space = NULL;
    struct omq_diag diag;
    (void)state;
    test_read("samples/grant-v1", &line);
    assert_int_equal(omq_join(&space, omq_buf_view(&line), identity, 2000000000, &diag),
                     OMQ_ERR_EXPIRED);
    assert_ok(omq_join(&space, omq_buf_view(&line), identity, NOW, NULL));
    assert_ok(omq_describe_space(&words, space, NOW, NULL));
    assert_contains(omq_buf_text(&words),
                    "This gateway may read plant/a/#.\n  the owner lets omq-key:");
    assert_contains(omq_buf_text(&words),
                    " publish and read plant/#, and delegate, until 2030-01-31 23:59:59 UTC\n");
    omq_buf_free(&line);
    omq_buf_free(&words);
    omq_space_free(space);
}

static void dates_are_read_as_people_write_them(void **state) {
    static const struct {
        const char *text;
        uint64_t seconds;
    } cases[] = {
        {"2030-01-31", 1896134399},
        {" 2030-1-31 ", 1896134399},
        {"2030-01-31T12:00:00Z", 1896091200},
        {"2030-01-31 12:00 utc", 1896091200},
        {"2030-02-30", 0},
        {"2030-01-31 12:00+01:00", 0},
        {"31/01/2030", 0},
        {"1969-01-01", 0},
    };
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        uint64_t seconds = 0;
        assert_int_equal(omq_date_parse(omq_bytes_of(cases[i].text), &seconds),
                         cases[i].seconds > 0);
        assert_int_equal(seconds, cases[i].seconds);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_record_has_keys_for_those_who_remain),
        cmocka_unit_test(a_widened_or_altered_chain_earns_nothing_more),
        cmocka_unit_test(half_of_a_members_key_earns_none_of_its_rights),
        cmocka_unit_test(a_further_grant_plants_no_keys),
        cmocka_unit_test(only_the_owner_can_write_a_record),
        cmocka_unit_test(a_delegate_cannot_grant_more_than_it_holds),
        cmocka_unit_test(the_first_format_of_a_grant_still_joins),
        cmocka_unit_test(dates_are_read_as_people_write_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
