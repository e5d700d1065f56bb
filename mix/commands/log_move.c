#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "mix/commands/commands.h"
#include "mix/daemon.h"
#include "mixnet/matcher/store/nats/nats.h"
#include "mixnet/matcher/store/sqlite.h"

static enum omq_err move(const struct omq_node_home *home, struct omq_diag *diag) {
    const struct omq_site *site = home->sites.items;
    uint64_t events;
    while (site < home->sites.items + home->sites.count && site->role != OMQ_SERVER_MATCHER)
        site++;
    if (site == home->sites.items + home->sites.count)
        return OMQ_FAIL(diag, OMQ_ERR_CONFIG, "give the matcher's --dir", "%s is not a matcher",
                        home->dir);
    if (!omq_server_config_shares_store(home->config))
        return OMQ_FAIL(diag, OMQ_ERR_CONFIG, "set store = nats and nats_url under [matcher] first",
                        "the config names no NATS cluster to move the log to");
    enum omq_err err = omq_nats_import(&home->config->matcher.store, site->dir, &events, diag);
    if (!err)
        printf("Moved %" PRIu64 " events to NATS. Start the matcher, and then delete %s/%s.\n",
               events, site->dir, OMQ_SQLITE_STORE_FILE);
    return err;
}

static enum omq_err run(const struct omq_cli_args *args, struct omq_diag *diag) {
    struct omq_node_home *home = omq_cli_context(args);
    int lock = -1;
    enum omq_err err = omq_node_home_open(home, diag);
    if (err != OMQ_OK)
        return err;
    err = omq_file_lock(omq_file_path(home->dir, OMQ_DAEMON_LOCK_FILE).text, &lock, diag);
    if (err == OMQ_ERR_EXISTS)
        return OMQ_FAIL(diag, err, "stop it first", "the matcher is running");
    if (!err) {
        err = move(home, diag);
        close(lock);
    }
    return err;
}

const struct omq_cli_command omq_server_log_move = {
    .name = "log move",
    .summary = "copy a stopped matcher's SQLite log to NATS, keeping cursors valid",
    .run = run,
};
