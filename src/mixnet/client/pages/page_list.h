/* page_list.h - the pages that have one key's tags, and which of them the cache holds.
 * A tag is short, so a page may turn out to be another feed's. It then leaves the list. */
#pragma once

#include "mixnet/client/pages/cache.h"
#include "mixnet/link/choice.h"

struct omq_listed_page {
    uint64_t number;
    bool sought; /* the cache has been searched for it */
    /* As the page says, if it is held. */
    uint8_t version, flags;
    uint16_t len;
    uint32_t before_time;
    uint64_t before;
};

/* Set the first three fields in a zeroed struct. */
struct omq_page_list {
    const struct omq_page_cache *cache;
    struct omq_feed_key key;
    bool registered; /* it is a registered query's, which the matcher may not be filling */

    struct omq_buf items;
    uint64_t edition, listed;      /* the tags before this page have been compared */
    uint64_t drops;                /* grows when a page of it may have been trimmed */
    uint32_t read_at;              /* when a page last brought news, on the edition's clock */
    uint16_t tags[OMQ_PAGE_BLOCK]; /* of the block that has `listed`, unless that starts it */
};

/* Brings it up to the cache's bulletin. */
void omq_page_list_refresh(struct omq_page_list *list);
/* Forgets every page. */
void omq_page_list_clear(struct omq_page_list *list);

size_t omq_page_list_len(const struct omq_page_list *list);
/* The index of the first page from a number on. */
size_t omq_page_list_find(const struct omq_page_list *list, uint64_t number);
/* NULL past the end. Both may shorten the list, and the result lasts until the next call. */
const struct omq_listed_page *omq_page_list_at(struct omq_page_list *list, size_t index);
const struct omq_listed_page *omq_page_list_last(struct omq_page_list *list);
/* Whether the page is held at the version that the catalogue lists. */
bool omq_page_list_is_current(const struct omq_page_list *list, const struct omq_listed_page *page);
/* Opens a page that is held. False if the cache has lost it, and it is to be read again. */
bool omq_page_list_load(struct omq_page_list *list, size_t index, struct omq_page *out,
                        uint8_t buffer[static OMQ_PAGE_LEN]);

/* Chooses the page at an index, if that is not current; or the first such from an index on. */
bool omq_page_list_offer(struct omq_page_list *list, size_t index, struct omq_page_choice *choice);
bool omq_page_list_choose(struct omq_page_list *list, size_t from, struct omq_page_choice *choice);
/* The same from the end, as far as the last page that is held. */
bool omq_page_list_choose_last(struct omq_page_list *list, struct omq_page_choice *choice);
/* Keeps a page that has been read, if it is news for this list. */
void omq_page_list_take(struct omq_page_list *list, uint64_t number, const uint8_t *sealed);
