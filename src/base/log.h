/* log.h - one line per message on standard error.
 * Never pass a key, topic, payload, client name or peer address. */
#pragma once

#include "base/config.h"

enum omq_log_level { OMQ_LOG_DEBUG, OMQ_LOG_INFO, OMQ_LOG_WARN, OMQ_LOG_ERROR };

/* The keys of a [log] section, whose target is an enum omq_log_level. */
extern const struct omq_config_key omq_log_keys[];

/* Messages below `level` are dropped. The default is OMQ_LOG_INFO. */
void omq_log_set_level(enum omq_log_level level);
/* Control characters in the message are replaced, so that input cannot forge a line. */
void omq_log(enum omq_log_level level, const char *format, ...) OMQ_PRINTF(2, 3);
void omq_log_diag(enum omq_log_level level, const struct omq_diag *diag);
