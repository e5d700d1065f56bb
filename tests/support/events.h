/* events.h - unsealed stand-ins for events and queries, which is all that the cores look at.
 * A topic is a small number. */
#pragma once

#include "event/query.h"

/* Whoever reads this feed gets the events below that have its token or are unmarked. */
#define TEST_FEED ((struct omq_feed_name){.generation = 1, .token = 0xfeed0})

struct test_event {
    unsigned topic;
    uint32_t publisher, number; /* together they make the event's id */
    uint8_t flags;
    size_t size;   /* of the body, which is a pattern that depends on the id */
    uint64_t feed; /* the token of its feed, with the lowest bit cleared; 0 leaves it unmarked */
};

/* Appends the submission. */
void test_event_write(struct omq_buf *out, struct test_event event);
/* Fails the test unless these are the intact bytes of an event that was written above. */
struct test_event test_event_read(struct omq_bytes bytes);
/* Fills an empty buffer with the query for a topic. */
void test_query_write(struct omq_buf *out, unsigned topic);
