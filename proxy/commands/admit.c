/* A gateway's key for a space, and joining: by an invite, a grant or shares. */
#include <stdio.h>

#include "access/join.h"
#include "base/clock.h"
#include "base/file.h"
#include "crypto/random.h"
#include "proxy/commands/invite.h"
#include "proxy/commands/prompt.h"
#include "space/identity.h"

#define IDENTITY_VERSION 1

/* The stored form is a version byte and the identity. OMQ_ERR_NOT_FOUND if there is none yet. */
static enum omq_err load_identity(struct omq_buf *stored, struct omq_invocation *in,
                                  struct omq_diag *diag) {
    char *path = omq_home_space_path(&in->home, in->alias.text, OMQ_IDENTITY_FILE);
    enum omq_err err = omq_file_read_secret(path, OMQ_KIB, stored, diag);
    if (!err && (stored->len != 1 + OMQ_KEY_LEN || stored->data[0] != IDENTITY_VERSION))
        err = OMQ_FAIL(diag, OMQ_ERR_MALFORMED, "restore it from a backup, or upgrade onionmq",
                       "%s is damaged, or was made by a newer onionmq", path);
    free(path);
    return err;
}

static enum omq_err make_identity(struct omq_buf *stored, struct omq_invocation *in,
                                  struct omq_diag *diag) {
    omq_buf_u8(stored, IDENTITY_VERSION);
    omq_rng_fill(omq_rng_system(), omq_buf_extend(stored, OMQ_KEY_LEN), OMQ_KEY_LEN);
    return omq_spaces_write_file(&in->home, in->alias.text, OMQ_IDENTITY_FILE, omq_buf_view(stored),
                                 diag);
}

/* Sets *space to NULL if the alias is not joined. */
static enum omq_err load_if_joined(struct omq_space **space, struct omq_invocation *in,
                                   struct omq_diag *diag) {
    *space = NULL;
    enum omq_err err = omq_spaces_load(&in->home, in->alias.text, space, diag);
    return err == OMQ_ERR_NOT_FOUND ? OMQ_OK : err;
}

static enum omq_err id(struct omq_invocation *in, struct omq_diag *diag) {
    struct omq_space *space = NULL;
    struct omq_buf stored = {0};
    struct omq_buf line = {0};
    enum omq_err err = omq_command_exclude_others(in, diag);
    if (!err)
        err = load_if_joined(&space, in, diag);
    bool has_one = space && space->has_identity;
    if (!err && !has_one && (err = load_identity(&stored, in, diag)) == OMQ_ERR_NOT_FOUND)
        err = make_identity(&stored, in, diag);
    if (!err) {
        struct omq_principal member;
        omq_identity_principal(&member, has_one ? space->identity : stored.data + 1);
        omq_principal_put_line(&line, &member);
        puts(omq_buf_text(&line));
    }
    omq_space_free(space);
    omq_buf_free(&stored);
    omq_buf_free(&line);
    return err;
}

OMQ_COMMAND(omq_command_id, OMQ_ON_SPACE, id, "id", "NAME", 1, 1,
            "print this gateway's public key for a space, to be granted to");

/* A further grant for a space that is joined adds to it. */
static enum omq_err add_or_merge(struct omq_invocation *in, const struct omq_space *invited,
                                 struct omq_diag *diag) {
    struct omq_space *space = NULL;
    enum omq_err err = omq_command_exclude_others(in, diag);
    if (!err && invited->has_identity)
        err = load_if_joined(&space, in, diag);
    if (err || !space)
        return err ? err : omq_command_add_space(in, invited, diag);
    err = omq_join_merge(space, invited, omq_clock_utc() / OMQ_SECOND, diag);
    if (!err)
        err = omq_spaces_save(&in->home, in->alias.text, space, diag);
    if (!err)
        err = omq_command_apply(in, diag);
    if (!err)
        omq_command_say("Added the grant. See it with: onionmq grant %s --show", in->alias.text);
    omq_space_free(space);
    return err;
}

static enum omq_err join(struct omq_invocation *in, struct omq_diag *diag) {
    struct omq_space *space = NULL;
    struct omq_buf identity = {0};
    struct omq_buf text = {0};
    if (omq_cli_operand(in->args, 1))
        return OMQ_FAIL(diag, OMQ_ERR_USAGE, "run 'onionmq join NAME', and paste it or pipe it in",
                        "an invite is a secret, and other users can see a command's arguments");
    enum omq_err err = load_identity(&identity, in, diag);
    if (err == OMQ_ERR_NOT_FOUND)
        err = omq_command_check_vacant(in, diag);
    if (!err)
        err = omq_prompt_paste("Paste the invite, then an empty line:", OMQ_SPACE_MAX_INVITE, &text,
                               diag);
    if (!err)
        err = omq_join(&space, omq_buf_view(&text), identity.len ? identity.data + 1 : NULL,
                       omq_clock_utc() / OMQ_SECOND, diag);
    if (!err)
        err = add_or_merge(in, space, diag);
    omq_space_free(space);
    omq_buf_free(&identity);
    omq_buf_free(&text);
    return err;
}

OMQ_COMMAND(omq_command_join, OMQ_ON_SPACE, join, "join", "NAME", 1, 2,
            "join a space under this name, by an invite on standard input");
