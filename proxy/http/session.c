#include "proxy/http/session.h"

bool omq_http_open_session(struct omq_session **out, struct omq_broker *broker, struct omq_app app,
                           struct omq_http_error *error) {
    return omq_session_open(out, broker, app) == OMQ_OK ||
           OMQ_HTTP_FAIL(error, 503, "try again later", "the space has too many sessions");
}

bool omq_http_accept(enum omq_err err, struct omq_http_error *error) {
    error->status = err == OMQ_ERR_DENIED ? 403 : err == OMQ_ERR_FULL ? 503 : 400;
    return err == OMQ_OK;
}
