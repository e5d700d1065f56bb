/* Grants, ledgers, chains and rotations, at their limits and just past them. */
#include <stdio.h>

#include "access/chain.h"
#include "access/grant.h"
#include "access/join.h"
#include "access/ledger.h"
#include "access/rotation.h"
#include "access/sexp.h"
#include "access/shares.h"
#include "crypto/line.h"
#include "space/audience.h"
#include "space/seal.h"
#include "tests/support/spaces.h"
#include "tests/support/unit.h"

#define NOW TEST_GRANT_TIME
#define FOREVER OMQ_CERT_FOREVER

/* A key that can be sealed to, but that nobody holds. */
static struct omq_principal stranger(uint64_t number) {
    struct omq_principal member = {.kem = {9}};
    omq_store_u64(member.sign, number * 0x9e3779b97f4a7c15U);
    return member;
}

static char *line_of(struct omq_principal member) {
    struct omq_buf line = {0};
    omq_principal_put_line(&line, &member);
    return omq_buf_text(&line);
}

static void put_cert(struct omq_buf *out, const struct omq_space *issuer, struct omq_subject to,
                     struct omq_cert cert) {
    struct omq_buf terms = {0};
    omq_subject_put(&terms, &to);
    cert.terms = omq_buf_view(&terms);
    cert.threshold = 1;
    cert.not_after = cert.not_after ? cert.not_after : FOREVER;
    omq_cert_issue(out, &cert, issuer->identity);
    omq_buf_free(&terms);
}

/* Adds an entry to the ledger for each stranger from 1 to `count`. An owner does not check its own
 * signatures, so these are copies of the one for stranger 1. */
static void enrol(struct omq_space *owner, const struct omq_buf *entry, size_t count) {
    struct omq_ledger ledger = {0};
    struct omq_principal first = stranger(1);
    assert_ok(omq_ledger_of(&ledger, owner, NULL));
    assert_ok(omq_ledger_store(&ledger, owner, NULL));
    omq_ledger_free(&ledger);
    uint8_t *key = memmem(entry->data, entry->len, first.sign, sizeof first.sign);
    assert_non_null(key);
    owner->credentials.len--;
    for (size_t n = 1; n <= count; n++) {
        memcpy(key, stranger(n).sign, sizeof first.sign);
        omq_buf_put(&owner->credentials, entry->data, entry->len);
    }
    omq_buf_u8(&owner->credentials, ')');
}

/* The strangers join a group; or if it is NULL, may read everything. */
static struct omq_space *owner_of(size_t strangers, const char *group, uint64_t until) {
    struct omq_space *owner = test_space_new(true, NULL);
    struct omq_buf entry = {0}, tag = {0};
    omq_rights_put_tag(&tag, &(struct omq_rights){.count = 1});
    put_cert(&entry, owner, (struct omq_subject){stranger(1)},
             (struct omq_cert){.name = omq_bytes_of(group ? group : ""),
                               .tag = omq_buf_view(&tag),
                               .not_after = until});
    enrol(owner, &entry, strangers);
    omq_buf_free(&entry);
    omq_buf_free(&tag);
    return owner;
}

/* Prefixes of `len` bytes, which are the numbers from `first` on. */
struct prefixes {
    size_t first, count;
    int len;
    bool writes;
};

static enum omq_err grant(struct omq_space *issuer, const char *to, struct prefixes p,
                          struct omq_buf *line, struct omq_diag *diag) {
    struct omq_grant g = {{to}, 1, .rights.count = p.count, .until = FOREVER, .delegates = true};
    struct omq_admission admission = {NOW, test_space_rng()};
    char *filters[OMQ_MAX_BRANCHES];
    for (size_t i = 0; i < p.count; i++) {
        filters[i] = omq_format("%0*zu/#", p.len, p.first + i);
        g.rights.items[i].writes = p.writes;
        assert_ok(omq_right_parse(&g.rights.items[i].prefix, filters[i], NULL));
    }
    enum omq_err err = omq_grant_issue(issuer, &g, &admission, diag);
    for (size_t i = 0; i < p.count; i++)
        free(filters[i]);
    if (line)
        omq_buf_put(line, admission.line.data, admission.line.len);
    omq_buf_free(&admission.line);
    return err;
}

