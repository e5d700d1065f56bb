#include "net/transport.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>
#include <utlist.h>

#include "base/log.h"
#include "base/text.h"
#include "crypto/hash.h"
#include "crypto/random.h"
#include "net/route.h"
#include "net/tor/launcher.h"

static const char *const kind_names[] = {"tor", "tcp", NULL};

#define FIELD(name) offsetof(struct omq_transport_config, name)
const struct omq_config_key omq_transport_keys[] = {
    {"transport", OMQ_CONFIG_CHOICE, FIELD(kind), "tor",
     "tor, or tcp, which hides no address: for tests and for servers that publish theirs",
     .choices = kind_names},
    {"link_delay", OMQ_CONFIG_DURATION, FIELD(link_delay), "0",
     "for tests over tcp: how long a link holds back what it receives", .max = 5 * OMQ_SECOND},
    {"link_jitter", OMQ_CONFIG_DURATION, FIELD(link_jitter), "0",
     "for tests over tcp: the mean of an exponential wait that is added to link_delay",
     .max = 5 * OMQ_SECOND},
    {"control", OMQ_CONFIG_TEXT, FIELD(control), NULL,
     "the control port of a running tor, as HOST:PORT or unix:PATH; unset launches a tor"},
    {"cookie", OMQ_CONFIG_TEXT, FIELD(cookie), NULL,
     "that tor's cookie file, if it is not where tor says it is"},
    {"password", OMQ_CONFIG_TEXT, FIELD(password), NULL,
     "that tor's control password, instead of the cookie"},
    {"socks_port", OMQ_CONFIG_TEXT, FIELD(socks), NULL,
     "a running tor's SOCKS port, in place of control, as on Whonix and Tails; it cannot serve "
     "tree mode, private networks or servers"},
    {"torrc", OMQ_CONFIG_TEXT, FIELD(torrc), NULL,
     "a file of settings for a launched tor, such as bridges; unset means $ONIONMQ_TORRC"},
    {"program", OMQ_CONFIG_TEXT, FIELD(program), "tor", "the tor to launch"},
    {0},
};

struct omq_watch {
    struct omq_transport *transport;
    struct omq_tor_handler handler;
    struct omq_watch *prev, *next;
};

struct omq_transport {
    struct event_base *base;
    struct omq_tor *tor;
    struct omq_latency latency;
    uint8_t circuit_key[OMQ_KEY_LEN];
    struct omq_watch *watches;
    struct omq_watch *upcoming; /* of the walk in progress, which a callback may free */
};

static struct omq_watch *step(struct omq_transport *t, struct omq_watch *watch) {
    t->upcoming = watch ? watch->next : NULL;
    return watch;
}

static void on_changed(void *ctx, bool up) {
    struct omq_transport *t = ctx;
    for (struct omq_watch *w = step(t, t->watches); w; w = step(t, t->upcoming))
        if (w->handler.changed)
            w->handler.changed(w->handler.ctx, up);
}

static void on_control(void *ctx) {
    struct omq_transport *t = ctx;
    for (struct omq_watch *w = step(t, t->watches); w; w = step(t, t->upcoming))
        if (w->handler.control)
            w->handler.control(w->handler.ctx);
}

static void on_descriptor(void *ctx, const char *text) {
    struct omq_transport *t = ctx;
    for (struct omq_watch *w = step(t, t->watches); w; w = step(t, t->upcoming))
        if (w->handler.descriptor)
            w->handler.descriptor(w->handler.ctx, text);
}

enum omq_err omq_transport_check(const struct omq_transport_config *config, struct omq_diag *diag) {
    struct omq_endpoint endpoint;
    if (config->kind == OMQ_TRANSPORT_TCP)
        return OMQ_OK;
    if (config->link_delay || config->link_jitter)
        return OMQ_FAIL(diag, OMQ_ERR_CONFIG, "remove it, or set tor.transport = tcp for a test",
                        "tor.%s works only with the tcp transport",
                        config->link_delay ? "link_delay" : "link_jitter");
    if (config->control && config->socks)
        return OMQ_FAIL(diag, OMQ_ERR_CONFIG,
                        "remove tor.socks_port, since the control port names its tor's SOCKS port",
                        "tor.control and tor.socks_port are both set");
    const char *running = config->socks ? config->socks : config->control;
    if (running && omq_endpoint_parse(&endpoint, running, diag) != OMQ_OK) {
        omq_diag_prefix(diag, config->socks ? "tor.socks_port" : "tor.control");
        return OMQ_ERR_CONFIG;
    }
    if (!running && config->torrc && access(config->torrc, R_OK) != 0)
        return OMQ_FAIL(diag, OMQ_ERR_CONFIG, "correct or remove tor.torrc",
                        "cannot read the torrc %s: %s", config->torrc, strerror(errno));
    return OMQ_OK;
}

