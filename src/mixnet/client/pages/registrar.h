/* registrar.h - registers a space's queries with the matcher, and renews them.
 *
 * It goes by the gateway's own clock and never by what the matcher shows, or else a matcher could
 * make a reader speak. One goes at a time, after a random wait, so that none names another. */
#pragma once

#include "mixnet/client/config.h"
#include "mixnet/client/pages/sources.h"

/* Set `config` in a zeroed struct. */
struct omq_registrar {
    const struct omq_mix_client_config *config;
    struct omq_buf submission; /* until it is committed */
    struct omq_feed_key key;
    omq_time next_at;
};

void omq_registrar_work(struct omq_registrar *r, struct omq_sources *sources, omq_time now);
void omq_registrar_clear(struct omq_registrar *r);
