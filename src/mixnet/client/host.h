/* host.h - what a mix client needs of the machine that it runs on. */
#ifndef OMQ_MIXNET_CLIENT_HOST_H
#define OMQ_MIXNET_CLIENT_HOST_H

#include "base/mem.h"
#include "base/time.h"

struct omq_mix_client_host {
    void *ctx;
    /* A clock that never steps, and that runs on while the machine sleeps. Its zero is arbitrary.
     * May be NULL if the time that the mix client is told is such a clock. */
    omq_time (*elapsed)(void *ctx);
    /* Makes a few hundred bytes durable before it returns: what the mix client knows of the log's
     * history. It is called when a matcher has restarted, and when the mix client is freed. */
    void (*save)(void *ctx, struct omq_bytes lineage);
    /* What was last saved, or nothing. It is read only while the mix client is made. */
    struct omq_bytes saved;
};

#endif
