#include "proxy/gateway/keys.h"

#include <unistd.h>

#include "access/grant.h"
#include "access/rekey/rekey.h"
#include "access/replica.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "crypto/random.h"
#include "net/timer.h"
#include "proxy/gateway/joined_space.h"

struct omq_keys {
    struct omq_joined_space *joined;
    struct omq_rekey *rekey;
    struct omq_timer *timer;
    bool unmarked;
};

static omq_time utc(void *ctx) {
    (void)ctx;
    return omq_clock_utc();
}

static omq_time elapsed(void *ctx) {
    (void)ctx;
    return omq_clock_monotonic();
}

static void wake_at(void *ctx, omq_time deadline) {
    omq_timer_after(((struct omq_keys *)ctx)->timer,
                    deadline == OMQ_NEVER ? OMQ_NEVER : omq_time_since(deadline, elapsed(ctx)));
}

static void on_timer(void *ctx) {
    omq_rekey_work(((struct omq_keys *)ctx)->rekey);
}

static void store(void *ctx, const struct omq_keyring *keyring) {
    const struct omq_joined_space *joined = ((struct omq_keys *)ctx)->joined;
    char *path = omq_home_space_path(joined->context->home, joined->alias.text, OMQ_KEYRING_FILE);
    struct omq_buf bytes = {0};
    struct omq_diag why;
    omq_keyring_write(&bytes, keyring, joined->space);
    /* A keyring that is behind catches up from the network at the next start. */
    if (omq_file_write(path, omq_buf_view(&bytes), &why) != OMQ_OK)
        omq_log_diag(OMQ_LOG_WARN, &why);
    omq_buf_free(&bytes);
    free(path);
}

static void requery(void *ctx, omq_time since) {
    omq_broker_requery(((struct omq_keys *)ctx)->joined->broker, since);
}

/* Under the commands' lock: were a revocation to pick the same number for its generation, the
 * revoked key would get that generation from us. A command may wait for us, so never block. */
static bool rotate(void *ctx) {
    struct omq_keys *keys = ctx;
    int fd;
    if (omq_home_exclude(keys->joined->context->home, false, &fd, NULL) != OMQ_OK)
        return false;
    bool done = omq_space_rotate(keys->joined->space, NULL) == OMQ_OK;
    if (done)
        store(keys, omq_rekey_keyring(keys->rekey));
    close(fd);
    return done;
}

/* The stored space may be newer than the one in use, if a command has just changed it. */
static enum omq_err merge(void *ctx, struct omq_bytes parts, struct omq_diag *diag) {
    const struct omq_joined_space *joined = ((struct omq_keys *)ctx)->joined;
    struct omq_space *stored = NULL;
    int fd;
    if (omq_home_exclude(joined->context->home, false, &fd, NULL) != OMQ_OK)
        return OMQ_ERR_FULL;
    enum omq_err err = omq_spaces_load(joined->context->home, joined->alias.text, &stored, diag);
    if (!err)
        err = omq_replica_merge(stored, parts, omq_clock_utc() / OMQ_SECOND, diag);
    if (!err)
        err = omq_spaces_save(joined->context->home, joined->alias.text, stored, diag);
    if (!err)
        omq_space_update(joined->space, stored);
    omq_space_free(stored);
    close(fd);
    return err;
}

/* A mark that could not be stored still holds for this run. */
static bool is_restored(void *ctx) {
    const struct omq_keys *keys = ctx;
    const struct omq_joined_space *joined = keys->joined;
    return keys->unmarked ||
           omq_spaces_have_file(joined->context->home, joined->alias.text, OMQ_RESTORED_FILE);
}

static void set_restored(void *ctx, bool restored) {
    struct omq_keys *keys = ctx;
    const struct omq_joined_space *joined = keys->joined;
    struct omq_diag why;
    enum omq_err err =
        omq_spaces_mark_restored(joined->context->home, joined->alias.text, restored, &why);
    keys->unmarked = err && restored;
    if (err)
        omq_log_diag(OMQ_LOG_WARN, &why);
}

enum omq_err omq_keys_open(struct omq_keys **out, struct omq_joined_space *joined,
                           struct omq_network_listener *listener, struct omq_diag *diag) {
    *out = NULL;
    if (!joined->space->control)
        return OMQ_OK;
    struct omq_rekey_config config = {
        .space = joined->space,
        .name = joined->alias.text,
        .host = {.utc = utc,
                 .elapsed = elapsed,
                 .wake_at = wake_at,
                 .log = omq_log,
                 .store = store,
                 .requery = requery,
                 .rotate = rotate,
                 .merge = merge,
                 .is_restored = is_restored,
                 .set_restored = set_restored},
        .outbox = omq_broker_outbox(joined->broker),
        .broker = *listener,
        .cursor = omq_broker_cursor(joined->broker),
        .resumes = omq_broker_status(joined->broker).subscriptions > 0,
        .rng = omq_rng_system(),
    };
    enum omq_err err = omq_spaces_load_keyring(joined->context->home, joined->alias.text,
                                               joined->space, &config.keyring, diag);
    if (err)
        return err;
    struct omq_keys *keys = config.host.ctx = omq_alloc(1, sizeof *keys);
    keys->joined = joined;
    keys->timer = omq_timer_new(joined->context->base, on_timer, keys);
    keys->rekey = omq_rekey_new(&config);
    *listener = omq_rekey_listener(keys->rekey);
    *out = keys;
    return OMQ_OK;
}

void omq_keys_start(struct omq_keys *keys, struct omq_network network) {
    if (keys)
        omq_rekey_start(keys->rekey, network);
}

void omq_keys_follow(struct omq_keys *keys, const struct omq_space *stored) {
    if (!keys)
        return;
    omq_space_update(keys->joined->space, stored);
    omq_rekey_refresh(keys->rekey);
}

bool omq_keys_are_in_doubt(const struct omq_keys *keys) {
    return keys && omq_rekey_is_in_doubt(keys->rekey);
}

bool omq_keys_problem(const struct omq_keys *keys, struct omq_diag *out) {
    return keys && omq_rekey_problem(keys->rekey, out);
}

void omq_keys_close(struct omq_keys *keys) {
    if (!keys)
        return;
    omq_rekey_free(keys->rekey);
    omq_timer_free(keys->timer);
    free(keys);
}
