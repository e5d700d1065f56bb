#include <strings.h>

#include "lab/commands/commands.h"
#include "lab/schemes/findings.h"
#include "lab/schemes/import.h"
#include "lab/sim/seeded.h"

struct settings {
    uint64_t subscriptions, events, matched, seed;
};

#define AT(field) offsetof(struct settings, field)
static const struct omq_config_key keys[] = {
    {"subscriptions", OMQ_CONFIG_COUNT, AT(subscriptions), "1000", "", 1, OMQ_WORKLOAD_MAX_FILTERS},
    {"events", OMQ_CONFIG_COUNT, AT(events), "1000", "", 2, OMQ_WORKLOAD_MAX_EVENTS},
    {"matched", OMQ_CONFIG_COUNT, AT(matched), "50", "", 1, OMQ_WORKLOAD_MAX_EVENTS},
    {"seed", OMQ_CONFIG_COUNT, AT(seed), "1", ""},
    {0},
};

static const struct omq_cli_option options[] = {
    {"subscriptions", 0, "N", "subscriptions to generate (default 1000)"},
    {"events", 0, "N", "events to seal and attack (default 1000)"},
    {"matched", 0, "N", "how many of them to match (default 50)"},
    {"data", 0, "FILE", "take the events from a CSV file, a column for each attribute"},
    {"filters", 0, "FILE", "with --data, take the subscriptions from a CSV file"},
    {"scheme", 0, "NAME", "run only this scheme; may repeat"},
    OMQ_LAB_OPTION_SEED,
    OMQ_LAB_OPTION_OUT,
    OMQ_LAB_OPTION_JSON,
    {0},
};

static enum omq_err choose_schemes(struct omq_findings *findings, const struct omq_cli_args *args,
                                   struct omq_diag *diag) {
    bool chosen[OMQ_SCHEME_COUNT] = {0};
    const char *name;
    for (size_t given = 0; (name = omq_cli_value_at(args, "scheme", given)); given++) {
        size_t i = 0;
        while (i < OMQ_SCHEME_COUNT && strcasecmp(omq_schemes[i]->name, name) != 0)
            i++;
        if (i == OMQ_SCHEME_COUNT)
            return OMQ_FAIL(diag, OMQ_ERR_USAGE,
                            "choose tokens, ore, aspe, sde, paillier or trusted",
                            "unknown scheme '%s'", name);
        chosen[i] = true;
    }
    for (size_t i = 0; i < OMQ_SCHEME_COUNT; i++)
        if (chosen[i] || !omq_cli_value(args, "scheme"))
            findings->schemes[findings->count++] = omq_schemes[i];
    return OMQ_OK;
}

static enum omq_err make_dataset(struct omq_dataset *data, const struct omq_cli_args *args,
                                 const struct settings *settings, struct omq_diag *diag) {
    const char *events_path = omq_cli_value(args, "data"),
               *filters_path = omq_cli_value(args, "filters");
    if (filters_path && (!events_path || omq_cli_value(args, "subscriptions")))
        return OMQ_FAIL(diag, OMQ_ERR_USAGE, "",
                        "--filters needs --data, and replaces --subscriptions");
    struct omq_seeded seeded;
    struct omq_rng rng = omq_seeded_rng(&seeded, settings->seed);
    struct omq_csv *events = NULL, *filters = NULL;
    enum omq_err err = events_path ? omq_csv_load(&events, events_path, diag) : OMQ_OK;
    if (err == OMQ_OK && filters_path)
        err = omq_csv_load(&filters, filters_path, diag);
    if (err == OMQ_OK && events)
        err = omq_dataset_import(
            data,
            &(struct omq_import){events, filters, events_path, filters_path, settings->events}, rng,
            diag);
    else if (err == OMQ_OK)
        omq_dataset_make_quotes(data, settings->events, rng);
    if (err == OMQ_OK && !filters)
        omq_dataset_make_filters(data, settings->subscriptions, rng);
    omq_csv_free(events);
    omq_csv_free(filters);
    return err;
}

static enum omq_err present(const struct omq_findings *findings, const struct omq_cli_args *args,
                            struct omq_diag *diag) {
    json_t *rows = omq_findings_rows(findings);
    enum omq_err err = omq_lab_output(args, rows, omq_findings_summary(rows),
                                      omq_findings_report(findings, rows), diag);
    for (size_t i = 0; err == OMQ_OK && i < findings->count; i++)
        if (findings->measures[i].false_negatives + findings->measures[i].missed_after_key_change >
            0)
            err = OMQ_FAIL(diag, OMQ_ERR_MALFORMED, "this is a bug: please report the command line",
                           "%s missed matches that the plaintext matcher found",
                           findings->schemes[i]->name);
    return err;
}

static enum omq_err run(const struct omq_cli_args *args, struct omq_diag *diag) {
    struct settings settings = {0};
    struct omq_dataset data = {0};
    struct omq_findings findings = {&data};
    enum omq_err err = omq_cli_read(args, keys, &settings, diag);
    if (err == OMQ_OK)
        err = choose_schemes(&findings, args, diag);
    if (err == OMQ_OK)
        err = make_dataset(&data, args, &settings, diag);
    findings.matched = OMQ_MIN(settings.matched, data.event_count);
    for (size_t i = 0; err == OMQ_OK && i < findings.count; i++) {
        struct omq_seeded seeded; /* its own, so that leaving a scheme out changes no other */
        findings.measures[i] = omq_measure(findings.schemes[i], &data, findings.matched,
                                           omq_seeded_rng(&seeded, ~settings.seed));
    }
    if (err == OMQ_OK)
        err = present(&findings, args, diag);
    omq_dataset_free(&data);
    return err;
}

const struct omq_cli_command omq_lab_schemes = {
    .name = "schemes",
    .summary = "compare encrypted-matching schemes by cost and by leakage",
    .options = options,
    .run = run,
};