/* The member whose identity is that number; or NULL, and the diag says why. */
static struct omq_space *admit(struct omq_space *issuer, uint8_t number, struct prefixes p,
                               struct omq_diag *diag) {
    uint8_t identity[OMQ_KEY_LEN] = {number};
    char *key = test_key_line(identity);
    struct omq_space *member = NULL;
    struct omq_buf line = {0};
    if (grant(issuer, key, p, &line, diag) == OMQ_OK)
        assert_ok(omq_join(&member, omq_buf_view(&line), identity, NOW, NULL));
    omq_buf_free(&line);
    free(key);
    return member;
}

/* The member asks for every generation, on a network that takes `limit` bytes. */
static enum omq_err ask(struct omq_space *owner, struct omq_space *member, size_t limit,
                        struct omq_diag *diag) {
    uint8_t nonce[OMQ_NONCE_LEN] = {1};
    struct omq_buf asked = {0};
    struct omq_answer answer = {0};
    uint32_t last = omq_space_generation(owner);
    assert_ok(omq_ask_write(&asked, member, nonce, 1, NOW, test_space_rng()));
    assert_ok(
        omq_answer_make(&answer, owner, omq_buf_view(&asked), last, limit, NOW, test_space_rng()));
    assert_in_range(answer.payload.len, 1, limit);
    enum omq_err err = omq_answer_take(member, omq_buf_view(&answer.payload), nonce, &last, diag);
    omq_buf_free(&asked);
    omq_buf_free(&answer.payload);
    return err;
}

static size_t certificates_of(const struct omq_space *space) {
    struct omq_ledger ledger = {0};
    assert_ok(omq_ledger_of(&ledger, space, NULL));
    size_t count = ledger.count;
    omq_ledger_free(&ledger);
    return count;
}

/* limit: Access: A member's prefixes */
static void a_member_gets_keys_for_so_many_prefixes(void **state) {
    struct omq_space *owner = test_space_new(true, NULL);
    omq_space_free(admit(owner, 1, (struct prefixes){0, 1, 1, true}, NULL));
    struct omq_space *member = admit(owner, 1, (struct prefixes){1, 64, 1, true}, NULL);
    (void)state;
    assert_ok(omq_space_rotate(owner, NULL));
    assert_ok(ask(owner, member, OMQ_MIB, NULL));
    assert_int_equal(omq_space_find(member, 2)->branch_count, 64);
    assert_true(omq_space_may_publish(member, omq_bytes_of("64")));
    assert_false(omq_space_may_publish(member, omq_bytes_of("0")));
    test_spaces_free((struct omq_space *[]){owner, member, NULL});
}

/* limit: Access: Certificates that */
/* limit: Access: Boxes in a rotation */
static void a_full_ledger_still_rotates_and_revokes(void **state) {
    struct omq_space *owner = owner_of(4095, NULL, FOREVER);
    struct prefixes one = {0, 1, 1};
    struct omq_space *last = admit(owner, 1, one, NULL);
    struct omq_buf record = {0};
    struct omq_diag diag;
    (void)state;
    assert_null(admit(owner, 2, one, &diag));
    assert_contains(diag.cause, "at most 4096 certificates");
    struct omq_space *delegate = admit(last, 2, one, NULL);
    test_revoke(owner, delegate);

    omq_rotation_write(&record, owner, 2, 64 * OMQ_KIB, NOW, test_space_rng());
    assert_in_range(record.len, 63 * OMQ_KIB, 64 * OMQ_KIB);
    assert_int_equal(test_take(last, &record), OMQ_ERR_NOT_FOUND);
    assert_ok(ask(owner, last, OMQ_MIB, NULL));
    assert_non_null(omq_space_find(last, 2));

    test_revoke(owner, last);
    struct omq_space *next = admit(owner, 3, one, NULL);
    assert_non_null(next);
    omq_buf_free(&record);
    test_spaces_free((struct omq_space *[]){owner, last, delegate, next, NULL});
}

