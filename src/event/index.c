/* Each entry is filed under the tokens of one clause, or under its prefix; a lookup of an event's
 * tokens gives candidates, which are then tested in full. */
#include "event/index.h"

#include <utlist.h>

#include "base/deque.h"

#define DEMAND_BITS 14
#define FIRST_BITS 4

struct posting {
    struct posting *prev, *next;
    struct omq_index_entry *entry;
};

/* Followed in memory by the query's clauses. */
struct omq_index_entry {
    void *owner;
    uint64_t prefix;
    uint16_t clauses_len;
    uint16_t filed_at; /* where the chosen clause's tokens start, or 0 for the prefix */
    uint8_t clause_count;
    uint8_t posting_count;
    struct posting postings[];
};

struct slot {
    uint64_t token;
    struct posting *first; /* NULL in a free slot */
};

struct omq_index {
    struct slot *slots; /* open addressing, at most half full */
    unsigned bits;
    size_t used;
    uint64_t multiplier; /* secret and odd: multiply-shift hashing */
    /* Roughly how many entries mention each token. What many want is likely to be common among
     * events too, so an entry is filed under the clause with the least demand. */
    uint32_t demand[1 << DEMAND_BITS];
};

static size_t hash(const struct omq_index *index, uint64_t token, unsigned bits) {
    uint64_t mixed = token * index->multiplier;
    return (size_t)((mixed ^ mixed >> 32) * index->multiplier >> (64 - bits));
}

static size_t mask(const struct omq_index *index) {
    return ((size_t)1 << index->bits) - 1;
}

/* The token's slot, or the free one where it belongs. */
static struct slot *find(const struct omq_index *index, uint64_t token) {
    size_t at = hash(index, token, index->bits);
    while (index->slots[at].first && index->slots[at].token != token)
        at = (at + 1) & mask(index);
    return &index->slots[at];
}

static void resize(struct omq_index *index, unsigned bits) {
    struct slot *old = index->slots;
    size_t old_count = old ? mask(index) + 1 : 0;
    index->bits = bits;
    index->slots = omq_alloc(mask(index) + 1, sizeof *old);
    for (size_t i = 0; i < old_count; i++)
        if (old[i].first)
            *find(index, old[i].token) = old[i];
    free(old);
}

/* Closes the hole that an emptied slot leaves in a run of collisions. */
static void release(struct omq_index *index, struct slot *emptied) {
    size_t hole = (size_t)(emptied - index->slots);
    for (size_t at = (hole + 1) & mask(index); index->slots[at].first;
         at = (at + 1) & mask(index)) {
        size_t home = hash(index, index->slots[at].token, index->bits);
        if (((at - home) & mask(index)) >= ((at - hole) & mask(index))) {
            index->slots[hole] = index->slots[at];
            index->slots[at].first = NULL;
            hole = at;
        }
    }
    if (--index->used < mask(index) / 8 && index->bits > FIRST_BITS)
        resize(index, index->bits - 1);
}

static struct omq_query query_of(const struct omq_index_entry *entry) {
    return (struct omq_query){
        entry->prefix, entry->clause_count,
        OMQ_BYTES(entry->postings + entry->posting_count, entry->clauses_len)};
}

static uint64_t filed_token(const struct omq_index_entry *entry, size_t posting) {
    if (entry->filed_at == 0)
        return entry->prefix;
    return omq_load_u64(query_of(entry).clauses.data + entry->filed_at + 8 * posting);
}

/* Adds `step` to the demand for each of a query's tokens. Returns the tokens of the clause with
 * the least, or nothing if the prefix has less still. */
static struct omq_bytes count_demand(struct omq_index *index, const struct omq_query *query,
                                     uint32_t step) {
    struct omq_reader r = omq_reader_of(query->clauses);
    struct omq_bytes best = {0};
    uint64_t least = index->demand[hash(index, query->prefix, DEMAND_BITS)] += step;
    for (size_t i = 0; i < query->clause_count; i++) {
        struct omq_bytes clause = omq_query_next_clause(&r);
        uint64_t sum = 0;
        for (size_t at = 0; at < clause.len; at += 8)
            sum += index->demand[hash(index, omq_load_u64(clause.data + at), DEMAND_BITS)] += step;
        if (sum < least) {
            least = sum;
            best = clause;
        }
    }
    return best;
}

