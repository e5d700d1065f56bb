#include "access/chain.h"

#include <utlist.h>

#include "access/sexp.h"
#include "access/tag.h"
#include "base/deque.h"
#include "crypto/table.h"

/* Rules that an explanation bends, to see which one stands in the way. */
enum leniency { ANY_TIME = 1, ANY_KEY = 2, ANY_DEPTH = 4 };

/* "Term `term` of certificate `cert` stands for `names` of `key`". With no names left it is
 * resolved. Reducing only takes names off the front, so there are finitely many. */
struct rule {
    struct rule_id {
        size_t cert, term;
        struct key *key;
        size_t names_len;
    } id;
    struct omq_bytes names;
    size_t index;
    const struct rule *parents[2];
    struct rule *next; /* in the one list that it is on */
    UT_hash_handle hh;
};

struct name {
    struct rule *waiting;  /* rules whose next name this is */
    struct rule *meanings; /* its resolved certificates */
    UT_hash_handle hh;
};

struct key {
    struct omq_principal member;
    size_t index;
    bool revoked;
    struct name *names;
    struct rule *grants; /* resolved authorisations of this key */
    UT_hash_handle hh;
};

struct omq_graph {
    const struct omq_ledger *ledger;
    uint64_t now;
    unsigned leniency;
    struct key *keys;
    struct key **issuers; /* of each certificate */
    struct rule *rules;
    struct omq_deque key_list, rule_list, name_list;
};

static struct key *find_key(const struct omq_graph *graph, const struct omq_principal *member) {
    struct key *key;
    HASH_FIND(hh, graph->keys, member, sizeof *member, key);
    return key;
}

static struct key *key_of(struct omq_graph *graph, const struct omq_principal *member) {
    struct key *key = find_key(graph, member);
    if (key)
        return key;
    key = omq_alloc(1, sizeof *key);
    key->member = *member;
    key->index = graph->key_list.len;
    key->revoked = !(graph->leniency & ANY_KEY) && omq_ledger_is_revoked(graph->ledger, member);
    HASH_ADD(hh, graph->keys, member, sizeof *member, key);
    omq_deque_push(&graph->key_list, key);
    return key;
}

static struct name *name_of(struct omq_graph *graph, struct key *key, struct omq_bytes text) {
    struct name *name;
    HASH_FIND(hh, key->names, text.data, (unsigned)text.len, name);
    if (name)
        return name;
    name = omq_alloc(1, sizeof *name);
    HASH_ADD_KEYPTR(hh, key->names, text.data, (unsigned)text.len, name);
    omq_deque_push(&graph->name_list, name);
    return name;
}

static void add_rule(struct omq_graph *graph, struct rule fields) {
    struct rule *rule;
    fields.id.names_len = fields.names.len;
    HASH_FIND(hh, graph->rules, &fields.id, sizeof fields.id, rule);
    if (rule || fields.id.key->revoked)
        return;
    fields.index = graph->rule_list.len;
    rule = omq_dup(&fields, sizeof fields);
    HASH_ADD(hh, graph->rules, id, sizeof rule->id, rule);
    omq_deque_push(&graph->rule_list, rule);
}

static void compose(struct omq_graph *graph, const struct rule *waiting,
                    const struct rule *meaning) {
    struct omq_reader names = omq_reader_of(waiting->names);
    omq_sexp_atom(&names);
    add_rule(graph, (struct rule){{waiting->id.cert, waiting->id.term, meaning->id.key},
                                  omq_reader_rest(&names),
                                  .parents = {waiting, meaning}});
}

/* Returns the steps that it took. */
static size_t reduce(struct omq_graph *graph, struct rule *rule) {
    const struct omq_cert *cert = &graph->ledger->certs[rule->id.cert];
    size_t steps = 1;
    if (rule->names.len > 0) {
        struct omq_reader names = omq_reader_of(rule->names);
        struct name *name = name_of(graph, rule->id.key, omq_sexp_atom(&names));
        LL_PREPEND(name->waiting, rule);
        for (const struct rule *meaning = name->meanings; meaning; meaning = meaning->next, steps++)
            compose(graph, rule, meaning);
    } else if (cert->name.len > 0) {
        struct name *name = name_of(graph, graph->issuers[rule->id.cert], cert->name);
        LL_PREPEND(name->meanings, rule);
        for (const struct rule *waiting = name->waiting; waiting; waiting = waiting->next, steps++)
            compose(graph, waiting, rule);
    } else {
        LL_PREPEND(rule->id.key->grants, rule);
    }
    return steps;
}

