#include "mixnet/matcher/store/nats/nats.h"

static enum omq_err refuse(struct omq_diag *diag) {
    return OMQ_FAIL(diag, OMQ_ERR_CONFIG,
                    "install libnats-dev and build again, or set matcher.store = sqlite",
                    "this build has no NATS store");
}

enum omq_err omq_nats_store_open(struct omq_store_backend *out,
                                 const struct omq_store_options *options, struct omq_diag *diag) {
    (void)out, (void)options;
    return refuse(diag);
}

enum omq_err omq_nats_import(const struct omq_store_config *config, const char *dir,
                             uint64_t *events, struct omq_diag *diag) {
    (void)config, (void)dir, (void)events;
    return refuse(diag);
}
