/* All postings are in one list, sorted by token and then by position, and cut into blocks. Most
 * tokens occur once, so a list for each would take several times the memory. A search is a leapfrog
 * join: each clause in turn skips to its first posting at or after the candidate. */
#include "event/value_index.h"

#include "crypto/table.h"

#define BLOCK_LEN 256
#define GROWTH 8 /* a block's room is its length, rounded up to a multiple of this */
#define NONE UINT64_MAX

struct posting {
    uint64_t token, position;
};

struct block {
    struct posting last;
    struct posting *postings;
    size_t len; /* never 0 */
};

struct value {
    uint64_t position;
    const struct omq_event *event;
    void *owner;
    UT_hash_handle hh;
};

struct omq_value_index {
    struct block *blocks;
    size_t count;
    struct value *values;
};

static bool is_before(struct posting a, struct posting b) {
    return a.token != b.token ? a.token < b.token : a.position < b.position;
}

/* The block where a posting is, or belongs. There must be one. */
static struct block *block_for(const struct omq_value_index *index, struct posting key) {
    size_t low = 0, high = index->count - 1;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (is_before(index->blocks[middle].last, key))
            low = middle + 1;
        else
            high = middle;
    }
    return &index->blocks[low];
}

static size_t place_in(const struct block *block, struct posting key) {
    size_t low = 0, high = block->len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (is_before(block->postings[middle], key))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static size_t room_for(size_t len) {
    return (len + GROWTH - 1) / GROWTH * GROWTH;
}

/* Replaces `removed` postings at a place with `added` new ones. */
static void splice(struct block *block, size_t at, size_t removed, const struct posting *new,
                   size_t added) {
    size_t len = block->len - removed + added;
    if (room_for(len) > room_for(block->len))
        block->postings = omq_realloc(block->postings, room_for(len), sizeof *new);
    memmove(block->postings + at + added, block->postings + at + removed,
            (block->len - at - removed) * sizeof *new);
    if (added > 0)
        memcpy(block->postings + at, new, added * sizeof *new);
    if (room_for(len) < room_for(block->len))
        block->postings = omq_realloc(block->postings, room_for(len), sizeof *new);
    block->len = len;
    block->last = block->postings[len - 1];
}

static void add_block(struct omq_value_index *index, size_t at, const struct posting *postings,
                      size_t len) {
    struct block block = {postings[len - 1], omq_alloc(room_for(len), sizeof *postings), len};
    memcpy(block.postings, postings, len * sizeof *postings);
    index->blocks = omq_realloc(index->blocks, index->count + 1, sizeof block);
    memmove(index->blocks + at + 1, index->blocks + at, (index->count++ - at) * sizeof block);
    index->blocks[at] = block;
}

static void remove_block(struct omq_value_index *index, struct block *block) {
    free(block->postings);
    memmove(block, block + 1, (--index->count - (size_t)(block - index->blocks)) * sizeof *block);
}

static void add_posting(struct omq_value_index *index, struct posting posting) {
    if (index->count == 0) {
        add_block(index, 0, &posting, 1);
        return;
    }
    struct block *block = block_for(index, posting);
    size_t at = (size_t)(block - index->blocks);
    splice(block, place_in(block, posting), 0, &posting, 1);
    if (block->len == BLOCK_LEN) {
        add_block(index, at + 1, block->postings + BLOCK_LEN / 2, BLOCK_LEN / 2);
        splice(&index->blocks[at], BLOCK_LEN / 2, BLOCK_LEN / 2, NULL, 0);
    }
}

static void remove_posting(struct omq_value_index *index, struct posting posting) {
    struct block *block = block_for(index, posting), *next = block + 1;
    size_t at = place_in(block, posting);
    OMQ_ASSERT(at < block->len && !is_before(posting, block->postings[at]));
    if (block->len == 1) {
        remove_block(index, block);
        return;
    }
    splice(block, at, 1, NULL, 0);
    if (next < index->blocks + index->count && block->len + next->len <= BLOCK_LEN / 2) {
        splice(block, block->len, 0, next->postings, next->len);
        remove_block(index, next);
    }
}

static struct value *find_value(const struct omq_value_index *index, uint64_t position) {
    struct value *value;
    HASH_FIND(hh, index->values, &position, sizeof position, value);
    return value;
}

struct omq_value_index *omq_value_index_new(void) {
    return omq_alloc(1, sizeof(struct omq_value_index));
}

void omq_value_index_free(struct omq_value_index *index) {
    if (!index)
        return;
    for (size_t i = 0; i < index->count; i++)
        free(index->blocks[i].postings);
    free(index->blocks);
    OMQ_TABLE_FREE_ALL(index->values);
    free(index);
}

void omq_value_index_add(struct omq_value_index *index, const struct omq_event *event,
                         uint64_t position, void *owner) {
    struct value *value = omq_alloc(1, sizeof *value);
    *value = (struct value){position, event, owner};
    HASH_ADD(hh, index->values, position, sizeof position, value);
    for (size_t i = 0; i < omq_event_token_count(event); i++)
        add_posting(index, (struct posting){omq_event_token(event, i), position});
}

void omq_value_index_remove(struct omq_value_index *index, const struct omq_event *event,
                            uint64_t position) {
    struct value *value = find_value(index, position);
    /* A store that has lost its end can break the rule, and give a position twice. */
    if (value && value->event != event)
        for (value = index->values; value && value->event != event;)
            value = value->hh.next;
    OMQ_ASSERT(value);
    HASH_DEL(index->values, value);
    free(value);
    for (size_t i = 0; i < omq_event_token_count(event); i++)
        remove_posting(index, (struct posting){omq_event_token(event, i), position});
}

/* The least position from `from` on that has the token. */
static uint64_t seek(const struct omq_value_index *index, uint64_t token, uint64_t from,
                     size_t *work) {
    struct posting key = {token, from};
    ++*work;
    if (index->count == 0)
        return NONE;
    const struct block *block = block_for(index, key);
    size_t at = place_in(block, key);
    return at < block->len && block->postings[at].token == token ? block->postings[at].position
                                                                 : NONE;
}

static uint64_t seek_any(const struct omq_value_index *index, struct omq_bytes clause,
                         uint64_t from, size_t *work) {
    uint64_t least = NONE;
    for (size_t at = 0; at < clause.len && least > from; at += 8) {
        uint64_t found = seek(index, omq_load_u64(clause.data + at), from, work);
        least = OMQ_MIN(least, found);
    }
    return least;
}

void *omq_value_index_step(const struct omq_value_index *index, const struct omq_query *query,
                           uint64_t *after, size_t *work) {
    struct omq_reader clauses = omq_reader_of(query->clauses);
    uint64_t first = *after == NONE ? NONE : seek(index, query->prefix, *after + 1, work);
    uint64_t candidate = first;
    for (size_t i = 0; i < query->clause_count; i++)
        candidate = seek_any(index, omq_query_next_clause(&clauses), candidate, work);
    bool agreed = candidate == first && first != NONE;
    *after = agreed || candidate == NONE ? candidate : candidate - 1;
    return agreed ? find_value(index, candidate)->owner : NULL;
}

void *omq_value_index_next(const struct omq_value_index *index, const struct omq_query *query,
                           uint64_t after) {
    void *owner = NULL;
    for (size_t work = 0; !owner && after != NONE;)
        owner = omq_value_index_step(index, query, &after, &work);
    return owner;
}
