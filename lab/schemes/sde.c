/* Searchable data encryption (Dong et al. 2008) with bit trees (Ion et al. 2012), on P-256.
 *
 * The secret x of Y = xG is split between each user (x1) and the matcher (x2). A category is one
 * word, and a number one word for each bit; s is the PRF of a word, and r is fresh.
 *
 *   event  = (A = (s - r)G | B = rY + x1 A), for each word      the matcher gets T = x2 A + B = sY
 *   leaf   = is_or:u8 | A = (s + r)G | B = x1 A | H(rY)         and C = x2 A + B = (s + r)Y
 *   filter = (attribute:u8 | leaf, for each word)*
 *
 * A leaf matches when H(C - T) is its hash. Its position is in the clear here, which spares the
 * matcher from testing it against the words of every other position. */
#include <openssl/ec.h>
#include <openssl/obj_mac.h>

#include "base/deque.h"
#include "base/reader.h"
#include "crypto/hash.h"
#include "lab/schemes/bignum.h"
#include "lab/schemes/scheme.h"

#define POINT_LEN ((size_t)33)
#define SCALAR_LEN 32
#define MAX_WORDS 64 /* of one attribute */

enum user { PUBLISHER, SUBSCRIBER, USERS };

/* What each side computes with. */
struct curve {
    EC_GROUP *group;
    BN_CTX *ctx;
    EC_POINT *a, *b; /* scratch */
    BIGNUM *shares[USERS];
};

struct keys {
    const struct omq_domain *domain;
    struct omq_rng rng;
    struct curve curve;
    uint8_t word_key[OMQ_KEY_LEN];
    BIGNUM *x, *s, *r; /* x is the authority's; the others are scratch */
    EC_POINT *y;
};

/* A T that the matcher has seen. */
struct word {
    uint8_t name[POINT_LEN];
    EC_POINT *negated;
    size_t number;
};

struct leaf {
    bool is_or;
    EC_POINT *c;
    uint8_t hash[OMQ_HASH_LEN];
    const struct word *word; /* once one has matched */
};

/* leaf[0] op (leaf[1] op (... false)). A subscription is an AND of these. */
struct chain {
    size_t subscription, attribute;
    struct leaf leaves[];
};

struct position {
    struct omq_deque words, unmatched;
};

struct matcher {
    const struct omq_domain *domain;
    struct curve curve;
    struct position positions[OMQ_DOMAIN_MAX][MAX_WORDS];
    struct omq_deque chains;
    size_t subscriptions;
};

static unsigned words_of(const struct omq_domain *domain, size_t attribute) {
    return domain->category[attribute] ? 1 : omq_domain_bits(domain, attribute);
}

static struct curve curve_new(void) {
    struct curve c = {EC_GROUP_new_by_curve_name(NID_X9_62_prime256v1), BN_CTX_new(),
                      .shares = {BN_new(), BN_new()}};
    c.a = EC_POINT_new(c.group);
    c.b = EC_POINT_new(c.group);
    OMQ_ASSERT(c.ctx && c.a && c.b && c.shares[PUBLISHER] && c.shares[SUBSCRIBER]);
    return c;
}

static void curve_free(struct curve *c) {
    BN_free(c->shares[PUBLISHER]);
    BN_free(c->shares[SUBSCRIBER]);
    EC_POINT_free(c->a);
    EC_POINT_free(c->b);
    BN_CTX_free(c->ctx);
    EC_GROUP_free(c->group);
}

static void encode(const struct curve *c, const EC_POINT *point, uint8_t out[static POINT_LEN]) {
    OMQ_ASSERT(EC_POINT_point2oct(c->group, point, POINT_CONVERSION_COMPRESSED, out, POINT_LEN,
                                  c->ctx) == POINT_LEN);
}

static void hash_point(const struct curve *c, const EC_POINT *point,
                       uint8_t out[static OMQ_HASH_LEN]) {
    uint8_t encoded[POINT_LEN];
    encode(c, point, encoded);
    omq_sha256(out, OMQ_BYTES(encoded, sizeof encoded));
}

static void draw(struct keys *k, BIGNUM *out) {
    omq_bignum_draw(out, EC_GROUP_get0_order(k->curve.group), k->rng, k->curve.ctx);
}

