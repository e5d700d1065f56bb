#include "directory/client.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "crypto/random.h"
#include "directory/document.h"
#include "net/fetch.h"
#include "net/service.h"
#include "net/timer.h"

/* A fetch that hangs is best tried again on another circuit, but a slow line needs its time. */
#define FIRST_TIMEOUT (20 * OMQ_SECOND)
#define LONGEST_TIMEOUT (160 * OMQ_SECOND)
#define FIRST_RETRY (50 * OMQ_MS)
#define LONGEST_RETRY (2 * OMQ_MINUTE)
#define TRIES_PER_STEP 3 /* of the back-off: a new onion takes some seconds to be found */
#define REFRESH_GAP OMQ_SECOND
#define QUICK_REFRESHES 8 /* a new node fetches, uploads its keys and fetches again */

struct omq_directory_client {
    struct omq_transport *transport;
    struct omq_address address;
    char *url, *cache;
    void (*changed)(void *ctx, const struct omq_directory *directory);
    void *ctx;
    struct omq_fetcher *fetcher;
    struct omq_watch *watch;
    struct omq_timer *timer;
    omq_time due;              /* the next fetch, by omq_clock_elapsed */
    struct omq_timer *recheck; /* an extra one, while the document is suspected */
    bool suspected;
    struct omq_directory *directory;
    bool started, fetching, wanted;
    omq_time timeout;
    omq_time last_start; /* monotonic */
    unsigned failures, refreshes;
    struct omq_diag problem; /* empty after a good fetch */
};

static bool has_keys(const struct omq_node *node, uint32_t epoch) {
    return omq_node_key(node, epoch) && omq_node_key(node, epoch + 1);
}

bool omq_directory_client_can_use(const struct omq_directory *directory, omq_time now) {
    const struct omq_plan *plan = omq_directory_plan(directory, now);
    uint32_t epoch = omq_params_epoch_at(&plan->params, now);
    for (size_t i = 0; i < plan->cascade_count; i++) {
        const struct omq_cascade *cascade = &plan->cascades[i];
        bool mixes = true, matcher = false;
        for (size_t hop = 0; hop < OMQ_CASCADE_LEN; hop++)
            mixes &= has_keys(&directory->nodes[cascade->mixes[hop]], epoch);
        for (size_t m = 0; m < cascade->matcher_count; m++)
            matcher |= has_keys(&directory->nodes[cascade->matchers[m]], epoch);
        if (mixes && matcher)
            return true;
    }
    return false;
}

/* The wall clock only wakes us, so that a machine that slept through the time fetches on waking.
 * Whoever can step it must not be able to prompt a fetch, or to put one off. */
static void fetch_after(struct omq_directory_client *f, omq_time wait) {
    f->due = omq_clock_elapsed() + wait;
    omq_timer_at(f->timer, omq_clock_utc() + wait);
}

static void schedule(struct omq_directory_client *f) {
    omq_time now = omq_clock_utc();
    omq_time epoch = f->directory ? f->directory->plans[0].params.epoch : LONGEST_RETRY;
    omq_time wait = 0;
    if (!f->problem.cause[0] && omq_directory_client_is_usable(f)) {
        f->failures = 0;
        wait = epoch - now % epoch + omq_rng_below(omq_rng_system(), epoch);
    } else {
        wait = omq_backoff(f->failures++ / TRIES_PER_STEP, FIRST_RETRY,
                           omq_time_min(epoch, LONGEST_RETRY));
    }
    fetch_after(f, wait);
    if (f->wanted)
        omq_directory_client_refresh(f);
}

static void adopt(struct omq_directory_client *f, struct omq_directory *directory) {
    struct omq_directory *old = f->directory;
    for (size_t i = 0; f->address.is_private && i < directory->node_count; i++)
        omq_service_authorize(f->transport, directory->nodes[i].address, f->address.client_key);
    f->directory = directory;
    f->failures = 0;
    f->changed(f->ctx, directory);
    omq_document_free(old);
}

static enum omq_err read_document(struct omq_directory_client *f, struct omq_directory **out,
                                  const struct omq_fetch_result *result, struct omq_diag *diag) {
    static const char *const tell = "tell the network's operator";
    if (result->problem)
        return OMQ_FAIL(diag, OMQ_ERR_IO,
                        result->problem->hint[0] ? result->problem->hint
                                                 : "check that the network is running",
                        "cannot fetch the directory: %s", result->problem->cause);
    if (result->status != 200)
        return OMQ_FAIL(diag, OMQ_ERR_IO, tell, "the directory answered with HTTP status %d",
                        result->status);
    enum omq_err err = omq_document_parse(out, result->body, f->address.key);
    if (err == OMQ_ERR_VERSION)
        return OMQ_FAIL(diag, err, "upgrade this program", "the directory has a newer format");
    if (err != OMQ_OK)
        return OMQ_FAIL(diag, err, "check the network's address with its operator",
                        "the directory is not one that this network's key signed");
    const struct omq_directory *held = f->directory, *got = *out;
    if (held && got->serial < held->serial)
        return OMQ_FAIL(diag, OMQ_ERR_REPLAY, tell, "the directory served an older document");
    if (held && got->serial == held->serial && memcmp(got->hash, held->hash, OMQ_HASH_LEN) != 0)
        return OMQ_FAIL(diag, OMQ_ERR_REPLAY, tell,
                        "the directory served two documents with one serial number");
    return OMQ_OK;
}

