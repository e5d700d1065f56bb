#include "proxy/http/wish.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/http/coding.h"
#include "proxy/http/ntfy.h"
#include "proxy/http/params.h"

/* path = ("/" | OMQ_HTTP_LEVELS_PATH) filter ("," filter)* "/" format */
static bool read_path(struct omq_http_wish *wish, const char *path, struct omq_http_error *error) {
    static const char *const formats[] = {"/json", "/sse", "/raw"};
    const char *end = strrchr(path, '/');
    size_t format = 0;
    while (format < OMQ_COUNT(formats) && strcmp(end, formats[format]) != 0)
        format++;
    bool levels = strncmp(path, OMQ_HTTP_LEVELS_PATH, strlen(OMQ_HTTP_LEVELS_PATH)) == 0;
    path += levels ? strlen(OMQ_HTTP_LEVELS_PATH) : 1;
    if (format == OMQ_COUNT(formats) || end <= path)
        return OMQ_HTTP_FAIL(error, 404,
                             "GET /TOPIC/json, /sse or /raw subscribes, and POST /TOPIC publishes; "
                             "in a URL, write # as %23",
                             "no such page");
    wish->format = (enum omq_http_format)format;
    struct omq_bytes list = OMQ_BYTES(path, (size_t)(end - path)), item;
    while (omq_http_next_item(&list, ',', &item)) {
        if (wish->filter_count == OMQ_HTTP_MAX_FILTERS)
            return OMQ_HTTP_FAIL(error, 400, "use a wildcard, or several requests",
                                 "more than %d topics", OMQ_HTTP_MAX_FILTERS);
        if (!omq_http_topic(&wish->filters[wish->filter_count++], item, levels, error))
            return false;
    }
    return wish->filter_count > 0 || OMQ_HTTP_FAIL(error, 404, "name one", "no topic");
}

static bool read_since(struct omq_http_wish *wish, const char *text, omq_time now) {
    struct omq_bytes word = omq_text_trim(omq_bytes_of(text));
    wish->history = OMQ_HTTP_SINCE;
    if (omq_http_is(word, "all"))
        wish->history = OMQ_HTTP_ALL;
    else if (omq_http_is(word, "latest"))
        wish->history = OMQ_HTTP_LATEST;
    else if (omq_http_is(word, "none"))
        wish->history = OMQ_HTTP_NO_HISTORY;
    else
        return omq_text_to_past(text, now, &wish->since) || omq_ntfy_parse_id(text, wish->after);
    return true;
}

/* A browser that reconnects repeats its first URL, so the header outranks `since`. */
static bool read_history(struct omq_http_wish *wish, const struct omq_http_request *request,
                         omq_time now, struct omq_http_error *error) {
    const char *last = omq_http_get(&request->headers, "Last-Event-ID");
    if (last && *last) {
        wish->history = OMQ_HTTP_SINCE;
        wish->resumes = true;
        return omq_ntfy_parse_id(last, wish->after) ||
               OMQ_HTTP_FAIL(error, 400, "repeat the id of an event", "cannot read Last-Event-ID");
    }
    char *since = omq_http_param(request, "since si");
    wish->history = wish->poll ? OMQ_HTTP_ALL : OMQ_HTTP_NO_HISTORY;
    bool ok = !since || read_since(wish, since, now);
    free(since);
    return ok || OMQ_HTTP_FAIL(error, 400,
                               "give all, latest, a duration such as 10m, a Unix time in seconds, "
                               "or an event's id",
                               "cannot read since");
}

static bool read_priorities(struct omq_http_wish *wish, const struct omq_http_request *request,
                            struct omq_http_error *error) {
    char *text = omq_http_param(request, "priority prio p");
    struct omq_bytes list = omq_bytes_of(text ? text : ""), item;
    while (omq_http_next_item(&list, ',', &item))
        wish->priorities |= 1U << omq_ntfy_priority(item);
    free(text);
    return !(wish->priorities & 1U) ||
           OMQ_HTTP_FAIL(error, 400, "list 1 to 5, or min, low, default, high or max",
                         "unknown priority");
}

bool omq_http_wish_read(struct omq_http_wish *wish, const struct omq_http_request *request,
                        omq_time now, struct omq_http_error *error) {
    wish->where = omq_http_param(request, "where");
    wish->id = omq_http_param(request, "id");
    wish->message = omq_http_param(request, "message m");
    wish->title = omq_http_param(request, "title t");
    wish->tags = omq_http_param(request, "tags tag ta");
    if (!read_path(wish, request->path, error) || !read_priorities(wish, request, error) ||
        !omq_http_flag(request, "poll po", &wish->poll, error) ||
        !omq_http_flag(request, "retained", &wish->retained, error) ||
        !read_history(wish, request, now, error))
        return false;
    wish->retained = wish->retained && !wish->resumes;
    return !wish->retained || (!wish->poll && wish->history == OMQ_HTTP_NO_HISTORY) ||
           OMQ_HTTP_FAIL(error, 400, "ask for one or the other",
                         "retained does not go with poll or since");
}

void omq_http_wish_free(struct omq_http_wish *wish) {
    for (size_t i = 0; i < wish->filter_count; i++)
        free(wish->filters[i]);
    free(wish->where);
    free(wish->id);
    free(wish->message);
    free(wish->title);
    free(wish->tags);
}

static bool has_tag(struct omq_bytes list, struct omq_bytes wanted) {
    struct omq_bytes tag;
    while (omq_http_next_item(&list, ',', &tag))
        if (omq_bytes_equal(tag, wanted))
            return true;
    return false;
}

static bool equals(const char *wanted, struct omq_bytes text) {
    return !wanted || omq_bytes_equal(omq_bytes_of(wanted), text);
}

bool omq_http_wish_passes(const struct omq_http_wish *wish, const struct omq_message *message) {
    struct omq_bytes wanted = omq_bytes_of(wish->tags ? wish->tags : ""), tag;
    while (omq_http_next_item(&wanted, ',', &tag))
        if (!has_tag(omq_ntfy_field(message, "tags"), tag))
            return false;
    unsigned priority = omq_ntfy_priority(omq_ntfy_field(message, "priority"));
    priority = priority > 0 ? priority : OMQ_NTFY_DEFAULT_PRIORITY;
    struct omq_label id = omq_ntfy_id(message->id);
    return (wish->priorities == 0 || (wish->priorities >> priority & 1U)) &&
           equals(wish->id, omq_bytes_of(id.text)) && equals(wish->message, message->payload) &&
           equals(wish->title, omq_ntfy_field(message, "title"));
}
