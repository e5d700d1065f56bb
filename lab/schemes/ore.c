/* Order-revealing encryption (Chenette et al. 2016) in a form that memcmp sorts, under an interval
 * tree for each attribute.
 *
 *   value  = (PRF(the bits above) mod 65535 + bit):u16, for each bit from the top
 *   event  = value, for each attribute
 *   filter = (attribute:u8 | low value | high value)*
 */

#include "base/deque.h"
#include "base/reader.h"
#include "crypto/hash.h"
#include "lab/schemes/scheme.h"

#define DIGIT_LEN ((size_t)2)

struct keys {
    const struct omq_domain *domain;
    uint8_t key[OMQ_KEY_LEN];
};

struct filter {
    size_t number;
    const uint8_t *low[OMQ_DOMAIN_MAX], *high[OMQ_DOMAIN_MAX]; /* into `sealed`, or NULL */
    uint8_t sealed[];
};

struct interval {
    struct omq_bytes low;
    const struct filter *filter;
    const uint8_t *reach; /* the highest end in its subtree */
};

/* Sorted by low end, and read as a binary tree whose root is the middle. */
struct tree {
    struct omq_buf intervals;
    bool stale;
    size_t offset, len; /* of the attribute's value in an event */
};

struct matcher {
    size_t attributes;
    struct omq_deque filters;
    struct tree trees[OMQ_DOMAIN_MAX];
};

static void *keys_new(const struct omq_domain *domain, struct omq_rng rng) {
    struct keys *k = omq_alloc(1, sizeof *k);
    k->domain = domain;
    omq_rng_fill(rng, k->key, sizeof k->key);
    return k;
}

static void seal_value(const struct keys *k, size_t attribute, uint64_t value,
                       struct omq_buf *out) {
    for (unsigned bit = omq_domain_bits(k->domain, attribute); bit-- > 0;) {
        uint8_t input[9] = {(uint8_t)bit}, hash[OMQ_KEY_LEN];
        omq_store_u64(input + 1, value >> bit >> 1);
        omq_derive(hash, k->key, (uint8_t)attribute, OMQ_BYTES(input, sizeof input));
        omq_buf_u16(out, (uint16_t)(omq_load_u64(hash) % UINT16_MAX + (value >> bit & 1)));
    }
}

static void seal_event(void *keys, const struct omq_plain_event *event, struct omq_buf *out) {
    const struct keys *k = keys;
    for (size_t a = 0; a < k->domain->count; a++)
        seal_value(k, a, event->values[a], out);
}

static void seal_filter(void *keys, const struct omq_box *filter, struct omq_buf *out) {
    for (size_t a = 0; a < OMQ_DOMAIN_MAX; a++) {
        if (!filter->tests[a])
            continue;
        omq_buf_u8(out, (uint8_t)a);
        seal_value(keys, a, filter->low[a], out);
        seal_value(keys, a, filter->high[a], out);
    }
}

static void *matcher_new(const void *keys) {
    const struct omq_domain *domain = ((const struct keys *)keys)->domain;
    struct matcher *m = omq_alloc(1, sizeof *m);
    m->attributes = domain->count;
    for (size_t a = 0, offset = 0; a < domain->count; offset += m->trees[a++].len)
        m->trees[a] =
            (struct tree){.offset = offset, .len = DIGIT_LEN * omq_domain_bits(domain, a)};
    return m;
}

static void matcher_free(void *matcher) {
    struct matcher *m = matcher;
    for (size_t a = 0; a < m->attributes; a++)
        omq_buf_free(&m->trees[a].intervals);
    omq_deque_free_all(&m->filters);
    free(m);
}

/* A filter goes in one tree: that of its narrowest range, whose ends share the most digits. */
static void add(void *matcher, struct omq_bytes sealed) {
    struct matcher *m = matcher;
    struct filter *filter = omq_alloc(1, sizeof *filter + sealed.len);
    filter->number = m->filters.len;
    omq_deque_push(&m->filters, filter);
    struct omq_reader r =
        omq_reader_of(OMQ_BYTES(memcpy(filter->sealed, sealed.data, sealed.len), sealed.len));
    size_t best = 0, most_shared = 0;
    while (r.left > 0) {
        size_t a = omq_reader_u8(&r), len = m->trees[a].len, shared = 0;
        filter->low[a] = omq_reader_take(&r, len).data;
        filter->high[a] = omq_reader_take(&r, len).data;
        while (shared < len && filter->low[a][shared] == filter->high[a][shared])
            shared++;
        best = shared >= most_shared ? a : best;
        most_shared = OMQ_MAX(shared, most_shared);
    }
    struct interval interval = {OMQ_BYTES(filter->low[best], m->trees[best].len), filter};
    omq_buf_put(&m->trees[best].intervals, &interval, sizeof interval);
    m->trees[best].stale = true;
}

/* Orders any structs that start with a sealed value. */
static int by_value(const void *a, const void *b) {
    const struct omq_bytes *x = a, *y = b;
    return memcmp(x->data, y->data, x->len);
}

