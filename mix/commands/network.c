/* The commands with which a network's operator registers nodes, whether or not the directory runs.
 */
#include "mix/commands/commands.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "mix/directory/overview.h"
#include "mix/directory/published.h"
#include "mix/report.h"

#define MAX_LINE (4 * OMQ_KIB)
#define MIN_ID_PREFIX 4 /* bytes */
#define DEFAULT_OPERATOR "unnamed"

typedef enum omq_err edit_fn(struct omq_registry *registry, const struct omq_cli_args *args,
                             struct omq_diag *diag);

static enum omq_err open_directory(struct omq_node_home *home, struct omq_diag *diag) {
    enum omq_err err = omq_node_home_open(home, diag);
    if (err == OMQ_OK && home->sites.items[0].role != OMQ_SERVER_DIRECTORY)
        return OMQ_FAIL(diag, OMQ_ERR_CONFIG, "give --dir the directory that `network init` made",
                        "%s holds a %s, not a network's directory", home->dir,
                        omq_server_roles[home->config->node.role]);
    return err;
}

static enum omq_err edit_locked(const char *dir, const struct omq_cli_args *args, edit_fn *edit,
                                struct omq_diag *diag) {
    struct omq_registry registry = {0};
    int lock = -1;
    enum omq_err err =
        omq_file_lock(omq_file_path(dir, OMQ_REGISTRY_FILE ".lock").text, &lock, diag);
    if (err == OMQ_ERR_EXISTS)
        err = OMQ_FAIL(diag, err, "try again", "another command is changing the list of nodes");
    if (err == OMQ_OK)
        err = omq_registry_load(&registry, dir, diag);
    if (err == OMQ_OK)
        err = edit(&registry, args, diag);
    if (err == OMQ_OK)
        err = omq_registry_save(&registry, dir, diag);
    if (lock >= 0)
        close(lock);
    omq_registry_free(&registry);
    return err;
}

/* Returns once a running directory has applied the change. */
static enum omq_err change(const struct omq_cli_args *args, edit_fn *edit, struct omq_diag *diag) {
    struct omq_node_home *home = omq_cli_context(args);
    struct omq_diag why;
    enum omq_err err = open_directory(home, diag);
    if (err == OMQ_OK)
        err = edit_locked(home->sites.items[0].dir, args, edit, diag);
    enum omq_err applied = err == OMQ_OK ? omq_node_ask(home->dir, "reload", NULL, &why) : OMQ_OK;
    if (applied != OMQ_OK && applied != OMQ_ERR_NOT_FOUND)
        err = OMQ_FAIL(diag, applied, why.hint,
                       "the change is saved, but the running directory has not applied it: %s",
                       why.cause);
    return err;
}

/* From the operand, or from standard input if that is "-". */
static enum omq_err read_card(struct omq_card *card, const char *operand, struct omq_diag *diag) {
    if (strcmp(operand, "-") != 0)
        return omq_card_read(card, omq_bytes_of(operand), diag);
    struct omq_buf text = {0};
    enum omq_err err = omq_file_read(operand, MAX_LINE, &text, diag);
    if (err == OMQ_OK)
        err = omq_card_read(card, omq_buf_view(&text), diag);
    omq_buf_free(&text);
    return err;
}

static enum omq_err add_node(struct omq_registry *registry, const struct omq_cli_args *args,
                             struct omq_diag *diag) {
    struct omq_card card;
    uint8_t id[OMQ_ID_LEN];
    enum omq_err err = read_card(&card, omq_cli_operand(args, 0), diag);
    if (err != OMQ_OK)
        return err;
    omq_node_id(id, card.identity);
    const struct omq_registered_node *known = omq_registry_find(registry, id);
    const char *name = omq_cli_value(args, "operator");
    if (!name)
        name = known ? known->operator_name : DEFAULT_OPERATOR;
    return omq_registry_add(registry, &card, name, diag);
}

/* The operand is a node's line, or the start of its id. */
static enum omq_err read_id_prefix(struct omq_buf *prefix, const char *operand,
                                   struct omq_diag *diag) {
    struct omq_card card;
    if (strchr(operand, ':') || strcmp(operand, "-") == 0) {
        enum omq_err err = read_card(&card, operand, diag);
        if (err == OMQ_OK)
            omq_node_id(omq_buf_extend(prefix, OMQ_ID_LEN), card.identity);
        return err;
    }
    if (!omq_text_from_hex(prefix, omq_text_trim(omq_bytes_of(operand))) ||
        prefix->len < MIN_ID_PREFIX || prefix->len > OMQ_ID_LEN)
        return OMQ_FAIL(diag, OMQ_ERR_USAGE,
                        "give its line, or its id from `onionmqd network show`; the first eight "
                        "digits will do",
                        "that does not name a node");
    return OMQ_OK;
}

static enum omq_err remove_node(struct omq_registry *registry, const struct omq_cli_args *args,
                                struct omq_diag *diag) {
    struct omq_buf prefix = {0};
    struct omq_registered_node *found = NULL;
    size_t count = 0;
    enum omq_err err = read_id_prefix(&prefix, omq_cli_operand(args, 0), diag);
    for (size_t i = 0; i < registry->count && err == OMQ_OK; i++) {
        if (memcmp(registry->members[i].id, prefix.data, prefix.len) == 0) {
            found = &registry->members[i];
            count++;
        }
    }
    if (count == 1)
        omq_registry_remove(registry, found);
    else if (err == OMQ_OK)
        err = OMQ_FAIL(diag, OMQ_ERR_NOT_FOUND, "`onionmqd network show` lists the whole ids",
                       "%s registered node has that id", count ? "more than one" : "no");
    omq_buf_free(&prefix);
    return err;
}

static enum omq_err run_add(const struct omq_cli_args *args, struct omq_diag *diag) {
    return change(args, add_node, diag);
}

static enum omq_err run_remove(const struct omq_cli_args *args, struct omq_diag *diag) {
    return change(args, remove_node, diag);
}

static enum omq_err run_show(const struct omq_cli_args *args, struct omq_diag *diag) {
    struct omq_node_home *home = omq_cli_context(args);
    struct omq_registry registry = {0};
    struct omq_published *published = NULL;
    enum omq_err err = open_directory(home, diag);
    const char *dir = home->sites.items[0].dir;
    if (err == OMQ_OK)
        err = omq_registry_load(&registry, dir, diag);
    if (err == OMQ_OK)
        err = omq_published_load(&published, dir, home->config->address.key, diag);
    if (err == OMQ_OK) {
        json_t *overview = omq_overview(home->config->node.network, &registry,
                                        published ? published->directory : NULL, omq_clock_utc());
        if (omq_cli_flag(args, "json"))
            omq_report_print(overview, true);
        else
            omq_overview_print(overview);
        json_decref(overview);
    }
    omq_published_release(published);
    omq_registry_free(&registry);
    return err;
}

const struct omq_cli_command omq_server_network_add = {
    .name = "network add",
    .operands = "LINE",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "register a node by the line that its `init` printed",
    .options =
        (const struct omq_cli_option[]){
            {"operator", 0, "NAME", "who runs it; a cascade's mixes get different operators"},
            {NULL},
        },
    .run = run_add,
};

const struct omq_cli_command omq_server_network_remove = {
    .name = "network remove",
    .operands = "NODE",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "deregister a node, by its id or its line",
    .run = run_remove,
};

const struct omq_cli_command omq_server_network_show = {
    .name = "network show",
    .summary = "list the network's nodes, cascades and coming changes",
    .options = (const struct omq_cli_option[]){{"json", 0, NULL, "print JSON"}, {NULL}},
    .run = run_show,
};