static void large_certificates_fill_a_ledger_sooner(void **state) {
    struct omq_space *owner = test_space_new(true, NULL);
    char *name = omq_format("%060000d", 0);
    struct omq_buf entry = {0};
    struct omq_diag diag;
    (void)state;
    put_cert(&entry, owner, (struct omq_subject){stranger(1)},
             (struct omq_cert){.name = omq_bytes_of(name)});
    enrol(owner, &entry, (3 * OMQ_MIB - 1000) / entry.len);
    struct omq_space *member = admit(owner, 1, (struct prefixes){0, 64, 512}, NULL);
    assert_non_null(member);
    assert_null(admit(owner, 2, (struct prefixes){0, 64, 512}, &diag));
    assert_contains(diag.cause, "3 MiB");
    omq_buf_free(&entry);
    free(name);
    test_spaces_free((struct omq_space *[]){owner, member, NULL});
}

/* With its certificate goes the only sign that an expired member's keys must change. */
static void expired_grants_make_room_and_the_keys_change(void **state) {
    struct omq_space *owner = owner_of(4096, NULL, NOW - 1);
    struct omq_space *member = admit(owner, 1, (struct prefixes){0, 1, 1}, NULL);
    (void)state;
    assert_non_null(member);
    assert_int_equal(certificates_of(owner), 1);
    assert_int_equal(omq_space_generation(owner), 2);
    test_spaces_free((struct omq_space *[]){owner, member, NULL});
}

static void a_renewal_takes_the_place_of_what_it_outlasts(void **state) {
    static const struct {
        const char *filter;
        uint64_t until;
        size_t certificates;
    } grants[] = {{"a/#", 20, 1}, {"a/#", 10, 2}, {"b/#", 40, 3}};
    struct omq_space *owner = test_space_new(true, NULL);
    struct omq_space *member = test_grant(owner, "a/#", true, NOW + 10);
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(grants); i++) {
        struct omq_space *further =
            test_grant_to(owner, member->identity, grants[i].filter, true, NOW + grants[i].until);
        assert_ok(omq_join_merge(member, further, TEST_GRANT_TIME, NULL));
        assert_int_equal(certificates_of(owner), grants[i].certificates);
        assert_in_range(certificates_of(member), 1, grants[i].certificates);
        assert_true(omq_standing_of(member, NOW + 20).has_rights);
        omq_space_free(further);
    }
    test_spaces_free((struct omq_space *[]){owner, member, NULL});
}

/* limit: Access: Revoked keys */
static void so_many_keys_can_be_revoked(void **state) {
    struct omq_space *owner = test_space_new(true, NULL);
    struct omq_principal first = stranger(1);
    struct omq_buf entry = {0};
    struct omq_diag diag;
    (void)state;
    omq_sexp_put(&entry, "(revoked");
    omq_principal_put(&entry, &first);
    omq_sexp_put(&entry, ")");
    enrol(owner, &entry, 4095);
    for (size_t n = 4096; n <= 4097; n++) {
        char *key = line_of(stranger(n));
        assert_int_equal(omq_grant_revoke(owner, key, &diag), n == 4096 ? OMQ_OK : OMQ_ERR_LIMIT);
        free(key);
    }
    assert_contains(diag.cause, "4096 revoked keys");
    struct omq_ledger ledger = {0};
    assert_ok(omq_ledger_of(&ledger, owner, NULL));
    for (size_t n = 1; n <= 4097; n++) {
        struct omq_principal member = stranger(n);
        assert_int_equal(omq_ledger_is_revoked(&ledger, &member), n <= 4096);
    }
    struct omq_space *member = test_grant(owner, "#", true, FOREVER);
    omq_ledger_free(&ledger);
    omq_buf_free(&entry);
    test_spaces_free((struct omq_space *[]){owner, member, NULL});
}

