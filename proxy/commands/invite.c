#include "proxy/commands/invite.h"

#include "access/shares.h"
#include "base/file.h"
#include "crypto/random.h"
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

enum omq_err omq_command_present(struct omq_buf *out, struct omq_invocation *in,
                                 struct omq_bytes line, struct omq_diag *diag) {
    const char *split = omq_cli_value(in->args, "split");
    if (split)
        return omq_shares_split(out, line, split, omq_rng_system(), diag);
    omq_buf_put(out, line.data, line.len);
    omq_buf_u8(out, '\n');
    return OMQ_OK;
}

enum omq_err omq_command_check_vacant(struct omq_invocation *in, struct omq_diag *diag) {
    struct omq_aliases joined;
    enum omq_err err = omq_spaces_list(&in->home, &joined, diag);
    if (!err && omq_aliases_hold(&joined, in->alias.text))
        err = OMQ_FAIL(diag, OMQ_ERR_EXISTS,
                       "choose another name, or first run: onionmq space remove NAME",
                       "a space named %s is already joined", in->alias.text);
    if (!err && joined.len >= OMQ_MAX_SPACES)
        err = OMQ_FAIL(diag, OMQ_ERR_LIMIT, "remove one with: onionmq space remove NAME",
                       "%d spaces are already joined", OMQ_MAX_SPACES);
    free(joined.items);
    return err;
}

/* A removal that was cut short leaves an onion key and queues, which would link the next space of
 * that name to the last. A running gateway lets go of them first. */
static enum omq_err clear_leftovers(struct omq_invocation *in, struct omq_diag *diag) {
    if (!omq_spaces_have_file(&in->home, in->alias.text, ""))
        return OMQ_OK;
    enum omq_err reported_later = omq_command_apply(in, NULL);
    (void)reported_later;
    return omq_spaces_erase(&in->home, in->alias.text, true, diag);
}

enum omq_err omq_command_add_space(struct omq_invocation *in, const struct omq_space *space,
                                   struct omq_diag *diag) {
    enum omq_err err = omq_command_exclude_others(in, diag);
    if (!err)
        err = omq_command_check_vacant(in, diag);
    if (!err)
        err = clear_leftovers(in, diag);
    /* This makes the member's own keys. A gateway that saw the space first would race for them. */
    struct omq_peer_cache cache = {0};
    if (!err && space->mode == OMQ_MODE_TREE)
        err = open_peer_cache(in, space, &cache, diag);
    omq_peer_cache_free(&cache);
    if (!err)
        err = omq_spaces_save(&in->home, in->alias.text, space, diag);
    if (!err)
        err = omq_command_apply(in, diag);
    if (err)
        return err;
    bool running = omq_command_ask(in, "status", NULL, NULL, NULL) == OMQ_OK;
    omq_command_say("Joined. Apps reach the space as %s" OMQ_HOST_SUFFIX "%s", in->alias.text,
                    running ? "" : ", once you run: onionmq gateway");
    return OMQ_OK;
}
