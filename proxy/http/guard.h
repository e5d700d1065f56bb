/* guard.h - who may make a request. Any web page can send one to a loopback port, and a hostile
 * name can be made to resolve there, so being local proves nothing. */
#ifndef OMQ_PROXY_HTTP_GUARD_H
#define OMQ_PROXY_HTTP_GUARD_H

#include "proxy/http/config.h"
#include "proxy/http/request.h"
#include "proxy/passwords/passwords.h"

/* Host must be an IP address, localhost or a configured name. */
bool omq_http_check_host(const struct omq_http_config *config,
                         const struct omq_http_request *request, struct omq_http_error *error);
/* A request that a browser made for a page must come from this host, or a configured origin. */
bool omq_http_check_origin(const struct omq_http_config *config,
                           const struct omq_http_request *request, struct omq_http_error *error);
/* The request's Origin if it is a configured one, whose pages may read answers; otherwise NULL. */
const char *omq_http_listed_origin(const struct omq_http_config *config,
                                   const struct omq_http_request *request);
/* Basic authentication, in the header or in ntfy's `auth` parameter. */
bool omq_http_check_password(struct omq_passwords *passwords,
                             const struct omq_http_request *request, omq_time now,
                             struct omq_http_error *error);

#endif
