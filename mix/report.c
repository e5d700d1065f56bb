#include "mix/report.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"

void omq_report_count(json_t *object, const char *key, uint64_t value) {
    json_object_set_new(object, key, json_integer((json_int_t)value));
}

json_t *omq_report_hex(struct omq_bytes bytes) {
    struct omq_buf text = {0};
    omq_text_put_hex(&text, bytes);
    json_t *string = json_string(omq_buf_text(&text));
    omq_buf_free(&text);
    return string;
}

/* JSON holds only UTF-8, and a path in a message may be anything. */
static json_t *message(const char *text) {
    char *copy = omq_strdup(text);
    bool is_utf8 = omq_text_is_utf8(omq_bytes_of(text));
    for (char *c = copy; *c && !is_utf8; c++)
        if ((uint8_t)*c > '~')
            *c = '?';
    json_t *string = json_string(copy);
    free(copy);
    return string;
}

json_t *omq_report_problem(const struct omq_diag *problem) {
    if (!problem)
        return json_null();
    return json_pack("{so so}", "cause", message(problem->cause), "hint", message(problem->hint));
}

bool omq_report_read_problem(const json_t *problem, struct omq_diag *out) {
    const char *cause = json_string_value(json_object_get(problem, "cause"));
    const char *hint = json_string_value(json_object_get(problem, "hint"));
    if (!cause || !hint)
        return false;
    omq_diag_cause(out, "%s", cause);
    omq_diag_hint(out, "%s", hint);
    return true;
}

json_t *omq_report_directory(const struct omq_directory *directory, omq_time now) {
    if (!directory)
        return json_null();
    const struct omq_plan *plan = omq_directory_plan(directory, now);
    json_t *object = json_object();
    omq_report_count(object, "serial", directory->serial);
    json_object_set_new(object, "hash", omq_report_hex(OMQ_BYTES(directory->hash, OMQ_HASH_LEN)));
    omq_report_count(object, "epoch", omq_params_epoch_at(&plan->params, now));
    json_object_set_new(object, "pace", json_string(omq_pace_name(plan->params.pace)));
    omq_report_count(object, "nodes", directory->node_count);
    omq_report_count(object, "cascades", plan->cascade_count);
    return object;
}

static void print_field(int indent, const char *key, const json_t *value) {
    struct omq_diag problem;
    printf("%*s%s: ", indent, "", key);
    if (json_is_boolean(value))
        puts(json_is_true(value) ? "yes" : "no");
    else if (json_is_integer(value))
        printf("%" JSON_INTEGER_FORMAT "\n", json_integer_value(value));
    else if (omq_report_read_problem(value, &problem))
        printf("%s%s%s\n", problem.cause, *problem.hint ? "; " : "", problem.hint);
    else
        puts(json_string_value(value));
}

static bool is_field(const json_t *value) {
    return json_is_boolean(value) || json_is_integer(value) || json_is_string(value) ||
           omq_report_read_problem(value, NULL);
}

/* Fields, and objects of fields. */
static void print_object(json_t *object) {
    const char *key;
    const char *inner_key;
    json_t *value;
    json_t *inner;
    json_object_foreach(object, key, value) {
        if (is_field(value)) {
            print_field(0, key, value);
        } else if (json_is_object(value)) {
            printf("%s:\n", key);
            json_object_foreach(value, inner_key, inner) {
                if (is_field(inner))
                    print_field(2, inner_key, inner);
            }
        }
    }
}

void omq_report_print(json_t *object, bool as_json) {
    if (as_json) {
        json_dumpf(object, stdout, JSON_INDENT(2));
        putchar('\n');
        return;
    }
    const json_t *nodes = json_object_get(object, "nodes");
    json_object_del(object, "format");
    print_object(object);
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        putchar('\n');
        print_object(json_array_get(nodes, i));
    }
}
