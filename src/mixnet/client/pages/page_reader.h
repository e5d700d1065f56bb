/* page_reader.h - under steady, reads a space from the pages that the link reads privately.
 * Unless it is to register queries, it sends nothing, and only chooses pages. */
#pragma once

#include "mixnet/client/config.h"
#include "mixnet/client/subscriber.h"

struct omq_page_reader;

/* Borrows all. `followed` holds the names that the broker last gave to `follow`. */
struct omq_page_reader *omq_page_reader_new(const struct omq_mix_client_config *config,
                                            struct omq_subscriber *subscriber,
                                            struct omq_page_store store,
                                            const struct omq_buf *followed);
void omq_page_reader_free(struct omq_page_reader *r); /* accepts NULL */

/* Call after the subscriber has gained an interest, and before it loses one. */
void omq_page_reader_add(struct omq_page_reader *r, struct omq_interest *interest);
void omq_page_reader_remove(struct omq_page_reader *r, struct omq_interest *interest);

/* A reply has given the subscriber's head. */
void omq_page_reader_note_head(struct omq_page_reader *r, bool counts_at_once, omq_time now);
/* Where a new subscription starts. This is a head of a few seconds ago, which the cursor has mostly
 * reached, so that retained values can be given at once. */
uint64_t omq_page_reader_head(const struct omq_page_reader *r);

/* These are as in struct omq_mix_link_user. The first is told whether the link's bulletin is from
 * the cursor's log, and whether a reply has come lately. */
void omq_page_reader_work(struct omq_page_reader *r, bool admitted, bool up_to_date, omq_time now);
bool omq_page_reader_choose(struct omq_page_reader *r, struct omq_page_choice *choice);
void omq_page_reader_take(struct omq_page_reader *r, uint64_t number, const uint8_t *page);
void omq_page_reader_status(const struct omq_page_reader *r, struct omq_mix_status *status);
