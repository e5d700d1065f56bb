/* mix.h - a mix, at any place in a cascade and under either pace. Times are UTC.
 * After any other call, poll it, and read its deadline again. */
#pragma once

#include "mixnet/mix/held.h"
#include "mixnet/mix/replay.h"
#include "mixnet/mix/routing.h"

struct omq_mix_options {
    struct omq_hop hop;
    /* Both are borrowed. The host plans the routing, and then calls omq_mix_follow_plan. */
    struct omq_mix_routing *routing;
    struct omq_replay_filter *replay;
    size_t max_queued; /* bytes, past which it drops arrivals; it never releases early */
    void *ctx;
    omq_time (*elapsed)(void *ctx); /* a clock that never steps */
};

struct omq_mix;

struct omq_mix *omq_mix_new(const struct omq_mix_options *config);
void omq_mix_free(struct omq_mix *mix); /* accepts NULL */
void omq_mix_follow_plan(struct omq_mix *mix, const struct omq_params *params);
/* Says whether there is a link to one of the nodes after it. At first there is none. */
void omq_mix_set_linked(struct omq_mix *mix, const uint8_t node[static OMQ_ID_LEN], bool linked);

/* Whether to accept a new link. For a gateway it appends the welcome, and says how long that link
 * may then be silent. */
bool omq_mix_welcome(struct omq_mix *mix, const struct omq_origin *from, struct omq_bytes hello,
                     struct omq_buf *welcome, omq_time *silence, omq_time now);
void omq_mix_forget_gateway(struct omq_mix *mix, const uint8_t link[static OMQ_ID_LEN]);

/* Each takes a frame, or says why it is dropped. A request from the mix before takes two steps: see
 * hop.h. The first of those says whether it is worth unwrapping. */
enum omq_err omq_mix_take_from_gateway(struct omq_mix *mix, const struct omq_origin *from,
                                       const struct omq_frame *frame, omq_time now);
enum omq_err omq_mix_check_request(const struct omq_mix *mix, const struct omq_origin *from,
                                   const struct omq_frame *frame, omq_time now);
enum omq_err omq_mix_take_request(struct omq_mix *mix, const struct omq_opened *opened,
                                  omq_time now);
enum omq_err omq_mix_take_reply(struct omq_mix *mix, const struct omq_origin *from,
                                const struct omq_frame *frame, omq_time now);

/* Yields one frame that is due. Call until false, then wait for the deadline. */
bool omq_mix_poll(struct omq_mix *mix, struct omq_outgoing *out, omq_time now);
omq_time omq_mix_deadline(const struct omq_mix *mix);
struct omq_mix_stats omq_mix_stats(const struct omq_mix *mix);