static void on_fetched(void *ctx, const struct omq_fetch_result *result) {
    struct omq_directory_client *f = ctx;
    struct omq_directory *directory = NULL;
    struct omq_diag problem = {0};
    enum omq_err err = read_document(f, &directory, result, &problem);
    if (err != OMQ_OK && !omq_transport_problem(f->transport) &&
        strcmp(problem.cause, f->problem.cause) != 0)
        omq_log_diag(OMQ_LOG_WARN, &problem);
    f->problem = problem;
    if (omq_clock_monotonic() - f->last_start > f->timeout / 2)
        f->timeout = omq_time_min(2 * f->timeout, LONGEST_TIMEOUT);
    else if (err == OMQ_OK)
        f->timeout = FIRST_TIMEOUT;
    if (err == OMQ_OK && (!f->directory || directory->serial > f->directory->serial)) {
        if (omq_file_write(f->cache, result->body, &problem) != OMQ_OK)
            omq_log_diag(OMQ_LOG_WARN, &problem);
        adopt(f, directory);
    } else {
        omq_document_free(directory);
    }
    f->fetching = false;
    schedule(f);
}

/* A cache that is missing, damaged or another network's is simply not used. */
static void load_cache(struct omq_directory_client *f) {
    struct omq_buf bytes = {0};
    struct omq_directory *directory = NULL;
    if (omq_file_read(f->cache, OMQ_DOCUMENT_MAX_SIZE, &bytes, NULL) == OMQ_OK &&
        omq_document_parse(&directory, omq_buf_view(&bytes), f->address.key) == OMQ_OK)
        adopt(f, directory);
    omq_buf_free(&bytes);
}

static void fetch(struct omq_directory_client *f) {
    struct omq_fetch_request request = {
        .url = f->url,
        .max_response = OMQ_DOCUMENT_MAX_SIZE,
        .timeout = f->timeout,
    };
    f->fetching = true;
    omq_timer_after(f->timer, OMQ_NEVER);
    if (!f->started)
        load_cache(f);
    f->started = true;
    f->refreshes += f->wanted;
    f->wanted = false;
    f->last_start = omq_clock_monotonic();
    omq_fetch(f->fetcher, &request, on_fetched, f);
}

static void on_timer(void *ctx) {
    struct omq_directory_client *f = ctx;
    omq_time left = omq_time_since(f->due, omq_clock_elapsed());
    if (left > 0)
        fetch_after(f, left);
    else
        fetch(f);
}

static void on_recheck(void *ctx) {
    struct omq_directory_client *f = ctx;
    f->suspected = false;
    if (!f->fetching)
        fetch(f);
}

static void on_transport(void *ctx, bool up) {
    struct omq_directory_client *f = ctx;
    if (up && f->problem.cause[0]) {
        f->failures = 0;
        omq_directory_client_refresh(f);
    }
}

struct omq_directory_client *
omq_directory_client_new(struct omq_transport *t,
                         const struct omq_directory_client_config *config) {
    struct omq_directory_client *f = omq_alloc(1, sizeof *f);
    *f = (struct omq_directory_client){
        .transport = t,
        .address = *config->address,
        .url = omq_format("http://%s" OMQ_DOCUMENT_PATH, config->address->directory),
        .cache = omq_strdup(config->cache),
        .changed = config->changed,
        .ctx = config->ctx,
        .fetcher = omq_fetcher_new(t),
        .watch = omq_transport_watch(t, on_transport, f),
        .timer = omq_timer_new(omq_transport_base(t), on_timer, f),
        .recheck = omq_timer_new(omq_transport_base(t), on_recheck, f),
        .timeout = FIRST_TIMEOUT,
        .problem = {"the directory is still being fetched", "wait a moment"},
    };
    if (f->address.is_private)
        omq_service_authorize(t, f->address.directory, f->address.client_key);
    omq_timer_after(f->timer, 0);
    return f;
}

void omq_directory_client_free(struct omq_directory_client *f) {
    if (!f)
        return;
    omq_fetcher_free(f->fetcher);
    omq_watch_free(f->watch);
    omq_timer_free(f->timer);
    omq_timer_free(f->recheck);
    omq_document_free(f->directory);
    free(f->url);
    free(f->cache);
    omq_wipe_free(f, sizeof *f);
}

const struct omq_directory *omq_directory_client_directory(const struct omq_directory_client *f) {
    return f->directory;
}

bool omq_directory_client_is_usable(const struct omq_directory_client *f) {
    return f->directory && omq_directory_client_can_use(f->directory, omq_clock_utc());
}

const struct omq_diag *omq_directory_client_problem(const struct omq_directory_client *f) {
    return f->problem.cause[0] ? &f->problem : NULL;
}

void omq_directory_client_refresh(struct omq_directory_client *f) {
    f->wanted = true;
    if (!f->started || f->fetching)
        return;
    omq_time gap = f->refreshes < QUICK_REFRESHES ? FIRST_RETRY : REFRESH_GAP;
    fetch_after(f, omq_time_since(f->last_start + gap, omq_clock_monotonic()));
}

void omq_directory_client_suspect(struct omq_directory_client *f, omq_time within) {
    if (!f->suspected)
        omq_timer_after(f->recheck, omq_backoff(0, within, within));
    f->suspected = true;
}

void omq_directory_client_trust(struct omq_directory_client *f) {
    if (f->suspected)
        omq_timer_after(f->recheck, OMQ_NEVER);
    f->suspected = false;
}
