/* search.h - finds an event's position by the start of its id. It goes back through feeds in
 * growing steps, since an app mostly resumes after a recent event. */
#pragma once

#include "mixnet/client/pages/scan.h"

/* A zeroed struct has yet to start. */
struct omq_search {
    struct omq_scan scan;
    size_t list;      /* which it is in */
    uint64_t from;    /* the first page of this step */
    uint64_t through; /* where the step ends */
    size_t pages;
    bool done;
    uint64_t position; /* then the event's, or 0 if it is nowhere */
};

/* Looks at one more entry, no later than `through`. False if it has to wait for a page. */
bool omq_search_step(struct omq_search *s, uint64_t ref, struct omq_page_list *const *lists,
                     size_t count, uint64_t through);
void omq_search_clear(struct omq_search *s);
