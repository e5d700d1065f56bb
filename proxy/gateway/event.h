/* event.h - an event as a line of JSON, as `sub --json` prints it and the page reads it. */
#ifndef OMQ_PROXY_GATEWAY_EVENT_H
#define OMQ_PROXY_GATEWAY_EVENT_H

#include "space/message.h"

/* Appends {topic, payload, retained}, and where they apply `encoding` ("base64", for a payload that
 * is not text), `content_type`, `response_topic` and `properties` (a list of [name, value]). */
void omq_event_put_json(struct omq_buf *out, const struct omq_message *message, bool retained);

#endif
