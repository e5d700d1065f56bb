/* ntfy.h - events as ntfy's JSON. Its fields, such as the title, are a message's user properties.
 */
#pragma once

#include "base/text.h"
#include "event/network.h"
#include "space/message.h"

#define OMQ_NTFY_ID_LEN 12
#define OMQ_NTFY_DEFAULT_PRIORITY 3

/* An event's id: "e" and the start of its message's id in base 62. The letter tells it from a time.
 */
struct omq_label omq_ntfy_id(const uint8_t ref[static OMQ_EVENT_REF_LEN]);
bool omq_ntfy_parse_id(const char *text, uint8_t ref[static OMQ_EVENT_REF_LEN]);

/* 1 to 5, from a digit or a name such as "high"; otherwise 0. */
unsigned omq_ntfy_priority(struct omq_bytes text);
/* The value of a message's user property, or empty bytes. */
struct omq_bytes omq_ntfy_field(const struct omq_message *message, const char *name);

/* Each appends one JSON object and a newline. */
void omq_ntfy_put_message(struct omq_buf *out, const struct omq_message *message, bool retained);
/* The answer to a publish, which leaves out what would take it past ntfy's 4096 bytes. */
void omq_ntfy_put_receipt(struct omq_buf *out, const struct omq_message *message);
/* An event of another kind, such as "keepalive". Its `text` may be empty. */
void omq_ntfy_put_notice(struct omq_buf *out, const char *kind, const char *topic,
                         struct omq_bytes text, omq_time now);
