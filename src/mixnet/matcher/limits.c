#include "mixnet/matcher/matcher.h"

#define FIELD(name) offsetof(struct omq_matcher_limits, name)

const struct omq_config_key omq_matcher_limit_keys[] = {
    {"log_size", OMQ_CONFIG_SIZE, FIELD(log_size), "512MiB", "The size of the log in the store.",
     4096},
    {"log_memory", OMQ_CONFIG_SIZE, FIELD(log_memory), "64MiB",
     "Memory for the log's events; the rest are read from the store."},
    {"min_age", OMQ_CONFIG_DURATION, FIELD(min_age), "1h",
     "Younger events are never trimmed; a log full of them refuses publishes."},
    {"max_age", OMQ_CONFIG_DURATION, FIELD(max_age), "7d", "Older events are trimmed.", OMQ_SECOND},
    {"retained_size", OMQ_CONFIG_SIZE, FIELD(retained_size), "256MiB",
     "The size of all retained values."},
    {"soft_size", OMQ_CONFIG_SIZE, FIELD(soft_size), "1GiB",
     "Memory for mailboxes, half-received events and waiting replies.", OMQ_MIB},
    {"space_log", OMQ_CONFIG_SIZE, FIELD(space_log), "128MiB",
     "One space's share of the events younger than min_age.", 4096},
    {"space_retained", OMQ_CONFIG_SIZE, FIELD(space_retained), "64MiB",
     "One space's share of the retained values."},
    {"space_soft", OMQ_CONFIG_SIZE, FIELD(space_soft), "256MiB", "One space's share of soft_size.",
     OMQ_MIB},
    {"space_subscriptions", OMQ_CONFIG_COUNT, FIELD(space_subscriptions), "100000",
     "The subscriptions that one space may have.", 1},
    {"lease", OMQ_CONFIG_DURATION, FIELD(lease), "2m", "How long an unused mailbox is kept.",
     OMQ_SECOND},
    {0},
};
