/* session.h - the broker's sessions and errors, as a request meets them. */
#pragma once

#include "broker/broker.h"
#include "net/http/request.h"

/* Opens a session for one request. */
bool omq_http_open_session(struct omq_session **out, struct omq_broker *broker, struct omq_app app,
                           struct omq_http_error *error);
/* True for OMQ_OK; otherwise sets the status that suits an error which the broker has worded. */
bool omq_http_accept(enum omq_err err, struct omq_http_error *error);
