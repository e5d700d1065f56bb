/* page_file.h - a page store in a SQLite file.
 *
 * All that it holds can be fetched or made again, so a damaged file is logged and removed. If that
 * is found on opening it, the store is simply empty. If it is found later, or the backlog passes
 * its limit, the store has failed: it reads as empty, takes no writes, and keeps a backlog. Its
 * owner must then drop what it loaded and open the store again, or exit. */
#pragma once

#include "event/network.h"
#include "mixnet/pages/store.h"

#define OMQ_PAGE_FILE_MAX_BACKLOG (128 * OMQ_MIB)

struct event_base;

/* `durable`, which may be zeroed, is woken after each commit, and when the store fails. It must not
 * close the store. A file of a newer version gives OMQ_ERR_VERSION, and is left alone. */
OMQ_MUST_USE enum omq_err omq_page_file_open(struct omq_page_store *out, struct event_base *base,
                                             const char *path, struct omq_waker durable,
                                             struct omq_diag *diag);
/* Waits for the backlog to commit, or to fail once more. Accepts a zeroed store. */
void omq_page_file_close(struct omq_page_store store);

/* Why writes wait, or why the store has failed, for a status report; otherwise NULL. */
const struct omq_diag *omq_page_file_trouble(struct omq_page_store store);
bool omq_page_file_has_failed(struct omq_page_store store);
