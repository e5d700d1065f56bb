/* websocket.h - turns a WebSocket that carries MQTT into a plain byte stream. */
#pragma once

#include "net/http/server.h"

/* Open WebSockets form a list, which starts as NULL. Each leaves it once both its ends are done. */
struct omq_websocket;

/* Answers the handshake, and returns the stream, which is the caller's to free; or refuses the call
 * and returns NULL. A client that reads nothing for `timeout` while it has output is dropped. */
struct bufferevent *omq_websocket_accept(struct omq_websocket **list, struct event_base *base,
                                         struct omq_http_call *call,
                                         const struct omq_http_request *request, omq_time timeout);
/* Call after freeing the server, which may still hold handshakes. */
void omq_websocket_close_all(struct omq_websocket **list);
