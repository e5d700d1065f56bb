/* A feed's pages from a hostile matcher. The input is a script of verb:u8 | operand:u8 and the
 * verb's fields. Whatever the pages say, a scan goes only forward, and all work comes to an end. */

#include "lab/sim/memory_store.h"
#include "lab/sim/null_suite.h"
#include "mixnet/client/pages/search.h"
#include "mixnet/client/pages/values.h"
#include "tests/support/fuzz.h"

#define MAX_PAGES 128
#define MAX_WORK 100000

enum verb { ADD, GROW, READ, TRIM, RESTART, VERBS };
enum owner { FEED, SNAPSHOTS, STRANGER, OWNERS };

struct rig {
    struct omq_catalogue catalogue;
    struct omq_page_cache cache;
    struct omq_feed_key keys[OWNERS];
    uint8_t pages[MAX_PAGES][OMQ_PAGE_LEN];
    struct omq_page_list list;
    struct omq_values *values;
    struct omq_scan scan;
    struct omq_search search;
};

/* Any owner's page may have any owner's tag. */
static void write_page(struct rig *rig, uint64_t number, struct omq_reader *r) {
    struct omq_listing listing = omq_catalogue_at(&rig->catalogue, number);
    struct omq_page page = {1, number, ++listing.version};
    uint16_t tags[OMQ_PAGE_BLOCK];
    uint8_t owners = omq_reader_u8(r);
    page.flags = omq_reader_u8(r) % 4;
    page.before = omq_reader_u8(r);
    page.resumes = omq_reader_u8(r);
    page.data = omq_reader_bytes8(r);
    omq_feed_key_tags(tags, &omq_suite_null, &rig->keys[owners % OWNERS], 1, 0);
    listing.tag = listing.version == 1 ? tags[number] : listing.tag;
    if (listing.version == 0 || !omq_catalogue_set(&rig->catalogue, number, listing))
        return;
    omq_page_seal(rig->pages[number], &omq_suite_null, &page, &rig->keys[owners / OWNERS % OWNERS],
                  rig->keys->bytes);
}

static bool read_page(struct rig *rig, struct omq_page_choice choice) {
    if (!omq_values_choose(rig->values, &choice) && !omq_scan_choose(&rig->scan, &choice) &&
        !omq_scan_choose(&rig->search.scan, &choice))
        return false;
    omq_page_list_take(&rig->list, choice.number, rig->pages[choice.number]);
    omq_values_take(rig->values, choice.number, rig->pages[choice.number]);
    return true;
}

static bool work(struct rig *rig) {
    struct omq_page_list *list = &rig->list;
    struct omq_page_entry entry;
    uint64_t through = rig->scan.through, head = rig->cache.bulletin.head;
    enum omq_scan_state state = omq_scan_peek(&rig->scan, &entry);
    if (state == OMQ_SCAN_ENTRY) {
        OMQ_ASSERT(entry.position > through);
        omq_scan_pop(&rig->scan, &entry);
    }
    if (state == OMQ_SCAN_LOST)
        omq_scan_skip_lost(&rig->scan);
    OMQ_ASSERT(rig->scan.through >= through);
    return state == OMQ_SCAN_ENTRY || state == OMQ_SCAN_LOST ||
           omq_values_work(rig->values, head) ||
           (!rig->search.done && omq_search_step(&rig->search, 1, &list, 1, head));
}

static void step(struct rig *rig, struct omq_reader *r) {
    struct omq_bulletin b = rig->cache.bulletin;
    enum verb verb = omq_reader_u8(r) % VERBS;
    uint8_t operand = omq_reader_u8(r);
    struct omq_page_choice choice = {.table = OMQ_RECENT_TABLE, .pages = {b.first, b.count}};
    if (verb == ADD && b.count < MAX_PAGES) {
        write_page(rig, b.count, r);
        b.head += operand;
    } else if (verb == GROW && operand < b.count) {
        write_page(rig, operand, r);
    } else if (verb == READ) {
        while (operand-- > 0 && read_page(rig, choice))
            continue;
    } else if (verb == TRIM) {
        b.first = OMQ_MIN(b.first + operand % 4, b.count);
        b.trimmed += operand / 4;
    } else if (verb == RESTART) {
        omq_values_free(rig->values);
        rig->values = omq_values_new(&rig->list);
        omq_search_clear(&rig->search);
    }
    b.count = rig->catalogue.count;
    omq_page_cache_follow(&rig->cache, &b);
    omq_page_list_refresh(&rig->list);
    for (size_t steps = 0; work(rig); steps++)
        OMQ_ASSERT(steps < MAX_WORK);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct omq_reader r = omq_reader_of(OMQ_BYTES(data, size));
    struct rig *rig = omq_alloc(1, sizeof *rig);
    rig->keys[FEED].bytes[0] = 1;
    rig->keys[SNAPSHOTS] = omq_feed_key_of_snapshots(&rig->keys[FEED]);
    omq_catalogue_reset(&rig->catalogue, 1, 0);
    rig->cache =
        (struct omq_page_cache){omq_memory_store_new(), &omq_suite_null, &rig->catalogue, .log = 1};
    omq_page_cache_follow(&rig->cache, &(struct omq_bulletin){.edition = 1, .serial = 1});
    rig->list = (struct omq_page_list){&rig->cache, rig->keys[FEED], omq_reader_u8(&r) % 2};
    rig->values = omq_values_new(&rig->list);
    omq_scan_start(&rig->scan, &rig->list, omq_reader_u8(&r), 0);
    while (r.left > 0 && !r.failed)
        step(rig, &r);
    omq_search_clear(&rig->search);
    omq_scan_stop(&rig->scan);
    omq_values_free(rig->values);
    omq_page_list_clear(&rig->list);
    omq_memory_store_free(rig->cache.store);
    omq_catalogue_free(&rig->catalogue);
    free(rig);
    return 0;
}
