/* admission.h - what an entry mix lets in. It does no I/O, and its times are monotonic.
 *
 * Each link that is admitted has its pace reserved for it. Under eager, links share what capacity
 * is left, each up to a limit; so no flood takes another link's reserved share. */
#pragma once

#include "event/params.h"

/* Rates are in packets a second, requests and replies together, but for `link_rate`. */
struct omq_entry_admission_limits {
    double service_rate; /* what the mix can handle */
    omq_time wait;       /* the target for a packet's mean wait for service */
    double max_rate;     /* what the operator allows, as a mean over an epoch */
    double link_rate;    /* one link's requests beyond its pace, under eager */
};

struct omq_entry_admission;

/* It admits nothing until its first update. */
struct omq_entry_admission *omq_entry_admission_new(void);
void omq_entry_admission_free(struct omq_entry_admission *admission); /* accepts NULL */

/* Call every second or so, with the number of links that are up. */
void omq_entry_admission_update(struct omq_entry_admission *admission,
                                const struct omq_params *params,
                                const struct omq_entry_admission_limits *limits, size_t links,
                                omq_time now);
/* The most links: n <= (mu W - 1) / (lambda W), the M/M/1 bound, and within `max_rate`. */
size_t omq_entry_admission_capacity(const struct omq_entry_admission *admission);
/* Whether one more link may join those that are up. */
bool omq_entry_admission_join(struct omq_entry_admission *admission, size_t links, omq_time now);
/* Whether a link may send one more request. Queries need no rate: each unit takes only one. */
bool omq_entry_admission_take(struct omq_entry_admission *admission,
                              const uint8_t link[static OMQ_ID_LEN], omq_time now);
