/* A trace, through to the attacks that read its view. */

#include "lab/attacks/analysis.h"
#include "mixnet/trace/trace.h"
#include "tests/support/fuzz.h"

#define GATEWAYS 2

static void see(void *ctx, const struct omq_observation *observation) {
    omq_view_see(ctx, observation);
}

static void attack(const struct omq_view *view) {
    const struct omq_buf *mentions = view->events.len ? &view->events : &view->subscriptions;
    struct omq_mention first =
        mentions->len ? *OMQ_ITEMS(struct omq_mention, *mentions) : (struct omq_mention){0};
    for (const struct omq_attack *const *a = omq_attacks; *a; a++) {
        for (enum omq_target target = 0; target <= OMQ_TARGET_PUBLISHER; target++) {
            struct omq_puzzle puzzle = {target, first.token, first.event, 0, 4e9, GATEWAYS};
            double logs[GATEWAYS] = {0};
            if ((*a)->analysis && ((*a)->targets & 1U << target))
                (*a)->analysis->infer(view, &puzzle, logs);
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct omq_adversary adversary = {OMQ_OBSERVER_GLOBAL, .mixes = size % 8, .matcher = true,
                                      .member = true};
    struct omq_design design = {size / 8 % 2 ? OMQ_DESIGN_STEADY : OMQ_DESIGN_EAGER,
                                {.rate = 1, .delay = OMQ_SECOND, .packet = 4096}};
    struct omq_view *view = omq_view_new(&design, &adversary, GATEWAYS, 0);
    if (omq_trace_read(OMQ_BYTES(data, size), (struct omq_observer){view, see}, &design.params) ==
        OMQ_OK) {
        omq_view_finish(view);
        attack(view);
    }
    omq_view_free(view);
    return 0;
}
