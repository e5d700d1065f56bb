#include "lab/schemes/covers.h"

#include <math.h>

#include "crypto/table.h"
#include "event/query.h"

#define FAN_OUT 4U
#define SETS (1U << FAN_OUT)
/* A contradicted cover outweighs the frequencies of this many events. It is not final, since an
 * error higher in the tree misplaces the covers below it. */
#define COVER_WEIGHT 20.0

struct cover {
    bool placed;     /* one of its nodes has been */
    uint64_t anchor; /* that node's first leaf */
    unsigned set;    /* scratch: the children that it holds of the node in hand */
};

struct node {
    UT_hash_handle hh;
    uint64_t token;
    struct omq_buf covers; /* the numbers of those that hold it, eight bytes each */
    struct node *children[FAN_OUT], *next_on_level;
    unsigned child_count;
    size_t events;
    bool known;     /* on the first event's path */
    uint64_t start; /* the first leaf, once placed */
};

struct tree {
    const struct omq_leakage *leak;
    size_t attribute;
    struct node root, *nodes;
    struct node *levels[33]; /* each a list; the root's is the highest */
    struct cover *covers;
};

/* How many covers hold each set of a node's children, by where their other nodes lie. */
struct evidence {
    size_t alone[SETS], from_left[SETS], from_right[SETS];
};

static struct node *find(const struct tree *t, uint64_t token) {
    struct node *node = NULL;
    HASH_FIND(hh, t->nodes, &token, sizeof token, node);
    return node;
}

static void add_path(struct tree *t, const uint64_t *path, unsigned levels, bool known) {
    struct node *parent = &t->root;
    for (unsigned level = levels; level-- > 0;) {
        struct node *node = find(t, path[level]);
        if (!node) {
            OMQ_ASSERT(parent->child_count < FAN_OUT);
            node = parent->children[parent->child_count++] = omq_alloc(1, sizeof *node);
            *node = (struct node){
                .token = path[level], .next_on_level = t->levels[level], .known = known};
            t->levels[level] = node;
            HASH_ADD(hh, t->nodes, token, sizeof node->token, node);
        }
        node->events++;
        parent = node;
    }
}

static void add_covers(struct tree *t) {
    size_t count = 0;
    for (size_t i = 0; i < t->leak->filter_count; i++) {
        struct omq_query query;
        OMQ_ASSERT(omq_query_parse(&query, omq_buf_view(&t->leak->filters[i])) == OMQ_OK);
        struct omq_reader clauses = omq_reader_of(query.clauses);
        for (size_t c = 0; c < query.clause_count; c++, count++) {
            struct omq_reader tokens = omq_reader_of(omq_query_next_clause(&clauses));
            while (tokens.left > 0) {
                struct node *node = find(t, omq_reader_u64(&tokens));
                if (node)
                    omq_buf_u64(&node->covers, count);
            }
        }
    }
    t->covers = omq_alloc(count, sizeof *t->covers);
}

static struct cover *cover_at(const struct tree *t, const struct node *node, size_t index) {
    return index < node->covers.len / 8 ? &t->covers[omq_load_u64(node->covers.data + 8 * index)]
                                        : NULL;
}

static struct evidence gather(const struct tree *t, const struct node *parent) {
    struct evidence evidence = {0};
    struct cover *cover;
    for (unsigned c = 0; c < parent->child_count; c++)
        for (size_t i = 0; (cover = cover_at(t, parent->children[c], i)); i++)
            cover->set |= 1U << c;
    for (unsigned c = 0; c < parent->child_count; c++) {
        for (size_t i = 0; (cover = cover_at(t, parent->children[c], i)); i++) {
            size_t *counts = !cover->placed                  ? evidence.alone
                             : cover->anchor < parent->start ? evidence.from_left
                                                             : evidence.from_right;
            counts[cover->set] += cover->set != 0;
            cover->set = 0;
        }
    }
    return evidence;
}

/* An arrangement has two bits for each child: its place among the four. */
static unsigned place_of(unsigned arrangement, unsigned child) {
    return arrangement >> (2 * child) & 3;
}

static size_t contradictions(const struct evidence *evidence, unsigned arrangement,
                             unsigned children) {
    size_t total = 0;
    for (unsigned set = 1; set < 1U << children; set++) {
        unsigned inside = 0, outside = 0;
        for (unsigned c = 0; c < children; c++)
            *(set >> c & 1 ? &inside : &outside) |= 1U << place_of(arrangement, c);
        unsigned before_last = (1U << (31 - __builtin_clz(inside))) - 1;
        unsigned after_first = ~((2U << __builtin_ctz(inside)) - 1);
        total += outside & before_last & after_first ? evidence->alone[set] : 0;
        total += outside & before_last ? evidence->from_left[set] : 0;
        total += outside & after_first ? evidence->from_right[set] : 0;
    }
    return total;
}

/* A log likelihood, or -INFINITY for what cannot be. `bits` is the children's size. */
static double score(const struct tree *t, const struct node *parent, unsigned bits,
                    const struct evidence *evidence, unsigned arrangement) {
    unsigned taken = 0;
    double total = 0;
    for (unsigned c = 0; c < parent->child_count; c++) {
        const struct node *child = parent->children[c];
        unsigned place = place_of(arrangement, c);
        if (taken >> place & 1 ||
            (child->known && place != (t->leak->first.values[t->attribute] >> bits & 3)))
            return -INFINITY;
        taken |= 1U << place;
        size_t expected = omq_leakage_count(t->leak, t->attribute,
                                            parent->start + ((uint64_t)place << bits), bits);
        total += (double)child->events * log((double)expected + 0.5);
    }
    return total -
           COVER_WEIGHT * (double)contradictions(evidence, arrangement, parent->child_count);
}

static void arrange(const struct tree *t, const struct node *parent, unsigned bits) {
    struct evidence evidence = gather(t, parent);
    unsigned best = 0;
    double best_score = -INFINITY;
    for (unsigned arrangement = 0; arrangement < 1U << (2 * parent->child_count); arrangement++) {
        double candidate = score(t, parent, bits, &evidence, arrangement);
        best = candidate > best_score ? arrangement : best;
        best_score = fmax(candidate, best_score);
    }
    for (unsigned c = 0; c < parent->child_count; c++) {
        struct node *child = parent->children[c];
        child->start = parent->start + ((uint64_t)place_of(best, c) << bits);
        struct cover *cover;
        for (size_t i = 0; (cover = cover_at(t, child, i)); i++)
            if (!cover->placed)
                *cover = (struct cover){true, child->start};
    }
}

void omq_guess_by_covers(const struct omq_leakage *leak, size_t attribute, const uint64_t *paths,
                         unsigned levels, struct omq_plain_event *guesses) {
    struct tree t = {leak, attribute};
    t.levels[levels] = &t.root;
    for (size_t i = 0; i < leak->event_count; i++)
        add_path(&t, &paths[i * levels], levels, i == 0);
    add_covers(&t);
    for (unsigned level = levels; level > 0; level--)
        for (const struct node *node = t.levels[level]; node; node = node->next_on_level)
            arrange(&t, node, 2 * (level - 1));
    for (size_t i = 0; i < leak->event_count; i++) {
        const struct node *leaf = find(&t, paths[i * levels]);
        OMQ_ASSERT(leaf);
        guesses[i].values[attribute] = leaf->start;
    }
    for (struct node *node = t.nodes; node; node = node->hh.next)
        omq_buf_free(&node->covers);
    OMQ_TABLE_FREE_ALL(t.nodes);
    free(t.covers);
}
