#include "proxy/network/mix.h"

#include "base/file.h"
#include "base/log.h"
#include "crypto/random.h"
#include "mixnet/client/client.h"

#define LINEAGE_FILE "lineage"

struct mix_driver {
    struct omq_mix_member member;
    struct omq_mix_client *client;
};

static void save_lineage(void *ctx, struct omq_bytes lineage) {
    const struct mix_driver *d = ctx;
    struct omq_diag diag;
    if (omq_file_write(omq_file_path(d->member.dir, LINEAGE_FILE).text, lineage, &diag) != OMQ_OK)
        omq_log_diag(OMQ_LOG_WARN, &diag);
}

static void recall_lineage(const char *dir, struct omq_buf *out) {
    struct omq_diag diag;
    enum omq_err err = omq_file_read(omq_file_path(dir, LINEAGE_FILE).text, OMQ_KIB, out, &diag);
    if (err != OMQ_OK && err != OMQ_ERR_NOT_FOUND)
        omq_log_diag(OMQ_LOG_WARN, &diag);
}

static struct omq_mix_view view_of(const struct mix_driver *d) {
    struct omq_mix_view view = omq_mix_network_view(d->member.network);
    view.client = omq_mix_client_status(d->client);
    return view;
}

static json_t *status(void *ctx) {
    struct omq_mix_view view = view_of(ctx);
    return omq_mix_view_status(&view);
}

static bool problem(void *ctx, struct omq_diag *out) {
    struct omq_mix_view view = view_of(ctx);
    return omq_mix_view_problem(&view, out);
}

static omq_time warm_up(void *ctx) {
    return view_of(ctx).client.warm_up;
}

static void stop(void *ctx) {
    struct mix_driver *d = ctx;
    omq_mix_client_free(d->client);
    omq_mix_network_leave(&d->member);
    free(d->member.name);
    free(d->member.dir);
    free(d);
}

struct omq_driver omq_mix_driver_start(const struct omq_driver_config *config,
                                       const struct omq_mix_driver_config *mix) {
    struct mix_driver *d = omq_alloc(1, sizeof *d);
    struct omq_buf lineage = {0};
    d->member = (struct omq_mix_member){omq_strdup(config->name), omq_strdup(config->dir)};
    omq_mix_network_join(mix->networks, &d->member, config->transport, mix->address, mix->class);
    recall_lineage(config->dir, &lineage);
    bool automatic = mix->warm_up == OMQ_CONFIG_AUTO;
    struct omq_mix_client_config client = {
        .outbox = config->outbox,
        .warm_up = {[OMQ_PACE_STEADY] = automatic ? OMQ_STEADY_WARM_UP : mix->warm_up,
                    [OMQ_PACE_EAGER] = automatic ? 0 : mix->warm_up},
        .reader = {.link = omq_mix_network_link(d->member.network),
                   .rng = omq_rng_system(),
                   .listener = config->listener,
                   .cursor = config->cursor,
                   .observer = omq_mix_network_observer(d->member.network),
                   .ctx = d,
                   .save = save_lineage,
                   .saved = omq_buf_view(&lineage)},
    };
    memcpy(client.space, config->space, OMQ_ID_LEN);
    d->client = omq_mix_client_new(&client);
    omq_buf_free(&lineage);
    return (struct omq_driver){
        .ctx = d,
        .network = omq_mix_client_network(d->client),
        .status = status,
        .problem = problem,
        .warm_up = warm_up,
        .stop = stop,
    };
}
