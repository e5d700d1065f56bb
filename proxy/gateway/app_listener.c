#include "proxy/gateway/app_listener.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/log.h"

struct omq_app_listener_name omq_app_listener_name(const char *alias, const char *key) {
    struct omq_app_listener_name name;
    if (alias)
        snprintf(name.text, sizeof name.text, "%s in [space %s]", key, alias);
    else
        snprintf(name.text, sizeof name.text, "gateway.%s", key);
    return name;
}

static enum omq_err parse(struct omq_endpoint *out, const char *address, const char *name,
                          const struct omq_passwords *passwords, struct omq_diag *diag) {
    struct omq_diag why;
    if (omq_endpoint_parse(out, address, &why) != OMQ_OK)
        return OMQ_FAIL(diag, OMQ_ERR_CONFIG, why.hint, "%s: %s", name, why.cause);
    if (!omq_endpoint_is_loopback(out) && !omq_passwords_required(passwords))
        return OMQ_FAIL(
            diag, OMQ_ERR_CONFIG, "listen on 127.0.0.1, or run: onionmq password set USER",
            "%s is %s, which other machines can reach, and no password is set", name, address);
    return OMQ_OK;
}

enum omq_err omq_app_listener_check(const char *address, const char *name,
                                    const struct omq_passwords *passwords, struct omq_diag *diag) {
    struct omq_endpoint endpoint;
    return address ? parse(&endpoint, address, name, passwords, diag) : OMQ_OK;
}

static void on_accept(void *ctx, int fd) {
    struct omq_app_listener *listener = ctx;
    listener->accepted(listener->ctx, fd, omq_app_admission_trusts(listener->admission, fd));
}

/* The mode lets every user connect, and admission then tells them apart. */
static enum omq_err set_mode(struct omq_app_listener *listener, const struct omq_endpoint *endpoint,
                             struct omq_diag *diag) {
    const char *path = ((const struct sockaddr_un *)&endpoint->address)->sun_path;
    bool shared = omq_app_admission_has_users(listener->admission);
    if (endpoint->address.ss_family != AF_UNIX || shared == listener->shared)
        return OMQ_OK;
    if (chmod(path, shared ? 0666 : 0600) != 0)
        return OMQ_FAIL(diag, OMQ_ERR_IO, "restart the gateway", "cannot change the mode of %s: %s",
                        path, strerror(errno));
    listener->shared = shared;
    return OMQ_OK;
}

static enum omq_err open_at(struct omq_app_listener *listener, const struct omq_endpoint *endpoint,
                            struct omq_diag *diag) {
    int fd;
    enum omq_err err = omq_listen(&fd, endpoint, listener->name.text, diag);
    if (err)
        return err;
    struct omq_endpoint bound = omq_endpoint_of_socket(fd);
    listener->bound = omq_endpoint_text(&bound);
    listener->listener = omq_listener_new(listener->base, fd, on_accept, listener);
    listener->shared = false;
    omq_log(OMQ_LOG_INFO, "%s: listening on %s", listener->name.text, listener->bound.text);
    return set_mode(listener, endpoint, diag);
}

enum omq_err omq_app_listener_move(struct omq_app_listener *listener, const char *address,
                                   struct omq_diag *diag) {
    struct omq_endpoint endpoint;
    enum omq_err err =
        address ? parse(&endpoint, address, listener->name.text, listener->passwords, diag)
                : OMQ_OK;
    if (!address || err) {
        omq_app_listener_close(listener);
        return err;
    }
    struct omq_endpoint_text wanted = omq_endpoint_text(&endpoint);
    if (listener->listener && strcmp(wanted.text, listener->wanted.text) == 0)
        return set_mode(listener, &endpoint, diag);

    /* The old listener goes first, since it may hold the port. */
    bool was_open = listener->listener;
    omq_app_listener_close(listener);
    err = open_at(listener, &endpoint, diag);
    if (listener->listener)
        listener->wanted = wanted;
    else if (was_open && !parse(&endpoint, listener->bound.text, "", listener->passwords, NULL))
        open_at(listener, &endpoint, NULL);
    return err;
}

void omq_app_listener_close(struct omq_app_listener *listener) {
    omq_listener_free(listener->listener);
    listener->listener = NULL;
}

const char *omq_app_listener_address(const struct omq_app_listener *listener) {
    return listener->listener ? listener->bound.text : NULL;
}