struct omq_index *omq_index_new(struct omq_rng rng) {
    struct omq_index *index = omq_alloc(1, sizeof *index);
    index->multiplier = omq_rng_u64(rng) | 1;
    resize(index, FIRST_BITS);
    return index;
}

void omq_index_free(struct omq_index *index) {
    struct omq_deque entries = {0};
    if (!index)
        return;
    for (size_t i = 0; i <= mask(index); i++)
        for (struct posting *p = index->slots[i].first; p; p = p->next)
            if (p == p->entry->postings)
                omq_deque_push(&entries, p->entry);
    omq_deque_free_all(&entries);
    free(index->slots);
    free(index);
}

struct omq_index_entry *omq_index_add(struct omq_index *index, const struct omq_query *query,
                                      void *owner) {
    struct omq_bytes clause = count_demand(index, query, 1);
    size_t count = clause.len ? clause.len / 8 : 1;
    struct omq_index_entry *entry =
        omq_alloc(1, sizeof *entry + count * sizeof(struct posting) + query->clauses.len);
    entry->owner = owner;
    entry->prefix = query->prefix;
    entry->clauses_len = (uint16_t)query->clauses.len;
    entry->filed_at = clause.len ? (uint16_t)(clause.data - query->clauses.data) : 0;
    entry->clause_count = (uint8_t)query->clause_count;
    entry->posting_count = (uint8_t)count;
    if (query->clauses.len > 0)
        memcpy(entry->postings + count, query->clauses.data, query->clauses.len);
    for (size_t i = 0; i < count; i++) {
        if (index->used >= mask(index) / 2)
            resize(index, index->bits + 1);
        uint64_t token = filed_token(entry, i);
        struct slot *slot = find(index, token);
        index->used += !slot->first;
        slot->token = token;
        entry->postings[i].entry = entry;
        DL_PREPEND(slot->first, &entry->postings[i]);
    }
    return entry;
}

void omq_index_remove(struct omq_index *index, struct omq_index_entry *entry) {
    struct omq_query query = query_of(entry);
    count_demand(index, &query, UINT32_MAX);
    for (size_t i = 0; i < entry->posting_count; i++) {
        struct slot *slot = find(index, filed_token(entry, i));
        DL_DELETE(slot->first, &entry->postings[i]);
        if (!slot->first)
            release(index, slot);
    }
    free(entry);
}

size_t omq_index_entry_size(const struct omq_index_entry *entry) {
    return sizeof *entry + entry->clauses_len +
           entry->posting_count * (sizeof(struct posting) + 3 * sizeof(struct slot));
}

/* An event may hold several tokens of the clause; only the first of them reports the entry. */
static bool is_first_hit(const struct posting *p, const struct omq_event *event) {
    for (size_t i = 0; &p->entry->postings[i] != p; i++)
        if (omq_event_has_token(event, filed_token(p->entry, i)))
            return false;
    return true;
}

void omq_index_match(struct omq_index *index, const struct omq_event *event,
                     void (*found)(void *ctx, void *owner), void *ctx) {
    size_t count = omq_event_token_count(event);
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(&index->slots[hash(index, omq_event_token(event, i), index->bits)]);
    for (size_t i = 0; i < count; i++) {
        for (struct posting *p = find(index, omq_event_token(event, i))->first; p; p = p->next) {
            __builtin_prefetch(p->next);
            if (omq_index_entry_matches(p->entry, event) && is_first_hit(p, event))
                found(ctx, p->entry->owner);
        }
    }
}

bool omq_index_entry_matches(const struct omq_index_entry *entry, const struct omq_event *event) {
    struct omq_query query = query_of(entry);
    return omq_query_matches(&query, event);
}
