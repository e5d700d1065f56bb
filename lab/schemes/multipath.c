#include "lab/schemes/multipath.h"

#include <math.h>

#include "access/shamir.h"
#include "crypto/hash.h"

struct pool {
    struct omq_bytes shares[OMQ_MULTIPATH_MAX_PATHS];
    size_t count;
};

/* Each share travels with the key's hash, which names the event and exposes an altered share. */
static bool rebuilds(const struct pool *pool, const uint8_t commitment[static OMQ_HASH_LEN]) {
    struct omq_buf key = {0};
    uint8_t hash[OMQ_HASH_LEN];
    bool combined = omq_shamir_combine(&key, pool->shares, pool->count) == OMQ_OK;
    omq_sha256(hash, omq_buf_view(&key));
    omq_buf_free(&key);
    return combined && memcmp(hash, commitment, sizeof hash) == 0;
}

struct tallies {
    struct omq_tally exposed, blocked, messages, bytes;
};

static void send_key(const struct omq_multipath_study *setup, struct omq_rng rng,
                     struct tallies *tallies) {
    uint8_t key[OMQ_KEY_LEN], commitment[OMQ_HASH_LEN];
    struct omq_buf shares[OMQ_MULTIPATH_MAX_PATHS] = {0};
    omq_rng_fill(rng, key, sizeof key);
    omq_sha256(commitment, OMQ_BYTES(key, sizeof key));
    omq_shamir_split(shares, setup->paths, setup->threshold, OMQ_BYTES(key, sizeof key), rng);

    struct pool seen = {0}, unseen = {0};
    size_t links = setup->hops + 1, bytes = 0;
    for (size_t path = 0; path < setup->paths; path++) {
        struct pool *pool = &unseen;
        for (size_t hop = 0; hop < setup->hops; hop++)
            pool = omq_rng_unit(rng) < setup->colluding ? &seen : pool;
        pool->shares[pool->count++] = omq_buf_view(&shares[path]);
        bytes += links * (shares[path].len + sizeof commitment);
    }
    omq_tally_add(&tallies->exposed, rebuilds(&seen, commitment));
    omq_tally_add(&tallies->blocked, !rebuilds(&unseen, commitment));
    omq_tally_add(&tallies->messages, (double)(links * setup->paths));
    omq_tally_add(&tallies->bytes, (double)bytes);
    for (size_t path = 0; path < setup->paths; path++)
        omq_buf_free(&shares[path]);
}

static double expected_exposure(const struct omq_multipath_study *setup) {
    double clean = pow(1 - setup->colluding, (double)setup->hops), ways = 1, total = 0;
    for (size_t seen = 0; seen <= setup->paths; seen++) {
        double others = (double)(setup->paths - seen);
        if (seen >= setup->threshold)
            total += ways * pow(1 - clean, (double)seen) * pow(clean, others);
        ways *= others / (double)(seen + 1);
    }
    return total;
}

struct omq_multipath_result omq_multipath_measure(const struct omq_multipath_study *setup,
                                                  size_t trials, struct omq_rng rng) {
    struct tallies t = {0};
    for (size_t i = 0; i < trials; i++)
        send_key(setup, rng, &t);
    return (struct omq_multipath_result){omq_tally_share(&t.exposed), omq_tally_share(&t.blocked),
                                         expected_exposure(setup), t.messages.mean, t.bytes.mean};
}
