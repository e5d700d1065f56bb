#include "access/chain.h"
#include "access/sexp.h"
#include "tests/support/spaces.h"

#define KEYS 5
#define NAMES 2
#define MAX_CERTS 24
#define NOW 1000

/* A certificate in the test's own terms. Key 0 is the owner. */
struct model {
    int issuer;
    char name; /* or 0 for an authorisation */
    struct term {
        int key;
        char names[4];
    } terms[3];
    size_t count, threshold;
    bool propagate, expired, off_topic;
};

struct world {
    struct model models[MAX_CERTS];
    size_t count;
    int revoked; /* or 0 */
    struct omq_buf terms[MAX_CERTS];
    struct omq_ledger ledger;
};

static struct omq_principal key_of(int number) {
    return (struct omq_principal){.sign = {(uint8_t)number}};
}

static const struct omq_bytes request = {(const uint8_t *)"1:x", 3};

static void build(struct world *w) {
    for (size_t i = 0; i < w->count; i++) {
        const struct model *m = &w->models[i];
        for (size_t t = 0; t < m->count; t++) {
            struct omq_buf names = {0};
            for (const char *name = m->terms[t].names; *name; name++)
                omq_sexp_put_atom(&names, OMQ_BYTES(name, 1));
            omq_subject_put(&w->terms[i],
                            &(struct omq_subject){key_of(m->terms[t].key), omq_buf_view(&names)});
            omq_buf_free(&names);
        }
        omq_ledger_add(&w->ledger, &(struct omq_cert){
                                       .whole = OMQ_BYTES(w->models, i + 1),
                                       .issuer = key_of(m->issuer),
                                       .name = OMQ_BYTES(&m->name, m->name != 0),
                                       .terms = omq_buf_view(&w->terms[i]),
                                       .threshold = m->threshold,
                                       .propagate = m->propagate,
                                       .tag = omq_bytes_of(m->off_topic ? "1:y" : "(1:*)"),
                                       .not_after = m->expired ? NOW - 1 : NOW,
                                   });
    }
    struct omq_principal revoked = key_of(w->revoked);
    if (w->revoked)
        omq_ledger_revoke(&w->ledger, &revoked);
}

static void destroy(struct world *w) {
    for (size_t i = 0; i < w->count; i++)
        omq_buf_free(&w->terms[i]);
    omq_ledger_free(&w->ledger);
}

/* The brute force works forwards, on sets of keys: it tries every certificate again and again. */
static unsigned value_of(const struct world *w, unsigned meanings[KEYS][NAMES], struct term term) {
    unsigned alive = w->revoked ? ~(1U << w->revoked) : ~0U;
    unsigned keys = (1U << term.key) & alive;
    for (const char *name = term.names; *name; name++) {
        unsigned next = 0;
        for (int key = 0; key < KEYS; key++)
            next |= keys >> key & 1 ? meanings[key][*name - 'a'] : 0;
        keys = next;
    }
    return keys;
}

static bool brute_force(const struct world *w, const bool *among, int target, bool delegates) {
    unsigned meanings[KEYS][NAMES] = {0};
    unsigned grantors = 0;
    for (size_t step = 0; step < w->count * (KEYS * (NAMES * KEYS + 1) + 1); step++) {
        const struct model *m = &w->models[step % w->count];
        if (m->expired || (among && !among[step % w->count]))
            continue;
        size_t agreed = 0;
        unsigned good = m->propagate ? grantors | 1U << target : (unsigned)!delegates << target;
        for (size_t t = 0; t < m->count; t++)
            agreed += (value_of(w, meanings, m->terms[t]) & good) != 0;
        if (m->name)
            meanings[m->issuer][m->name - 'a'] |= value_of(w, meanings, m->terms[0]);
        else if (!m->off_topic && agreed >= m->threshold)
            grantors |= 1U << m->issuer;
    }
    return grantors & 1;
}

