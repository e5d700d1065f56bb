#include "mix/commands/commands.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "mix/admin.h"
#include "mix/report.h"

static char *default_dir(void) {
    const char *data = getenv("XDG_DATA_HOME");
    const char *home = getenv("HOME");
    if (geteuid() == 0)
        return omq_strdup("/var/lib/onionmqd");
    if (data && *data == '/')
        return omq_format("%s/onionmqd", data);
    return home && *home ? omq_format("%s/.local/share/onionmqd", home) : NULL;
}

enum omq_err omq_node_home_locate(struct omq_node_home *home, const struct omq_cli_args *args,
                                  struct omq_diag *diag) {
    const char *dir = omq_cli_value(args, "dir");
    size_t count = 0;
    while (omq_cli_value_at(args, "set", count))
        count++;
    *home = (struct omq_node_home){.dir = dir ? omq_strdup(dir) : default_dir(),
                                   .assignments = omq_alloc(count + 1, sizeof *home->assignments)};
    for (size_t i = 0; i < count; i++)
        home->assignments[i] = omq_cli_value_at(args, "set", i);
    if (!home->dir || !*home->dir)
        return OMQ_FAIL(diag, OMQ_ERR_USAGE, "name one with --dir", "there is no directory to use");
    return OMQ_OK;
}

enum omq_err omq_node_home_open(struct omq_node_home *home, const struct omq_cli_args *args,
                                struct omq_diag *diag) {
    enum omq_err err = omq_node_home_locate(home, args, diag);
    struct omq_config_source source = omq_node_home_source(home);
    if (err == OMQ_OK)
        err = omq_server_config_load(&home->config, &source, diag);
    if (err == OMQ_OK)
        err = omq_sites_open(&home->sites, home->dir, home->config, false, diag);
    return err == OMQ_OK ? omq_sites_check(&home->sites, home->config, diag) : err;
}

void omq_node_home_close(struct omq_node_home *home) {
    omq_sites_free(&home->sites);
    omq_server_config_free(home->config);
    free(home->assignments);
    free(home->dir);
}

struct omq_config_source omq_node_home_source(const struct omq_node_home *home) {
    return (struct omq_config_source){home->dir, home->assignments};
}

enum omq_err omq_node_home_reload(const struct omq_node_home *home, struct omq_diag *diag) {
    json_t *reply = NULL;
    enum omq_err err = omq_admin_ask(&reply, home->dir, OMQ_ADMIN_RELOAD, diag);
    if (err == OMQ_OK && omq_report_read_problem(json_object_get(reply, "problem"), diag))
        err = OMQ_ERR_CONFIG;
    json_decref(reply);
    return err;
}

void omq_node_home_print_card(const struct omq_node_home *home) {
    struct omq_buf line = {0};
    struct omq_card card = omq_site_card(home->sites.items, home->config);
    omq_card_write(&line, &card);
    puts(omq_buf_text(&line));
    omq_buf_free(&line);
}
