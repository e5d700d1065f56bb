#include "proxy/http/subscribe_request.h"

#include <stdlib.h>
#include <string.h>

#include "net/http/coding.h"
#include "proxy/http/ntfy.h"
#include "proxy/http/params.h"

/* path = ("/" | OMQ_HTTP_LEVELS_PATH) filter ("," filter)* "/" format */
static bool read_path(struct omq_subscribe_request *options, const char *path,
                      struct omq_http_error *error) {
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
    options->format = (enum omq_http_format)format;
    struct omq_bytes list = OMQ_BYTES(path, (size_t)(end - path)), item;
    while (omq_http_next_item(&list, ',', &item)) {
        if (options->filter_count == OMQ_HTTP_MAX_FILTERS)
            return OMQ_HTTP_FAIL(error, 400, "use a wildcard, or several requests",
                                 "more than %d topics", OMQ_HTTP_MAX_FILTERS);
        if (!omq_http_topic(&options->filters[options->filter_count++], item, levels, error))
            return false;
    }
    return options->filter_count > 0 || OMQ_HTTP_FAIL(error, 404, "name one", "no topic");
}

static bool read_since(struct omq_subscribe_request *options, const char *text, omq_time now) {
    struct omq_bytes word = omq_text_trim(omq_bytes_of(text));
    options->history = OMQ_HTTP_SINCE;
    if (omq_http_is(word, "all"))
        options->history = OMQ_HTTP_ALL;
    else if (omq_http_is(word, "latest"))
        options->history = OMQ_HTTP_LATEST;
    else if (omq_http_is(word, "none"))
        options->history = OMQ_HTTP_NO_HISTORY;
    else
        return omq_text_to_past(text, now, &options->since) ||
               omq_ntfy_parse_id(text, options->after);
    return true;
}

/* A browser that reconnects repeats its first URL, so the header outranks `since`. */
static bool read_history(struct omq_subscribe_request *options,
                         const struct omq_http_request *request, omq_time now,
                         struct omq_http_error *error) {
    const char *last = omq_http_get(&request->headers, "Last-Event-ID");
    if (last && *last) {
        options->history = OMQ_HTTP_SINCE;
        options->resumes = true;
        return omq_ntfy_parse_id(last, options->after) ||
               OMQ_HTTP_FAIL(error, 400, "repeat the id of an event", "cannot read Last-Event-ID");
    }
    char *since = omq_http_param(request, "since si");
    options->history = options->poll ? OMQ_HTTP_ALL : OMQ_HTTP_NO_HISTORY;
    bool ok = !since || read_since(options, since, now);
    free(since);
    return ok || OMQ_HTTP_FAIL(error, 400,
                               "give all, latest, a duration such as 10m, a Unix time in seconds, "
                               "or an event's id",
                               "cannot read since");
}

static bool read_priorities(struct omq_subscribe_request *options,
                            const struct omq_http_request *request, struct omq_http_error *error) {
    char *text = omq_http_param(request, "priority prio p");
    struct omq_bytes list = omq_bytes_of(text ? text : ""), item;
    while (omq_http_next_item(&list, ',', &item))
        options->priorities |= 1U << omq_ntfy_priority(item);
    free(text);
    return !(options->priorities & 1U) ||
           OMQ_HTTP_FAIL(error, 400, "list 1 to 5, or min, low, default, high or max",
                         "unknown priority");
}

bool omq_subscribe_request_read(struct omq_subscribe_request *options,
                                const struct omq_http_request *request, omq_time now,
                                struct omq_http_error *error) {
    options->where = omq_http_param(request, "where");
    options->id = omq_http_param(request, "id");
    options->message = omq_http_param(request, "message m");
    options->title = omq_http_param(request, "title t");
    options->tags = omq_http_param(request, "tags tag ta");
    if (!read_path(options, request->path, error) || !read_priorities(options, request, error) ||
        !omq_http_flag(request, "poll po", &options->poll, error) ||
        !omq_http_flag(request, "retained", &options->retained, error) ||
        !read_history(options, request, now, error))
        return false;
    options->retained = options->retained && !options->resumes;
    return !options->retained || (!options->poll && options->history == OMQ_HTTP_NO_HISTORY) ||
           OMQ_HTTP_FAIL(error, 400, "ask for one or the other",
                         "retained does not go with poll or since");
}

void omq_subscribe_request_free(struct omq_subscribe_request *options) {
    for (size_t i = 0; i < options->filter_count; i++)
        free(options->filters[i]);
    free(options->where);
    free(options->id);
    free(options->message);
    free(options->title);
    free(options->tags);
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

bool omq_subscribe_request_passes(const struct omq_subscribe_request *options,
                                  const struct omq_message *message) {
    struct omq_bytes wanted = omq_bytes_of(options->tags ? options->tags : ""), tag;
    while (omq_http_next_item(&wanted, ',', &tag))
        if (!has_tag(omq_ntfy_field(message, "tags"), tag))
            return false;
    unsigned priority = omq_ntfy_priority(omq_ntfy_field(message, "priority"));
    priority = priority > 0 ? priority : OMQ_NTFY_DEFAULT_PRIORITY;
    struct omq_label id = omq_ntfy_id(message->id);
    return (options->priorities == 0 || (options->priorities >> priority & 1U)) &&
           equals(options->id, omq_bytes_of(id.text)) &&
           equals(options->message, message->payload) &&
           equals(options->title, omq_ntfy_field(message, "title"));
}
