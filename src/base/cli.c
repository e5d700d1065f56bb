#include "base/cli.h"

#include <getopt.h>
#include <stdio.h>

#include "base/text.h"

#define MAX_OPTIONS 64
#define LONG_ONLY 256 /* getopt's code for the first option; letters are below it */

struct given {
    const char *option;
    const char *value;
};

struct omq_cli_args {
    const struct omq_cli_program *program;
    struct given *given;
    size_t given_count;
    char **operands;
    size_t operand_count;
};

static const struct omq_cli_option builtin[] = {
    {"help", 0, NULL, "show this help"},
    {"version", 0, NULL, "show the version"},
    {0},
};

/* The options in force: the command's, the program's and the built-in ones. */
struct options {
    const struct omq_cli_option *rows[MAX_OPTIONS];
    size_t count;
};

static struct options gather(const struct omq_cli_program *program,
                             const struct omq_cli_command *command) {
    const struct omq_cli_option *tables[] = {command ? command->options : NULL, program->options,
                                             builtin};
    struct options all = {0};
    for (size_t i = 0; i < OMQ_COUNT(tables); i++) {
        for (const struct omq_cli_option *row = tables[i]; row && row->name; row++) {
            OMQ_ASSERT(all.count < MAX_OPTIONS);
            all.rows[all.count++] = row;
        }
    }
    return all;
}

static enum omq_err unknown_option(const struct options *all, const char *word,
                                   struct omq_diag *diag) {
    struct omq_nearest nearest = {.word = word + strspn(word, "-")};
    for (size_t i = 0; i < all->count; i++)
        omq_nearest_offer(&nearest, all->rows[i]->name);
    omq_diag_cause(diag, "unknown option %.*s", (int)strcspn(word, "="), word);
    if (nearest.best && strlen(nearest.word) > 1)
        omq_diag_hint(diag, "did you mean --%s?", nearest.best);
    return OMQ_ERR_USAGE;
}

/* Reads options from argv[1] on. Before the command is known, it stops at the first operand. */
static enum omq_err parse(const struct options *all, bool whole, int argc, char **argv,
                          struct omq_cli_args *args, struct omq_diag *diag) {
    struct option longs[MAX_OPTIONS + 1] = {{0}};
    char letters[2 * MAX_OPTIONS + 3] = "+:";
    char *end = letters + 2;
    for (size_t i = 0; i < all->count; i++) {
        const struct omq_cli_option *row = all->rows[i];
        longs[i] = (struct option){row->name, row->value != NULL, NULL, LONG_ONLY + (int)i};
        if (row->letter)
            *end++ = row->letter;
        if (row->letter && row->value)
            *end++ = ':';
    }
    optind = 0;
    for (int code; (code = getopt_long(argc, argv, letters + whole, longs, NULL)) != -1;) {
        char letter[] = {'-', (char)optopt, '\0'};
        if (code == ':')
            return OMQ_FAIL(diag, OMQ_ERR_USAGE, "", "%s needs a value", argv[optind - 1]);
        if (code == '?' && optopt >= LONG_ONLY)
            return OMQ_FAIL(diag, OMQ_ERR_USAGE, "", "--%s takes no value",
                            longs[optopt - LONG_ONLY].name);
        if (code == '?' && optopt != 'h')
            return unknown_option(all, optopt ? letter : argv[optind - 1], diag);
        struct given given = {"help", optarg ? optarg : "yes"};
        for (size_t i = 0; i < all->count; i++)
            if (code == LONG_ONLY + (int)i || code == all->rows[i]->letter)
                given.option = all->rows[i]->name;
        args->given = omq_realloc(args->given, args->given_count + 1, sizeof given);
        args->given[args->given_count++] = given;
    }
    args->operands = argv + optind;
    args->operand_count = (size_t)(argc - optind);
    return OMQ_OK;
}

static bool in_group(const struct omq_cli_command *command, const char *word) {
    size_t len = strlen(word);
    return strncmp(command->name, word, len) == 0 && command->name[len] == ' ';
}

