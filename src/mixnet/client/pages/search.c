#include "mixnet/client/pages/search.h"

#define FIRST_PAGES 4
#define GROWTH 4

void omq_search_clear(struct omq_search *s) {
    omq_scan_stop(&s->scan);
    *s = (struct omq_search){0};
}

static void go_back(struct omq_search *s, struct omq_page_list *list, size_t index) {
    const struct omq_listed_page *page = omq_page_list_at(list, index - OMQ_MIN(index, s->pages));
    s->from = page ? page->number : list->listed;
    s->pages *= GROWTH;
    omq_scan_start_at(&s->scan, list, s->from);
}

/* A step can end before its first page is read, if all of it is trimmed from the log. */
static void next_step(struct omq_search *s) {
    struct omq_page_list *list = s->scan.list;
    size_t index = omq_page_list_find(list, s->from);
    const struct omq_listed_page *page = omq_page_list_at(list, index);
    s->through = page && page->version ? page->before : s->through;
    if (index > 0 && s->through > list->cache->bulletin.trimmed) {
        go_back(s, list, index);
    } else {
        omq_scan_stop(&s->scan);
        s->list++;
    }
}

bool omq_search_step(struct omq_search *s, uint64_t ref, struct omq_page_list *const *lists,
                     size_t count, uint64_t through) {
    struct omq_page_entry entry;
    struct omq_event event;
    s->done = s->list >= count;
    if (s->done)
        return true;
    if (!s->scan.list) {
        s->pages = FIRST_PAGES;
        s->through = through;
        go_back(s, lists[s->list], omq_page_list_len(lists[s->list]));
    }
    enum omq_scan_state state = omq_scan_peek(&s->scan, &entry);
    if (state == OMQ_SCAN_LOST) {
        omq_scan_skip_lost(&s->scan);
    } else if (s->scan.through >= s->through) {
        next_step(s);
    } else if (state == OMQ_SCAN_ENTRY) {
        s->done = entry.kind <= OMQ_ENTRY_VALUE && omq_event_parse(&event, entry.body) == OMQ_OK &&
                  omq_load_u64(event.id) == ref && !omq_event_move(&event, NULL);
        s->position = s->done ? entry.position : 0;
        omq_scan_pop(&s->scan, &entry);
    } else {
        return false;
    }
    return true;
}
