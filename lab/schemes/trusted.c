/* What enclave brokers do (SCBR, PubSub-SGX), with no enclave: the matcher has the key, and matches
 * in the clear. Filters are sharded by their equality on the first category, if they have one.
 *
 *   event  = nonce | AEAD(value:u64, for each attribute)
 *   filter = nonce | AEAD((attribute:u8 | low:u64 | high:u64)*)
 */

#include "base/reader.h"
#include "crypto/cipher.h"
#include "lab/schemes/containment.h"

#define NONCE_LEN 16
#define SHARDS 64

struct keys {
    const struct omq_domain *domain;
    struct omq_rng rng;
    uint8_t key[OMQ_KEY_LEN];
    struct omq_buf plain;
};

struct matcher {
    uint8_t key[OMQ_KEY_LEN];
    struct omq_buf plain;
    size_t count;
    size_t sharded_by; /* an attribute, or OMQ_DOMAIN_MAX if there is no category */
    struct omq_containment shards[SHARDS];
    struct omq_containment rest; /* sees every event */
};

static void *keys_new(const struct omq_domain *domain, struct omq_rng rng) {
    struct keys *k = omq_alloc(1, sizeof *k);
    *k = (struct keys){domain, rng};
    omq_rng_fill(rng, k->key, sizeof k->key);
    return k;
}

static void keys_free(void *keys) {
    struct keys *k = keys;
    omq_buf_free(&k->plain);
    free(k);
}

static void seal(struct keys *k, struct omq_buf *out) {
    uint8_t key[OMQ_KEY_LEN], *nonce = omq_buf_extend(out, NONCE_LEN);
    omq_rng_fill(k->rng, nonce, NONCE_LEN);
    omq_derive(key, k->key, 0, OMQ_BYTES(nonce, NONCE_LEN));
    omq_aead_seal(out, key, OMQ_BYTES(NULL, 0), omq_buf_view(&k->plain));
    k->plain.len = 0;
}

static struct omq_reader unseal(struct matcher *m, struct omq_bytes sealed) {
    struct omq_reader r = omq_reader_of(sealed);
    uint8_t key[OMQ_KEY_LEN];
    omq_derive(key, m->key, 0, omq_reader_take(&r, NONCE_LEN));
    m->plain.len = 0;
    OMQ_ASSERT(omq_aead_open(&m->plain, key, OMQ_BYTES(NULL, 0), omq_reader_rest(&r)) == OMQ_OK);
    return omq_reader_of(omq_buf_view(&m->plain));
}

static void seal_event(void *keys, const struct omq_plain_event *event, struct omq_buf *out) {
    struct keys *k = keys;
    for (size_t a = 0; a < k->domain->count; a++)
        omq_buf_u64(&k->plain, event->values[a]);
    seal(k, out);
}

static void seal_filter(void *keys, const struct omq_box *filter, struct omq_buf *out) {
    struct keys *k = keys;
    for (size_t a = 0; a < k->domain->count; a++) {
        if (!filter->tests[a])
            continue;
        omq_buf_u8(&k->plain, (uint8_t)a);
        omq_buf_u64(&k->plain, filter->low[a]);
        omq_buf_u64(&k->plain, filter->high[a]);
    }
    seal(k, out);
}

static void *matcher_new(const void *keys) {
    const struct keys *k = keys;
    struct matcher *m = omq_alloc(1, sizeof *m);
    memcpy(m->key, k->key, sizeof m->key);
    while (m->sharded_by < OMQ_DOMAIN_MAX && !k->domain->category[m->sharded_by])
        m->sharded_by++;
    return m;
}

static void matcher_free(void *matcher) {
    struct matcher *m = matcher;
    for (size_t i = 0; i < SHARDS; i++)
        omq_containment_clear(&m->shards[i]);
    omq_containment_clear(&m->rest);
    omq_buf_free(&m->plain);
    free(m);
}

static void add(void *matcher, struct omq_bytes sealed) {
    struct matcher *m = matcher;
    struct omq_containment *shard = &m->rest;
    struct omq_box box = {0};
    for (struct omq_reader r = unseal(m, sealed); r.left > 0;) {
        size_t a = omq_reader_u8(&r);
        box.tests[a] = true;
        box.low[a] = omq_reader_u64(&r);
        box.high[a] = omq_reader_u64(&r);
        shard = a == m->sharded_by ? &m->shards[box.low[a] % SHARDS] : shard;
    }
    omq_containment_insert(shard, &box, m->count++);
}

static struct omq_plain_event open_event(struct matcher *m, struct omq_bytes sealed) {
    struct omq_plain_event event = {0};
    struct omq_reader r = unseal(m, sealed);
    for (size_t a = 0; r.left > 0; a++)
        event.values[a] = omq_reader_u64(&r);
    return event;
}

static void match(void *matcher, struct omq_bytes sealed, struct omq_hits *hits) {
    struct matcher *m = matcher;
    struct omq_plain_event event = open_event(m, sealed);
    if (m->sharded_by < OMQ_DOMAIN_MAX)
        omq_containment_match(&m->shards[event.values[m->sharded_by] % SHARDS], &event, hits);
    omq_containment_match(&m->rest, &event, hits);
}

static size_t change_keys(void *keys, void *matcher) {
    struct keys *k = keys;
    omq_rng_fill(k->rng, k->key, sizeof k->key);
    memcpy(((struct matcher *)matcher)->key, k->key, sizeof k->key);
    return sizeof k->key;
}

static void attack(void *matcher, const struct omq_leakage *leak, struct omq_plain_event *guesses) {
    for (size_t i = 0; i < leak->event_count; i++)
        guesses[i] = open_event(matcher, omq_buf_view(&leak->events[i]));
}

const struct omq_scheme omq_scheme_trusted = {
    .name = "trusted",
    .predicates = "any",
    .attack_name = "none needed: the matcher has the key",
    .key_change_name = "the matcher gets the new key",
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
