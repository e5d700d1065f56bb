/* scan.h - goes through a feed's entries in order, as its pages come. */
#pragma once

#include "mixnet/client/pages/page_list.h"

/* A zeroed struct is stopped. */
struct omq_scan {
    struct omq_page_list *list;
    uint64_t through; /* it has given every entry that is wanted through this position */
    uint32_t since;   /* none from before this time is wanted */
    uint64_t safe;    /* the list's `drops` while no wanted entry had been trimmed */
    uint64_t hint;    /* if set, it most likely starts in the last page before this one */
    bool is_snapshot;
    uint64_t snapshot; /* its first page */

    bool placed;
    uint64_t page; /* the next byte is in the first page from this number on */
    size_t offset;
    struct omq_buf stream;
    size_t read, peeked;
};

enum omq_scan_state {
    OMQ_SCAN_ENTRY,
    OMQ_SCAN_WAITING, /* for a page to be read or written */
    OMQ_SCAN_END,     /* there is no more for now; or of a snapshot, at all */
    OMQ_SCAN_LOST,    /* wanted entries may have been trimmed, or the snapshot abandoned */
};

/* Each stops the scan first. The first wants the entries after a position and from a time on. */
void omq_scan_start(struct omq_scan *s, struct omq_page_list *list, uint64_t after, uint32_t since);
/* Wants the entries that begin in a page or later, as far as they exist. */
void omq_scan_start_at(struct omq_scan *s, struct omq_page_list *list, uint64_t page);
void omq_scan_start_snapshot(struct omq_scan *s, struct omq_page_list *list, uint64_t page);
void omq_scan_stop(struct omq_scan *s);
/* After a loss, goes on with what is left. */
void omq_scan_skip_lost(struct omq_scan *s);

/* An entry lasts until the next peek, and is given again unless it is popped. */
enum omq_scan_state omq_scan_peek(struct omq_scan *s, struct omq_page_entry *out);
void omq_scan_pop(struct omq_scan *s, const struct omq_page_entry *entry);
/* The index of the first page that it may still need. */
size_t omq_scan_index(struct omq_scan *s);
bool omq_scan_choose(struct omq_scan *s, struct omq_page_choice *choice);

/* Several scans, merged by position. Zero it but for `through`, and add each in turn. */
struct omq_merge {
    uint64_t through;      /* all have given everything through this position */
    struct omq_scan *next; /* the one that has the next entry, if that is known */
    struct omq_page_entry entry;
    struct omq_scan *lost; /* any that is */
};
void omq_merge_add(struct omq_merge *merge, struct omq_scan *s);
