/* page.h - the status page and the metrics, for HTTP sent to the SOCKS port itself.
 *
 *   /  /status.json  /metrics
 *   /spaces/ALIAS/...     that space's HTTP API, for the page's own box */
#pragma once

#include <jansson.h>

#include "proxy/http/api.h"

struct omq_page_options {
    struct omq_http_engine *engine;
    const struct omq_http_config *config;
    struct omq_passwords *passwords;
    void *ctx;
    json_t *(*status)(void *ctx);
    struct omq_http_api *(*api_of)(void *ctx, const char *alias); /* or NULL */
};

struct omq_status_page;

struct omq_status_page *omq_page_new(const struct omq_page_options *options) OMQ_NONNULL;
void omq_page_free(struct omq_status_page *page); /* accepts NULL */
/* The server to give the page's connections to. A call that it holds needs a space's broker. */
struct omq_http_server *omq_page_server(const struct omq_status_page *page);
