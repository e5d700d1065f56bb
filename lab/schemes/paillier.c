/* Modified Paillier blinding (Nabeel et al. 2013). Broken.
 *
 *   E(m) = g^(m lambda) = 1 + m(E(1) - 1) mod n^2        D(c) = mu (c - 1) / n mod n
 *   event  = g^t E(rho e + epsilon), for each attribute, with a fresh 0 < epsilon < rho
 *   filter = (attribute:u8 | g^-t E(-rho low) | g^-t E(-rho (high + 1)))*
 *
 * D(event * bound) = rho (e - s) + epsilon, which is below n / 2 exactly when e >= s. */
#include <math.h>

#include "base/deque.h"
#include "base/reader.h"
#include "lab/schemes/bignum.h"
#include "lab/schemes/scheme.h"

#define MODULUS_BITS 2048
#define SEALED_LEN (2 * MODULUS_BITS / 8)
#define RHO_BITS 128
#define MAX_FACTOR 65536 /* by which a key change multiplies rho */
#define ATTACK_BOUNDS 64

struct attribute_key {
    BIGNUM *blind, *unblind, *rho;
};

/* Each side's numbers live in one frame of its context, and are freed with that. */
struct keys {
    const struct omq_domain *domain;
    struct omq_rng rng;
    BN_CTX *ctx;
    BIGNUM *n, *square, *g, *unit, *mu; /* unit is E(1) - 1 */
    BIGNUM *x, *y;                      /* scratch */
    struct attribute_key attributes[OMQ_DOMAIN_MAX];
};

/* In Montgomery form, or NULL. */
struct filter {
    BIGNUM *bounds[OMQ_DOMAIN_MAX][2];
};

struct matcher {
    BN_CTX *ctx;
    BN_MONT_CTX *montgomery;
    BIGNUM *n, *half, *mu, *result, *event[OMQ_DOMAIN_MAX];
    struct omq_deque filters;
};

static BIGNUM *number(BN_CTX *ctx) {
    BIGNUM *fresh = BN_CTX_get(ctx);
    OMQ_ASSERT(fresh);
    return fresh;
}

static BN_CTX *open_frame(void) {
    BN_CTX *ctx = BN_CTX_new();
    OMQ_ASSERT(ctx);
    BN_CTX_start(ctx);
    return ctx;
}

static void draw_blind(struct keys *k, struct attribute_key *key) {
    omq_bignum_draw(k->x, k->n, k->rng, k->ctx);
    OMQ_ASSERT(BN_mod_exp(key->blind, k->g, k->x, k->square, k->ctx) &&
               BN_mod_inverse(key->unblind, key->blind, k->square, k->ctx));
}

/* The primes come from OpenSSL's generator, not the seed: no result depends on them. */
static void draw_modulus(struct keys *k) {
    BN_CTX *ctx = k->ctx;
    BIGNUM *p = number(ctx), *q = number(ctx), *lambda = number(ctx);
    OMQ_ASSERT(BN_generate_prime_ex(p, MODULUS_BITS / 2, 0, NULL, NULL, NULL) &&
               BN_generate_prime_ex(q, MODULUS_BITS / 2, 0, NULL, NULL, NULL) &&
               BN_mul(k->n, p, q, ctx) && BN_sqr(k->square, k->n, ctx));
    OMQ_ASSERT(BN_sub_word(p, 1) && BN_sub_word(q, 1) && BN_mul(k->x, p, q, ctx) &&
               BN_gcd(k->y, p, q, ctx) && BN_div(lambda, NULL, k->x, k->y, ctx));
    omq_bignum_draw(k->g, k->square, k->rng, ctx);
    OMQ_ASSERT(BN_mod_exp(k->unit, k->g, lambda, k->square, ctx) && BN_sub_word(k->unit, 1) &&
               BN_div(k->x, NULL, k->unit, k->n, ctx) && BN_mod_inverse(k->mu, k->x, k->n, ctx));
}

static void *keys_new(const struct omq_domain *domain, struct omq_rng rng) {
    struct keys *k = omq_alloc(1, sizeof *k);
    *k = (struct keys){domain, rng, open_frame()};
    BIGNUM **numbers[] = {&k->n, &k->square, &k->g, &k->unit, &k->mu, &k->x, &k->y};
    for (size_t i = 0; i < OMQ_COUNT(numbers); i++)
        *numbers[i] = number(k->ctx);
    draw_modulus(k);
    for (size_t a = 0; a < domain->count; a++) {
        struct attribute_key *key = &k->attributes[a];
        *key = (struct attribute_key){number(k->ctx), number(k->ctx), number(k->ctx)};
        draw_blind(k, key);
        OMQ_ASSERT(BN_lshift(k->x, BN_value_one(), RHO_BITS));
        omq_bignum_draw(key->rho, k->x, rng, k->ctx);
    }
    return k;
}

