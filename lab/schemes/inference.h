/* inference.h - what an attacking matcher knows, and the steps that several attacks share. */
#pragma once

#include "base/buf.h"
#include "lab/schemes/workload.h"

/* All that was sealed, a sample of other events, and the plaintext of the first event. */
struct omq_leakage {
    const struct omq_domain *domain;
    const struct omq_buf *events, *filters;
    size_t event_count, filter_count;
    struct omq_plain_event first;
    uint64_t *sample[OMQ_DOMAIN_MAX]; /* each attribute's values, sorted */
    size_t sample_count;
};

/* Borrows the sealed events and filters, which are the dataset's. */
struct omq_leakage omq_leakage_of(const struct omq_dataset *data, const struct omq_buf *events,
                                  const struct omq_buf *filters);
void omq_leakage_free(struct omq_leakage *leak);

/* How many values of the sample lie in the aligned block of 2^bits that starts at `start`. */
size_t omq_leakage_count(const struct omq_leakage *leak, size_t attribute, uint64_t start,
                         unsigned bits);

/* Guesses the sample's commonest value everywhere: what can be had without any ciphertext. */
void omq_guess_blindly(const struct omq_leakage *leak, struct omq_plain_event *guesses);
/* Frequency analysis. Events have equal `labels` where they have equal values; the nth commonest
 * label is taken for the sample's nth commonest value. */
void omq_guess_by_frequency(const struct omq_leakage *leak, size_t attribute,
                            const uint64_t *labels, struct omq_plain_event *guesses);
/* `offsets` may be the events' values plus one unknown shift. If, with the first event known, they
 * lie closer to the sample than *misfit, this takes them and lowers it. Start it at INFINITY. */
void omq_guess_by_offsets(const struct omq_leakage *leak, size_t attribute, const int64_t *offsets,
                          double *misfit, struct omq_plain_event *guesses);
