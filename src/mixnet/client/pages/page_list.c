#include "mixnet/client/pages/page_list.h"

#define LOOKAHEAD (2 * OMQ_TABLE_ROWS)
#define LOOKBEHIND 32 /* enough to get past other feeds' pages in one pass over the stripes */

static struct omq_listed_page *item(const struct omq_page_list *list, size_t index) {
    return (struct omq_listed_page *)(void *)list->items.data + index;
}

size_t omq_page_list_len(const struct omq_page_list *list) {
    return list->items.len / sizeof(struct omq_listed_page);
}

size_t omq_page_list_find(const struct omq_page_list *list, uint64_t number) {
    size_t low = 0, high = omq_page_list_len(list);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (item(list, middle)->number < number)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void omq_page_list_clear(struct omq_page_list *list) {
    omq_buf_free(&list->items);
    list->edition = list->listed = 0;
    list->drops++;
}

void omq_page_list_refresh(struct omq_page_list *list) {
    const struct omq_page_cache *cache = list->cache;
    const struct omq_bulletin *b = &cache->bulletin;
    bool trimmed = list->items.len > 0 && item(list, 0)->number < b->first;
    size_t gone = trimmed ? omq_page_list_find(list, b->first) : 0;
    bool skips = list->listed < b->first || list->edition != b->edition;
    list->drops += gone > 0 || skips;
    if (gone > 0)
        omq_buf_drop(&list->items, gone * sizeof(struct omq_listed_page));
    list->edition = b->edition;
    for (list->listed = OMQ_MAX(list->listed, b->first); list->listed < b->count; list->listed++) {
        uint64_t number = list->listed;
        if (skips || number % OMQ_PAGE_BLOCK == 0)
            omq_feed_key_tags(list->tags, cache->suite, &list->key, b->edition,
                              number / OMQ_PAGE_BLOCK);
        skips = false;
        if (omq_catalogue_at(cache->catalogue, number).tag == list->tags[number % OMQ_PAGE_BLOCK])
            omq_buf_put(&list->items, &(struct omq_listed_page){number},
                        sizeof(struct omq_listed_page));
    }
    if (skips)
        omq_feed_key_tags(list->tags, cache->suite, &list->key, b->edition,
                          list->listed / OMQ_PAGE_BLOCK);
}

static void remove_item(struct omq_page_list *list, size_t index) {
    list->items.len -= sizeof(struct omq_listed_page);
    memmove(item(list, index), item(list, index + 1),
            (omq_page_list_len(list) - index) * sizeof(struct omq_listed_page));
}

bool omq_page_list_load(struct omq_page_list *list, size_t index, struct omq_page *out,
                        uint8_t buffer[static OMQ_PAGE_LEN]) {
    const struct omq_page_cache *cache = list->cache;
    struct omq_listed_page *page = item(list, index);
    struct omq_bytes sealed = cache->store.get(cache->store.ctx, OMQ_CACHE_PAGES, page->number);
    *page = (struct omq_listed_page){page->number, .sought = true};
    *out = (struct omq_page){cache->bulletin.edition, page->number};
    if (sealed.len != OMQ_PAGE_LEN)
        return false;
    memcpy(buffer, sealed.data, OMQ_PAGE_LEN);
    if (omq_page_open(out, cache->suite, &list->key, buffer) != OMQ_OK) {
        remove_item(list, index);
        return false;
    }
    *page = (struct omq_listed_page){
        page->number,     true,       out->version, out->flags, (uint16_t)out->data.len,
        out->before_time, out->before};
    return true;
}

const struct omq_listed_page *omq_page_list_at(struct omq_page_list *list, size_t index) {
    uint8_t buffer[OMQ_PAGE_LEN];
    struct omq_page page;
    while (index < omq_page_list_len(list) && !item(list, index)->sought)
        omq_page_list_load(list, index, &page, buffer);
    return index < omq_page_list_len(list) ? item(list, index) : NULL;
}

const struct omq_listed_page *omq_page_list_last(struct omq_page_list *list) {
    const struct omq_listed_page *page = NULL;
    while (!page && omq_page_list_len(list) > 0)
        page = omq_page_list_at(list, omq_page_list_len(list) - 1);
    return page;
}

bool omq_page_list_is_current(const struct omq_page_list *list,
                              const struct omq_listed_page *page) {
    return page->version >= omq_catalogue_at(list->cache->catalogue, page->number).version &&
           page->version > 0;
}

bool omq_page_list_offer(struct omq_page_list *list, size_t index, struct omq_page_choice *choice) {
    const struct omq_listed_page *page = omq_page_list_at(list, index);
    return page && !omq_page_list_is_current(list, page) &&
           omq_page_choice_offer(choice, page->number);
}

bool omq_page_list_choose(struct omq_page_list *list, size_t from, struct omq_page_choice *choice) {
    uint64_t recent = choice->pages.count - OMQ_MIN(choice->pages.count, OMQ_TABLE_ROWS);
    if (choice->table == OMQ_RECENT_TABLE)
        from = OMQ_MAX(from, omq_page_list_find(list, recent));
    for (size_t i = from; i < OMQ_MIN(from + LOOKAHEAD, omq_page_list_len(list)); i++)
        if (omq_page_list_offer(list, i, choice))
            return true;
    return false;
}

bool omq_page_list_choose_last(struct omq_page_list *list, struct omq_page_choice *choice) {
    for (size_t back = 1; back <= OMQ_MIN(LOOKBEHIND, omq_page_list_len(list)); back++) {
        size_t index = omq_page_list_len(list) - back;
        const struct omq_listed_page *page = omq_page_list_at(list, index);
        if (page && omq_page_list_is_current(list, page))
            return false;
        if (omq_page_list_offer(list, index, choice))
            return true;
    }
    return false;
}

/* Another feed's page is kept too, so that it is not read again after a restart. */
void omq_page_list_take(struct omq_page_list *list, uint64_t number, const uint8_t *sealed) {
    const struct omq_page_store *store = &list->cache->store;
    size_t index = omq_page_list_find(list, number);
    if (index == omq_page_list_len(list) || item(list, index)->number != number ||
        item(list, index)->version >= omq_page_version(sealed))
        return;
    store->put(store->ctx, OMQ_CACHE_PAGES, number, OMQ_BYTES(sealed, OMQ_PAGE_LEN));
    item(list, index)->sought = false;
    list->read_at = list->cache->bulletin.clock;
}
