/* The commands that save the gateway's keys to one file, and put them back. */
#include "crypto/backup.h"

#include <errno.h>
#include <glob.h>

#include "base/reader.h"
#include "proxy/commands/commands.h"

#define PROGRAM "onionmq"

static void add_name(struct omq_config_list *names, const char *name) {
    names->items = omq_realloc(names->items, names->len + 1, sizeof name);
    names->items[names->len++] = (char *)name;
}

static int is_fatal(const char *path, int error) {
    (void)path;
    return error != ENOENT && error != ENOTDIR;
}

/* Every file of every space but its queues: old ones would send their events again. */
static enum omq_err backup(struct omq_invocation *in, struct omq_diag *diag) {
    struct omq_config_list names = {0};
    struct omq_buf pattern = {0};
    struct omq_backup_file target = omq_backup_file_of(in->args);
    glob_t found = {0};
    for (const char *c = in->home.dir; *c; c++)
        omq_buf_printf(&pattern, "%s%c", strchr("*?[\\", *c) ? "\\" : "", *c);
    omq_buf_printf(&pattern, "/spaces/*/*");
    int listed = glob(omq_buf_text(&pattern), GLOB_MARK, is_fatal, &found);
    add_name(&names, "passwords");
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *file = strrchr(found.gl_pathv[i], '/') + 1, *space = file - 1;
        while (space[-1] != '/')
            space--;
        if (*file && !strstr(file, ".db"))
            add_name(&names, space - strlen("spaces/"));
    }
    enum omq_err err = OMQ_OK;
    if (listed != 0 && listed != GLOB_NOMATCH)
        err = OMQ_FAIL(diag, OMQ_ERR_IO, "run this as the gateway's user",
                       "cannot list the spaces in %s", in->home.dir);
    if (!err)
        err = omq_backup_save(target, PROGRAM, in->home.dir, &names, diag);
    if (!err && omq_backup_is_plain(target))
        omq_command_say("The backup holds the keys of every space, unencrypted: keep it safe.");
    free(names.items);
    globfree(&found);
    omq_buf_free(&pattern);
    return err;
}

OMQ_COMMAND(
    omq_command_backup, OMQ_ON_HOME, backup, "backup", "FILE", 1, 1,
    "save the keys and passwords to a new file, under a passphrase; - is standard output, in plain",
    omq_backup_options);

/* Whether a file of a backup is the one that makes a space joined, and that space is not yet. */
static bool joins_a_space(struct omq_alias *out, struct omq_bytes name,
                          const struct omq_aliases *joined) {
    char *path = omq_dup(name.data, name.len), *rest = path;
    const char *top = strsep(&rest, "/"), *alias = strsep(&rest, "/");
    bool joins = strcmp(top, "spaces") == 0 && rest && strcmp(rest, OMQ_SPACE_FILE) == 0 &&
                 omq_alias_read(out, alias, NULL) == OMQ_OK && !omq_aliases_hold(joined, alias);
    free(path);
    return joins;
}

/* Counts the spaces that a backup adds, and lists those with a ledger that may be out of date. */
static size_t survey(struct omq_aliases *owned, struct omq_bytes entries,
                     const struct omq_aliases *joined) {
    size_t added = 0;
    for (struct omq_reader r = omq_reader_of(entries); r.left > 0;) {
        struct omq_alias alias;
        struct omq_space *space = NULL;
        bool joins = joins_a_space(&alias, omq_reader_bytes8(&r), joined);
        struct omq_bytes stored = omq_reader_bytes32(&r);
        added += joins;
        if (joins && omq_space_parse(&space, stored, "", NULL) == OMQ_OK && space->is_owner &&
            space->guarded) {
            owned->items = omq_realloc(owned->items, owned->len + 1, sizeof alias);
            owned->items[owned->len++] = alias;
        }
        omq_space_free(space);
    }
    return added;
}

/* The marks go first, so that no such space is ever there without one. */
static enum omq_err prepare(const struct omq_home *home, struct omq_bytes entries,
                            struct omq_diag *diag) {
    struct omq_aliases joined, owned = {0};
    enum omq_err err = omq_spaces_list(home, &joined, diag);
    size_t added = survey(&owned, entries, &joined);
    if (!err && added > 0 && joined.len + added > OMQ_MAX_SPACES)
        err = OMQ_FAIL(diag, OMQ_ERR_LIMIT,
                       "restore into another --dir, or first run: onionmq space remove NAME",
                       "the backup would make %zu spaces, past the limit of %d, so nothing was "
                       "restored",
                       joined.len + added, OMQ_MAX_SPACES);
    for (size_t i = 0; i < owned.len && !err; i++)
        err = omq_spaces_mark_restored(home, owned.items[i].text, true, diag);
    free(joined.items);
    free(owned.items);
    return err;
}

static enum omq_err restore(struct omq_invocation *in, struct omq_diag *diag) {
    struct omq_buf storage = {0};
    struct omq_bytes entries;
    enum omq_err err =
        omq_backup_load(&entries, &storage, omq_backup_file_of(in->args), PROGRAM, diag);
    if (!err)
        err = omq_command_exclude_others(in, diag);
    if (!err)
        err = prepare(&in->home, entries, diag);
    if (!err)
        err = omq_backup_restore(entries, in->home.dir, diag);
    omq_buf_free(&storage);
    return err ? err : omq_command_apply(in, diag);
}

OMQ_COMMAND(omq_command_restore, OMQ_ON_HOME, restore, "restore", "FILE", 1, 1,
            "put a backup's files back; none is ever overwritten", omq_restore_options);
