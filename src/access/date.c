#include "access/date.h"

#include <ctype.h>
#include <strings.h>
#include <time.h>

struct omq_label omq_date_text(uint64_t seconds, char separator) {
    struct omq_label label;
    struct tm parts;
    time_t when = (time_t)OMQ_MIN(seconds, OMQ_DATE_MAX);
    gmtime_r(&when, &parts);
    strftime(label.text, sizeof label.text, "%Y-%m-%d %H:%M:%S", &parts);
    label.text[strlen("YYYY-MM-DD")] = separator;
    return label;
}

bool omq_date_parse(struct omq_bytes text, uint64_t *seconds) {
    char copy[40] = {0};
    text = omq_text_trim(text);
    if (text.len == 0 || text.len >= sizeof copy)
        return false;
    memcpy(copy, text.data, text.len);
    struct tm parts = {.tm_hour = 23, .tm_min = 59, .tm_sec = 59};
    const char *rest = strptime(copy, "%Y-%m-%d", &parts);
    if (rest && *rest && strchr(" _Tt", *rest) && isdigit((unsigned char)rest[1])) {
        parts.tm_sec = 0;
        rest = strptime(rest + 1, "%H:%M", &parts);
        if (rest && *rest == ':')
            rest = strptime(rest + 1, "%S", &parts);
    }
    if (!rest)
        return false;
    rest += strspn(rest, " ");
    int day = parts.tm_mday;
    time_t when = timegm(&parts); /* which turns 30 February into March */
    if ((*rest && strcasecmp(rest, "Z") != 0 && strcasecmp(rest, "UTC") != 0) || when < 0 ||
        parts.tm_mday != day)
        return false;
    *seconds = (uint64_t)when;
    return true;
}