/* A member of generation 1 at the end of a chain of that many certificates. */
static struct omq_space *delegate_at(struct omq_space *owner, size_t depth) {
    struct omq_space *member = test_grant(owner, "#", false, FOREVER);
    struct omq_buf tag = {0};
    omq_rights_put_tag(&tag, &(struct omq_rights){.count = 1});
    member->credentials.len--;
    for (size_t n = 1; n < depth; n++) {
        uint8_t next[OMQ_KEY_LEN] = {0, (uint8_t)n};
        struct omq_subject subject = {0};
        omq_identity_principal(&subject.key, next);
        put_cert(&member->credentials, member, subject,
                 (struct omq_cert){.propagate = true, .tag = omq_buf_view(&tag)});
        memcpy(member->identity, next, sizeof next);
    }
    omq_buf_u8(&member->credentials, ')');
    omq_buf_free(&tag);
    return member;
}

/* limit: Access: A chain */
static void no_grant_is_made_whose_chain_the_owner_would_refuse(void **state) {
    static const struct {
        size_t start, more;
        struct prefixes prefixes;
    } cases[] = {{255, 1, {0, 1, 1}}, {1, 7, {0, 64, 512}}};
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        struct omq_space *owner = test_space_new(true, NULL);
        struct omq_space *member = delegate_at(owner, cases[i].start);
        struct omq_diag diag;
        for (size_t n = 1; n <= cases[i].more; n++) {
            struct omq_space *next = admit(member, (uint8_t)n, cases[i].prefixes, NULL);
            assert_non_null(next);
            omq_space_free(member);
            member = next;
        }
        assert_null(admit(member, 99, cases[i].prefixes, &diag));
        assert_contains(diag.cause, "256 certificates, or 255 KiB");
        assert_ok(omq_space_rotate(owner, NULL));
        assert_ok(ask(owner, member, OMQ_MIB, NULL));
        assert_int_equal(omq_space_find(member, 2)->branch_count, cases[i].prefixes.count);
        test_spaces_free((struct omq_space *[]){owner, member, NULL});
    }
}

static bool reads_as_cert(const struct omq_buf *bytes) {
    struct omq_reader r = omq_reader_of(omq_buf_view(bytes));
    struct omq_cert cert;
    omq_cert_read(&r, &cert);
    return omq_reader_done(&r) && omq_cert_is_signed(&cert);
}

/* limit: Access: A certificate */
static void certificates(void **state) {
    struct omq_space *owner = test_space_new(true, NULL);
    struct omq_buf cert = {0}, part = {0};
    (void)state;
    for (size_t past = 0; past < 2; past++) {
        struct omq_subject to = {stranger(1)};
        cert.len = part.len = 0;
        omq_buf_extend(&part, 64 * OMQ_KIB);
        put_cert(&cert, owner, to, (struct omq_cert){.name = omq_buf_view(&part)});
        part.len -= cert.len - 64 * OMQ_KIB - past;
        cert.len = 0;
        put_cert(&cert, owner, to, (struct omq_cert){.name = omq_buf_view(&part)});
        assert_int_equal(reads_as_cert(&cert), !past);

        /* The certificate and its (tag ...) are the first two levels. */
        cert.len = part.len = 0;
        for (size_t n = 0; n < 2 * (14 + past); n++)
            omq_sexp_put(&part, n < 14 + past ? "(x" : ")");
        put_cert(&cert, owner, to, (struct omq_cert){.tag = omq_buf_view(&part)});
        assert_int_equal(reads_as_cert(&cert), !past);

        cert.len = part.len = 0;
        for (size_t n = 0; n < 8 + past; n++)
            omq_sexp_put(&part, "x");
        to.names = omq_buf_view(&part);
        put_cert(&cert, owner, to, (struct omq_cert){.name = omq_bytes_of("x")});
        assert_int_equal(reads_as_cert(&cert), !past);
    }
    omq_buf_free(&cert);
    omq_buf_free(&part);
    omq_space_free(owner);
}

