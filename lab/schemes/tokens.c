/* The product's own tokens, queries and index. An event is sealed as its tokens in the order in
 * which they were made, and sorted as on the wire when it is matched. So the attack is told each
 * token's attribute and level, which a real matcher must infer from what occurs together. */

#include "space/tokens.h"
#include "base/deque.h"
#include "event/index.h"
#include "lab/schemes/covers.h"
#include "lab/schemes/scheme.h"

struct keys {
    const struct omq_domain *domain;
    struct omq_rng rng;
    struct omq_schema schema;
    uint8_t token_key[OMQ_KEY_LEN], listen_key[OMQ_KEY_LEN];
    uint64_t topic_token;
    struct omq_tokens tokens;
};

struct matcher {
    struct omq_index *index;
    struct omq_deque numbers;
    struct omq_buf envelope;
    size_t widths[OMQ_DOMAIN_MAX]; /* each attribute's tokens in an event */
};

static void *keys_new(const struct omq_domain *domain, struct omq_rng rng) {
    struct keys *k = omq_alloc(1, sizeof *k);
    k->domain = domain;
    k->rng = rng;
    k->schema.count = domain->count;
    for (size_t a = 0; a < domain->count; a++)
        k->schema.attributes[a] = (struct omq_declared){
            .name = {(char)('a' + a)},
            .match = domain->category[a] ? OMQ_MATCH_EQUAL : OMQ_MATCH_RANGE,
            .step = 1,
            .last_cell = (uint32_t)domain->last[a],
        };
    omq_rng_fill(rng, k->token_key, sizeof k->token_key);
    omq_rng_fill(rng, k->listen_key, sizeof k->listen_key);
    k->topic_token = omq_event_prefix_token(k->listen_key);
    k->tokens.key = k->token_key;
    return k;
}

/* A category's number is written as a word, which makes it text to the product. */
static void put_value(struct omq_buf *out, const struct keys *k, size_t a, uint64_t value) {
    out->len = 0;
    omq_buf_printf(out, "%s%llu", k->domain->category[a] ? "name" : "", (unsigned long long)value);
}

static void seal_event(void *keys, const struct omq_plain_event *event, struct omq_buf *out) {
    struct keys *k = keys;
    struct omq_buf properties = {0}, text = {0};
    for (size_t a = 0; a < k->domain->count; a++) {
        put_value(&text, k, a, event->values[a]);
        omq_property_put(&properties, omq_bytes_of(k->schema.attributes[a].name),
                         omq_buf_view(&text));
    }
    k->tokens.count = 0;
    omq_tokens_of_attributes(&k->tokens, &k->schema,
                             &(struct omq_message){.user_properties = omq_buf_view(&properties)});
    for (size_t i = 0; i < k->tokens.count; i++)
        omq_buf_u64(out, k->tokens.items[i]);
    omq_buf_u64(out, k->topic_token);
    omq_buf_free(&properties);
    omq_buf_free(&text);
}

static void seal_filter(void *keys, const struct omq_box *filter, struct omq_buf *out) {
    struct keys *k = keys;
    struct omq_buf text = {0};
    omq_query_begin(out, k->listen_key);
    for (size_t a = 0; a < k->domain->count; a++) {
        const struct omq_declared *declared = &k->schema.attributes[a];
        if (!filter->tests[a])
            continue;
        k->tokens.count = 0;
        if (k->domain->category[a]) {
            put_value(&text, k, a, filter->low[a]);
            omq_tokens_add_equal(&k->tokens, declared,
                                 &(struct omq_value){OMQ_VALUE_TEXT, .text = omq_buf_view(&text)});
        } else {
            omq_tokens_add_cover(&k->tokens, declared, (uint32_t)filter->low[a],
                                 (uint32_t)filter->high[a]);
        }
        omq_query_add_clause(out, k->tokens.items, k->tokens.count);
    }
    omq_buf_free(&text);
}

static void *matcher_new(const void *keys) {
    const struct keys *k = keys;
    struct matcher *m = omq_alloc(1, sizeof *m);
    m->index = omq_index_new(k->rng);
    for (size_t a = 0; a < k->domain->count; a++)
        m->widths[a] = k->domain->category[a] ? 1 : omq_declared_levels(&k->schema.attributes[a]);
    return m;
}

static void matcher_free(void *matcher) {
    struct matcher *m = matcher;
    omq_index_free(m->index);
    omq_deque_free_all(&m->numbers);
    omq_buf_free(&m->envelope);
    free(m);
}

static void add(void *matcher, struct omq_bytes filter) {
    struct matcher *m = matcher;
    struct omq_query query;
    OMQ_ASSERT(omq_query_parse(&query, filter) == OMQ_OK);
    size_t *number = omq_dup(&m->numbers.len, sizeof *number);
    omq_deque_push(&m->numbers, number);
    omq_index_add(m->index, &query, number);
}

static void on_found(void *ctx, void *owner) {
    struct omq_hits *hits = ctx;
    hits->items[hits->len++] = *(const size_t *)owner;
}

static void match(void *matcher, struct omq_bytes sealed, struct omq_hits *hits) {
    struct matcher *m = matcher;
    uint64_t tokens[OMQ_EVENT_MAX_TOKENS];
    size_t count = sealed.len / sizeof *tokens;
    for (size_t i = 0; i < count; i++)
        tokens[i] = omq_load_u64(sealed.data + i * sizeof *tokens);
    struct omq_event event = {.generation = 1};
    m->envelope.len = 0;
    omq_event_write_header(&m->envelope, &event, tokens, count);
    OMQ_ASSERT(omq_event_parse(&event, omq_buf_view(&m->envelope)) == OMQ_OK);
    omq_index_match(m->index, &event, on_found, hits);
}

static void attack(void *matcher, const struct omq_leakage *leak, struct omq_plain_event *guesses) {
    const struct matcher *m = matcher;
    for (size_t a = 0, first = 0; a < leak->domain->count; first += m->widths[a++]) {
        size_t width = m->widths[a];
        uint64_t *paths = omq_alloc(leak->event_count * width, sizeof *paths);
        for (size_t i = 0; i < leak->event_count * width; i++)
            paths[i] =
                omq_load_u64(leak->events[i / width].data + (first + i % width) * sizeof *paths);
        if (leak->domain->category[a])
            omq_guess_by_frequency(leak, a, paths, guesses);
        else
            omq_guess_by_covers(leak, a, paths, (unsigned)width, guesses);
        free(paths);
    }
}

const struct omq_scheme omq_scheme_tokens = {
    .name = "tokens",
    .predicates = "=, in, range, prefix, suffix, substring",
    .attack_name = "frequency analysis, and order from covers",
    .key_change_name = "everyone subscribes again",
    .keys_new = keys_new,
    .keys_free = free,
    .seal_event = seal_event,
    .seal_filter = seal_filter,
    .matcher_new = matcher_new,
    .matcher_free = matcher_free,
    .add = add,
    .match = match,
    .attack = attack,
};
