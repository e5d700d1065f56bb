/* lookups.h - answers a source's lookups: retained values from those held, and history from pages.
 * A lookup is answered once the cursor has reached its `floor`, and not while it is `timed`. */
#pragma once

#include "mixnet/client/pages/sources.h"

struct omq_page_lookups {
    struct omq_subscriber *subscriber;
    struct omq_sources *sources;
    const struct omq_buf *followed; /* struct omq_feed_name: where an app's last event may be */
    uint64_t found_ref, found_at;   /* the last such event that was found */
};

/* Each takes one step with the source's first lookup of that kind. False if there is none to take.
 */
bool omq_page_lookups_retained(struct omq_page_lookups *l, struct omq_source *source);
bool omq_page_lookups_history(struct omq_page_lookups *l, struct omq_source *source, omq_time now);
bool omq_page_lookups_choose(struct omq_source *source, struct omq_page_choice *choice);

void omq_page_lookups_add(struct omq_interest *lookup);
void omq_page_lookups_remove(struct omq_interest *lookup);
