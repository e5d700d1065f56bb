/* webhook_config.h - the [webhook NAME] sections. */
#pragma once

#include "base/config.h"
#include "base/time.h"

#define OMQ_WEBHOOK_MAX 256
#define OMQ_WEBHOOK_MAX_NAME 64

enum omq_webhook_format { OMQ_WEBHOOK_JSON, OMQ_WEBHOOK_RAW };

/* The sections form a list, which starts as NULL. */
struct omq_webhook_config {
    struct omq_webhook_config *next;
    char *name; /* in lower case */
    char *space, *topic, *where, *url;
    struct omq_config_list headers;
    enum omq_webhook_format format;
    omq_time timeout, max_wait;
};

/* The row for a table of sections is {"webhook", omq_webhook_keys, &list, omq_webhook_section}. */
extern const struct omq_config_key omq_webhook_keys[];
void *omq_webhook_section(void *list, const char *label, struct omq_diag *diag);

/* Call after reading the keys. Each `space` is for the caller to check. */
OMQ_MUST_USE enum omq_err omq_webhook_config_check(const struct omq_webhook_config *list,
                                                   struct omq_diag *diag);
void omq_webhook_config_free(struct omq_webhook_config *list);
