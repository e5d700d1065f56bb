#include "mixnet/pages/stripes.h"

/* Sets only the rows that differ, so a stripe costs little if it starts from that of another view.
 */
static void update(struct omq_stripe *stripe, struct omq_page_copy *copy,
                   const struct omq_page_view *view) {
    uint64_t first = view->bulletin.first, recent_from = omq_page_view_recent_from(view);
    uint64_t number = first + (stripe->index - first) % stripe->stripes;
    for (size_t n = 0; n < OMQ_TABLE_ROWS; n++, number += stripe->stripes) {
        size_t index = number / stripe->stripes % OMQ_TABLE_ROWS;
        const struct omq_row *row, *old = omq_page_table_get(stripe->table, index, number);
        if (number >= recent_from)
            row = omq_page_table_get(view->recent, number % OMQ_TABLE_ROWS, number);
        else if (old && omq_page_version(old->page) ==
                            omq_catalogue_at(omq_page_copy_catalogue(copy), number).version)
            continue;
        else
            row = omq_page_copy_row(copy, number);
        if (row ? !old || memcmp(old->hash, row->hash, OMQ_HASH_LEN) != 0
                : !omq_page_table_is_empty_at(stripe->table, index))
            omq_page_table_set(&stripe->table, index, number, row);
    }
}

struct omq_page_table *omq_stripes_get(struct omq_stripes *s, struct omq_page_copy *copy,
                                       const struct omq_page_view *view, uint64_t index,
                                       omq_time now) {
    if (index == OMQ_RECENT_TABLE)
        return view->recent;
    struct omq_page_range pages = {view->bulletin.first, view->bulletin.count};
    struct omq_stripe made = {true, index, omq_read_stripes(pages), view->resets, view->commits};
    struct omq_stripe *oldest = s->cached, *alike = NULL;
    for (struct omq_stripe *c = s->cached; c < s->cached + OMQ_CACHED_STRIPES; c++) {
        if (oldest->used && (!c->used || c->used_at < oldest->used_at))
            oldest = c;
        if (!c->used || c->index != index || c->stripes != made.stripes || c->resets != made.resets)
            continue;
        if (c->commits == made.commits) {
            c->used_at = now;
            return c->table;
        }
        if (!alike || c->commits > alike->commits)
            alike = c;
    }
    made.table = omq_page_table_hold(alike ? alike->table : NULL);
    made.used_at = now;
    omq_page_table_release(oldest->table);
    update(&made, copy, view);
    *oldest = made;
    return made.table;
}

void omq_stripes_expire(struct omq_stripes *s, omq_time before) {
    for (struct omq_stripe *c = s->cached; c < s->cached + OMQ_CACHED_STRIPES; c++) {
        if (c->used && c->used_at < before) {
            omq_page_table_release(c->table);
            *c = (struct omq_stripe){0};
        }
    }
}