static const uint8_t *set_reach(struct interval *span, size_t count, size_t attribute) {
    if (count == 0)
        return NULL;
    struct interval *root = &span[count / 2];
    const uint8_t *sides[] = {set_reach(span, count / 2, attribute),
                              set_reach(root + 1, (count - 1) / 2, attribute)};
    root->reach = root->filter->high[attribute];
    for (size_t i = 0; i < OMQ_COUNT(sides); i++)
        if (sides[i] && memcmp(sides[i], root->reach, root->low.len) > 0)
            root->reach = sides[i];
    return root->reach;
}

static bool holds(const struct matcher *m, const struct filter *filter, const uint8_t *event) {
    for (size_t a = 0; a < m->attributes; a++) {
        const uint8_t *value = event + m->trees[a].offset;
        if (filter->low[a] && (memcmp(value, filter->low[a], m->trees[a].len) < 0 ||
                               memcmp(value, filter->high[a], m->trees[a].len) > 0))
            return false;
    }
    return true;
}

static void stab(const struct matcher *m, const struct interval *span, size_t count,
                 const uint8_t *event, const uint8_t *value, struct omq_hits *hits) {
    const struct interval *root = &span[count / 2];
    if (count == 0 || memcmp(root->reach, value, root->low.len) < 0)
        return;
    stab(m, span, count / 2, event, value, hits);
    if (memcmp(root->low.data, value, root->low.len) > 0)
        return;
    if (holds(m, root->filter, event))
        hits->items[hits->len++] = root->filter->number;
    stab(m, root + 1, (count - 1) / 2, event, value, hits);
}

static void match(void *matcher, struct omq_bytes event, struct omq_hits *hits) {
    struct matcher *m = matcher;
    for (size_t a = 0; a < m->attributes; a++) {
        struct tree *tree = &m->trees[a];
        struct interval *all = (struct interval *)(void *)tree->intervals.data;
        size_t count = tree->intervals.len / sizeof *all;
        if (count == 0)
            continue;
        if (tree->stale) {
            qsort(all, count, sizeof *all, by_value);
            set_reach(all, count, a);
            tree->stale = false;
        }
        stab(m, all, count, event.data, event.data + tree->offset, hits);
    }
}

struct suspect {
    struct omq_bytes value;
    size_t event; /* SIZE_MAX for a bound */
};

/* The suspects are sorted, and agree on all but their last `bits`. Where they part, the bit is
 * certain; where they do not, the sample decides. */
static void decode(const struct omq_leakage *leak, size_t attribute, const struct suspect *span,
                   size_t count, uint64_t start, unsigned bits, struct omq_plain_event *guesses) {
    if (bits == 0) {
        for (size_t i = 0; i < count; i++)
            if (span[i].event != SIZE_MAX)
                guesses[span[i].event].values[attribute] = start;
        return;
    }
    uint64_t half = (uint64_t)1 << --bits;
    size_t through_digit = span->value.len - DIGIT_LEN * bits, zeros = 0;
    bool known = false;
    for (; zeros < count && memcmp(span[zeros].value.data, span->value.data, through_digit) == 0;
         zeros++)
        known |= span[zeros].event == 0;
    if (zeros == count && (known ? leak->first.values[attribute] & half
                                 : omq_leakage_count(leak, attribute, start + half, bits) >
                                       omq_leakage_count(leak, attribute, start, bits)))
        zeros = 0;
    if (zeros > 0)
        decode(leak, attribute, span, zeros, start, bits, guesses);
    if (zeros < count)
        decode(leak, attribute, span + zeros, count - zeros, start + half, bits, guesses);
}

static void attack(void *matcher, const struct omq_leakage *leak, struct omq_plain_event *guesses) {
    const struct matcher *m = matcher;
    struct suspect *all = omq_alloc(leak->event_count + 2 * m->filters.len, sizeof *all);
    for (size_t a = 0; a < m->attributes; a++) {
        size_t count = 0, len = m->trees[a].len;
        for (size_t i = 0; i < leak->event_count; i++)
            all[count++] =
                (struct suspect){OMQ_BYTES(leak->events[i].data + m->trees[a].offset, len), i};
        for (size_t i = 0; i < m->filters.len; i++) {
            const struct filter *filter = omq_deque_at(&m->filters, i);
            if (!filter->low[a])
                continue;
            all[count++] = (struct suspect){OMQ_BYTES(filter->low[a], len), SIZE_MAX};
            all[count++] = (struct suspect){OMQ_BYTES(filter->high[a], len), SIZE_MAX};
        }
        qsort(all, count, sizeof *all, by_value);
        decode(leak, a, all, count, 0, omq_domain_bits(leak->domain, a), guesses);
    }
    free(all);
}

const struct omq_scheme omq_scheme_ore = {
    .name = "ore",
    .predicates = "=, range, prefix",
    .attack_name = "sorting, with the first bit that differs",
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
