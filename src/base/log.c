#include "base/log.h"

#include <stdio.h>
#include <time.h>

static enum omq_log_level threshold = OMQ_LOG_INFO;

static const char *const level_names[] = {"debug", "info", "warn", "error", NULL};

const struct omq_config_key omq_log_keys[] = {
    {"level", OMQ_CONFIG_CHOICE, 0, "info", "The least serious messages to log.",
     .choices = level_names},
    {0},
};

void omq_log_set_level(enum omq_log_level level) {
    threshold = level;
}

void omq_log(enum omq_log_level level, const char *format, ...) {
    char text[1024], stamp[32];
    time_t now = time(NULL);
    struct tm utc;
    va_list args;
    if (level < threshold)
        return;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    for (char *c = text; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f)
            *c = '?';
    strftime(stamp, sizeof stamp, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &utc));
    fprintf(stderr, "%s %s: %s\n", stamp, level_names[level], text);
}

void omq_log_diag(enum omq_log_level level, const struct omq_diag *diag) {
    omq_log(level, "%s%s%s", diag->cause, diag->hint[0] ? "; " : "", diag->hint);
}