/* limit: Access: Name reduction */
static void names_past_the_last_step_stay_unresolved(void **state) {
    (void)state;
    /* Each of `size` groups takes in one of that size: a step to find each member, and one to file
     * it. The grant is to the last group. */
    for (size_t size = 350; size <= 370; size += 20) {
        struct omq_space *owner = owner_of(size, "all", FOREVER);
        struct omq_ledger ledger = {0};
        struct omq_buf terms[2] = {0};
        char names[370][8];
        assert_ok(omq_ledger_of(&ledger, owner, NULL));
        omq_subject_put(&terms[0], &(struct omq_subject){ledger.owner, omq_bytes_of("3:all")});
        omq_subject_put(&terms[1], &(struct omq_subject){ledger.owner, omq_bytes_of("1:0")});
        for (size_t n = 0; n <= size; n++) {
            struct omq_cert cert = {OMQ_BYTES(names, n + 1), ledger.owner,
                                    .terms = omq_buf_view(&terms[n == size]), .threshold = 1,
                                    .not_after = FOREVER};
            if (n < size)
                cert.name = OMQ_BYTES(names[n], (size_t)sprintf(names[n], "%zu", n));
            omq_ledger_add(&ledger, &cert);
        }
        struct omq_graph *graph = omq_graph_new(&ledger, NOW);
        struct omq_principal member = stranger(1);
        assert_int_equal(omq_graph_find(graph, &(struct omq_claim){&member}, NULL), size == 350);
        omq_graph_free(graph);
        omq_buf_free(&terms[0]);
        omq_buf_free(&terms[1]);
        omq_ledger_free(&ledger);
        omq_space_free(owner);
    }
}

/* A certificate for the member from `issuer`, which need not hold what it gives. */
static void add_cert(struct omq_space *member, const struct omq_space *issuer, size_t first,
                     size_t count, uint64_t until) {
    struct omq_rights rights = {.count = count};
    struct omq_subject subject = {0};
    struct omq_buf tag = {0};
    char names[OMQ_MAX_BRANCHES][24];
    for (size_t i = 0; i < count; i++) {
        sprintf(names[i], "%zu", first + i);
        rights.items[i].prefix = omq_prefix_of(omq_bytes_of(names[i]));
    }
    omq_rights_put_tag(&tag, &rights);
    omq_identity_principal(&subject.key, member->identity);
    member->credentials.len--;
    put_cert(&member->credentials, issuer, subject,
             (struct omq_cert){.tag = omq_buf_view(&tag), .not_after = until});
    omq_buf_u8(&member->credentials, ')');
    omq_buf_free(&tag);
}

/* limit: Access: Different rights */
static void only_different_rights_use_up_the_searches(void **state) {
    struct omq_space *owner = test_space_new(true, NULL), *other = test_space_new(true, NULL);
    struct omq_space *member = test_grant(owner, "a/#", false, FOREVER);
    (void)state;
    for (size_t n = 0; n < 8; n++)
        add_cert(member, other, 64 * n, n ? 64 : 63, FOREVER);
    add_cert(member, other, 64, 64, NOW);
    assert_true(omq_standing_of(member, NOW).has_rights);
    add_cert(member, other, 63, 1, FOREVER);
    assert_false(omq_standing_of(member, NOW).has_rights);
    test_spaces_free((struct omq_space *[]){owner, other, member, NULL});
}