/* Prefers a command of two words, and says how many it used. */
static const struct omq_cli_command *find_command(const struct omq_cli_program *program,
                                                  const char *first, const char *second,
                                                  int *words) {
    const struct omq_cli_command *found = NULL;
    *words = 1;
    for (const struct omq_cli_command *const *c = program->commands; first && *c; c++) {
        if (second && in_group(*c, first) && strcmp((*c)->name + strlen(first) + 1, second) == 0) {
            *words = 2;
            return *c;
        }
        if (strcmp((*c)->name, first) == 0)
            found = *c;
    }
    return found;
}

/* The nearest first word of a command, and the nearest second that goes with it, if there is one.
 * NULL if nothing is near. Free the result. */
static char *guess_command(const struct omq_cli_program *program, const char *first,
                           const char *second) {
    struct omq_nearest head = {.word = first}, tail = {.word = second};
    char *guess = NULL;
    for (const struct omq_cli_command *const *c = program->commands; *c; c++) {
        char *word = omq_dup((*c)->name, strcspn((*c)->name, " "));
        omq_nearest_offer(&head, word);
        free(head.best == word ? guess : word);
        guess = (char *)head.best;
    }
    for (const struct omq_cli_command *const *c = program->commands; guess && second && *c; c++)
        if (in_group(*c, guess))
            omq_nearest_offer(&tail, strchr((*c)->name, ' ') + 1);
    if (!tail.best)
        return guess;
    char *both = omq_format("%s %s", guess, tail.best);
    free(guess);
    return both;
}

static enum omq_err unknown_command(const struct omq_cli_program *program, const char *first,
                                    const char *second, struct omq_diag *diag) {
    struct omq_buf group = {0};
    for (const struct omq_cli_command *const *c = program->commands; *c; c++)
        if (in_group(*c, first))
            omq_buf_printf(&group, "%s%s", group.len ? "," : "", strchr((*c)->name, ' '));
    if (group.len > 0)
        omq_diag_cause(diag, "\"%s\" must be followed by one of:%s", first, omq_buf_text(&group));
    else
        omq_diag_cause(diag, "unknown command \"%.80s\"", first);
    char *guess = group.len == 0 ? guess_command(program, first, second) : NULL;
    if (guess)
        omq_diag_hint(diag, "did you mean \"%s\"?", guess);
    free(guess);
    omq_buf_free(&group);
    return OMQ_ERR_USAGE;
}

static void print_row(FILE *out, char *left, const char *right) {
    enum { WIDTH = 28 };
    if (strlen(left) > WIDTH)
        fprintf(out, "  %s\n  %*s  %s\n", left, WIDTH, "", right);
    else
        fprintf(out, "  %-*s  %s\n", WIDTH, left, right);
    free(left);
}

static void print_help(FILE *out, const struct omq_cli_program *program,
                       const struct omq_cli_command *command) {
    struct options all = gather(program, command);
    const char *operands = command && command->operands ? command->operands : "";
    fprintf(out, "Usage: %s %s%s%s [OPTION]...\n\n%s\n", program->name,
            command ? command->name : "COMMAND", *operands ? " " : "", operands,
            command ? command->summary : program->summary);
    if (!command)
        fputs("\nCommands:\n", out);
    for (const struct omq_cli_command *const *c = program->commands; !command && *c; c++)
        print_row(out, omq_format("%s %s", (*c)->name, (*c)->operands ? (*c)->operands : ""),
                  (*c)->summary);
    fputs("\nOptions:\n", out);
    for (size_t i = 0; i < all.count; i++) {
        const struct omq_cli_option *row = all.rows[i];
        char letter[] = {'-', row->letter, ',', '\0'};
        print_row(out,
                  omq_format("%3s --%s %s", row->letter ? letter : "", row->name,
                             row->value ? row->value : ""),
                  row->help);
    }
}

static enum omq_err run(const struct omq_cli_command *command, const struct omq_cli_args *args,
                        struct omq_diag *diag) {
    if (args->operand_count < command->min_operands)
        return OMQ_FAIL(diag, OMQ_ERR_USAGE, "", "%s needs %s", command->name, command->operands);
    if (args->operand_count > command->max_operands)
        return OMQ_FAIL(diag, OMQ_ERR_USAGE, "", "too many arguments: %s takes %s", command->name,
                        command->operands ? command->operands : "none");
    const struct omq_cli_program *program = args->program;
    enum omq_err err = program->prepare ? program->prepare(program->ctx, args, diag) : OMQ_OK;
    return err ? err : command->run(args, diag);
}

