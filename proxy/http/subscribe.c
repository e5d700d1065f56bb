/* A subscription is a session of the broker, written out as fast as its client reads. */

#include "base/clock.h"
#include "base/text.h"
#include "net/timer.h"
#include "proxy/http/handlers.h"
#include "proxy/http/ntfy.h"
#include "proxy/http/session.h"
#include "proxy/http/subscribe_request.h"

#define MAX_LATEST_HELD (64 * OMQ_MIB)

/* For since=latest: the newest stored event of some filters, as it will be sent. */
struct latest {
    uint64_t order;
    size_t filters;
    struct omq_buf text; /* empty if there was no room for it */
};

struct subscription {
    const struct omq_http_config *config;
    struct omq_http_call *call;
    struct omq_session *session;
    struct omq_timer *keepalive;
    struct omq_subscribe_request asked;
    struct omq_buf topics;  /* the filters, with commas between */
    struct latest **latest; /* one or NULL for each filter, while they are gathered */
    uint64_t gathered;
    size_t latest_held;
    bool replaying, lost;
};

static void set_latest(struct subscription *s, size_t filter, struct latest *latest) {
    struct latest *old = s->latest[filter];
    s->latest[filter] = latest;
    if (!old || --old->filters > 0)
        return;
    s->latest_held -= old->text.len;
    omq_buf_free(&old->text);
    free(old);
}

static void drop_latest(struct subscription *s) {
    for (size_t i = 0; s->latest && i < s->asked.filter_count; i++)
        set_latest(s, i, NULL);
    free(s->latest);
    s->latest = NULL;
}

static void end(void *ctx) {
    struct subscription *s = ctx;
    omq_session_close(s->session);
    omq_timer_free(s->keepalive);
    drop_latest(s);
    omq_subscribe_request_free(&s->asked);
    omq_buf_free(&s->topics);
    free(s);
}

static void put_raw(struct omq_buf *out, struct omq_bytes payload) {
    if (!omq_text_is_utf8(payload)) {
        omq_text_put_base64(out, payload);
        return;
    }
    uint8_t *line = omq_buf_extend(out, payload.len);
    for (size_t i = 0; i < payload.len; i++)
        line[i] = payload.data[i] == '\n' || payload.data[i] == '\r' ? ' ' : payload.data[i];
}

static void put_message(struct omq_buf *out, enum omq_http_format format,
                        const struct omq_delivery *delivery) {
    if (format == OMQ_HTTP_SSE)
        omq_buf_printf(out, "id: %s\ndata: ", omq_ntfy_id(delivery->message->id).text);
    if (format == OMQ_HTTP_RAW)
        put_raw(out, delivery->message->payload);
    else
        omq_ntfy_put_message(out, delivery->message, delivery->retain);
    if (format != OMQ_HTTP_JSON)
        omq_buf_u8(out, '\n');
}

/* Frees `text`. */
static void send_text(struct subscription *s, struct omq_buf *text) {
    omq_http_stream_write(s->call, omq_buf_view(text));
    omq_buf_free(text);
}

static void send_notice(struct subscription *s, const char *kind, struct omq_bytes words) {
    struct omq_buf text = {0};
    if (s->asked.format == OMQ_HTTP_SSE)
        omq_buf_printf(&text, "event: %s\ndata: ", kind);
    if (s->asked.format != OMQ_HTTP_RAW)
        omq_ntfy_put_notice(&text, kind, omq_buf_text(&s->topics), words, omq_clock_utc());
    if (s->asked.format != OMQ_HTTP_JSON)
        omq_buf_u8(&text, '\n');
    send_text(s, &text);
}

/* A raw stream has no way to say so, but to break off. */
static void send_gap(struct subscription *s, struct omq_bytes words) {
    if (s->asked.format == OMQ_HTTP_RAW)
        s->lost = true;
    else
        send_notice(s, "gap", words);
}

static void gather(struct subscription *s, const struct omq_delivery *delivery) {
    OMQ_ASSERT(delivery->id_count > 0);
    struct latest *latest = omq_alloc(1, sizeof *latest);
    *latest = (struct latest){++s->gathered, delivery->id_count};
    for (size_t i = 0; i < delivery->id_count; i++)
        set_latest(s, delivery->ids[i] - 1, latest);
    put_message(&latest->text, s->asked.format, delivery);
    if (s->latest_held + latest->text.len > MAX_LATEST_HELD)
        omq_buf_free(&latest->text);
    s->latest_held += latest->text.len;
}

static void take_message(struct subscription *s, const struct omq_delivery *delivery) {
    if (!omq_subscribe_request_passes(&s->asked, delivery->message))
        return;
    if (s->latest) {
        gather(s, delivery);
        return;
    }
    struct omq_buf text = {0};
    put_message(&text, s->asked.format, delivery);
    send_text(s, &text);
}

static uint64_t order_of(const void *slot) {
    const struct latest *latest = *(struct latest *const *)slot;
    return latest ? latest->order : 0;
}

static int by_order(const void *a, const void *b) {
    return (order_of(a) > order_of(b)) - (order_of(a) < order_of(b));
}

