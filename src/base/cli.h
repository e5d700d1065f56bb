/* cli.h - command lines. One table drives parsing, help and dispatch for each program. */
#pragma once

#include "base/config.h"

/* A table of options ends with a row whose name is NULL. */
struct omq_cli_option {
    const char *name;  /* "dir" for --dir */
    char letter;       /* or 0 */
    const char *value; /* "DIR" in help; NULL for a flag */
    const char *help;
};

struct omq_cli_args;

struct omq_cli_command {
    const char *name;     /* one or two words: "status", "space new" */
    const char *operands; /* "NAME [FILE]" in help, or NULL */
    size_t min_operands, max_operands;
    const char *summary;
    const struct omq_cli_option *options; /* or NULL */
    /* OMQ_OK exits 0. Anything else prints the diag, and exits 2 for OMQ_ERR_USAGE or else 1. */
    enum omq_err (*run)(const struct omq_cli_args *args, struct omq_diag *diag);
};

struct omq_cli_program {
    const char *name;
    const char *summary;
    const struct omq_cli_option *options;          /* taken by every command, before or after it */
    const struct omq_cli_command *const *commands; /* ends with NULL */
    /* Optional: fills `ctx` from the program's options, just before a command runs. */
    enum omq_err (*prepare)(void *ctx, const struct omq_cli_args *args, struct omq_diag *diag);
    void *ctx;
};

/* Runs the command that argv names and returns the exit status. Adds --help and --version. */
int omq_cli_main(const struct omq_cli_program *program, int argc, char **argv);

/* The program's `ctx`. */
void *omq_cli_context(const struct omq_cli_args *args);
/* Each of these gives NULL if there is no such value. */
const char *omq_cli_operand(const struct omq_cli_args *args, size_t index);
/* The option's last value. */
const char *omq_cli_value(const struct omq_cli_args *args, const char *option);
/* One value of an option that may repeat. */
const char *omq_cli_value_at(const struct omq_cli_args *args, const char *option, size_t index);
bool omq_cli_flag(const struct omq_cli_args *args, const char *option);

/* Reads the options named in `keys` into a struct, with the types, bounds and defaults of a config
 * section. A bad value gives OMQ_ERR_USAGE. */
OMQ_MUST_USE enum omq_err omq_cli_read(const struct omq_cli_args *args,
                                       const struct omq_config_key *keys, void *target,
                                       struct omq_diag *diag);
