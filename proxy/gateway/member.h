/* member.h - one joined space at work: its broker, its network, its front ends and listeners.
 * Members share no key and no circuit, so neither can link two spaces. */
#ifndef OMQ_PROXY_GATEWAY_MEMBER_H
#define OMQ_PROXY_GATEWAY_MEMBER_H

#include "proxy/gateway/config.h"
#include "proxy/gateway/door.h"
#include "proxy/gateway/keys.h"
#include "proxy/network/driver.h"
#include "proxy/socks/server.h"

/* What every member borrows from the gateway. The config and passwords change in place. */
struct omq_surroundings {
    struct event_base *base;
    const struct omq_home *home;
    const struct omq_gateway_config *config;
    struct omq_passwords *passwords;
    struct omq_app_admission *admission;
    struct omq_transport *transport;
};

struct omq_member {
    struct omq_alias alias;
    const struct omq_surroundings *around;
    struct omq_space *space;
    struct omq_broker *broker;
    struct omq_keys *keys;
    struct omq_driver driver;
    struct omq_mqtt_server *mqtt;
    struct omq_http_api *http;
    struct omq_webhooks *webhooks;
    struct omq_door mqtt_door, http_door;
    struct omq_member *next;
};

/* Takes the space, even on failure. The listeners open at the first omq_member_configure. */
OMQ_MUST_USE enum omq_err omq_member_start(struct omq_member **out,
                                           const struct omq_surroundings *around,
                                           struct omq_alias alias, struct omq_space *space,
                                           struct omq_diag *diag);
/* Follows the config as it is now. */
OMQ_MUST_USE enum omq_err omq_member_configure(struct omq_member *m, struct omq_diag *diag);
/* Takes an app's connection. */
void omq_member_admit(struct omq_member *m, const struct omq_arrival *arrival);
/* Closes the listeners and every app's connection for good. The network runs on. */
void omq_member_dismiss_apps(struct omq_member *m);
void omq_member_stop(struct omq_member *m);

/* Counts the events in the outbox of a space that no gateway is running. */
OMQ_MUST_USE enum omq_err omq_member_count_waiting(const struct omq_home *home,
                                                   struct omq_alias alias, size_t *count,
                                                   struct omq_diag *diag);

#endif
