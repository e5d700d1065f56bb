/* answer.h - serves one request for `sub --reply`. The request reaches the command only as data:
 * its payload on standard input, and its topic in the environment. */
#pragma once

#include "proxy/commands/client.h"

/* The user property by which `sub --reply` tells `request` that its command failed. */
#define OMQ_EXIT_STATUS_PROPERTY "exit-status"

/* Runs a shell command on a request, and publishes its output to the response topic. */
OMQ_MUST_USE enum omq_err omq_event_answer(struct omq_client *client, const char *command,
                                           const struct omq_message *request,
                                           struct omq_diag *diag);
