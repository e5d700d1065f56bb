#include "proxy/gateway/joined_space.h"

#include <event2/bufferevent.h>
#include <event2/event.h>
#include <stdlib.h>
#include <string.h>

#include "crypto/random.h"
#include "directory/address.h"
#include "net/timer.h"
#include "proxy/gateway/overlay.h"
#include "proxy/http/api.h"
#include "proxy/http/webhook.h"
#include "proxy/network/mix.h"
#include "proxy/network/tree.h"
#include "space/retained.h"

static void accept_http(void *ctx, int fd, bool trusted) {
    struct omq_joined_space *m = ctx;
    bool is_unix = omq_endpoint_of_socket(fd).address.ss_family == AF_UNIX;
    omq_http_server_adopt(omq_http_api_server(m->http), fd,
                          (struct omq_http_peer){.trusted = trusted, .is_unix = is_unix});
}

static void accept_mqtt(void *ctx, int fd, bool trusted) {
    struct omq_joined_space *m = ctx;
    omq_mqtt_server_adopt_or_pass(m->mqtt, fd, trusted, accept_http, m);
}

void omq_joined_space_admit(struct omq_joined_space *m, const struct omq_arrival *arrival) {
    if (!arrival->is_mqtt) {
        struct omq_http_peer peer = {.trusted = arrival->trusted, .socks_host = arrival->host};
        omq_http_server_adopt(omq_http_api_server(m->http), arrival->fd, peer);
        return;
    }
    struct bufferevent *connection =
        bufferevent_socket_new(m->context->base, arrival->fd, BEV_OPT_CLOSE_ON_FREE);
    OMQ_ASSERT(connection);
    omq_mqtt_server_adopt(m->mqtt, connection, arrival->trusted);
}

static enum omq_err start_mix(struct omq_joined_space *m, const struct omq_driver_config *config,
                              struct omq_diag *diag) {
    struct omq_address address;
    struct omq_reader r = omq_reader_of(omq_buf_view(&m->space->network));
    enum omq_err err = omq_address_take(&address, &r);
    if (err)
        return OMQ_FAIL(diag, err, "upgrade onionmq, or remove the space and ask for a new invite",
                        "the network address of space %s is %s", m->alias.text, omq_err_name(err));
    m->driver = omq_mix_driver_start(config, &address);
    omq_wipe(&address, sizeof address);
    return OMQ_OK;
}

static bool may_replace(void *space, const struct omq_event *held,
                        const struct omq_event *offered) {
    return omq_space_may_replace(space, held, offered);
}

static bool may_move(void *space, const struct omq_event *source, const struct omq_event *move) {
    return omq_space_may_move(space, source, move);
}

static bool stamp(void *space, struct omq_buf *out, const struct omq_event *event,
                  const struct omq_event *held, uint64_t *clock) {
    return omq_space_stamp(out, space, event, held, clock);
}

static bool is_outdated(void *space, const struct omq_event *event,
                        const struct omq_event *(*find)(void *table, const uint8_t *slot),
                        void *table) {
    return omq_space_is_outdated(space, event, find, table);
}

static void generations(void *ctx, uint32_t *oldest, uint32_t *current) {
    const struct omq_space *space = ctx;
    *oldest = OMQ_MAX(space->moved, 1U);
    *current = space->reading;
}

static enum omq_err start_tree(struct omq_joined_space *m, const struct omq_driver_config *config,
                               struct omq_diag *diag) {
    char *setting = omq_format("tree in [space %s]", m->alias.text);
    struct omq_tree_driver_config tree = {
        .settings = &m->context->config->tree,
        .overlay_key = m->space->overlay_key,
        .keys = omq_overlay_keys(m->space),
        .policy = {may_replace, m->space, may_move, stamp, is_outdated, generations},
        .hints = omq_buf_view(&m->space->hints),
        .listen = omq_gateway_config_space(m->context->config, m->alias.text)->tree,
        .setting = setting,
    };
    enum omq_err err = omq_tree_driver_start(&m->driver, config, &tree, diag);
    free(setting);
    return err;
}

static enum omq_err start_network(struct omq_joined_space *m, struct omq_diag *diag) {
    char *dir = omq_home_space_path(m->context->home, m->alias.text, "");
    struct omq_driver_config config = {
        .transport = m->context->transport,
        .name = m->alias.text,
        .dir = dir,
        .outbox = omq_broker_outbox(m->broker),
        .listener = omq_broker_listener(m->broker),
        .cursor = omq_broker_cursor(m->broker),
        .warm_up = m->context->config->warm_up,
    };
    memcpy(config.space, m->space->id, sizeof config.space);
    enum omq_err err = omq_keys_open(&m->keys, m, &config.listener, diag);
    if (!err)
        err = (m->space->mode == OMQ_MODE_TREE ? start_tree : start_mix)(m, &config, diag);
    free(dir);
    if (err)
        return err;
    omq_keys_start(m->keys, m->driver.network);
    omq_broker_start(m->broker, m->driver.network);
    return OMQ_OK;
}

