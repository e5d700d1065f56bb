/* The directory: takes the keys of registered nodes, and serves the signed document. */
#include "mix/role.h"

#include "base/clock.h"
#include "base/text.h"
#include "directory/client.h"
#include "directory/planner.h"
#include "mix/directory/published.h"
#include "mix/directory/registry.h"
#include "mix/report.h"
#include "mix/web.h"
#include "net/timer.h"

#define BINARY "application/octet-stream"
#define RETRY (5 * OMQ_SECOND)
#define LOST_SERIALS 1000000
/* Above any clock's milliseconds. A node cannot raise the serial number by more than this over the
 * clock, so it cannot use the numbers up. */
#define MAX_SERIAL_LEAD ((uint64_t)1 << 45)

/* What a node last uploaded. With no keys, it has yet to. */
struct upload {
    struct omq_node node;
    omq_time time;
};

struct authority {
    const struct omq_role_context *context;
    struct omq_params params;
    struct omq_registry registry;
    struct upload *uploads; /* one for each registered node */
    struct omq_published *published;
    uint64_t held_serial; /* the highest that a node holds */
    struct omq_web *web;
    struct omq_timer *timer;
    bool failing;
    struct omq_diag failure;
};

static const struct omq_directory *current(const struct authority *a) {
    return a->published ? a->published->directory : NULL;
}

static size_t count_waiting(const struct authority *a) {
    size_t waiting = 0;
    for (size_t i = 0; i < a->registry.count; i++)
        waiting += a->uploads[i].node.key_count == 0;
    return waiting;
}

static struct omq_directory *compose(const struct authority *a, omq_time now) {
    struct omq_node *nodes = omq_alloc(a->registry.count + 1, sizeof *nodes);
    size_t count = 0;
    for (size_t i = 0; i < a->registry.count; i++) {
        if (a->uploads[i].node.key_count == 0)
            continue;
        nodes[count] = a->uploads[i].node;
        memcpy(nodes[count++].operator_name, a->registry.members[i].operator_name,
               sizeof nodes->operator_name);
    }
    struct omq_directory *directory = omq_planner_compose(&(struct omq_planner_input){
        current(a), nodes, count, count < a->registry.count, a->params, now});
    free(nodes);
    return directory;
}

/* Runs at the start of each epoch, after a step of the clock, and whenever a change cannot wait for
 * that. */
static void publish(void *ctx) {
    struct authority *a = ctx;
    const struct omq_site *site = a->context->site;
    omq_time now = omq_clock_utc();
    omq_time next_epoch = (omq_params_epoch_at(&a->params, now) + (omq_time)1) * a->params.epoch;
    bool was_failing = a->failing;
    struct omq_directory *next = compose(a, now);
    /* Gateways may hold later lost documents than any node has fetched. */
    if (a->held_serial > next->serial)
        next->serial = a->held_serial + LOST_SERIALS;
    a->failing = omq_published_update(&a->published, next, site->dir, site->identity.seed, now,
                                      &a->failure) != OMQ_OK;
    if (a->failing && !was_failing)
        omq_log_diag(OMQ_LOG_ERROR, &a->failure);
    omq_timer_at(a->timer, a->failing ? omq_time_min(now + RETRY, next_epoch) : next_epoch);
}

/* Routine uploads only add keys for distant epochs. They wait for the next epoch's document, so
 * that everyone who fetches in one epoch sees the same hash. */
static bool is_routine(const struct authority *a, const struct omq_node *node, omq_time now) {
    const struct omq_node *listed = omq_document_find(current(a), node->id);
    uint32_t epoch = omq_params_epoch_at(&a->params, now);
    if (!listed || strcmp(listed->address, node->address) != 0)
        return false;
    for (uint32_t i = 0; i < OMQ_NODE_MAX_KEYS / 2; i++) {
        const uint8_t *old = omq_node_key(listed, epoch + i);
        const uint8_t *new = omq_node_key(node, epoch + i);
        if (new && (!old || memcmp(old, new, OMQ_KEM_LEN) != 0))
            return false;
    }
    return true;
}

/* `serial` is the node's word for the document that it holds. */
static int take_upload(struct authority *a, struct omq_bytes bytes, uint64_t serial,
                       struct omq_buf *answer) {
    struct upload upload;
    omq_time now = omq_clock_utc();
    if (omq_key_upload_parse(&upload.node, &upload.time, bytes, a->context->config->address.key) !=
        OMQ_OK)
        return OMQ_KEY_UPLOAD_INVALID;
    const struct omq_registered_node *registered = omq_registry_find(&a->registry, upload.node.id);
    if (!registered || registered->card.role != upload.node.role)
        return OMQ_KEY_UPLOAD_UNREGISTERED;
    struct upload *slot = &a->uploads[registered - a->registry.members];
    omq_time latest = now + OMQ_KEY_UPLOAD_MAX_SKEW;
    if (upload.time > latest || upload.time + OMQ_KEY_UPLOAD_MAX_SKEW < now)
        return OMQ_KEY_UPLOAD_UNTIMELY;
    /* A last upload from beyond `latest` was taken while our own clock was ahead. */
    if (upload.time <= slot->time && slot->time < latest) {
        omq_buf_u64(answer, slot->time + 1);
        return OMQ_KEY_UPLOAD_UNTIMELY;
    }
    *slot = upload;
    a->held_serial = OMQ_MAX(a->held_serial, OMQ_MIN(serial, now / OMQ_MS + MAX_SERIAL_LEAD));
    if (!is_routine(a, &upload.node, now) || a->held_serial > current(a)->serial)
        publish(a);
    return OMQ_KEY_UPLOAD_TAKEN;
}

