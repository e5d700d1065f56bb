/* scheme.h - a way to match sealed events against sealed subscriptions.
 * These are reconstructions for comparison, and some are broken: never link them into a daemon.
 * They seal only what is matched on, and read only bytes that they sealed themselves. */
#pragma once

#include "base/buf.h"
#include "lab/schemes/inference.h"

/* The numbers of the subscriptions that matched, in any order. It has room for all. */
struct omq_hits {
    size_t *items;
    size_t len;
};

struct omq_scheme {
    const char *name;
    const char *predicates; /* that the construction supports; the lab runs = and ranges */
    const char *attack_name, *key_change_name;

    /* The clients' side. The domain and the generator must outlive the keys. */
    void *(*keys_new)(const struct omq_domain *domain, struct omq_rng rng);
    void (*keys_free)(void *keys);
    void (*seal_event)(void *keys, const struct omq_plain_event *event, struct omq_buf *out);
    void (*seal_filter)(void *keys, const struct omq_box *filter, struct omq_buf *out);

    /* The matcher's side. It copies from the keys only what the scheme gives a matcher. */
    void *(*matcher_new)(const void *keys);
    void (*matcher_free)(void *matcher);
    /* Subscriptions are numbered from 0, as they are added. */
    void (*add)(void *matcher, struct omq_bytes filter);
    void (*match)(void *matcher, struct omq_bytes event, struct omq_hits *hits);

    /* Moves both sides to new keys, and returns the bytes that the matcher was sent.
     * NULL if everyone has to subscribe again instead. */
    size_t (*change_keys)(void *keys, void *matcher);
    /* Improves on `guesses`, one for each event, using only what the matcher has and sees. */
    void (*attack)(void *matcher, const struct omq_leakage *leak, struct omq_plain_event *guesses);
};

extern const struct omq_scheme omq_scheme_tokens, omq_scheme_ore, omq_scheme_aspe, omq_scheme_sde,
    omq_scheme_paillier, omq_scheme_trusted;

#define OMQ_SCHEME_COUNT 6
extern const struct omq_scheme *const omq_schemes[OMQ_SCHEME_COUNT];