static bool is_ready(void *ctx) {
    const struct omq_joined_space *m = ctx;
    struct omq_diag why;
    return !omq_keys_problem(m->keys, &why) && !m->driver.problem(m->driver.ctx, &why);
}

static enum omq_err open_broker(struct omq_joined_space *m, struct omq_diag *diag) {
    char *path = omq_home_space_path(m->context->home, m->alias.text, "broker.db");
    struct omq_broker_options options = {
        .config = &m->context->config->outbox,
        .space = m->space,
        .name = m->alias.text,
        .database = path,
        .is_ready = is_ready,
        .ctx = m,
        .rng = omq_rng_system(),
    };
    enum omq_err err = omq_broker_driver_open(&m->broker_driver, m->context->base, options, diag);
    m->broker = m->broker_driver.broker;
    free(path);
    return err;
}

static void open_front_ends(struct omq_joined_space *m) {
    const struct omq_gateway_context *context = m->context;
    m->mqtt = omq_mqtt_server_new(&(struct omq_mqtt_options){
        .base = context->base,
        .broker = m->broker,
        .config = &context->config->mqtt,
        .passwords = context->passwords,
        .rng = omq_rng_system(),
    });
    m->http = omq_http_api_new(&(struct omq_http_api_options){
        .base = context->base,
        .engine = context->http_engine,
        .config = &context->config->http,
        .passwords = context->passwords,
        .broker = m->broker,
        .mqtt = m->mqtt,
    });
    m->webhooks = omq_webhooks_new(context->transport, m->broker);
    m->mqtt_listener =
        (struct omq_app_listener){context->base,      context->passwords,
                                  context->admission, omq_app_listener_name(m->alias.text, "mqtt"),
                                  accept_mqtt,        m};
    m->http_listener =
        (struct omq_app_listener){context->base,      context->passwords,
                                  context->admission, omq_app_listener_name(m->alias.text, "http"),
                                  accept_http,        m};
}

enum omq_err omq_joined_space_start(struct omq_joined_space **out,
                                    const struct omq_gateway_context *context,
                                    struct omq_alias alias, struct omq_space *space,
                                    struct omq_diag *diag) {
    struct omq_joined_space *m = omq_alloc(1, sizeof *m);
    *m = (struct omq_joined_space){.alias = alias, .context = context, .space = space};
    enum omq_err err = open_broker(m, diag);
    if (!err)
        err = start_network(m, diag);
    if (err) {
        omq_joined_space_stop(m);
        return err;
    }
    open_front_ends(m);
    *out = m;
    return OMQ_OK;
}

enum omq_err omq_joined_space_configure(struct omq_joined_space *m, struct omq_diag *diag) {
    const struct omq_space_config *config =
        omq_gateway_config_space(m->context->config, m->alias.text);
    omq_webhooks_apply(m->webhooks, m->context->config->webhooks, m->alias.text);
    enum omq_err mqtt = omq_app_listener_move(&m->mqtt_listener, config->mqtt, diag);
    enum omq_err http = omq_app_listener_move(&m->http_listener, config->http, mqtt ? NULL : diag);
    return mqtt ? mqtt : http;
}

void omq_joined_space_dismiss_apps(struct omq_joined_space *m) {
    if (m->broker)
        omq_broker_suspend_wills(m->broker);
    omq_app_listener_close(&m->mqtt_listener);
    omq_app_listener_close(&m->http_listener);
    omq_webhooks_free(m->webhooks);
    omq_http_api_free(m->http);
    omq_mqtt_server_free(m->mqtt);
    m->webhooks = NULL;
    m->http = NULL;
    m->mqtt = NULL;
}

void omq_joined_space_stop(struct omq_joined_space *m) {
    omq_joined_space_dismiss_apps(m);
    if (m->driver.stop)
        m->driver.stop(m->driver.ctx);
    omq_keys_close(m->keys);
    omq_broker_driver_close(&m->broker_driver);
    omq_space_free(m->space);
    free(m);
}

enum omq_err omq_joined_space_count_waiting(const struct omq_home *home, struct omq_alias alias,
                                            size_t *count, struct omq_diag *diag) {
    struct omq_gateway_config config = {0};
    struct omq_gateway_context context = {omq_loop_new(), home, &config};
    struct omq_joined_space m = {.alias = alias, .context = &context};
    omq_config_defaults(omq_broker_keys, &config.outbox);
    enum omq_err err = omq_spaces_load(home, alias.text, &m.space, diag);
    if (!err)
        err = open_broker(&m, diag);
    if (!err)
        *count = omq_broker_status(m.broker).outbox_events;
    omq_broker_driver_close(&m.broker_driver);
    omq_space_free(m.space);
    event_base_free(context.base);
    return err;
}
