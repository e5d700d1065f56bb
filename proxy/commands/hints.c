/* The members that a tree-mode invite names. */
#include <stdlib.h>

#include "base/file.h"
#include "proxy/commands/commands.h"
#include "proxy/network/peer_cache.h"

static enum omq_err open_peer_cache(struct omq_invocation *in, const struct omq_space *space,
                                    struct omq_peer_cache *cache, struct omq_diag *diag) {
    char *dir = omq_home_space_path(&in->home, in->alias.text, "");
    enum omq_err err = omq_file_make_dir(dir, diag);
    if (!err)
        err = omq_peer_cache_open(cache, dir, diag);
    free(dir);
    return err ? err : omq_peer_cache_take_hints(cache, omq_buf_view(&space->hints), diag);
}

enum omq_err omq_command_start_peer_cache(struct omq_invocation *in, const struct omq_space *space,
                                          struct omq_diag *diag) {
    struct omq_peer_cache cache = {0};
    enum omq_err err =
        space->mode == OMQ_MODE_TREE ? open_peer_cache(in, space, &cache, diag) : OMQ_OK;
    omq_peer_cache_free(&cache);
    return err;
}

/* A running gateway may have been given another transport on its command line. */
static enum omq_transport_kind transport_of(struct omq_invocation *in,
                                            const struct omq_gateway_config *config) {
    json_t *status = NULL;
    if (omq_command_ask(in, "status", &status, NULL, NULL) != OMQ_OK)
        return config->tor.kind;
    bool is_tcp =
        json_is_false(json_object_get(json_object_get(status, "transport"), "hides_address"));
    json_decref(status);
    return is_tcp ? OMQ_TRANSPORT_TCP : OMQ_TRANSPORT_TOR;
}

enum omq_err omq_command_name_members(struct omq_invocation *in, struct omq_space *space,
                                      struct omq_diag *diag) {
    struct omq_gateway_config config;
    struct omq_peer_cache cache = {0};
    if (space->mode != OMQ_MODE_TREE)
        return OMQ_OK;
    enum omq_err err = omq_gateway_config_load(&config, in->home.config, &in->settings, diag);
    if (!err)
        err = open_peer_cache(in, space, &cache, diag);
    if (!err && !omq_peer_cache_give_hints(&cache, &space->hints, transport_of(in, &config),
                                           omq_gateway_config_space(&config, in->alias.text)->tree))
        err =
            OMQ_FAIL(diag, OMQ_ERR_NOT_FOUND, "run 'onionmq gateway' first",
                     "under the tcp transport, this gateway has no address in %s until it has run",
                     in->alias.text);
    omq_peer_cache_free(&cache);
    omq_gateway_config_free(&config);
    return err;
}
