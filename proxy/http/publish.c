/* A publish waits for room in the outbox, then for the disk, and only then is answered. */

#include "net/timer.h"
#include "proxy/http/handlers.h"
#include "proxy/http/ntfy.h"
#include "proxy/http/publish_request.h"
#include "proxy/http/session.h"

struct publish {
    struct omq_http_call *call;
    struct omq_session *session;
    struct omq_timer *deadline;
    struct omq_publish_request publish;
    struct omq_diag obstacle; /* why it is not taken yet */
    bool taken;
};

static void end(void *ctx) {
    struct publish *p = ctx;
    omq_session_close(p->session);
    omq_timer_free(p->deadline);
    omq_publish_request_free(&p->publish);
    free(p);
}

static void refuse(struct publish *p, const struct omq_http_error *error) {
    omq_http_refuse(p->call, error);
    end(p);
}

static void advance(void *ctx) {
    struct publish *p = ctx;
    if (!p->taken) {
        struct omq_http_error error = {0};
        enum omq_err err = omq_session_publish(p->session, &p->publish.message, &error.diag);
        p->obstacle = error.diag;
        if (err == OMQ_ERR_FULL)
            return;
        if (!omq_http_accept(err, &error)) {
            error.status = err == OMQ_ERR_LIMIT ? 413 : error.status;
            refuse(p, &error);
            return;
        }
        p->taken = true;
    }
    if (!omq_session_is_durable(p->session, omq_session_ticket(p->session)))
        return;
    struct omq_buf receipt = {0};
    omq_ntfy_put_receipt(&receipt, &p->publish.message);
    omq_http_reply(p->call, 200, "application/json", omq_buf_view(&receipt));
    omq_buf_free(&receipt);
    end(p);
}

static void give_up(void *ctx) {
    static const struct omq_http_error unsaved = {
        507,
        {"the event is not on disk yet, and may or may not be delivered", "see onionmq status"}};
    struct publish *p = ctx;
    struct omq_http_error full = {503, p->obstacle};
    omq_diag_cause(&full.diag, "%s, and nothing was published", p->obstacle.cause);
    refuse(p, p->taken ? &unsaved : &full);
}

void omq_http_publish(const struct omq_http_api_options *api, struct omq_http_call *call,
                      const struct omq_http_request *request) {
    struct publish *p = omq_alloc(1, sizeof *p);
    struct omq_http_error error = {0};
    p->call = call;
    if (!omq_publish_request_read(&p->publish, request, &error) ||
        !omq_http_open_session(&p->session, api->broker, (struct omq_app){p, advance}, &error)) {
        refuse(p, &error);
        return;
    }
    p->deadline = omq_timer_new(api->base, give_up, p);
    omq_timer_after(p->deadline, api->config->timeout);
    omq_http_hold(call, (struct omq_http_holder){.ctx = p, .gone = end, .needs = api->broker});
    advance(p);
}
