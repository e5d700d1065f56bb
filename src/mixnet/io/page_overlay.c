/* page_overlay.c - a span is a run of keys that one write was the last to touch. Spans do not
 * overlap, and each is filed under its last key, with its value after it. */
#include "mixnet/io/page_overlay.h"

struct span {
    uint64_t ticket, table, from, to;
};

/* Finds the first span that ends after a key. */
static bool find(const struct omq_page_overlay *o, uint64_t table, uint64_t key, struct span *span,
                 struct omq_bytes *value) {
    struct omq_bytes item = omq_items_next(o->spans, table, &key);
    if (item.len == 0)
        return false;
    memcpy(span, item.data, sizeof *span);
    if (value)
        *value = OMQ_BYTES(item.data + sizeof *span, item.len - sizeof *span);
    return true;
}

static void file(struct omq_page_overlay *o, struct span span, struct omq_bytes value) {
    uint8_t *item = omq_alloc(1, sizeof span + value.len);
    memcpy(item, &span, sizeof span);
    if (value.len > 0)
        memcpy(item + sizeof span, value.data, value.len);
    omq_items_put(&o->spans, span.table, span.to - 1, OMQ_BYTES(item, sizeof span + value.len));
    free(item);
}

/* Cuts a span in two before a key. One that is long enough for that is an erase. */
static void cut(struct omq_page_overlay *o, uint64_t table, uint64_t key) {
    struct span s;
    if (!find(o, table, key, &s, NULL) || s.from >= key)
        return;
    file(o, (struct span){s.ticket, table, s.from, key}, (struct omq_bytes){0});
    file(o, (struct span){s.ticket, table, key, s.to}, (struct omq_bytes){0});
}

void omq_page_overlay_write(struct omq_page_overlay *o, uint64_t ticket, uint64_t table,
                            uint64_t from, uint64_t to, struct omq_bytes value) {
    struct span span = {ticket, table, from, to};
    cut(o, table, from);
    cut(o, table, to);
    omq_items_erase(&o->spans, table, from, to - 1); /* `value` may point into the last */
    file(o, span, value);
    omq_deque_push(&o->writes, omq_dup(&span, sizeof span));
}

bool omq_page_overlay_get(const struct omq_page_overlay *o, uint64_t table, uint64_t key,
                          struct omq_bytes *value) {
    struct span span;
    return find(o, table, key, &span, value) && span.from <= key;
}

struct omq_bytes omq_page_overlay_next(const struct omq_page_overlay *o, uint64_t table,
                                       uint64_t *key) {
    struct omq_bytes value;
    for (struct span span = {.to = *key}; find(o, table, span.to, &span, &value);) {
        if (value.len > 0) {
            *key = span.from;
            return value;
        }
    }
    return (struct omq_bytes){0};
}

void omq_page_overlay_forget(struct omq_page_overlay *o, uint64_t ticket) {
    for (struct span *write; (write = omq_deque_at(&o->writes, 0)) && write->ticket <= ticket;) {
        struct span span = {.to = write->from};
        while (span.to < write->to && find(o, write->table, span.to, &span, NULL))
            if (span.ticket <= ticket)
                omq_items_erase(&o->spans, span.table, span.from, span.to);
        free(omq_deque_pop(&o->writes));
    }
}

void omq_page_overlay_free(struct omq_page_overlay *o) {
    omq_items_free(o->spans);
    omq_deque_free_all(&o->writes);
    o->spans = NULL;
}
