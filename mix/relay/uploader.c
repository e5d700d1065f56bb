#include "mix/relay/uploader.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "directory/document.h"
#include "net/fetch.h"
#include "net/timer.h"

#define FIRST_RETRY (200 * OMQ_MS)
#define LONGEST_RETRY (15 * OMQ_SECOND)
#define TIMEOUT OMQ_MINUTE
#define REPEAT OMQ_MINUTE /* a directory that was restored cannot ask for what it has lost */
#define MAX_ANSWER OMQ_KIB

struct omq_uploader {
    const struct omq_role_context *context;
    struct omq_node node;
    struct omq_fetcher *fetcher;
    struct omq_fetch *fetch;
    struct omq_timer *timer;
    uint64_t serial;   /* of the newest document that we hold */
    omq_time earliest; /* the time that the directory last asked for */
    unsigned failures;
    bool superseded; /* there are newer keys than those of the upload under way */
    struct omq_diag problem;
    void (*accepted)(void *ctx);
    void *ctx;
};

static void explain(struct omq_diag *out, const struct omq_fetch_result *result) {
    if (result->problem) {
        omq_diag_cause(out, "cannot upload keys to the directory: %s", result->problem->cause);
        omq_diag_hint(out, "%s", result->problem->hint);
    } else if (result->status == OMQ_KEY_UPLOAD_UNREGISTERED) {
        omq_diag_cause(out, "the directory has not registered this node");
        omq_diag_hint(out, "give the line from `onionmqd identity` to the network's operator, for "
                           "`onionmqd network add`");
    } else if (result->status == OMQ_KEY_UPLOAD_UNTIMELY) {
        omq_diag_cause(out, "this node's clock and the directory's disagree");
        omq_diag_hint(out, "set both by NTP");
    } else {
        omq_diag_cause(out, "the directory answered an upload with status %d", result->status);
        omq_diag_hint(out, "check that it runs this version of onionmqd or a later one");
    }
}

static void on_answer(void *ctx, const struct omq_fetch_result *result) {
    struct omq_uploader *u = ctx;
    u->fetch = NULL;
    if (!result->problem && result->status == OMQ_KEY_UPLOAD_TAKEN) {
        u->failures = 0;
        omq_timer_after(u->timer, u->superseded ? 0 : omq_backoff(0, REPEAT, REPEAT));
        u->accepted(u->ctx);
        return;
    }
    if (result->status == OMQ_KEY_UPLOAD_UNTIMELY && result->body.len == sizeof(omq_time))
        u->earliest = omq_load_u64(result->body.data);
    explain(&u->problem, result);
    omq_time wait = omq_backoff(u->failures++, FIRST_RETRY, LONGEST_RETRY);
    omq_timer_after(u->timer, u->superseded ? 0 : wait);
}

static void upload(void *ctx) {
    struct omq_uploader *u = ctx;
    char *serial = omq_format(OMQ_KEY_UPLOAD_SERIAL_HEADER ": %" PRIu64, u->serial);
    const char *const headers[] = {"Content-Type: application/octet-stream", serial, NULL};
    omq_time when = omq_clock_utc();
    /* Our last upload may bear the time of a clock that was ahead. */
    if (u->earliest > when && u->earliest - when <= OMQ_KEY_UPLOAD_MAX_SKEW)
        when = u->earliest;
    struct omq_buf body = {0};
    char *url = omq_format("http://%s" OMQ_KEY_UPLOAD_PATH, u->context->config->address.directory);
    omq_key_upload_write(&body, &u->node, when, u->context->site->identity.seed);
    u->superseded = false;
    u->fetch = omq_fetch(u->fetcher,
                         &(struct omq_fetch_request){.url = url,
                                                     .method = "POST",
                                                     .headers = headers,
                                                     .body = omq_buf_view(&body),
                                                     .max_response = MAX_ANSWER,
                                                     .timeout = TIMEOUT},
                         on_answer, u);
    omq_buf_free(&body);
    free(url);
    free(serial);
}

struct omq_uploader *omq_uploader_new(const struct omq_role_context *context,
                                      void (*accepted)(void *ctx), void *ctx) {
    struct omq_uploader *u = omq_alloc(1, sizeof *u);
    *u = (struct omq_uploader){.context = context, .accepted = accepted, .ctx = ctx};
    u->node.role = omq_site_card(context->site, context->config).role;
    snprintf(u->node.address, sizeof u->node.address, "%s", context->site->address.text);
    u->fetcher = omq_fetcher_new(context->transport);
    u->timer = omq_timer_new(omq_transport_base(context->transport), upload, u);
    return u;
}

void omq_uploader_free(struct omq_uploader *uploader) {
    if (!uploader)
        return;
    omq_fetcher_free(uploader->fetcher);
    omq_timer_free(uploader->timer);
    free(uploader);
}

void omq_uploader_offer(struct omq_uploader *uploader, const struct omq_packet_keys *keys) {
    const struct omq_role_context *context = uploader->context;
    struct omq_node *node = &uploader->node;
    omq_packet_keys_list(keys, &omq_suite_standard, node);
    omq_document_sign_node(node, context->site->identity.seed, context->config->address.key);
    /* An upload under way is left to finish, or short epochs could cancel every one. */
    uploader->superseded = uploader->fetch != NULL;
    if (!uploader->fetch)
        omq_timer_after(uploader->timer, 0);
}

void omq_uploader_note_serial(struct omq_uploader *uploader, uint64_t serial) {
    uploader->serial = serial;
}

void omq_uploader_repeat(struct omq_uploader *uploader) {
    if (!uploader->fetch && uploader->failures == 0 && uploader->node.key_count > 0)
        omq_timer_after(uploader->timer, 0);
}

uint32_t omq_uploader_listed(const struct omq_uploader *uploader, const struct omq_node *entry,
                             uint32_t epoch) {
    if (!entry || strcmp(entry->address, uploader->node.address) != 0)
        return 0;
    for (uint32_t count = 0;; count++) {
        const uint8_t *ours = omq_node_key(&uploader->node, epoch + count);
        const uint8_t *listed = omq_node_key(entry, epoch + count);
        if (!ours || !listed || memcmp(ours, listed, OMQ_KEM_LEN) != 0)
            return count;
    }
}

const struct omq_diag *omq_uploader_problem(const struct omq_uploader *uploader) {
    return uploader->failures > 0 ? &uploader->problem : NULL;
}
