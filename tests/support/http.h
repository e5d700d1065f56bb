/* http.h - makes a request from text, as libmicrohttpd would split it, with no server. */
#pragma once

#include "net/http/request.h"

/* `head` is "METHOD TARGET", perhaps a version, and header lines. It is cut up, and must outlast
 * the request. */
static inline bool test_http_request(struct omq_http_request *request, char *head,
                                     struct omq_bytes body, struct omq_http_error *error) {
    *request = (struct omq_http_request){.head_len = strlen(head)};
    char *line = strsep(&head, "\r\n");
    request->method = strsep(&line, " ");
    if (!omq_http_request_set_target(request, line ? strsep(&line, " ") : "", error))
        return false;
    request->http_1_0 = line && strcmp(line, "HTTP/1.0") == 0;
    while ((line = strsep(&head, "\r\n"))) {
        const char *name = strsep(&line, ":");
        if (line)
            omq_http_request_add_header(request, name, line);
    }
    omq_buf_put(&request->body, body.data, body.len);
    return omq_http_request_check_head(request, error);
}
