#include "mixnet/pages/table.h"

#define GROUP_ROWS ((size_t)64)
#define GROUPS (OMQ_TABLE_ROWS / GROUP_ROWS)

struct shared_row {
    size_t refs;
    uint64_t number;
    struct omq_row row;
};

struct group {
    size_t refs;
    bool hashed;
    uint8_t hash[OMQ_HASH_LEN];
    struct shared_row *rows[GROUP_ROWS];
};

struct omq_page_table {
    size_t refs;
    bool hashed;
    uint8_t hash[OMQ_HASH_LEN];
    struct group *groups[GROUPS];
    const uint8_t **pages; /* for scans, once there has been one */
    size_t page_count;
};

static void release_row(struct shared_row *row) {
    if (row && --row->refs == 0)
        free(row);
}

static void release_group(struct group *group) {
    if (!group || --group->refs > 0)
        return;
    for (size_t i = 0; i < GROUP_ROWS; i++)
        release_row(group->rows[i]);
    free(group);
}

struct omq_page_table *omq_page_table_hold(struct omq_page_table *t) {
    if (t)
        t->refs++;
    return t;
}

void omq_page_table_release(struct omq_page_table *t) {
    if (!t || --t->refs > 0)
        return;
    for (size_t i = 0; i < GROUPS; i++)
        release_group(t->groups[i]);
    free(t->pages);
    free(t);
}

/* Each of these trades a reference for one to a copy that is not shared. */
static struct omq_page_table *own_table(struct omq_page_table *old) {
    if (old && old->refs == 1)
        return old;
    struct omq_page_table *t = omq_alloc(1, sizeof *t);
    t->refs = 1;
    for (size_t i = 0; old && i < GROUPS; i++)
        if ((t->groups[i] = old->groups[i]))
            t->groups[i]->refs++;
    omq_page_table_release(old);
    return t;
}

static struct group *own_group(struct group *old) {
    if (old && old->refs == 1)
        return old;
    struct group *group = omq_alloc(1, sizeof *group);
    group->refs = 1;
    for (size_t i = 0; old && i < GROUP_ROWS; i++)
        if ((group->rows[i] = old->rows[i]))
            group->rows[i]->refs++;
    release_group(old);
    return group;
}

void omq_page_table_set(struct omq_page_table **table, size_t index, uint64_t number,
                        const struct omq_row *row) {
    struct omq_page_table *t = *table = own_table(*table);
    struct group *group = t->groups[index / GROUP_ROWS] = own_group(t->groups[index / GROUP_ROWS]);
    struct shared_row *shared = row ? omq_alloc(1, sizeof *shared) : NULL;
    if (row)
        *shared = (struct shared_row){1, number, *row};
    release_row(group->rows[index % GROUP_ROWS]);
    group->rows[index % GROUP_ROWS] = shared;
    t->hashed = group->hashed = false;
    free(t->pages);
    t->pages = NULL;
}

static const struct group *group_of(const struct omq_page_table *t, size_t index) {
    return t ? t->groups[index / GROUP_ROWS] : NULL;
}

static const struct shared_row *row_at(const struct omq_page_table *t, size_t index) {
    const struct group *group = group_of(t, index);
    return group ? group->rows[index % GROUP_ROWS] : NULL;
}

const struct omq_row *omq_page_table_get(const struct omq_page_table *t, size_t index,
                                         uint64_t number) {
    const struct shared_row *shared = row_at(t, index);
    return shared && shared->number == number ? &shared->row : NULL;
}

bool omq_page_table_is_empty_at(const struct omq_page_table *t, size_t index) {
    return !row_at(t, index);
}

size_t omq_page_table_next_change(const struct omq_page_table *a, const struct omq_page_table *b,
                                  size_t index) {
    while (a != b && index < OMQ_TABLE_ROWS) {
        if (group_of(a, index) == group_of(b, index))
            index += GROUP_ROWS - index % GROUP_ROWS;
        else if (row_at(a, index) && row_at(a, index) == row_at(b, index))
            index++;
        else
            return index;
    }
    return OMQ_TABLE_ROWS;
}

/* The hash of nothing is zeros at each level, however the rows came to be empty. */
static void hash_level(uint8_t *out, const uint8_t *hashes, size_t len) {
    if (hashes[0] == 0 && memcmp(hashes, hashes + 1, len - 1) == 0)
        memset(out, 0, OMQ_HASH_LEN);
    else
        omq_sha256(out, OMQ_BYTES(hashes, len));
}

static const uint8_t *hash_group(struct group *group) {
    if (!group->hashed) {
        uint8_t hashes[GROUP_ROWS * OMQ_HASH_LEN] = {0};
        for (size_t i = 0; i < GROUP_ROWS; i++)
            if (group->rows[i])
                memcpy(hashes + i * OMQ_HASH_LEN, group->rows[i]->row.hash, OMQ_HASH_LEN);
        hash_level(group->hash, hashes, sizeof hashes);
        group->hashed = true;
    }
    return group->hash;
}

void omq_page_table_hash(uint8_t out[static OMQ_HASH_LEN], struct omq_page_table *t) {
    if (t && !t->hashed) {
        uint8_t hashes[GROUPS * OMQ_HASH_LEN] = {0};
        for (size_t i = 0; i < GROUPS; i++)
            if (t->groups[i])
                memcpy(hashes + i * OMQ_HASH_LEN, hash_group(t->groups[i]), OMQ_HASH_LEN);
        hash_level(t->hash, hashes, sizeof hashes);
        t->hashed = true;
    }
    memcpy(out, t ? t->hash : (uint8_t[OMQ_HASH_LEN]){0}, OMQ_HASH_LEN);
}

struct omq_xor_scan omq_page_table_scan(struct omq_page_table *t) {
    if (!t)
        return (struct omq_xor_scan){.row_len = OMQ_PAGE_LEN};
    if (!t->pages) {
        for (t->page_count = OMQ_TABLE_ROWS;
             t->page_count > GROUP_ROWS && !group_of(t, t->page_count - 1);)
            t->page_count -= GROUP_ROWS;
        t->pages = omq_alloc(t->page_count, sizeof *t->pages);
        for (size_t i = 0; i < t->page_count; i++)
            t->pages[i] = row_at(t, i) ? row_at(t, i)->row.page : NULL;
    }
    return (struct omq_xor_scan){
        .rows = t->pages, .row_count = t->page_count, .row_len = OMQ_PAGE_LEN};
}
