/* filters.h - replay filters in mapped files, one for each epoch, under DIR/replay.
 *
 * The kernel keeps their pages if the process crashes. If the machine itself stops, tags may be
 * lost, so the filters that were in use are closed: they refuse every packet of their epochs. */
#pragma once

#include "mixnet/mix/rollover.h"

/* False if there is no record of earlier tags. Opening then starts afresh. */
bool omq_filters_exist(const char *dir);
/* `boot` names this run of the machine. */
OMQ_MUST_USE enum omq_err omq_filters_open(struct omq_filters **out, const char *dir,
                                           const char *boot, struct omq_diag *diag);
/* Writes the filters out, and records a clean stop. Accepts NULL. */
void omq_filters_close(struct omq_filters *filters);