static void add_cert(struct omq_graph *graph, size_t index) {
    const struct omq_cert *cert = &graph->ledger->certs[index];
    bool timely = cert->not_before <= graph->now && graph->now <= cert->not_after;
    graph->issuers[index] = key_of(graph, &cert->issuer);
    if (graph->issuers[index]->revoked || !(timely || graph->leniency & ANY_TIME))
        return;
    struct omq_reader terms = omq_reader_of(cert->terms);
    for (size_t term = 0; terms.left > 0; term++) {
        struct omq_subject subject;
        omq_subject_read(&terms, &subject);
        add_rule(graph, (struct rule){{index, term, key_of(graph, &subject.key)}, subject.names});
    }
}

static struct omq_graph *build(const struct omq_ledger *ledger, uint64_t now, unsigned leniency) {
    struct omq_graph *graph = omq_alloc(1, sizeof *graph);
    *graph = (struct omq_graph){.ledger = ledger, .now = now, .leniency = leniency};
    graph->issuers = omq_alloc(ledger->count, sizeof *graph->issuers);
    key_of(graph, &ledger->owner);
    for (size_t i = 0; i < ledger->count; i++)
        add_cert(graph, i);
    for (size_t i = 0, steps = 0; i < graph->rule_list.len && steps < OMQ_GRAPH_MAX_RULES; i++)
        steps += reduce(graph, omq_deque_at(&graph->rule_list, i));
    return graph;
}

struct omq_graph *omq_graph_new(const struct omq_ledger *ledger, uint64_t now) {
    return build(ledger, now, 0);
}

void omq_graph_free(struct omq_graph *graph) {
    if (!graph)
        return;
    for (struct key *key = graph->keys; key; key = key->hh.next)
        HASH_CLEAR(hh, key->names);
    HASH_CLEAR(hh, graph->keys);
    HASH_CLEAR(hh, graph->rules);
    omq_deque_free_all(&graph->key_list);
    omq_deque_free_all(&graph->rule_list);
    omq_deque_free_all(&graph->name_list);
    free(graph->issuers);
    free(graph);
}

const struct omq_principal *omq_graph_member(const struct omq_graph *graph, size_t index) {
    const struct key *key = omq_deque_at(&graph->key_list, index);
    return key ? &key->member : NULL;
}

/* A breadth-first search back from the member. A key is reached once a certificate of its own has
 * enough terms that stand for keys already reached. */
struct search {
    const struct omq_graph *graph;
    const struct omq_claim *claim;
    uint16_t *agreed;  /* for each certificate, a bit for each term */
    uint8_t *verdicts; /* for each certificate, since a tag may be large and have many rules */
    const struct rule **via; /* for each key reached, the rule that completed its certificate */
    struct omq_deque steps;  /* the rules that counted, in order */
    struct key *target;
    bool loops;
};

static bool tag_allows(const struct search *search, size_t cert) {
    enum { UNREAD, ALLOWS, REFUSES };
    if (search->verdicts[cert] == UNREAD)
        search->verdicts[cert] =
            omq_tag_allows(search->graph->ledger->certs[cert].tag, search->claim->request)
                ? ALLOWS
                : REFUSES;
    return search->verdicts[cert] == ALLOWS;
}

static bool passes(const struct search *search, const struct rule *rule) {
    const struct omq_cert *cert = &search->graph->ledger->certs[rule->id.cert];
    const struct omq_claim *claim = search->claim;
    bool is_last = rule->id.key == search->target && !claim->delegates;
    return (is_last || cert->propagate || search->graph->leniency & ANY_DEPTH) &&
           (claim->request.len == 0 || tag_allows(search, rule->id.cert));
}

static bool lies_behind(const struct search *search, const struct key *key, const struct key *of) {
    while (of != key && of != search->target)
        of = search->via[of->index]->id.key;
    return of == key;
}

static void visit(struct search *search, const struct key *key, struct omq_deque *queue) {
    for (struct rule *rule = key->grants; rule; rule = rule->next) {
        size_t threshold = search->graph->ledger->certs[rule->id.cert].threshold;
        uint16_t *agreed = &search->agreed[rule->id.cert];
        uint16_t bit = (uint16_t)(1U << rule->id.term);
        if (*agreed & bit || (size_t)__builtin_popcount(*agreed) == threshold ||
            !passes(search, rule))
            continue;
        *agreed |= bit;
        omq_deque_push(&search->steps, rule);
        struct key *issuer = search->graph->issuers[rule->id.cert];
        if ((size_t)__builtin_popcount(*agreed) < threshold)
            continue;
        if (issuer == search->target || search->via[issuer->index]) {
            search->loops = search->loops || lies_behind(search, issuer, key);
        } else {
            search->via[issuer->index] = rule;
            omq_deque_push(queue, issuer);
        }
    }
}

