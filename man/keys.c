/* keys onionmq|onionmqd: prints every key of a program's config as scdoc, from its own tables. */
#include <ctype.h>
#include <stdio.h>

#include "base/text.h"
#include "mix/config.h"
#include "proxy/gateway/config.h"

static void print_escaped(const char *text) {
    for (; *text; text++)
        printf("%s%c", strchr("\\*_", *text) ? "\\" : "", *text);
}

/* As a sentence, though a choice that comes first stays as it is typed. */
static void print_help(const struct omq_config_key *key) {
    const char *text = key->help;
    bool is_choice = false;
    for (size_t i = 0; key->choices && key->choices[i]; i++)
        is_choice |= strncmp(text, key->choices[i], strlen(key->choices[i])) == 0;
    putchar(is_choice ? text[0] : toupper((unsigned char)text[0]));
    print_escaped(text + 1);
    if (text[strlen(text) - 1] != '.')
        putchar('.');
}

static void print_bound(const struct omq_config_key *key, const char *words, double bound) {
    if (bound <= 0)
        return;
    if (key->type == OMQ_CONFIG_DURATION)
        printf(" %s %s.", words, omq_text_duration((omq_time)bound).text);
    else if (key->type == OMQ_CONFIG_SIZE)
        printf(" %s %s.", words, omq_text_size((uint64_t)bound).text);
    else
        printf(" %s %.15g.", words, bound);
}

static void print_key(const struct omq_config_key *key) {
    static const char *const values[] = {
        [OMQ_CONFIG_TEXT] = "_TEXT_",     [OMQ_CONFIG_LIST] = "_TEXT_",
        [OMQ_CONFIG_BOOL] = "yes | no",   [OMQ_CONFIG_CHOICE] = "",
        [OMQ_CONFIG_COUNT] = "_COUNT_",   [OMQ_CONFIG_SIZE] = "_SIZE_",
        [OMQ_CONFIG_NUMBER] = "_NUMBER_", [OMQ_CONFIG_DURATION] = "_DURATION_",
    };
    printf("\n*");
    print_escaped(key->name);
    printf("* = %s", values[key->type]);
    for (size_t i = 0; key->choices && key->choices[i]; i++)
        printf("%s%s", i ? " | " : "", key->choices[i]);
    printf("\n\t");
    print_help(key);
    if (key->fallback) {
        printf(" Default: ");
        print_escaped(key->fallback);
        putchar('.');
    }
    print_bound(key, "At least", key->min);
    print_bound(key, "At most", key->max);
    putchar('\n');
}

static void print_sections(const struct omq_config_section *section) {
    for (; section->name; section++) {
        printf("\n## [%s%s]\n", section->name, section->open ? " NAME" : "");
        for (const struct omq_config_key *key = section->keys; key->name; key++)
            print_key(key);
    }
}

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], "onionmqd") == 0) {
        struct omq_server_config *config = omq_server_config_new();
        print_sections(config->sections);
        omq_server_config_free(config);
    } else {
        struct omq_gateway_config config = {0};
        print_sections(omq_gateway_config_sections(&config).rows);
    }
    return 0;
}
