/* page.h - a page of a feed: its entries, its encryption and its signature.
 * docs/spec/reading.md has the layouts. */
#pragma once

#include "crypto/cipher.h"
#include "crypto/suite.h"
#include "event/query.h"

#define OMQ_PAGE_LEN ((size_t)1920)
#define OMQ_PAGE_ROOM (OMQ_PAGE_LEN - 1 - 17 - OMQ_AEAD_TAG_LEN - OMQ_SIGNATURE_LEN)
#define OMQ_PAGE_BLOCK ((size_t)256) /* pages; tags are derived, and hashed, a block at a time */
#define OMQ_ENTRY_HEAD ((size_t)17)

/* Whoever has it can find a feed's pages, and open them. */
struct omq_feed_key {
    uint8_t bytes[OMQ_KEY_LEN];
};

/* `query` is NULL for the whole feed, or else is the registered query that selects from it. */
struct omq_feed_key omq_feed_key_of(const uint8_t space[static OMQ_ID_LEN],
                                    struct omq_feed_name name, const struct omq_query *query);
struct omq_feed_key omq_feed_key_of_snapshots(const struct omq_feed_key *feed);
/* The tags that the pages of a block have if they are this feed's. */
void omq_feed_key_tags(uint16_t out[static OMQ_PAGE_BLOCK], const struct omq_suite *suite,
                       const struct omq_feed_key *key, uint64_t edition, uint64_t block);

enum omq_page_flag {
    OMQ_PAGE_MORE = 1,  /* more follows, so the bulletin's head says nothing of this feed */
    OMQ_PAGE_ENDED = 2, /* a registered query has expired, and its feed is no longer filled */
};

struct omq_page {
    uint64_t edition, number;
    uint8_t version; /* from 1 */
    uint8_t flags;
    /* The position and time of the last entry that begins in an earlier page, or 0. In a snapshot,
     * the number of its first page. */
    uint64_t before;
    uint32_t before_time;
    uint16_t resumes; /* so many bytes of `data` belong to that entry */
    struct omq_bytes data;
};

void omq_page_seal(uint8_t out[static OMQ_PAGE_LEN], const struct omq_suite *suite,
                   const struct omq_page *page, const struct omq_feed_key *key,
                   const uint8_t seed[static OMQ_SIGN_KEY_LEN]);
/* Anyone can tell a sealed page's version, and check its signature. */
static inline uint8_t omq_page_version(const uint8_t sealed[static OMQ_PAGE_LEN]) {
    return sealed[0];
}
bool omq_page_verify(const uint8_t sealed[static OMQ_PAGE_LEN], const struct omq_suite *suite,
                     uint64_t edition, uint64_t number,
                     const uint8_t signer[static OMQ_SIGN_KEY_LEN]);
/* Opens it in place. Set `edition` and `number` first. OMQ_ERR_AUTH, leaving it sealed, if it is
 * another feed's. */
OMQ_MUST_USE enum omq_err omq_page_open(struct omq_page *page, const struct omq_suite *suite,
                                        const struct omq_feed_key *key,
                                        uint8_t sealed[static OMQ_PAGE_LEN]);

enum omq_page_entry_kind {
    OMQ_ENTRY_EVENT = 1, /* if it is a retained write, its slot is now empty */
    OMQ_ENTRY_VALUE,     /* an event that now fills its slot */
    OMQ_ENTRY_ERASE,     /* `body` is a slot, which holds no value of this feed any more */
    OMQ_ENTRY_SNAPSHOT,  /* the values that follow are all that the feed had at `position` */
};

/* The data of a feed's pages, joined, is a row of these. */
struct omq_page_entry {
    enum omq_page_entry_kind kind;
    uint64_t position;
    uint32_t time; /* seconds, on the edition's clock */
    struct omq_bytes body;
};

/* Appends all of an entry but its body. */
void omq_page_entry_write_head(struct omq_buf *out, const struct omq_page_entry *entry);
/* Consumes one entry. OMQ_ERR_NOT_FOUND, consuming nothing, if it is not all there; if its head is,
 * `out` then has all but the body, and otherwise it is zeroed. */
OMQ_MUST_USE enum omq_err omq_page_entry_read(struct omq_reader *r, struct omq_page_entry *out);
