/* call.h - a connection and its current request; private to server.c and answer.c. */
#ifndef OMQ_PROXY_HTTP_CALL_H
#define OMQ_PROXY_HTTP_CALL_H

#include "proxy/http/server.h"

enum omq_http_stage {
    OMQ_HTTP_READING,
    OMQ_HTTP_HANDLING,
    OMQ_HTTP_STREAMING,
    OMQ_HTTP_CLOSING,
};

struct omq_http_call {
    struct omq_http_call *prev, *next;
    struct omq_http_server *server;
    struct bufferevent *bev;
    struct omq_timer *resume, *deadline;
    unsigned peer;
    enum omq_http_stage stage;
    bool eof;

    /* Of the current request. */
    struct omq_http_parser *parser;
    size_t body_held;       /* as last counted */
    struct omq_buf headers; /* of the answer */
    struct omq_http_holder holder;
    bool trusted, head_only, chunked, keep_alive;
};

/* After an answer: waits for the next request, or closes once the answer is sent. */
void omq_http_call_finish(struct omq_http_call *call);
/* Frees all but the bufferevent, which it returns. */
struct bufferevent *omq_http_call_detach(struct omq_http_call *call);

#endif
