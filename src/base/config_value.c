/* The values of config keys: from text, and back. */
#include "base/config.h"

#include <inttypes.h>
#include <strings.h>

#include "base/text.h"

static void put_number(struct omq_buf *out, enum omq_config_type type, uint64_t value) {
    if (type == OMQ_CONFIG_DURATION)
        omq_buf_printf(out, "%s", omq_text_duration(value).text);
    else if (type == OMQ_CONFIG_SIZE)
        omq_buf_printf(out, "%s", omq_text_size(value).text);
    else
        omq_buf_printf(out, "%" PRIu64, value);
}

static void put_bound(struct omq_buf *out, enum omq_config_type type, double bound) {
    if (type == OMQ_CONFIG_NUMBER)
        omq_buf_printf(out, "%g", bound);
    else
        put_number(out, type, (uint64_t)bound);
}

static enum omq_err refuse(const struct omq_config_key *key, const char *value,
                           struct omq_diag *diag) {
    static const char *const wanted[] = {
        [OMQ_CONFIG_BOOL] = "yes or no",
        [OMQ_CONFIG_CHOICE] = "one of",
        [OMQ_CONFIG_COUNT] = "a whole number",
        [OMQ_CONFIG_SIZE] = "a size, such as 4096 or 16MiB",
        [OMQ_CONFIG_DURATION] = "a duration, such as 50ms, 10s or 1h",
        [OMQ_CONFIG_NUMBER] = "a number",
    };
    struct omq_buf hint = {0};
    omq_buf_printf(&hint, "give %s", wanted[key->type]);
    for (size_t i = 0; key->choices && key->choices[i]; i++)
        omq_buf_printf(&hint, "%s %s", i ? "," : ":", key->choices[i]);
    if (key->min != 0 || key->max != 0) {
        omq_buf_printf(&hint, key->max != 0 ? ", from " : ", at least ");
        put_bound(&hint, key->type, key->min);
    }
    if (key->max != 0) {
        omq_buf_printf(&hint, " to ");
        put_bound(&hint, key->type, key->max);
    }
    omq_diag_cause(diag, "%s cannot be \"%.80s\"", key->name, value);
    omq_diag_hint(diag, "%s", omq_buf_text(&hint));
    omq_buf_free(&hint);
    return OMQ_ERR_CONFIG;
}

static bool in_range(const struct omq_config_key *key, double value) {
    return value >= key->min && (key->max == 0 || value <= key->max);
}

static bool set_choice(const struct omq_config_key *key, unsigned *field, const char *value) {
    for (unsigned i = 0; key->choices[i]; i++) {
        if (strcasecmp(value, key->choices[i]) == 0) {
            *field = i;
            return true;
        }
    }
    return false;
}

static bool takes_auto(const struct omq_config_key *key) {
    return key->fallback && strcmp(key->fallback, "auto") == 0;
}

static bool set_whole(const struct omq_config_key *key, uint64_t *field, const char *value) {
    uint64_t number;
    if (takes_auto(key) && strcasecmp(value, "auto") == 0) {
        *field = OMQ_CONFIG_AUTO;
        return true;
    }
    bool parsed = key->type == OMQ_CONFIG_DURATION ? omq_text_to_duration(value, &number)
                  : key->type == OMQ_CONFIG_SIZE   ? omq_text_to_size(value, &number)
                                                   : omq_text_to_u64(value, &number);
    if (!parsed || !in_range(key, (double)number))
        return false;
    *field = number;
    return true;
}

static bool set_double(const struct omq_config_key *key, double *field, const char *value) {
    double number;
    if (!omq_text_to_double(value, &number) || !in_range(key, number))
        return false;
    *field = number;
    return true;
}

/* Text may be a password. */
static void replace_text(char **field, const char *value) {
    char *old = *field;
    *field = *value ? omq_strdup(value) : NULL;
    if (old)
        omq_wipe_free(old, strlen(old));
}

static void add_item(struct omq_config_list *list, const char *value) {
    if (!*value)
        return;
    list->items = omq_realloc(list->items, list->len + 1, sizeof *list->items);
    list->items[list->len++] = omq_strdup(value);
}

enum omq_err omq_config_set(const struct omq_config_key *key, void *target, const char *value,
                            struct omq_diag *diag) {
    void *field = (char *)target + key->offset;
    bool valid = true;
    switch (key->type) {
    case OMQ_CONFIG_TEXT:
        replace_text(field, value);
        break;
    case OMQ_CONFIG_LIST:
        add_item(field, value);
        break;
    case OMQ_CONFIG_BOOL:
        valid = omq_text_to_bool(value, field);
        break;
    case OMQ_CONFIG_CHOICE:
        valid = set_choice(key, field, value);
        break;
    case OMQ_CONFIG_NUMBER:
        valid = set_double(key, field, value);
        break;
    default:
        valid = set_whole(key, field, value);
    }
    return valid ? OMQ_OK : refuse(key, value, diag);
}

void omq_config_get(const struct omq_config_key *key, const void *target, size_t index,
                    struct omq_buf *out) {
    const void *field = (const char *)target + key->offset;
    const struct omq_config_list *list = field;
    switch (key->type) {
    case OMQ_CONFIG_TEXT:
        omq_buf_printf(out, "%s", *(char *const *)field ? *(char *const *)field : "");
        break;
    case OMQ_CONFIG_LIST:
        omq_buf_printf(out, "%s", index < list->len ? list->items[index] : "");
        break;
    case OMQ_CONFIG_BOOL:
        omq_buf_printf(out, "%s", *(const bool *)field ? "yes" : "no");
        break;
    case OMQ_CONFIG_CHOICE:
        omq_buf_printf(out, "%s", key->choices[*(const unsigned *)field]);
        break;
    case OMQ_CONFIG_NUMBER:
        omq_buf_printf(out, "%.15g", *(const double *)field);
        break;
    default:
        if (takes_auto(key) && *(const uint64_t *)field == OMQ_CONFIG_AUTO)
            omq_buf_printf(out, "auto");
        else
            put_number(out, key->type, *(const uint64_t *)field);
    }
}

void omq_config_defaults(const struct omq_config_key *keys, void *target) {
    for (; keys->name; keys++) {
        enum omq_err err = keys->fallback ? omq_config_set(keys, target, keys->fallback, NULL) : 0;
        OMQ_ASSERT(err == OMQ_OK);
    }
}

void omq_config_free(const struct omq_config_key *keys, void *target) {
    for (; keys->name; keys++) {
        void *field = (char *)target + keys->offset;
        struct omq_config_list *list = field;
        if (keys->type == OMQ_CONFIG_TEXT)
            replace_text(field, "");
        if (keys->type != OMQ_CONFIG_LIST)
            continue;
        for (size_t i = 0; i < list->len; i++)
            replace_text(&list->items[i], "");
        free(list->items);
        *list = (struct omq_config_list){0};
    }
}