/* limit: Access: Generations in one answer */
static void an_answer_has_the_newest_generations_that_fit(void **state) {
    struct omq_space *owner = test_space_new(true, NULL);
    struct omq_space *member = admit(owner, 1, (struct prefixes){0, 1, 512}, NULL);
    struct omq_diag diag;
    (void)state;
    while (omq_space_generation(owner) < 34)
        assert_ok(omq_space_rotate(owner, NULL));
    assert_int_equal(ask(owner, member, OMQ_KIB, &diag), OMQ_ERR_DENIED);
    assert_contains(diag.cause, "max_event");
    assert_ok(ask(owner, member, 4 * OMQ_KIB, NULL));
    assert_int_equal(member->generation_count, 1 + 3);
    assert_non_null(omq_space_find(member, 34));
    assert_ok(ask(owner, member, OMQ_MIB, NULL));
    assert_non_null(omq_space_find(member, 3));
    assert_null(omq_space_find(member, 2));
    test_spaces_free((struct omq_space *[]){owner, member, NULL});
}

/* limit: Spaces: An invite */
static void an_invite_for_a_group_is_refused_once_it_is_too_large(void **state) {
    struct omq_space *owner = owner_of(23, "some", FOREVER), *guest = NULL;
    struct omq_space *crowded = owner_of(4000, "all", FOREVER);
    struct prefixes largest = {0, 64, 512};
    struct omq_admission admission = {NOW, test_space_rng()};
    uint8_t identity[OMQ_KEY_LEN] = {1};
    char *key = test_key_line(identity);
    struct omq_buf line = {0};
    struct omq_diag diag;
    (void)state;
    assert_int_equal(grant(crowded, "all", largest, NULL, &diag), OMQ_ERR_LIMIT);
    assert_contains(diag.cause, "over 4 MiB");
    assert_ok(omq_group_add(owner, "some", key, &admission, NULL));
    assert_ok(grant(owner, "some", largest, &line, NULL));
    assert_in_range(line.len, 3900 * OMQ_KIB, 4 * OMQ_MIB);
    while (line.len <= 4 * OMQ_MIB)
        omq_buf_u8(&line, '\n');
    assert_int_equal(omq_join(&guest, omq_buf_view(&line), identity, NOW, NULL), OMQ_ERR_LIMIT);
    line.len--;
    assert_ok(omq_join(&guest, omq_buf_view(&line), identity, NOW, NULL));
    omq_buf_free(&line);
    free(key);
    test_spaces_free((struct omq_space *[]){owner, crowded, guest, NULL});
}

/* A gateway writes what it has learnt, and must be able to read that at its next start. */
static void the_largest_space_is_within_what_is_read_from_disk(void **state) {
    struct omq_space *owner = test_space_new(true, NULL);
    struct omq_generation *keys = omq_generation_bare(omq_space_newest(owner));
    struct omq_buf bytes = {0};
    char text[512];
    (void)state;
    memset(text, 'x', sizeof text);
    memset(text, '/', OMQ_TOPIC_MAX_LEVELS - 1);
    assert_ok(omq_generation_give(keys, omq_space_newest(owner),
                                  omq_prefix_of(OMQ_BYTES(text, sizeof text)), true));
    omq_generation_write(&bytes, keys);
    size_t audience = sizeof text + 8 + OMQ_AUDIENCE_MAX_MEMBERS * sizeof(struct omq_principal);
    assert_in_range(bytes.len * OMQ_MAX_BRANCHES * OMQ_SPACE_MAX_GENERATIONS +
                        audience * OMQ_SPACE_MAX_AUDIENCES + 2 * OMQ_LEDGER_MAX_BYTES,
                    0, OMQ_SPACE_MAX_STORED);
    omq_buf_free(&bytes);
    omq_generation_free(keys);
    omq_space_free(owner);
}

