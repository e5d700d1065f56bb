/* login.h - apps that named a space to SOCKS, and have yet to give a password to MQTT or HTTP.
 *
 * Their bytes are read but not consumed, until the password is known to be right. The others are
 * refused by servers that belong to no space. The host name is not looked up before then, so no
 * reply or limit shows whether it is joined. */
#ifndef OMQ_PROXY_GATEWAY_LOGIN_H
#define OMQ_PROXY_GATEWAY_LOGIN_H

#include "proxy/gateway/config.h"
#include "proxy/socks/server.h"

#define OMQ_LOGIN_MAX_PENDING 1024 /* the oldest makes way */
#define OMQ_LOGIN_MAX_CONNECT (256 * OMQ_KIB)
#define OMQ_LOGIN_TIMEOUT (30 * OMQ_SECOND)

/* All are borrowed. The config and the passwords may change in place. */
struct omq_logins_options {
    struct event_base *base;
    const struct omq_gateway_config *config;
    struct omq_passwords *passwords;
    void *ctx;
    /* The first request has a right password. A WebSocket may have become a stream of MQTT. */
    void (*verified)(void *ctx, const struct omq_arrival *arrival);
};

struct omq_logins;

struct omq_logins *omq_logins_new(const struct omq_logins_options *options) OMQ_NONNULL;
/* Closes those that wait, and the WebSockets that began here. Accepts NULL. */
void omq_logins_free(struct omq_logins *logins);
/* Takes the connection. */
void omq_logins_adopt(struct omq_logins *logins, const struct omq_arrival *arrival);

#endif