/* True if the owner, which is key 0, was reached. */
static bool run_search(struct search *search, const struct omq_graph *graph,
                       const struct omq_claim *claim) {
    struct omq_deque queue = {0};
    *search = (struct search){graph, claim, .target = find_key(graph, claim->member)};
    search->agreed = omq_alloc(graph->ledger->count, sizeof *search->agreed);
    search->verdicts = omq_alloc(graph->ledger->count, sizeof *search->verdicts);
    search->via = omq_alloc(graph->key_list.len, sizeof *search->via);
    for (struct key *key = search->target; key; key = omq_deque_pop(&queue))
        visit(search, key, &queue);
    omq_deque_free(&queue);
    return search->via[0] || (search->target && search->target->index == 0);
}

static void end_search(struct search *search) {
    free(search->agreed);
    free(search->verdicts);
    free(search->via);
    omq_deque_free(&search->steps);
}

/* Each rule is marked once, so a proof that would be exponential if written out stays small. */
static void mark_chain(const struct search *search, bool *used) {
    const struct omq_graph *graph = search->graph;
    bool *needed = omq_alloc(graph->ledger->count, sizeof *needed);
    bool *marked = omq_alloc(graph->rule_list.len, sizeof *marked);
    needed[search->via[0]->id.cert] = true;
    for (size_t i = search->steps.len; i-- > 0;) {
        const struct rule *step = omq_deque_at(&search->steps, i);
        marked[step->index] = needed[step->id.cert];
        if (marked[step->index] && step->id.key != search->target)
            needed[search->via[step->id.key->index]->id.cert] = true;
    }
    for (size_t i = graph->rule_list.len; i-- > 0;) {
        if (!marked[i])
            continue;
        const struct rule *rule = omq_deque_at(&graph->rule_list, i);
        used[rule->id.cert] = true;
        if (rule->parents[0])
            marked[rule->parents[0]->index] = marked[rule->parents[1]->index] = true;
    }
    free(needed);
    free(marked);
}

bool omq_graph_find(const struct omq_graph *graph, const struct omq_claim *claim, bool *used) {
    struct search search;
    bool found = run_search(&search, graph, claim);
    if (used && search.via[0])
        mark_chain(&search, used);
    end_search(&search);
    return found;
}

void omq_graph_mark_near(const struct omq_graph *graph, const struct omq_principal *member,
                         bool *near) {
    struct search search;
    struct omq_claim claim = {member};
    run_search(&search, graph, &claim);
    for (size_t i = 0; i < graph->ledger->count; i++)
        near[i] = search.agreed[i] != 0;
    end_search(&search);
}

enum omq_err omq_graph_explain(const struct omq_graph *graph, const struct omq_claim *claim,
                               struct omq_diag *diag) {
    static const struct {
        unsigned leniency;
        bool any_tag;
        const char *cause;
    } reasons[] = {
        {ANY_TIME, false, "a certificate in the chain has expired, or is not valid yet"},
        {ANY_TIME | ANY_KEY, false, "a key in the chain has been revoked"},
        {ANY_TIME | ANY_KEY | ANY_DEPTH, false, "a grant in the chain does not allow delegation"},
        {ANY_TIME | ANY_KEY | ANY_DEPTH, true, "that is wider than what the chain grants"},
    };
    bool loops = false;
    for (size_t i = 0; i < OMQ_COUNT(reasons); i++) {
        struct omq_graph *lenient = build(graph->ledger, graph->now, reasons[i].leniency);
        struct omq_claim weaker = *claim;
        struct search search;
        weaker.request.len = reasons[i].any_tag ? 0 : claim->request.len;
        bool found = run_search(&search, lenient, &weaker);
        loops = search.loops;
        end_search(&search);
        omq_graph_free(lenient);
        if (found)
            return OMQ_FAIL(diag, i == 0 ? OMQ_ERR_EXPIRED : OMQ_ERR_DENIED, "ask for a new grant",
                            "%s", reasons[i].cause);
    }
    return OMQ_FAIL(diag, OMQ_ERR_DENIED, "ask for a new grant", "%s",
                    loops ? "the chain runs in a loop, and never reaches the owner"
                          : "the chain is cut short: it does not reach the owner");
}