/* limit: Access: `restrict` */
static void restrictions(void **state) {
    struct omq_space *owner = owner_of(127, "all", FOREVER);
    struct omq_space *reader = test_grant(owner, "#", false, FOREVER);
    char *key = test_key_line(reader->identity), *extra = line_of(stranger(128));
    struct omq_grant to = {{"all", key, extra}, 3};
    struct omq_principal someone = stranger(1);
    struct omq_buf event = {0};
    size_t readers;
    (void)state;
    assert_int_equal(omq_grant_restrict(owner, "a/#", &to, NOW, &readers, NULL), OMQ_ERR_LIMIT);
    to.to_count = 2;
    for (size_t n = 1; n < 1024; n++) {
        char *filter = omq_format("%zu/#", n);
        omq_buf_bytes16(&owner->audiences, omq_bytes_of(filter));
        omq_buf_bytes32(&owner->audiences, OMQ_BYTES(&someone, sizeof someone));
        free(filter);
    }
    assert_ok(omq_grant_restrict(owner, "a/#", &to, NOW, &readers, NULL));
    assert_int_equal(readers, 128);
    assert_int_equal(omq_grant_restrict(owner, "b/#", &to, NOW, &readers, NULL), OMQ_ERR_LIMIT);
    assert_ok(omq_grant_restrict(owner, "1/#", &to, NOW, &readers, NULL));
    assert_ok(test_seal_event(&event, owner, test_message("a", "x")));
    assert_ok(test_open(reader, &event));
    assert_ok(test_seal_event(&event, owner, test_message("1023", "x")));
    assert_int_equal(test_open(reader, &event), OMQ_ERR_DENIED);
    omq_buf_free(&event);
    free(key);
    free(extra);
    test_spaces_free((struct omq_space *[]){owner, reader, NULL});
}

/* limit: Access: Shares */
static void shares(void **state) {
    static const struct {
        const char *split;
        size_t len;
        enum omq_err err;
    } cases[] = {
        {"2/33", 100, OMQ_ERR_USAGE},
        {"32/32", 1000, OMQ_OK},
        {"2/2", 16 * OMQ_KIB + 1, OMQ_ERR_LIMIT},
        {"2/3", 16 * OMQ_KIB, OMQ_OK},
    };
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        struct omq_buf body = {0}, line = {0}, lines = {0};
        omq_rng_fill(test_space_rng(), omq_buf_extend(&body, cases[i].len), cases[i].len);
        omq_line_write(&line, OMQ_GRANT_LINE, omq_buf_view(&body));
        assert_int_equal(
            omq_shares_split(&lines, omq_buf_view(&line), cases[i].split, test_space_rng(), NULL),
            cases[i].err);
        body.len = 0;
        if (cases[i].err == OMQ_OK) {
            assert_ok(omq_shares_combine(&body, omq_buf_view(&lines), NULL));
            assert_string_equal(omq_buf_text(&body), omq_buf_text(&line));
        }
        omq_buf_free(&body);
        omq_buf_free(&line);
        omq_buf_free(&lines);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_member_gets_keys_for_so_many_prefixes),
        cmocka_unit_test(a_full_ledger_still_rotates_and_revokes),
        cmocka_unit_test(large_certificates_fill_a_ledger_sooner),
        cmocka_unit_test(expired_grants_make_room_and_the_keys_change),
        cmocka_unit_test(a_renewal_takes_the_place_of_what_it_outlasts),
        cmocka_unit_test(so_many_keys_can_be_revoked),
        cmocka_unit_test(no_grant_is_made_whose_chain_the_owner_would_refuse),
        cmocka_unit_test(certificates),
        cmocka_unit_test(names_past_the_last_step_stay_unresolved),
        cmocka_unit_test(only_different_rights_use_up_the_searches),
        cmocka_unit_test(an_answer_has_the_newest_generations_that_fit),
        cmocka_unit_test(an_invite_for_a_group_is_refused_once_it_is_too_large),
        cmocka_unit_test(the_largest_space_is_within_what_is_read_from_disk),
        cmocka_unit_test(restrictions),
        cmocka_unit_test(shares),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
