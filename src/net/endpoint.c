#include "net/endpoint.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <strings.h>
#include <sys/un.h>

#include "base/text.h"

#define UNIX_PREFIX "unix:"
#define EXAMPLES "write HOST:PORT, such as 127.0.0.1:1883 or [::1]:1883"

static bool read_port(uint16_t *port, const char *text) {
    uint64_t value = 0;
    if (!omq_text_to_u64(text, &value) || value > UINT16_MAX)
        return false;
    *port = (uint16_t)value;
    return true;
}

static bool read_host(struct omq_host_port *out, struct omq_bytes host) {
    bool bracketed = host.len > 2 && host.data[0] == '[' && host.data[host.len - 1] == ']';
    if (bracketed)
        host = OMQ_BYTES(host.data + 1, host.len - 2);
    if (host.len == 0 || host.len >= sizeof out->host)
        return false;
    for (size_t i = 0; i < host.len; i++) {
        int c = tolower(host.data[i]);
        if (!isalnum(c) && c != '.' && c != '-' && c != '_' && !(c == ':' && bracketed))
            return false;
        out->host[i] = (char)c;
    }
    out->host[host.len] = '\0';
    return true;
}

enum omq_err omq_host_port_parse(struct omq_host_port *out, const char *text,
                                 struct omq_diag *diag) {
    struct omq_host_port parsed = {0};
    const char *colon = strrchr(text, ':');
    if (!colon || strchr(colon, ']'))
        return OMQ_FAIL(diag, OMQ_ERR_CONFIG, EXAMPLES, "the address '%s' has no port", text);
    if (!read_host(&parsed, omq_text_trim(OMQ_BYTES(text, (size_t)(colon - text)))))
        return OMQ_FAIL(diag, OMQ_ERR_CONFIG, EXAMPLES, "the address '%s' has no valid host", text);
    if (!read_port(&parsed.port, colon + 1))
        return OMQ_FAIL(diag, OMQ_ERR_CONFIG, EXAMPLES,
                        "the port in '%s' is not a number up to 65535", text);
    *out = parsed;
    return OMQ_OK;
}

static enum omq_err parse_unix(struct omq_endpoint *out, const char *text, struct omq_diag *diag) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct omq_bytes path = omq_text_trim(omq_bytes_of(text));
    if (path.len == 0)
        return OMQ_FAIL(diag, OMQ_ERR_CONFIG, "write unix:/PATH", "the socket has no path");
    if (path.len >= sizeof address.sun_path)
        return OMQ_FAIL(diag, OMQ_ERR_CONFIG, "choose a shorter path",
                        "the socket path '%s' is longer than %zu bytes", text,
                        sizeof address.sun_path - 1);
    memcpy(address.sun_path, path.data, path.len);
    *out = (struct omq_endpoint){.len = sizeof address};
    memcpy(&out->address, &address, sizeof address);
    return OMQ_OK;
}

static bool from_numeric(struct omq_endpoint *out, const char *host, uint16_t port) {
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    if (inet_pton(AF_INET, host, &v4.sin_addr) == 1) {
        *out = (struct omq_endpoint){.len = sizeof v4};
        memcpy(&out->address, &v4, sizeof v4);
        return true;
    }
    if (inet_pton(AF_INET6, host, &v6.sin6_addr) == 1) {
        *out = (struct omq_endpoint){.len = sizeof v6};
        memcpy(&out->address, &v6, sizeof v6);
        return true;
    }
    return false;
}

enum omq_err omq_endpoint_parse(struct omq_endpoint *out, const char *text, struct omq_diag *diag) {
    text += strspn(text, " \t");
    if (strncasecmp(text, UNIX_PREFIX, strlen(UNIX_PREFIX)) == 0)
        return parse_unix(out, text + strlen(UNIX_PREFIX), diag);
    if (text[0] == '/')
        return OMQ_FAIL(diag, OMQ_ERR_CONFIG, "for a unix socket, write unix:/PATH",
                        "'%s' is a path, not an address", text);

    struct omq_host_port named = {.host = "localhost"};
    if (!read_port(&named.port, text) && omq_host_port_parse(&named, text, diag) != OMQ_OK)
        return OMQ_ERR_CONFIG;
    const char *host = strcmp(named.host, "localhost") == 0 ? "127.0.0.1" : named.host;
    if (!from_numeric(out, host, named.port))
        return OMQ_FAIL(diag, OMQ_ERR_CONFIG, "write its IP address: names are never looked up",
                        "'%s' is not a numeric address", host);
    return OMQ_OK;
}

struct omq_endpoint omq_endpoint_of_socket(int fd) {
    struct omq_endpoint endpoint = {.len = sizeof endpoint.address};
    int failed = getsockname(fd, (struct sockaddr *)&endpoint.address, &endpoint.len);
    OMQ_ASSERT(!failed);
    return endpoint;
}

struct omq_endpoint_text omq_endpoint_text(const struct omq_endpoint *endpoint) {
    struct omq_endpoint_text out = {0};
    char host[INET6_ADDRSTRLEN] = "";
    const void *address = &endpoint->address;
    if (endpoint->address.ss_family == AF_INET) {
        const struct sockaddr_in *v4 = address;
        inet_ntop(AF_INET, &v4->sin_addr, host, sizeof host);
        snprintf(out.text, sizeof out.text, "%s:%u", host, ntohs(v4->sin_port));
    } else if (endpoint->address.ss_family == AF_INET6) {
        const struct sockaddr_in6 *v6 = address;
        inet_ntop(AF_INET6, &v6->sin6_addr, host, sizeof host);
        snprintf(out.text, sizeof out.text, "[%s]:%u", host, ntohs(v6->sin6_port));
    } else {
        const struct sockaddr_un *local = address;
        snprintf(out.text, sizeof out.text, UNIX_PREFIX "%.*s", (int)sizeof local->sun_path,
                 local->sun_path);
    }
    return out;
}

bool omq_endpoint_is_loopback(const struct omq_endpoint *endpoint) {
    const void *address = &endpoint->address;
    if (endpoint->address.ss_family == AF_INET) {
        const struct sockaddr_in *v4 = address;
        return ntohl(v4->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    }
    if (endpoint->address.ss_family == AF_INET6) {
        const struct in6_addr *v6 = &((const struct sockaddr_in6 *)address)->sin6_addr;
        return IN6_IS_ADDR_LOOPBACK(v6) ||
               (IN6_IS_ADDR_V4MAPPED(v6) && v6->s6_addr[12] == IN_LOOPBACKNET);
    }
    return endpoint->address.ss_family == AF_UNIX;
}