static void *keys_new(const struct omq_domain *domain, struct omq_rng rng) {
    struct keys *k = omq_alloc(1, sizeof *k);
    *k = (struct keys){domain, rng, curve_new(), .x = BN_new(), .s = BN_new(), .r = BN_new()};
    k->y = EC_POINT_new(k->curve.group);
    OMQ_ASSERT(k->x && k->s && k->r && k->y);
    omq_rng_fill(rng, k->word_key, sizeof k->word_key);
    draw(k, k->x);
    draw(k, k->curve.shares[PUBLISHER]);
    draw(k, k->curve.shares[SUBSCRIBER]);
    OMQ_ASSERT(EC_POINT_mul(k->curve.group, k->y, k->x, NULL, NULL, k->curve.ctx));
    return k;
}

static void keys_free(void *keys) {
    struct keys *k = keys;
    BN_free(k->x);
    BN_free(k->s);
    BN_free(k->r);
    EC_POINT_free(k->y);
    curve_free(&k->curve);
    free(k);
}

static void seal_word(struct keys *k, enum user user, size_t attribute, unsigned position,
                      uint64_t value, struct omq_buf *out) {
    const struct curve *c = &k->curve;
    const BIGNUM *order = EC_GROUP_get0_order(c->group);
    uint8_t word[10] = {(uint8_t)attribute, (uint8_t)position}, wide[2 * OMQ_KEY_LEN];
    omq_store_u64(word + 2, value);
    omq_derive(wide, k->word_key, 0, OMQ_BYTES(word, sizeof word));
    omq_derive(wide + OMQ_KEY_LEN, k->word_key, 1, OMQ_BYTES(word, sizeof word));
    draw(k, k->r);
    bool leaf = user == SUBSCRIBER;
    OMQ_ASSERT(BN_bin2bn(wide, sizeof wide, k->s) &&
               (leaf ? BN_mod_add : BN_mod_sub)(k->s, k->s, k->r, order, c->ctx) &&
               EC_POINT_mul(c->group, c->a, k->s, NULL, NULL, c->ctx) &&
               BN_mod_mul(k->s, k->s, c->shares[user], order, c->ctx) &&
               EC_POINT_mul(c->group, c->b, k->s, leaf ? NULL : k->y, leaf ? NULL : k->r, c->ctx));
    encode(c, c->a, omq_buf_extend(out, POINT_LEN));
    encode(c, c->b, omq_buf_extend(out, POINT_LEN));
    if (!leaf)
        return;
    OMQ_ASSERT(EC_POINT_mul(c->group, c->a, NULL, k->y, k->r, c->ctx));
    hash_point(c, c->a, omq_buf_extend(out, OMQ_HASH_LEN));
}

static void seal_event(void *keys, const struct omq_plain_event *event, struct omq_buf *out) {
    struct keys *k = keys;
    for (size_t a = 0; a < k->domain->count; a++) {
        uint64_t value = event->values[a];
        for (unsigned bit = 0; bit < words_of(k->domain, a); bit++)
            seal_word(k, PUBLISHER, a, bit, k->domain->category[a] ? value : value >> bit & 1, out);
    }
}

/* v > bound if `wanted` is 1, and v < bound if it is 0. A bit of v that is `wanted` settles the
 * matter where the bound's is not, and is needed where it is. The lowest bit comes first. */
static void seal_comparison(struct keys *k, size_t attribute, uint64_t bound, uint64_t wanted,
                            struct omq_buf *out) {
    omq_buf_u8(out, (uint8_t)attribute);
    for (unsigned bit = 0; bit < words_of(k->domain, attribute); bit++) {
        omq_buf_u8(out, (bound >> bit & 1) != wanted);
        seal_word(k, SUBSCRIBER, attribute, bit, wanted, out);
    }
}

static void seal_filter(void *keys, const struct omq_box *filter, struct omq_buf *out) {
    struct keys *k = keys;
    for (size_t a = 0; a < k->domain->count; a++) {
        if (!filter->tests[a])
            continue;
        if (k->domain->category[a]) {
            omq_buf_u8(out, (uint8_t)a);
            omq_buf_u8(out, true);
            seal_word(k, SUBSCRIBER, a, 0, filter->low[a], out);
            continue;
        }
        if (filter->low[a] > 0)
            seal_comparison(k, a, filter->low[a] - 1, 1, out);
        if (filter->high[a] < k->domain->last[a])
            seal_comparison(k, a, filter->high[a] + 1, 0, out);
    }
}