static void send_latest(struct subscription *s) {
    qsort(s->latest, s->asked.filter_count, sizeof(struct latest *), by_order);
    for (size_t i = 0; i < s->asked.filter_count; i++) {
        const struct latest *latest = s->latest[i];
        if (latest && latest->filters == 1 && latest->text.len > 0)
            omq_http_stream_write(s->call, omq_buf_view(&latest->text));
        else if (latest && latest->filters == 1)
            send_gap(s, omq_bytes_of("an event is missing here: ask for fewer topics at once"));
        set_latest(s, i, NULL);
    }
    drop_latest(s);
}

static void take(struct subscription *s, const struct omq_delivery *delivery) {
    if (delivery->kind == OMQ_DELIVERY_MESSAGE) {
        take_message(s, delivery);
    } else if (delivery->kind == OMQ_DELIVERY_CAUGHT_UP) {
        s->replaying = false;
        if (s->latest)
            send_latest(s);
    } else if (delivery->kind == OMQ_DELIVERY_OVERFLOW || !s->replaying ||
               s->asked.history == OMQ_HTTP_SINCE) {
        send_gap(s, delivery->message->payload); /* one who asked for what is stored has all that */
    }
}

static bool is_over(const struct subscription *s) {
    return !s->replaying && (s->asked.poll || s->lost);
}

static void pump(void *ctx) {
    struct subscription *s = ctx;
    struct omq_delivery delivery;
    while (!is_over(s) && omq_http_stream_has_room(s->call) &&
           omq_session_next(s->session, &delivery))
        take(s, &delivery);
    if (is_over(s)) {
        omq_http_stream_end(s->call, !s->lost);
        end(s);
    }
}

static void keep_alive(void *ctx) {
    struct subscription *s = ctx;
    if (omq_http_stream_backlog(s->call) == 0)
        send_notice(s, "keepalive", omq_bytes_of(""));
    omq_timer_after(s->keepalive, s->config->keepalive);
}

static bool subscribe_all(struct subscription *s, enum omq_span span,
                          struct omq_http_error *error) {
    const struct omq_subscribe_request *asked = &s->asked;
    for (size_t i = 0; i < asked->filter_count; i++) {
        struct omq_subscription_options options = {
            .filter = omq_bytes_of(asked->filters[i]),
            .where = omq_bytes_of(asked->where ? asked->where : ""),
            .retained = asked->retained ? OMQ_RETAINED_IF_NEW : OMQ_RETAINED_NEVER,
            .span = span,
            .id = (uint32_t)i + 1,
        };
        if (!omq_http_accept(omq_session_subscribe(s->session, &options, &error->diag), error))
            return false;
    }
    return true;
}

/* Sets *missed if a reconnecting client can only have what is live. */
static bool start(struct subscription *s, bool *missed, struct omq_http_error *error) {
    const struct omq_subscribe_request *asked = &s->asked;
    if (asked->history == OMQ_HTTP_NO_HISTORY)
        return subscribe_all(s, OMQ_SPAN_LIVE, error);
    if (!subscribe_all(s, asked->poll ? OMQ_SPAN_HISTORY : OMQ_SPAN_HISTORY_THEN_LIVE, error))
        return false;
    enum omq_err err = omq_session_replay(s->session, asked->since, asked->after, &error->diag);
    *missed = err == OMQ_ERR_DENIED && asked->resumes;
    if (*missed)
        return subscribe_all(s, OMQ_SPAN_LIVE, error);
    s->replaying = true;
    if (asked->history == OMQ_HTTP_LATEST)
        s->latest = omq_alloc(asked->filter_count, sizeof(struct latest *));
    return omq_http_accept(err == OMQ_ERR_DENIED ? OMQ_ERR_USAGE : err, error);
}

void omq_http_subscribe(const struct omq_http_api_options *api, struct omq_http_call *call,
                        const struct omq_http_request *request) {
    static const char *const types[] = {
        [OMQ_HTTP_JSON] = "application/x-ndjson; charset=utf-8",
        [OMQ_HTTP_SSE] = "text/event-stream; charset=utf-8",
        [OMQ_HTTP_RAW] = "text/plain; charset=utf-8",
    };
    struct subscription *s = omq_alloc(1, sizeof *s);
    struct omq_http_error error = {0};
    bool head_only = strcmp(request->method, "HEAD") == 0, missed = false;
    s->config = api->config;
    s->call = call;
    if (!omq_subscribe_request_read(&s->asked, request, omq_clock_utc(), &error) ||
        !omq_http_open_session(&s->session, api->broker, (struct omq_app){s, pump}, &error) ||
        !(head_only || start(s, &missed, &error))) {
        omq_http_refuse(call, &error);
        end(s);
        return;
    }
    for (size_t i = 0; i < s->asked.filter_count; i++)
        omq_buf_printf(&s->topics, "%s%s", i > 0 ? "," : "", s->asked.filters[i]);
    s->asked.poll |= head_only;
    omq_http_hold(call, (struct omq_http_holder){
                            .ctx = s, .gone = end, .drained = pump, .needs = api->broker});
    omq_http_stream_begin(call, types[s->asked.format]);
    if (!s->asked.poll) {
        send_notice(s, "open", omq_bytes_of(""));
        s->keepalive = omq_timer_new(api->base, keep_alive, s);
        omq_timer_after(s->keepalive, s->config->keepalive);
    }
    if (missed)
        send_gap(s, omq_bytes_of("this space keeps no history, so events may have been missed"));
    pump(s);
}
