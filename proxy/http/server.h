/* server.h - serves HTTP/1.1 on connections that someone else accepted.
 * A request reaches the handler only after its Host, Origin and password have been checked. */
#ifndef OMQ_PROXY_HTTP_SERVER_H
#define OMQ_PROXY_HTTP_SERVER_H

#include "proxy/http/config.h"
#include "proxy/http/request.h"
#include "proxy/passwords/passwords.h"

struct bufferevent;

/* What is already known of a connection: none or more of these, ORed. */
enum omq_http_peer {
    OMQ_HTTP_TRUSTED = 1, /* needs no password: it gave one to SOCKS, or its user is admitted */
    OMQ_HTTP_PROXIED = 2, /* named its host to SOCKS, or came by a unix socket: any Host will do */
};

struct omq_http_server;
/* One request, from the handler's call until its answer. */
struct omq_http_call;

struct omq_http_server_options {
    const struct omq_http_config *config; /* borrowed, and may change in place */
    struct omq_passwords *passwords;      /* likewise; may be NULL */
    void *ctx;
    /* Must answer, or else hold the call. The request lasts until the call is answered. A HEAD
     * request comes as it is, and its answer is sent without the body. */
    void (*handle)(void *ctx, struct omq_http_call *call, const struct omq_http_request *request);
    /* If set, takes requests for a WebSocket instead. They may come without a password, since the
     * protocol inside has its own: unless `trusted`, that must be checked. */
    void (*websocket)(void *ctx, struct omq_http_call *call, const struct omq_http_request *request,
                      bool trusted);
    /* The largest body to read now; NULL takes none. */
    size_t (*max_body)(void *ctx);
};

struct omq_http_server *omq_http_server_new(const struct omq_http_server_options *options);
/* Closes every connection. Not from inside a handler. Accepts NULL. */
void omq_http_server_free(struct omq_http_server *server);
/* Closes the connections whose holders need this, which is about to go. Not from a handler. */
void omq_http_server_drop(struct omq_http_server *server, const void *needed);
/* Takes a bufferevent that closes on free. It may hold input already, or have met end of file. */
void omq_http_server_adopt(struct omq_http_server *server, struct bufferevent *bev, unsigned peer);
size_t omq_http_server_connections(const struct omq_http_server *server);

/* Adds a header to the coming answer. Every answer forbids caching, sniffing and framing. */
void omq_http_header(struct omq_http_call *call, const char *name, const char *value);

/* Each of these answers the call, and ends it. */
void omq_http_reply(struct omq_http_call *call, int status, const char *type,
                    struct omq_bytes body);
/* The body is JSON, as ntfy words its errors. */
void omq_http_refuse(struct omq_http_call *call, const struct omq_http_error *error);
/* Switches protocols, and gives up the connection. It may hold input already. */
struct bufferevent *omq_http_upgrade(struct omq_http_call *call);

/* For an answer that comes later, or in pieces. */
struct omq_http_holder {
    void *ctx;
    /* The connection is lost and the call has ended. Never called from inside a function here,
     * except omq_http_server_free and omq_http_server_drop. */
    void (*gone)(void *ctx);
    /* All that was written has been sent. May be NULL. */
    void (*drained)(void *ctx);
    const void *needs; /* see omq_http_server_drop */
};
void omq_http_hold(struct omq_http_call *call, struct omq_http_holder holder);

/* Starts an answer of status 200 and unknown length on a held call. */
void omq_http_stream_begin(struct omq_http_call *call, const char *type);
void omq_http_stream_write(struct omq_http_call *call, struct omq_bytes bytes);
/* Bytes written and not yet sent. */
size_t omq_http_stream_backlog(const struct omq_http_call *call);
/* False while much is unsent: leave further events in the broker, which bounds them. */
bool omq_http_stream_has_room(const struct omq_http_call *call);
/* Ends the call. Unless `complete`, the client is shown a broken transfer. */
void omq_http_stream_end(struct omq_http_call *call, bool complete);

#endif
