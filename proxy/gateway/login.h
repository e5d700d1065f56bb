/* login.h - apps that named a space to SOCKS, and have yet to give a password to MQTT or HTTP.
 *
 * They are served here, by servers that belong to no space, until the password is known to be
 * right. The host name is not looked up before then, so no reply or limit shows whether it is
 * joined. */
#pragma once

#include "proxy/gateway/space_table.h"
#include "proxy/socks/server.h"

#define OMQ_LOGIN_MAX_PENDING 1024 /* of each protocol; the oldest makes way */
#define OMQ_LOGIN_MAX_CONNECT (256 * OMQ_KIB)
#define OMQ_LOGIN_TIMEOUT (30 * OMQ_SECOND)

struct omq_logins;

/* Borrows the table, to whose spaces it gives each app that has logged in. */
struct omq_logins *omq_logins_new(struct omq_space_table *spaces) OMQ_NONNULL;
/* Closes those that wait, and the WebSockets that began here. Accepts NULL. */
void omq_logins_free(struct omq_logins *logins);
/* Takes the connection. */
void omq_logins_adopt(struct omq_logins *logins, const struct omq_arrival *arrival);