static void hand_over_share(const struct keys *k, struct matcher *m, enum user user) {
    OMQ_ASSERT(BN_mod_sub(m->curve.shares[user], k->x, k->curve.shares[user],
                          EC_GROUP_get0_order(m->curve.group), m->curve.ctx));
}

static void *matcher_new(const void *keys) {
    struct matcher *m = omq_alloc(1, sizeof *m);
    m->domain = ((const struct keys *)keys)->domain;
    m->curve = curve_new();
    hand_over_share(keys, m, PUBLISHER);
    hand_over_share(keys, m, SUBSCRIBER);
    return m;
}

/* Revokes the publisher and admits another. */
static size_t change_keys(void *keys, void *matcher) {
    struct keys *k = keys;
    draw(k, k->curve.shares[PUBLISHER]);
    hand_over_share(k, matcher, PUBLISHER);
    return SCALAR_LEN;
}

static void matcher_free(void *matcher) {
    struct matcher *m = matcher;
    for (struct chain *chain; (chain = omq_deque_pop(&m->chains)); free(chain))
        for (unsigned i = 0; i < words_of(m->domain, chain->attribute); i++)
            EC_POINT_free(chain->leaves[i].c);
    for (size_t i = 0; i < OMQ_DOMAIN_MAX * MAX_WORDS; i++) {
        struct position *position = &m->positions[i / MAX_WORDS][i % MAX_WORDS];
        for (struct word *word; (word = omq_deque_pop(&position->words)); free(word))
            EC_POINT_free(word->negated);
        omq_deque_free(&position->words);
        omq_deque_free(&position->unmatched);
    }
    omq_deque_free(&m->chains);
    curve_free(&m->curve);
    free(m);
}

/* Consumes A and B, and returns x2 A + B as a new point. */
static EC_POINT *complete(const struct curve *c, enum user user, struct omq_reader *r) {
    EC_POINT *sum = EC_POINT_new(c->group);
    OMQ_ASSERT(
        sum &&
        EC_POINT_oct2point(c->group, c->a, omq_reader_take(r, POINT_LEN).data, POINT_LEN, c->ctx) &&
        EC_POINT_oct2point(c->group, c->b, omq_reader_take(r, POINT_LEN).data, POINT_LEN, c->ctx) &&
        EC_POINT_mul(c->group, sum, NULL, c->a, c->shares[user], c->ctx) &&
        EC_POINT_add(c->group, sum, sum, c->b, c->ctx));
    return sum;
}

static bool try_word(const struct curve *c, struct leaf *leaf, const struct word *word) {
    uint8_t hash[OMQ_HASH_LEN];
    OMQ_ASSERT(EC_POINT_add(c->group, c->a, leaf->c, word->negated, c->ctx));
    hash_point(c, c->a, hash);
    if (memcmp(hash, leaf->hash, sizeof hash) == 0)
        leaf->word = word;
    return leaf->word != NULL;
}

static void add_leaf(struct matcher *m, struct position *position, struct leaf *leaf,
                     struct omq_reader *r) {
    leaf->is_or = omq_reader_u8(r);
    leaf->c = complete(&m->curve, SUBSCRIBER, r);
    omq_reader_copy(r, leaf->hash, sizeof leaf->hash);
    for (size_t i = 0; i < position->words.len; i++)
        if (try_word(&m->curve, leaf, omq_deque_at(&position->words, i)))
            return;
    omq_deque_push(&position->unmatched, leaf);
}

static void add(void *matcher, struct omq_bytes sealed) {
    struct matcher *m = matcher;
    for (struct omq_reader r = omq_reader_of(sealed); r.left > 0;) {
        size_t a = omq_reader_u8(&r), count = words_of(m->domain, a);
        struct chain *chain = omq_alloc(1, sizeof *chain + count * sizeof(struct leaf));
        *chain = (struct chain){m->subscriptions, a};
        for (size_t i = 0; i < count; i++)
            add_leaf(m, &m->positions[a][i], &chain->leaves[i], &r);
        omq_deque_push(&m->chains, chain);
    }
    m->subscriptions++;
}

