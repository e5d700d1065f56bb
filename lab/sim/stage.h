/* stage.h - a simulated design, as an experiment drives it: onionmq itself, or a model. */
#pragma once

#include "lab/sim/members.h"
#include "lab/sim/transit.h"
#include "lab/view/design.h"
#include "mixnet/trace/observation.h"

/* The bytes that a model adds to a payload, and that an attacker expects any design to add. */
#define OMQ_STAGE_HEADER 32

struct omq_stage_config {
    const struct omq_design *design;
    const struct omq_suite *suite;
    uint64_t seed;
    size_t gateways;
    struct omq_observer observer; /* is told what every party sees */
    /* Decides the fate of each packet on a gateway's link; in a model, only of those that it
     * sends. Gets the observer's `ctx`. */
    void (*meddle)(void *ctx, const struct omq_transit *transit, struct omq_fate *fate);
    bool restarts; /* a gateway may be switched on more than once */
};

/* Gateways start switched off. In observations, a topic's number stands for its token. */
struct omq_stage {
    void *ctx;
    struct omq_event_queue *event_queue;
    /* Once for each gateway, before it is first switched on. */
    void (*subscribe)(void *ctx, size_t gateway, uint64_t topic);
    void (*set_online)(void *ctx, size_t gateway, bool online);
    void (*publish)(void *ctx, size_t gateway, struct omq_app_event event);
    /* An event that reaches the matcher or broker at once, from outside. */
    void (*inject)(void *ctx, struct omq_app_event event);
    /* Packets that only fill the mix on the way to the broker. NULL for onionmq. */
    void (*stuff)(void *ctx, size_t packets);
    void (*free)(void *ctx);
};

struct omq_stage omq_stage_product(const struct omq_stage_config *config);
struct omq_stage omq_stage_model(const struct omq_stage_config *config);