static size_t below(size_t bound) {
    return omq_rng_below(test_space_rng(), bound);
}

static struct model random_model(void) {
    struct model m = {.issuer = (int)below(KEYS), .count = 1};
    m.name = (char)(below(2) ? 'a' + below(NAMES) : 0);
    m.count += !m.name && below(4) == 0 ? 1 + below(2) : 0;
    m.threshold = 1 + below(m.count);
    m.propagate = below(3);
    m.expired = below(12) == 0;
    m.off_topic = below(12) == 0;
    for (size_t t = 0; t < m.count; t++) {
        m.terms[t].key = (int)below(KEYS);
        for (size_t n = 0; n < 3 && below(2); n++)
            m.terms[t].names[n] = (char)('a' + below(NAMES));
    }
    return m;
}

static void discovery_agrees_with_brute_force(void **state) {
    size_t found = 0, long_chains = 0;
    (void)state;
    for (size_t round = 0; round < 1200; round++) {
        struct world w = {.count = 4 + below(MAX_CERTS - 3),
                          .revoked = below(4) ? 0 : (int)below(KEYS)};
        for (size_t i = 0; i < w.count; i++)
            w.models[i] = random_model();
        build(&w);
        struct omq_graph *graph = omq_graph_new(&w.ledger, NOW);
        for (int target = 1; target < KEYS; target++) {
            struct omq_principal member = key_of(target);
            struct omq_claim claim = {&member, request, below(4) == 0};
            bool used[MAX_CERTS] = {0};
            bool has_chain = omq_graph_find(graph, &claim, used);
            if (has_chain != brute_force(&w, NULL, target, claim.delegates))
                fail_msg("round %zu, key %d", round, target);
            if (has_chain && !brute_force(&w, used, target, claim.delegates))
                fail_msg("round %zu, key %d: the marked certificates prove nothing", round, target);
            size_t length = 0;
            for (size_t i = 0; i < w.count; i++)
                length += used[i];
            found += has_chain;
            long_chains += length >= 3;
        }
        omq_graph_free(graph);
        destroy(&w);
    }
    assert_true(found > 500);
    assert_true(long_chains > 50);
}

#define GRANT(from, to, ...)                                                                       \
    { .issuer = (from), .terms = {{to}}, .count = 1, .threshold = 1, __VA_ARGS__ }

static void refusals_give_their_reason(void **state) {
    static const struct {
        struct model first, second;
        int revoked;
        const char *reason;
    } cases[] = {
        {GRANT(0, 1, .propagate = true, .expired = true), GRANT(1, 2, .name = 0), 0, "expired"},
        {GRANT(0, 1, .propagate = true, .off_topic = true), GRANT(1, 2, .name = 0), 0, "wider"},
        {GRANT(0, 1, .propagate = false), GRANT(1, 2, .name = 0), 0, "not allow delegation"},
        {GRANT(0, 1, .propagate = true), GRANT(1, 2, .name = 0), 1, "revoked"},
        {GRANT(0, 3, .propagate = true), GRANT(1, 2, .name = 0), 0, "cut short"},
        {GRANT(2, 1, .propagate = true), GRANT(1, 2, .propagate = true), 0, "loop"},
    };
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        struct world w = {{cases[i].first, cases[i].second}, 2, cases[i].revoked};
        struct omq_principal member = key_of(2);
        struct omq_claim claim = {&member, request};
        struct omq_diag diag;
        build(&w);
        struct omq_graph *graph = omq_graph_new(&w.ledger, NOW);
        assert_false(omq_graph_find(graph, &claim, NULL));
        assert_int_not_equal(omq_graph_explain(graph, &claim, &diag), OMQ_OK);
        assert_contains(diag.cause, cases[i].reason);
        omq_graph_free(graph);
        destroy(&w);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(discovery_agrees_with_brute_force),
        cmocka_unit_test(refusals_give_their_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
