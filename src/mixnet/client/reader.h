/* reader.h - how a space's events come back from a mix network. A reader serves event/network.h,
 * and keeps the cursor. The one in mailbox/ reads from a mailbox at the matcher.
 *
 * The functions that take requests are as in struct omq_mix_link_user. */
#pragma once

#include "mixnet/link/link.h"
#include "mixnet/trace/observation.h"

struct omq_mix_reader_config {
    struct omq_mix_link *link;
    struct omq_rng rng;
    struct omq_network_listener listener;
    struct omq_cursor cursor;
    struct omq_observer observer; /* zeroed but in a traced test network */

    void *ctx;
    /* Makes a few hundred bytes durable before it returns: what the reader knows of the log's
     * history. It is called when a matcher has restarted, and when the reader is freed. */
    void (*save)(void *ctx, struct omq_bytes lineage);
    /* What was last saved, or nothing. It is read only while the reader is made. */
    struct omq_bytes saved;
};

struct omq_mix_reader;

struct omq_mix_reader *omq_mix_reader_new(const struct omq_mix_reader_config *config);
void omq_mix_reader_free(struct omq_mix_reader *r);
struct omq_network omq_mix_reader_network(struct omq_mix_reader *r);

/* A request in the publish slot, which changes what is read; and one in the fetch slot. */
bool omq_mix_reader_write_control(struct omq_mix_reader *r, struct omq_request *request,
                                  struct omq_pending_request *pending);
bool omq_mix_reader_write_fetch(struct omq_mix_reader *r, struct omq_request *request,
                                struct omq_pending_request *pending);
omq_time omq_mix_reader_fetch_at(const struct omq_mix_reader *r);
bool omq_mix_reader_is_behind(const struct omq_mix_reader *r);

/* Both take every reply of the space, since each says how far the log has got. The first changes
 * the log's id in `pending` to the one that the broker knows. */
void omq_mix_reader_receive(struct omq_mix_reader *r, struct omq_pending_request *pending,
                            const struct omq_reply *reply);
void omq_mix_reader_settle(struct omq_mix_reader *r, const struct omq_pending_request *pending,
                           omq_time now);
/* Whether a reply is from a log that has replaced the cursor's, or was put back from a copy. Then,
 * in place of settling it, give up all that is pending and call the second. */
bool omq_mix_reader_sees_new_log(const struct omq_mix_reader *r,
                                 const struct omq_pending_request *pending);
void omq_mix_reader_change_log(struct omq_mix_reader *r, const struct omq_pending_request *pending,
                               omq_time now);

void omq_mix_reader_restart(struct omq_mix_reader *r);
void omq_mix_reader_work(struct omq_mix_reader *r, omq_time now);
void omq_mix_reader_status(const struct omq_mix_reader *r, struct omq_mix_status *status);