static enum omq_err dispatch(const struct omq_cli_program *program, int argc, char **argv,
                             struct omq_cli_args *args, const struct omq_cli_command **command,
                             struct omq_diag *diag) {
    struct options all = gather(program, NULL);
    int words;
    enum omq_err err = parse(&all, false, argc, argv, args, diag);
    if (err)
        return err;
    const char *first = omq_cli_operand(args, 0), *second = omq_cli_operand(args, 1);
    *command = find_command(program, first, second, &words);
    if (first) {
        all = gather(program, *command);
        err = parse(&all, true, (int)args->operand_count - words + 1, args->operands + words - 1,
                    args, diag);
    }
    if (omq_cli_flag(args, "version")) {
        printf("%s %s\n", program->name, PACKAGE_VERSION);
        return OMQ_OK;
    }
    if (omq_cli_flag(args, "help") || (first && !*command && strcmp(first, "help") == 0)) {
        print_help(stdout, program, *command);
        return OMQ_OK;
    }
    if (!first) {
        print_help(stderr, program, NULL);
        return OMQ_FAIL(diag, OMQ_ERR_USAGE, "choose one from the list", "no command given");
    }
    if (!*command)
        return unknown_command(program, first, second, diag);
    return err ? err : run(*command, args, diag);
}

int omq_cli_main(const struct omq_cli_program *program, int argc, char **argv) {
    const struct omq_cli_command *command = NULL;
    struct omq_cli_args args = {.program = program};
    struct omq_diag diag = {{0}, {0}};
    enum omq_err err = dispatch(program, argc, argv, &args, &command, &diag);
    free(args.given);
    if (!err && (fflush(stdout) != 0 || ferror(stdout)))
        err = OMQ_FAIL(&diag, OMQ_ERR_IO, "check the disk or pipe that it goes to",
                       "cannot write the output");
    if (!err)
        return 0;
    if (err == OMQ_ERR_USAGE && !diag.hint[0])
        omq_diag_hint(&diag, "see: %s %s%s--help", program->name, command ? command->name : "",
                      command ? " " : "");
    fprintf(stderr, "%s: %s\n", program->name, diag.cause[0] ? diag.cause : omq_err_name(err));
    if (diag.hint[0])
        fprintf(stderr, "  %s\n", diag.hint);
    return err == OMQ_ERR_USAGE ? 2 : 1;
}

void *omq_cli_context(const struct omq_cli_args *args) {
    return args->program->ctx;
}

const char *omq_cli_operand(const struct omq_cli_args *args, size_t index) {
    return index < args->operand_count ? args->operands[index] : NULL;
}

const char *omq_cli_value_at(const struct omq_cli_args *args, const char *option, size_t index) {
    for (size_t i = 0; i < args->given_count; i++)
        if (strcmp(args->given[i].option, option) == 0 && index-- == 0)
            return args->given[i].value;
    return NULL;
}

const char *omq_cli_value(const struct omq_cli_args *args, const char *option) {
    for (size_t i = args->given_count; i > 0; i--)
        if (strcmp(args->given[i - 1].option, option) == 0)
            return args->given[i - 1].value;
    return NULL;
}

bool omq_cli_flag(const struct omq_cli_args *args, const char *option) {
    return omq_cli_value(args, option) != NULL;
}

enum omq_err omq_cli_read(const struct omq_cli_args *args, const struct omq_config_key *keys,
                          void *target, struct omq_diag *diag) {
    omq_config_defaults(keys, target);
    for (; keys->name; keys++) {
        const char *value;
        for (size_t i = 0; (value = omq_cli_value_at(args, keys->name, i)); i++)
            if (omq_config_set(keys, target, value, diag) != OMQ_OK)
                return OMQ_ERR_USAGE;
    }
    return OMQ_OK;
}
