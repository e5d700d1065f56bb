/* params.h - the parameters that a whole network shares, and the timetable that follows. */
#pragma once

#include "base/config.h"
#include "base/reader.h"
#include "base/time.h"

#define OMQ_ID_LEN 16 /* of spaces, events, nodes, links, mailboxes and uploads */
#define OMQ_CASCADE_LEN 3
#define OMQ_SMALL_PACKET ((size_t)1024)
#define OMQ_MAX_PACKET ((size_t)32768)
#define OMQ_MAX_EVENT (16 * OMQ_MIB) /* the highest that `max_event` can be set */

enum omq_pace { OMQ_PACE_STEADY, OMQ_PACE_EAGER };
extern const char *const omq_paces[]; /* their names, and NULL */

struct omq_params {
    enum omq_pace pace;
    double rate;    /* rounds a second */
    omq_time delay; /* per hop: fixed under steady, the mean under eager */
    omq_time lead;
    uint64_t packet;    /* bytes */
    uint64_t max_event; /* bytes of payload */
    omq_time epoch;
};

/* The keys of a [network] section. */
extern const struct omq_config_key omq_params_keys[];

/* Call after reading the keys: gives `delay` the default of the pace, and checks the whole. */
OMQ_MUST_USE enum omq_err omq_params_finish(struct omq_params *params, struct omq_diag *diag);

void omq_params_write(struct omq_buf *out, const struct omq_params *params);
/* Fails the reader if the values are not ones that omq_params_finish accepts. */
void omq_params_read(struct omq_reader *r, struct omq_params *out);

const char *omq_pace_name(enum omq_pace pace);
/* The length of a round. Round r starts at r times this. */
omq_time omq_params_period(const struct omq_params *params);
uint32_t omq_params_epoch_at(const struct omq_params *params, omq_time when);
/* From a publish leaving the gateway to its reply leaving the entry mix; a mean under eager. */
omq_time omq_params_round_trip(const struct omq_params *params);
/* K: under steady, a reply affects no request that leaves before the fetch of K rounds later. */
uint64_t omq_params_lag(const struct omq_params *params);
/* The longest that a hop may be asked to keep a packet. */
omq_time omq_params_max_wait(const struct omq_params *params);
/* How long before and after its epoch a packet key is in use: long enough for any reply, but at
 * most one epoch. */
omq_time omq_params_grace(const struct omq_params *params);
/* The largest submission: `max_event`, with room for topic, properties, tokens and padding. */
size_t omq_params_max_sealed(const struct omq_params *params);