static void keys_free(void *keys) {
    struct keys *k = keys;
    BN_CTX_free(k->ctx);
    free(k);
}

/* Appends blind * E(x). */
static void put_sealed(struct keys *k, const BIGNUM *blind, struct omq_buf *out) {
    OMQ_ASSERT(BN_mod_mul(k->x, k->x, k->unit, k->square, k->ctx) && BN_add_word(k->x, 1) &&
               BN_mod_mul(k->x, k->x, blind, k->square, k->ctx) &&
               BN_bn2binpad(k->x, omq_buf_extend(out, SEALED_LEN), SEALED_LEN) == SEALED_LEN);
}

static void seal_event(void *keys, const struct omq_plain_event *event, struct omq_buf *out) {
    struct keys *k = keys;
    for (size_t a = 0; a < k->domain->count; a++) {
        const struct attribute_key *key = &k->attributes[a];
        omq_bignum_draw(k->y, key->rho, k->rng, k->ctx);
        OMQ_ASSERT(BN_copy(k->x, key->rho) && BN_mul_word(k->x, event->values[a]) &&
                   BN_add(k->x, k->x, k->y));
        put_sealed(k, key->blind, out);
    }
}

static void seal_filter(void *keys, const struct omq_box *filter, struct omq_buf *out) {
    struct keys *k = keys;
    for (size_t a = 0; a < k->domain->count; a++) {
        const struct attribute_key *key = &k->attributes[a];
        if (!filter->tests[a])
            continue;
        omq_buf_u8(out, (uint8_t)a);
        for (BN_ULONG upper = 0; upper <= 1; upper++) {
            OMQ_ASSERT(BN_set_word(k->y, upper ? filter->high[a] : filter->low[a]) &&
                       BN_add_word(k->y, upper) && BN_mul(k->x, k->y, key->rho, k->ctx));
            BN_set_negative(k->x, 1);
            put_sealed(k, key->unblind, out);
        }
    }
}

static void *matcher_new(const void *keys) {
    const struct keys *k = keys;
    struct matcher *m = omq_alloc(1, sizeof *m);
    BN_CTX *ctx = open_frame();
    *m = (struct matcher){ctx,         BN_MONT_CTX_new(), number(ctx),
                          number(ctx), number(ctx),       number(ctx)};
    for (size_t a = 0; a < OMQ_DOMAIN_MAX; a++)
        m->event[a] = number(ctx);
    OMQ_ASSERT(m->montgomery && BN_MONT_CTX_set(m->montgomery, k->square, ctx) &&
               BN_copy(m->n, k->n) && BN_rshift1(m->half, k->n) && BN_copy(m->mu, k->mu));
    return m;
}

static void matcher_free(void *matcher) {
    struct matcher *m = matcher;
    omq_deque_free_all(&m->filters);
    BN_MONT_CTX_free(m->montgomery);
    BN_CTX_free(m->ctx);
    free(m);
}

static void add(void *matcher, struct omq_bytes sealed) {
    struct matcher *m = matcher;
    struct filter *filter = omq_alloc(1, sizeof *filter);
    for (struct omq_reader r = omq_reader_of(sealed); r.left > 0;) {
        BIGNUM **bounds = filter->bounds[omq_reader_u8(&r)];
        for (size_t i = 0; i < 2; i++) {
            bounds[i] = number(m->ctx);
            OMQ_ASSERT(BN_bin2bn(omq_reader_take(&r, SEALED_LEN).data, SEALED_LEN, bounds[i]) &&
                       BN_to_montgomery(bounds[i], bounds[i], m->montgomery, m->ctx));
        }
    }
    omq_deque_push(&m->filters, filter);
}

static void load_event(struct matcher *m, struct omq_bytes sealed) {
    for (size_t a = 0; a < sealed.len / SEALED_LEN; a++)
        OMQ_ASSERT(BN_bin2bn(sealed.data + a * SEALED_LEN, SEALED_LEN, m->event[a]));
}

/* Sets `result` to D(event * bound), read as signed, and returns whether e >= s. */
static bool compare(struct matcher *m, size_t attribute, const BIGNUM *bound) {
    BIGNUM *c = m->result;
    OMQ_ASSERT(BN_mod_mul_montgomery(c, m->event[attribute], bound, m->montgomery, m->ctx) &&
               BN_div(c, NULL, c, m->n, m->ctx) && BN_mod_mul(c, c, m->mu, m->n, m->ctx));
    if (BN_cmp(c, m->half) > 0)
        OMQ_ASSERT(BN_sub(c, c, m->n));
    return !BN_is_negative(c);
}

