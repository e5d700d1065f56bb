/* paging.h - a steady matcher by itself, with stores that can crash, and one follower that checks
 * every bulletin and keeps every page. */
#pragma once

#include "base/deque.h"
#include "lab/sim/seeded.h"
#include "mixnet/matcher/matcher.h"
#include "mixnet/pages/copy.h"

struct test_record {
    struct omq_stored_record stored;
    struct omq_event event;
    uint8_t slot[OMQ_ID_LEN]; /* if it is a retained value */
    uint8_t bytes[];
};

/* The test sets `config`, and reads the second group of fields. */
struct test_paging {
    struct omq_matcher_config config;

    struct omq_matcher *matcher;
    omq_time now;
    uint64_t log, trimmed;
    struct omq_deque records; /* all that were ever logged; the first has position 1 */
    struct omq_deque values;  /* as the matcher has told the store */
    struct omq_page_copy *copy;
    struct omq_bulletin bulletin;
    omq_time bulletin_at;
    uint64_t bulletins, editions, changes; /* the last is of the latest bulletin */
    uint64_t writes;                       /* to the page store */
    struct omq_reply reply;                /* the last, without its data */
    bool disk_stalled;                     /* the test's: no write to the page store is durable */
    struct omq_page_store disk;

    struct omq_seeded seeded;
    struct omq_page_store cache, follower;
    struct omq_deque appended, unwritten;
    struct omq_buf update, hashes;
    uint64_t requests, stream, wants;
    bool first_of_run;
};

/* With the default parameters and limits, and no matcher yet. */
void test_paging_init(struct test_paging *t, uint64_t seed);
void test_paging_free(struct test_paging *t);
/* Kills the matcher, if there is one, and starts another. */
void test_paging_start(struct test_paging *t);

/* Logs an event, as another matcher would. Returns its position. */
uint64_t test_paging_log(struct test_paging *t, uint8_t space, struct omq_bytes event);
/* Offers a batch of one request from an exit. */
enum omq_err test_paging_offer(struct test_paging *t, uint8_t exit, struct omq_request request);
void test_paging_wait(struct test_paging *t, omq_time time);
/* Each has a batch of one no-op. */
void test_paging_rounds(struct test_paging *t, size_t count);
/* Runs rounds until two in a row change no page. */
void test_paging_settle(struct test_paging *t);

struct test_entry {
    struct omq_page_entry entry;
    uint8_t bytes[];
};

/* What a reader finds of a feed. Both deques have whole entries. */
struct test_feed {
    struct omq_deque entries;
    struct omq_deque snapshot; /* the latest that is whole */
    size_t pages, snapshots;
    uint8_t flags; /* of its last page */
};

struct test_feed test_paging_read(struct test_paging *t, struct omq_feed_key key);
void test_feed_free(struct test_feed *feed);