/* Consumes a word of an event. Only a new one is tested against leaves. */
static const struct word *recognise(struct matcher *m, struct position *position,
                                    struct omq_reader *r) {
    struct word seen = {.negated = complete(&m->curve, PUBLISHER, r),
                        .number = position->words.len};
    encode(&m->curve, seen.negated, seen.name);
    for (size_t i = 0; i < position->words.len; i++) {
        const struct word *word = omq_deque_at(&position->words, i);
        if (memcmp(word->name, seen.name, POINT_LEN) == 0) {
            EC_POINT_free(seen.negated);
            return word;
        }
    }
    OMQ_ASSERT(EC_POINT_invert(m->curve.group, seen.negated, m->curve.ctx));
    struct word *word = omq_dup(&seen, sizeof seen);
    omq_deque_push(&position->words, word);
    for (size_t left = position->unmatched.len; left > 0; left--) {
        struct leaf *leaf = omq_deque_pop(&position->unmatched);
        if (!try_word(&m->curve, leaf, word))
            omq_deque_push(&position->unmatched, leaf);
    }
    return word;
}

struct sentence {
    const struct word *words[OMQ_DOMAIN_MAX][MAX_WORDS];
};

static void read_event(struct matcher *m, struct omq_bytes sealed, struct sentence *out) {
    struct omq_reader r = omq_reader_of(sealed);
    for (size_t a = 0; a < m->domain->count; a++)
        for (unsigned i = 0; i < words_of(m->domain, a); i++)
            out->words[a][i] = recognise(m, &m->positions[a][i], &r);
}

static bool holds(const struct matcher *m, const struct chain *chain,
                  const struct sentence *event) {
    for (unsigned i = words_of(m->domain, chain->attribute); i-- > 0;) {
        const struct leaf *leaf = &chain->leaves[i];
        if ((leaf->word == event->words[chain->attribute][i]) == leaf->is_or)
            return leaf->is_or;
    }
    return false;
}

static void match(void *matcher, struct omq_bytes sealed, struct omq_hits *hits) {
    struct matcher *m = matcher;
    struct sentence event = {0};
    read_event(m, sealed, &event);
    for (size_t subscription = 0, next = 0; subscription < m->subscriptions; subscription++) {
        bool all = true;
        for (const struct chain *chain;
             (chain = omq_deque_at(&m->chains, next)) && chain->subscription == subscription;
             next++)
            all = all && holds(m, chain, &event);
        if (all)
            hits->items[hits->len++] = subscription;
    }
}

/* T is deterministic, so a number shows which of its bits differ from the first event's. */
static void attack(void *matcher, const struct omq_leakage *leak, struct omq_plain_event *guesses) {
    struct matcher *m = matcher;
    size_t count = leak->event_count;
    uint64_t *labels = omq_alloc(OMQ_DOMAIN_MAX * count, sizeof *labels);
    for (size_t e = 0; e < count; e++) {
        struct sentence event = {0};
        read_event(m, omq_buf_view(&leak->events[e]), &event);
        for (size_t a = 0; a < OMQ_DOMAIN_MAX; a++)
            for (unsigned i = 0; i < MAX_WORDS && event.words[a][i]; i++)
                labels[a * count + e] |= (uint64_t)event.words[a][i]->number << i;
    }
    for (size_t a = 0; a < m->domain->count; a++) {
        const uint64_t *masked = &labels[a * count];
        if (m->domain->category[a])
            omq_guess_by_frequency(leak, a, masked, guesses);
        for (size_t e = 0; e < count && !m->domain->category[a]; e++)
            guesses[e].values[a] = masked[e] ^ masked[0] ^ leak->first.values[a];
    }
    free(labels);
}

const struct omq_scheme omq_scheme_sde = {
    .name = "sde",
    .predicates = "=, range, thresholds",
    .attack_name = "frequency analysis, and unmasking bits",
    .key_change_name = "one user's share is replaced",
    .keys_new = keys_new,
    .keys_free = keys_free,
    .seal_event = seal_event,
    .seal_filter = seal_filter,
    .matcher_new = matcher_new,
    .matcher_free = matcher_free,
    .add = add,
    .match = match,
    .change_keys = change_keys,
    .attack = attack,
};
