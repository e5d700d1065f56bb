/* control.h - the socket through which commands reach the running gateway. Only its owner can.
 *
 * A connection carries one line, and gets one line of JSON: {"error": {"cause", "hint"}}, or
 *   status        the status (status.h)
 *   reload        {}, once the config, passwords and spaces on disk are in force
 *   mqtt ALIAS    {}, and from then on the connection is an MQTT one to that space
 */
#ifndef OMQ_PROXY_GATEWAY_CONTROL_H
#define OMQ_PROXY_GATEWAY_CONTROL_H

#include <jansson.h>

#include "proxy/gateway/home.h"

struct bufferevent;
struct event_base;

struct omq_control_handlers {
    void *ctx;
    json_t *(*status)(void *ctx);
    enum omq_err (*reload)(void *ctx, struct omq_diag *diag);
    /* Takes the connection on success. */
    enum omq_err (*mqtt)(void *ctx, const char *alias, struct bufferevent *connection,
                         struct omq_diag *diag);
};

struct omq_control;

OMQ_MUST_USE enum omq_err omq_control_open(struct omq_control **out, struct event_base *base,
                                           struct omq_home *home,
                                           const struct omq_control_handlers *handlers,
                                           struct omq_diag *diag);
void omq_control_close(struct omq_control *control); /* accepts NULL */

#endif