bool omq_transport_share(struct omq_transport_config *config, const char *dir) {
    struct omq_endpoint control;
    if (config->socks)
        return true;
    if (!omq_launcher_find(dir, &control))
        return false;
    free(config->control);
    free(config->cookie);
    config->control = omq_strdup(omq_endpoint_text(&control).text);
    config->cookie = NULL; /* tor names it */
    return true;
}

enum omq_err omq_transport_new(struct omq_transport **out, struct event_base *base,
                               const struct omq_transport_config *config, const char *dir,
                               struct omq_diag *diag) {
    enum omq_err err = omq_transport_check(config, diag);
    if (err != OMQ_OK)
        return err;
    signal(SIGPIPE, SIG_IGN); /* libevent writes to sockets without MSG_NOSIGNAL */
    struct omq_transport *t = omq_alloc(1, sizeof *t);
    t->base = base;
    t->latency = (struct omq_latency){config->link_delay, config->link_jitter};
    omq_rng_fill(omq_rng_system(), t->circuit_key, sizeof t->circuit_key);
    struct omq_tor_handler handler = {
        .ctx = t, .changed = on_changed, .control = on_control, .descriptor = on_descriptor};
    if (config->kind == OMQ_TRANSPORT_TOR)
        err = omq_tor_new(&t->tor, base, config, dir, &handler, diag);
    else
        omq_log(OMQ_LOG_WARN, "the tcp transport is in use: it hides no address");
    if (err != OMQ_OK) {
        omq_transport_free(t);
        return err;
    }
    *out = t;
    return OMQ_OK;
}

void omq_transport_free(struct omq_transport *t) {
    if (!t)
        return;
    omq_tor_free(t->tor);
    omq_wipe_free(t, sizeof *t);
}

struct event_base *omq_transport_base(const struct omq_transport *t) {
    return t->base;
}

enum omq_transport_kind omq_transport_kind(const struct omq_transport *t) {
    return t->tor ? OMQ_TRANSPORT_TOR : OMQ_TRANSPORT_TCP;
}

const char *omq_transport_name(const struct omq_transport *t) {
    return kind_names[omq_transport_kind(t)];
}

const struct omq_diag *omq_transport_problem(const struct omq_transport *t) {
    return t->tor ? omq_tor_problem(t->tor) : NULL;
}

struct omq_tor *omq_transport_tor(const struct omq_transport *t) {
    return t->tor;
}

struct omq_latency omq_transport_latency(const struct omq_transport *t) {
    return t->latency;
}

struct omq_hex omq_transport_circuit(const struct omq_transport *t, const char *label) {
    uint8_t id[OMQ_KEY_LEN];
    if (label)
        omq_derive(id, t->circuit_key, 0, omq_bytes_of(label));
    else
        omq_rng_fill(omq_rng_system(), id, sizeof id);
    return omq_text_hex(id, sizeof id / 2);
}

struct omq_watch *omq_transport_observe(struct omq_transport *t,
                                        const struct omq_tor_handler *handler) {
    struct omq_watch *w = omq_alloc(1, sizeof *w);
    w->transport = t;
    w->handler = *handler;
    DL_PREPEND(t->watches, w); /* so that a walk in progress does not reach it */
    return w;
}

struct omq_watch *omq_transport_watch(struct omq_transport *t, void (*changed)(void *ctx, bool up),
                                      void *ctx) {
    return omq_transport_observe(t, &(struct omq_tor_handler){.ctx = ctx, .changed = changed});
}

void omq_watch_free(struct omq_watch *w) {
    if (!w)
        return;
    if (w->transport->upcoming == w)
        w->transport->upcoming = w->next;
    DL_DELETE(w->transport->watches, w);
    free(w);
}