static void match(void *matcher, struct omq_bytes sealed, struct omq_hits *hits) {
    struct matcher *m = matcher;
    load_event(m, sealed);
    for (size_t i = 0; i < m->filters.len; i++) {
        const struct filter *filter = omq_deque_at(&m->filters, i);
        bool holds = true;
        for (size_t a = 0; holds && a < OMQ_DOMAIN_MAX; a++)
            holds = !filter->bounds[a][0] ||
                    (compare(m, a, filter->bounds[a][0]) && !compare(m, a, filter->bounds[a][1]));
        if (holds)
            hits->items[hits->len++] = i;
    }
}

/* Raises each bound of an attribute to `factor`, and multiplies it by `shift`. */
static void convert(struct matcher *m, size_t attribute, const BIGNUM *factor, const BIGNUM *shift,
                    const BIGNUM *square) {
    for (size_t i = 0; i < 2 * m->filters.len; i++) {
        BIGNUM *bound =
            ((struct filter *)omq_deque_at(&m->filters, i / 2))->bounds[attribute][i % 2];
        OMQ_ASSERT(!bound ||
                   (BN_from_montgomery(bound, bound, m->montgomery, m->ctx) &&
                    BN_mod_exp_mont(m->result, bound, factor, square, m->ctx, m->montgomery) &&
                    BN_mod_mul(bound, m->result, shift, square, m->ctx) &&
                    BN_to_montgomery(bound, bound, m->montgomery, m->ctx)));
    }
}

/* The key (rho, t) becomes (k rho, t'), and the matcher is sent k and g^(kt - t'). */
static size_t change_keys(void *keys, void *matcher) {
    struct keys *k = keys;
    for (size_t a = 0; a < k->domain->count; a++) {
        struct attribute_key *key = &k->attributes[a];
        BN_ULONG factor = 2 + omq_rng_below(k->rng, MAX_FACTOR - 2);
        OMQ_ASSERT(BN_mul_word(key->rho, factor) && BN_set_word(k->x, factor) &&
                   BN_mod_exp(k->y, key->blind, k->x, k->square, k->ctx));
        draw_blind(k, key);
        OMQ_ASSERT(BN_mod_mul(k->y, k->y, key->unblind, k->square, k->ctx) &&
                   BN_set_word(k->x, factor));
        convert(matcher, a, k->x, k->y, k->square);
    }
    return k->domain->count * (sizeof(uint16_t) + SEALED_LEN);
}

/* One event against two bounds gives results that differ by a multiple of rho. Sets their gcd,
 * and returns one of the bounds; NULL if the attribute has none. */
static const BIGNUM *recover_rho(struct matcher *m, size_t attribute, BIGNUM *rho, BIGNUM *first) {
    const BIGNUM *reference = NULL;
    BN_zero(rho);
    for (size_t i = 0, used = 0; i < 2 * m->filters.len && used < ATTACK_BOUNDS; i++) {
        const BIGNUM *bound =
            ((struct filter *)omq_deque_at(&m->filters, i / 2))->bounds[attribute][i % 2];
        if (!bound)
            continue;
        compare(m, attribute, bound);
        if (used++ == 0) {
            reference = bound;
            OMQ_ASSERT(BN_copy(first, m->result));
        }
        OMQ_ASSERT(BN_sub(m->result, m->result, first) && BN_gcd(rho, rho, m->result, m->ctx));
    }
    return reference;
}

static void attack(void *matcher, const struct omq_leakage *leak, struct omq_plain_event *guesses) {
    struct matcher *m = matcher;
    BIGNUM *rho = number(m->ctx), *scratch = number(m->ctx);
    int64_t *offsets = omq_alloc(leak->event_count, sizeof *offsets);
    for (size_t a = 0; a < leak->domain->count; a++) {
        load_event(m, omq_buf_view(&leak->events[0]));
        const BIGNUM *reference = recover_rho(m, a, rho, scratch);
        if (!reference)
            continue;
        for (size_t e = 0; e < leak->event_count; e++) {
            load_event(m, omq_buf_view(&leak->events[e]));
            bool above = compare(m, a, reference);
            OMQ_ASSERT(BN_div(scratch, NULL, m->result, rho, m->ctx));
            int64_t steps = (int64_t)BN_get_word(scratch); /* rounded towards zero, and unsigned */
            offsets[e] = above ? steps : -steps - 1;
        }
        omq_guess_by_offsets(leak, a, offsets, &(double){INFINITY}, guesses);
    }
    free(offsets);
}

const struct omq_scheme omq_scheme_paillier = {
    .name = "paillier",
    .predicates = "=, range",
    .attack_name = "gcd of blinded differences",
    .key_change_name = "the matcher converts subscriptions",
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
