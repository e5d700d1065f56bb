/* served.h - the file that holds the time through which a mix may have served rounds. With its
 * packet keys and without that time, a restarted mix could be made to open a packet twice. */
#pragma once

#include "base/err.h"
#include "base/mem.h"
#include "base/time.h"

#define OMQ_SERVED_FILE "served"

OMQ_MUST_USE enum omq_err omq_served_parse(omq_time *out, struct omq_bytes file);
/* OMQ_ERR_NOT_FOUND if there is no record. */
OMQ_MUST_USE enum omq_err omq_served_load(omq_time *out, const char *dir, struct omq_diag *diag);
OMQ_MUST_USE enum omq_err omq_served_save(omq_time time, const char *dir, struct omq_diag *diag);