static void on_upload(struct authority *a, struct omq_http_call *call,
                      const struct omq_http_request *request) {
    const char *header = omq_http_get(&request->headers, OMQ_KEY_UPLOAD_SERIAL_HEADER);
    struct omq_buf answer = {0};
    uint64_t serial = 0;
    int status = OMQ_KEY_UPLOAD_INVALID;
    if (!header || omq_text_to_u64(header, &serial))
        status = take_upload(a, omq_buf_view(&request->body), serial, &answer);
    omq_http_reply(call, status, BINARY, omq_buf_view(&answer));
    omq_buf_free(&answer);
}

static void on_sent(void *published) {
    omq_published_release(published);
}

static bool serve(void *ctx, struct omq_http_call *call, const struct omq_http_request *request) {
    struct authority *a = ctx;
    bool uploads = strcmp(request->path, OMQ_KEY_UPLOAD_PATH) == 0;
    if (!uploads && strcmp(request->path, OMQ_DOCUMENT_PATH) != 0)
        return false;
    if (strcmp(request->method, uploads ? "POST" : "GET") != 0) {
        omq_http_refuse(call, &(struct omq_http_error){405, {"unsupported method"}});
    } else if (uploads) {
        on_upload(a, call, request);
    } else {
        a->published->holders++;
        omq_http_reply_shared(call, 200, BINARY, omq_buf_view(&a->published->bytes), on_sent,
                              a->published);
    }
    return true;
}

/* A node's last upload, or else its entry in the document. */
static struct upload known_upload(const struct authority *a,
                                  const struct omq_registered_node *registered) {
    const struct omq_registered_node *old = omq_registry_find(&a->registry, registered->id);
    const struct omq_node *listed =
        current(a) ? omq_document_find(current(a), registered->id) : NULL;
    if (old && old->card.role == registered->card.role)
        return a->uploads[old - a->registry.members];
    if (listed && listed->role == registered->card.role)
        return (struct upload){*listed};
    return (struct upload){0};
}

static enum omq_err reload(void *self, struct omq_diag *diag) {
    struct authority *a = self;
    struct omq_registry registry = {0};
    enum omq_err err = omq_published_check(a->published, &a->context->config->network, diag);
    if (err == OMQ_OK)
        err = omq_registry_load(&registry, a->context->site->dir, diag);
    if (err != OMQ_OK) {
        omq_registry_free(&registry);
        return err;
    }
    struct upload *uploads = omq_alloc(registry.count + 1, sizeof *uploads);
    for (size_t i = 0; i < registry.count; i++)
        uploads[i] = known_upload(a, &registry.members[i]);
    omq_registry_free(&a->registry);
    free(a->uploads);
    a->registry = registry;
    a->uploads = uploads;
    a->params = a->context->config->network;
    publish(a);
    if (a->failing)
        *diag = a->failure;
    return a->failing ? OMQ_ERR_IO : OMQ_OK;
}

static enum omq_err start(void **self, const struct omq_role_context *context, int fd,
                          struct omq_diag *diag) {
    struct event_base *base = omq_transport_base(context->transport);
    struct authority *a = *self = omq_alloc(1, sizeof *a);
    a->context = context;
    a->timer = omq_timer_new(base, publish, a);
    a->web = omq_web_new(base, fd, OMQ_KEY_UPLOAD_MAX_SIZE, serve, a);
    enum omq_err err =
        omq_published_load(&a->published, context->site->dir, context->config->address.key, diag);
    return err == OMQ_OK ? reload(a, diag) : err;
}

static bool ready(void *self, struct omq_diag *why) {
    const struct authority *a = self;
    if (a->failing) {
        *why = a->failure;
        return false;
    }
    omq_time now = omq_clock_utc();
    if (omq_directory_client_can_use(current(a), now))
        return true;
    if (omq_directory_plan(current(a), now)->cascade_count > 0)
        return OMQ_FAIL(why, false,
                        "check this machine's clock; if it is right and this lasts a minute, start "
                        "the nodes whose keys `onionmqd network show` lists as expired",
                        "no cascade has packet keys for the present time");
    if (count_waiting(a) > 0)
        return OMQ_FAIL(
            why, false, "start them, or remove them; `onionmqd network show` lists them",
            "the first cascade waits for the keys of %zu registered node(s)", count_waiting(a));
    return OMQ_FAIL(why, false, "register them with `onionmqd network add`",
                    "a cascade needs three mixes and a matcher");
}

static void describe(void *self, json_t *status) {
    const struct authority *a = self;
    json_object_set_new(status, "directory", omq_report_directory(current(a), omq_clock_utc()));
    omq_json_count(status, "registered", a->registry.count);
    omq_json_count(status, "waiting_for_keys", count_waiting(a));
}

static void authority_free(void *self) {
    struct authority *a = self;
    omq_web_free(a->web);
    omq_timer_free(a->timer);
    omq_published_release(a->published);
    omq_registry_free(&a->registry);
    free(a->uploads);
    free(a);
}

const struct omq_role_ops omq_directory_role = {
    .start = start,
    .reload = reload,
    .ready = ready,
    .describe = describe,
    .free = authority_free,
};
