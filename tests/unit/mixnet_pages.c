/* The formats of pages, catalogues, bulletins, reads and registrations. */
#include "lab/sim/null_suite.h"
#include "mixnet/pages/bulletin.h"
#include "mixnet/pages/read.h"
#include "mixnet/pages/registration.h"
#include "tests/support/unit.h"

#define EDITION 77
#define VECTORS_LEN (OMQ_UNIT_READS * OMQ_VECTOR_LEN)
#define ANSWER_LEN (OMQ_UNIT_READS * OMQ_PAGE_LEN)

static const struct omq_suite *const standard = &omq_suite_standard;
static const struct omq_suite *const suites[] = {&omq_suite_standard, &omq_suite_null};
static const struct omq_params params = {.rate = 1, .lead = 3 * OMQ_SECOND, .packet = 4096};
static const uint8_t seed[OMQ_SIGN_KEY_LEN] = {1}, space[OMQ_ID_LEN] = {2};
static const struct omq_feed_key feed = {{3}}, other_feed = {{4}};
static struct omq_rng rng;

static uint64_t below(uint64_t bound) {
    return omq_rng_below(rng, bound);
}

static void pages_open_only_as_what_they_were_sealed_as(void **state) {
    uint8_t data[OMQ_PAGE_ROOM], sealed[OMQ_PAGE_LEN];
    (void)state;
    omq_rng_fill(rng, data, sizeof data);
    for (size_t i = 0; i < 3 * OMQ_COUNT(suites); i++) {
        const struct omq_suite *suite = suites[i / 3];
        size_t len = i % 3 * OMQ_PAGE_ROOM / 2;
        struct omq_page in = {EDITION,    9, 255,           OMQ_PAGE_MORE,
                              UINT64_MAX, 5, (uint16_t)len, OMQ_BYTES(len ? data : NULL, len)};
        struct omq_page out = {EDITION, 9};
        omq_page_seal(sealed, suite, &in, &feed, seed);
        /* Tags collide, so a page may be tried with several keys. */
        assert_int_equal(omq_page_open(&out, suite, &other_feed, sealed), OMQ_ERR_AUTH);
        assert_int_equal(omq_page_open(&(struct omq_page){EDITION, 8}, suite, &feed, sealed),
                         OMQ_ERR_AUTH);
        assert_int_equal(omq_page_open(&(struct omq_page){1, 9}, suite, &feed, sealed),
                         OMQ_ERR_AUTH);
        assert_ok(omq_page_open(&out, suite, &feed, sealed));
        assert_true(out.version == 255 && out.flags == OMQ_PAGE_MORE && out.before == UINT64_MAX &&
                    out.before_time == 5 && out.resumes == len &&
                    omq_bytes_equal(out.data, in.data));
        in.resumes++;
        omq_page_seal(sealed, suite, &in, &feed, seed);
        assert_int_equal(omq_page_open(&out, suite, &feed, sealed), OMQ_ERR_MALFORMED);
    }
}

static void a_signature_covers_a_whole_page_and_its_name(void **state) {
    uint8_t sealed[OMQ_PAGE_LEN], signer[OMQ_SIGN_KEY_LEN];
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(suites); i++) {
        suites[i]->sign_public(signer, seed);
        omq_page_seal(sealed, suites[i], &(struct omq_page){EDITION, 9, 1}, &feed, seed);
        assert_true(omq_page_verify(sealed, suites[i], EDITION, 9, signer));
        assert_false(omq_page_verify(sealed, suites[i], EDITION, 10, signer));
        assert_false(omq_page_verify(sealed, suites[i], EDITION + 1, 9, signer));
        for (size_t at = 0; at < OMQ_PAGE_LEN; at += 19) { /* the first byte and the last */
            sealed[at] ^= 1;
            assert_false(omq_page_verify(sealed, suites[i], EDITION, 9, signer));
            sealed[at] ^= 1;
        }
    }
}

static size_t equal_bytes(const void *a, const void *b, size_t len) {
    size_t equal = 0;
    for (size_t i = 0; i < len; i++)
        equal += ((const uint8_t *)a)[i] == ((const uint8_t *)b)[i];
    return equal;
}

#define assert_unrelated(a, b) assert_true(equal_bytes(&(a), &(b), sizeof(a)) <= sizeof(a) / 8)

static void versions_feeds_and_tags_have_keys_of_their_own(void **state) {
    uint8_t pages[2][OMQ_PAGE_LEN];
    uint16_t tags[4][OMQ_PAGE_BLOCK];
    struct omq_bytes clause = OMQ_BYTES("\1tokens!!", 9);
    struct omq_feed_key keys[] = {
        omq_feed_key_of(space, (struct omq_feed_name){1, 2}, NULL),
        omq_feed_key_of(seed, (struct omq_feed_name){1, 2}, NULL),
        omq_feed_key_of(space, (struct omq_feed_name){2, 2}, NULL),
        omq_feed_key_of(space, (struct omq_feed_name){1, 4}, NULL),
        omq_feed_key_of(space, (struct omq_feed_name){1, 2}, &(struct omq_query){0}),
        omq_feed_key_of(space, (struct omq_feed_name){1, 2}, &(struct omq_query){1}),
        omq_feed_key_of(space, (struct omq_feed_name){1, 2}, &(struct omq_query){1, 1, clause}),
        feed,
        omq_feed_key_of_snapshots(&feed)};
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(keys); i++)
        for (size_t j = 0; j < i; j++)
            assert_unrelated(keys[i], keys[j]);
    omq_page_seal(pages[0], standard, &(struct omq_page){EDITION, 9, 1}, &feed, seed);
    omq_page_seal(pages[1], standard, &(struct omq_page){EDITION, 9, 2}, &feed, seed);
    assert_unrelated(pages[0], pages[1]);
    for (size_t i = 0; i < OMQ_COUNT(tags); i++) {
        omq_feed_key_tags(tags[i], standard, i == 1 ? &other_feed : &feed, EDITION + (i == 2),
                          i == 3);
        if (i > 0)
            assert_unrelated(tags[0], tags[i]);
    }
}

static enum omq_err read_head(int kind, size_t len) {
    struct omq_buf head = {0};
    struct omq_page_entry entry = {(enum omq_page_entry_kind)kind, .body.len = len};
    omq_page_entry_write_head(&head, &entry);
    struct omq_reader r = omq_reader_of(omq_buf_view(&head));
    enum omq_err err = omq_page_entry_read(&r, &entry);
    omq_buf_free(&head);
    return err;
}

static void an_entry_is_read_only_when_it_is_whole(void **state) {
    struct omq_page_entry in = {OMQ_ENTRY_VALUE, 12, 34, omq_bytes_of("body")}, out;
    struct omq_buf stream = {0};
    (void)state;
    omq_page_entry_write_head(&stream, &in);
    omq_buf_put(&stream, "body+", 5);
    for (size_t len = 0; len <= stream.len; len++) {
        struct omq_reader r = omq_reader_of(OMQ_BYTES(stream.data, len));
        bool whole = len >= OMQ_ENTRY_HEAD + 4;
        assert_int_equal(omq_page_entry_read(&r, &out), whole ? OMQ_OK : OMQ_ERR_NOT_FOUND);
        assert_int_equal(r.left, whole ? len - OMQ_ENTRY_HEAD - 4 : len);
        assert_int_equal(out.position, len < OMQ_ENTRY_HEAD ? 0 : 12);
    }
    assert_true(out.kind == in.kind && out.time == 34 && omq_bytes_equal(out.body, in.body));
    omq_buf_free(&stream);

    assert_ok(read_head(OMQ_ENTRY_SNAPSHOT, 0));
    assert_int_equal(read_head(OMQ_ENTRY_EVENT, OMQ_MAX_EVENT), OMQ_ERR_NOT_FOUND);
    assert_int_equal(read_head(OMQ_ENTRY_EVENT, 2 * OMQ_MAX_EVENT), OMQ_ERR_MALFORMED);
    assert_int_equal(read_head(OMQ_ENTRY_ERASE, OMQ_ID_LEN - 1), OMQ_ERR_MALFORMED);
    assert_int_equal(read_head(OMQ_ENTRY_SNAPSHOT, 1), OMQ_ERR_MALFORMED);
    assert_int_equal(read_head(0, 0), OMQ_ERR_MALFORMED);
    assert_int_equal(read_head(OMQ_ENTRY_SNAPSHOT + 1, 0), OMQ_ERR_MALFORMED);
}

static void add_pages(struct omq_catalogue *c, uint64_t count) {
    for (; count > 0; count--)
        assert_true(
            omq_catalogue_set(c, c->count, (struct omq_listing){(uint16_t)(c->count * 31), 1}));
}

/* As the specification has it, with nothing remembered. */
static void hash_plainly(uint8_t *out, const struct omq_catalogue *c) {
    struct omq_buf hashes = {0}, block = {0};
    for (uint64_t number = c->base; number < c->count; number++) {
        omq_buf_u16(&block, omq_catalogue_at(c, number).tag);
        omq_buf_u8(&block, omq_catalogue_at(c, number).version);
        if (number % 256 == 255 || number == c->count - 1) {
            omq_sha256(omq_buf_extend(&hashes, OMQ_HASH_LEN), omq_buf_view(&block));
            block.len = 0;
        }
    }
    omq_sha256(out, omq_buf_view(&hashes));
    omq_buf_free(&hashes);
    omq_buf_free(&block);
}

static void a_catalogue_has_no_holes_and_only_grows(void **state) {
    struct omq_catalogue c = {0};
    (void)state;
    omq_catalogue_reset(&c, EDITION, 300);
    assert_true(c.base == 256 && c.count == 256);
    assert_false(omq_catalogue_set(&c, 257, (struct omq_listing){5, 1}));
    assert_false(omq_catalogue_set(&c, 256, (struct omq_listing){5, 0}));
    assert_true(omq_catalogue_set(&c, 255, (struct omq_listing){5, 1}) && c.count == 256);
    assert_true(omq_catalogue_set(&c, 256, (struct omq_listing){5, 3}));
    assert_false(omq_catalogue_set(&c, 256, (struct omq_listing){6, 4}));
    assert_true(omq_catalogue_set(&c, 256, (struct omq_listing){5, 2}));
    assert_true(omq_catalogue_at(&c, 256).tag == 5 && omq_catalogue_at(&c, 256).version == 3);
    assert_true(omq_catalogue_at(&c, 255).version == 0 && omq_catalogue_at(&c, 257).version == 0);
    omq_catalogue_trim(&c, 511);
    assert_true(c.base == 256 && c.count == 257);
    omq_catalogue_trim(&c, 1000);
    assert_true(c.base == 768 && c.count == 768 && c.edition == EDITION);
    omq_catalogue_free(&c);
}

/* A gateway takes a bulletin's changes before it trims what that bulletin drops. */
static void a_full_catalogue_has_room_for_one_bulletins_changes(void **state) {
    struct omq_catalogue c = {0};
    size_t most =
        OMQ_LIGHT_EVERY * omq_changes_per_round(&(struct omq_params){.packet = OMQ_MAX_PACKET});
    (void)state;
    while (c.count < 2 * OMQ_MAX_PAGES &&
           omq_catalogue_set(&c, c.count, (struct omq_listing){1, 1}))
        continue;
    assert_in_range(c.count, OMQ_MAX_PAGES + OMQ_PAGE_BLOCK + most, OMQ_MAX_PAGES * 101 / 100);
    omq_catalogue_free(&c);
}

/* Returns how many of the frames emptied the copy. */
static int send_catalogue(struct omq_catalogue *to, const struct omq_catalogue *from, uint64_t at) {
    int resets = 0;
    do {
        struct omq_buf body = {0};
        bool was_reset;
        at = omq_catalogue_write(&body, from, at);
        assert_true(body.len <= 16 + 8192 * OMQ_LISTING_LEN);
        assert_ok(omq_catalogue_merge(to, omq_buf_view(&body), &was_reset));
        resets += was_reset;
        omq_buf_free(&body);
    } while (at < from->count);
    return resets;
}

static struct omq_bulletin bulletin_of(const struct omq_catalogue *c, uint64_t first) {
    struct omq_bulletin bulletin = {c->edition, 1, 1, .first = first, .count = c->count};
    hash_plainly(bulletin.catalogue, c);
    return bulletin;
}

static void frames_join_on_or_start_a_catalogue_again(void **state) {
    struct omq_catalogue c = {0}, copy = {0};
    (void)state;
    omq_catalogue_reset(&c, EDITION, 0);
    assert_int_equal(send_catalogue(&copy, &c, 0), 1);
    add_pages(&c, 20000);
    assert_int_equal(send_catalogue(&copy, &c, 0), 0);
    struct omq_bulletin bulletin = bulletin_of(&c, 0);
    assert_true(omq_bulletin_fits(&bulletin, &copy));

    add_pages(&c, 1000);
    omq_catalogue_trim(&c, 20500);
    assert_int_equal(send_catalogue(&copy, &c, c.base), 1);
    assert_false(omq_bulletin_fits(&bulletin, &copy));
    bulletin = bulletin_of(&c, 20500);
    assert_true(omq_bulletin_fits(&bulletin, &copy));

    struct omq_bulletin foreign = {EDITION + 1, 1, 1, .first = 90000, .count = 90000};
    assert_false(omq_bulletin_fits(&foreign, &copy));
    assert_true(omq_bulletin_fits(&bulletin, &copy));
    bulletin.catalogue[31] ^= 1;
    assert_false(omq_bulletin_fits(&bulletin, &copy));
    omq_catalogue_free(&c);
    omq_catalogue_free(&copy);
}

static void changes_lead_to_the_signed_catalogue(void **state) {
    struct omq_catalogue c = {0}, copy = {0};
    size_t most = omq_changes_per_round(&params), room = omq_changes_room(&params, OMQ_CLASS_FULL);
    uint8_t signer[OMQ_SIGN_KEY_LEN];
    uint64_t first = 0, grown[40];
    (void)state;
    standard->sign_public(signer, seed);
    omq_catalogue_reset(&c, EDITION, 0);
    omq_catalogue_reset(&copy, EDITION, 0);
    for (int round = 0; round < 300; round++) {
        struct omq_page_changes changes = {c.count, grown};
        struct omq_buf frame = {0};
        size_t added = below(most + 1);
        for (size_t n = first < c.count ? most - added : 0; n > 0; n--) {
            uint64_t number = grown[changes.grown_count++] = first + below(c.count - first);
            struct omq_listing listing = omq_catalogue_at(&c, number);
            listing.version = (uint8_t)OMQ_MIN(listing.version + 1, 255);
            assert_true(omq_catalogue_set(&c, number, listing));
        }
        add_pages(&c, added);
        first += below(30) ? 0 : below(changes.count_before - first + 1);
        omq_catalogue_trim(&c, first);
        struct omq_bulletin bulletin = bulletin_of(&c, first);
        if (below(3) == 0)
            assert_memory_equal(omq_catalogue_hash(&c), bulletin.catalogue, OMQ_HASH_LEN);
        omq_bulletin_write(&frame, standard, &bulletin, seed);
        assert_true(omq_changes_write(&frame, room, &c, changes));
        assert_int_equal(frame.len, OMQ_BULLETIN_LEN + room);

        assert_true(omq_bulletin_verify(frame.data, standard, signer));
        assert_ok(omq_bulletin_parse(&bulletin, OMQ_BYTES(frame.data, OMQ_BULLETIN_LEN)));
        assert_false(omq_bulletin_fits(&bulletin, &copy));
        for (int again = 0; again < 2; again++) {
            assert_ok(omq_changes_apply(&copy, bulletin.count,
                                        OMQ_BYTES(frame.data + OMQ_BULLETIN_LEN, room)));
            assert_true(omq_bulletin_fits(&bulletin, &copy));
        }
        omq_buf_free(&frame);
    }
    assert_true(c.base > 1000);
    omq_catalogue_free(&c);
    omq_catalogue_free(&copy);
}

static void changes_that_do_not_fit_or_follow_are_refused(void **state) {
    struct omq_catalogue c = {0}, behind = {0};
    struct omq_buf out = {0};
    size_t room = omq_changes_room(&params, OMQ_CLASS_FULL);
    (void)state;
    add_pages(&c, 70000);
    assert_false(omq_changes_write(&out, room, &c, (struct omq_page_changes){69959}));
    assert_false(omq_changes_write(&out, room, &c, (struct omq_page_changes){70001}));
    assert_false(
        omq_changes_write(&out, room, &c, (struct omq_page_changes){69960, &(uint64_t){69000}, 1}));
    assert_false(
        omq_changes_write(&out, room, &c, (struct omq_page_changes){70000, &(uint64_t){0}, 1}));
    assert_int_equal(out.len, 0);
    assert_true(omq_changes_write(&out, room, &c, (struct omq_page_changes){69960}));
    assert_int_equal(omq_changes_apply(&behind, 41, omq_buf_view(&out)), OMQ_ERR_MALFORMED);
    assert_int_equal(omq_changes_apply(&behind, 39, omq_buf_view(&out)), OMQ_ERR_MALFORMED);
    assert_int_equal(omq_changes_apply(&behind, 40, OMQ_BYTES(out.data, room - 1)),
                     OMQ_ERR_MALFORMED);
    assert_int_equal(behind.count, 0);
    omq_buf_free(&out);
    omq_catalogue_free(&c);
}

static enum omq_err reparse(struct omq_bulletin in) {
    struct omq_buf bytes = {0};
    struct omq_bulletin out;
    omq_bulletin_write(&bytes, standard, &in, seed);
    enum omq_err err = omq_bulletin_parse(&out, omq_buf_view(&bytes));
    assert_memory_equal(&in, &out, sizeof in);
    omq_buf_free(&bytes);
    return err;
}

static void a_bulletin_is_signed_whole_and_bounded(void **state) {
    struct omq_bulletin bulletin = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, {13}, {14}};
    struct omq_buf bytes = {0};
    uint8_t signer[OMQ_SIGN_KEY_LEN];
    (void)state;
    standard->sign_public(signer, seed);
    omq_bulletin_write(&bytes, standard, &bulletin, seed);
    for (size_t at = 0; at < OMQ_BULLETIN_LEN; at++) {
        bytes.data[at] ^= 1;
        assert_false(omq_bulletin_verify(bytes.data, standard, signer));
        bytes.data[at] ^= 1;
    }
    omq_buf_free(&bytes);
    assert_ok(reparse(bulletin));
    assert_ok(reparse((struct omq_bulletin){1, 1, 1, .count = OMQ_MAX_PAGES}));
    assert_true(reparse((struct omq_bulletin){1, 1, 1, .count = OMQ_MAX_PAGES + 1}) != OMQ_OK);
    assert_true(reparse((struct omq_bulletin){1, 1, 1, .first = 1}) != OMQ_OK);
    assert_true(reparse((struct omq_bulletin){0, 1, 1}) != OMQ_OK);
}

static void every_page_is_in_exactly_one_stripe_row(void **state) {
    static const uint64_t sizes[][2] = {{0, 1},    {1, 1},    {4096, 1}, {4097, 2},
                                        {8192, 2}, {8193, 4}, {32768, 8}};
    (void)state;
    for (size_t i = 0; i < 2 * OMQ_COUNT(sizes); i++) {
        uint64_t first = i % 2 ? 1 + below((uint64_t)1 << 40) : 0, stripes = sizes[i / 2][1];
        struct omq_page_range pages = {first, first + sizes[i / 2][0]};
        bool taken[8 + 1][OMQ_TABLE_ROWS] = {0};
        assert_int_equal(omq_read_stripes(pages), stripes);
        for (uint64_t number = first - 1; number != pages.count + 1; number++) {
            bool exists = number >= first && number < pages.count;
            size_t row, homes = 0;
            for (uint64_t t = 0; t <= stripes; t++) {
                bool has = omq_read_row(&row, t < stripes ? t : OMQ_RECENT_TABLE, number, pages);
                assert_true(row < OMQ_TABLE_ROWS && !(has && taken[t][row]));
                taken[t][row] |= has;
                if (t < stripes)
                    homes += has;
                else
                    assert_true(has == (exists && pages.count - number <= OMQ_TABLE_ROWS));
            }
            assert_int_equal(homes, exists);
        }
    }
}

static void the_timetable_comes_to_every_stripe(void **state) {
    const struct omq_page_range pages = {0, 16 * OMQ_TABLE_ROWS}, few = {0, OMQ_TABLE_ROWS};
    (void)state;
    for (enum omq_class class = OMQ_CLASS_FULL; class <= OMQ_CLASS_LIGHT; class ++) {
        uint64_t ordinary = 0, extra = 0, tests = 0, start = below(1000000);
        uint64_t pass = omq_read_extra_rounds(class, 0, pages.count, pages);
        for (uint64_t turn = 0; turn < 4 * 16; turn++) {
            struct omq_read_unit unit = {(start + turn) * omq_params_interval(&params, class),
                                         class};
            uint64_t second = omq_read_table(&params, unit, 1, pages);
            assert_true(omq_read_table(&params, unit, 0, pages) == OMQ_RECENT_TABLE);
            assert_true(omq_read_table(&params, unit, 1, few) == OMQ_RECENT_TABLE);
            assert_false(omq_read_is_test(&params, unit, 0));
            tests += omq_read_is_test(&params, unit, 1) && second == OMQ_RECENT_TABLE;
            ordinary += second == OMQ_RECENT_TABLE ? 0 : (uint64_t)1 << second;
            for (unit.index = 1; turn < pass && unit.index <= OMQ_EXTRA_UNITS; unit.index++)
                extra |= (uint64_t)1 << omq_read_table(&params, unit, turn % 2, pages);
        }
        assert_true(ordinary == 0xffff && extra == 0xffff && tests == 8 && pass == 4);
    }
    assert_int_equal(omq_read_notice(&params, OMQ_CLASS_FULL), 5 * OMQ_SECOND);
    assert_int_equal(omq_read_notice(&params, OMQ_CLASS_LIGHT), 30 * OMQ_SECOND);
    assert_int_equal(omq_read_units(&(struct omq_params){.packet = 4097}), 2);
    assert_int_equal(omq_read_extra_rounds(OMQ_CLASS_FULL, 24 * 160, 4000, few), 10);
    assert_int_equal(omq_read_extra_rounds(OMQ_CLASS_FULL, UINT64_MAX, 32, few), 2);
    assert_int_equal(omq_read_extra_rounds(OMQ_CLASS_FULL, UINT64_MAX, 4000, few), 2048 / 16);
    assert_int_equal(omq_read_extra_rounds(OMQ_CLASS_LIGHT, UINT64_MAX, 4000, few), 128 / 16);
}

static void add_share(uint8_t *answer, const struct omq_suite *suite, const uint8_t *const *rows,
                      const uint8_t *vectors) {
    suite->scan(&(struct omq_xor_scan){rows, OMQ_TABLE_ROWS, OMQ_PAGE_LEN,
                                       (const uint8_t *[]){vectors, vectors + OMQ_VECTOR_LEN},
                                       (uint8_t *[]){answer, answer + OMQ_PAGE_LEN}, 2});
}

static void read_privately(uint8_t *answer, const struct omq_suite *suite,
                           const uint8_t *const *rows, const size_t wanted[static 2]) {
    struct omq_read_key keys[OMQ_MIX_LAYERS];
    struct omq_read_state state;
    struct omq_read_unit unit = {below(1000000), .index = (unsigned)below(OMQ_MAX_UNITS)};
    uint8_t query[VECTORS_LEN] = {0};
    omq_rng_fill(rng, keys, sizeof keys);
    omq_rng_fill(rng, &state, sizeof state);
    for (size_t i = 0; i < OMQ_UNIT_READS; i++)
        query[i * OMQ_VECTOR_LEN + wanted[i] / 8] = (uint8_t)(1 << wanted[i] % 8);
    for (size_t mix = 0; mix < OMQ_MIX_LAYERS; mix++) {
        uint8_t vectors[VECTORS_LEN] = {0};
        omq_read_xor_vectors(query, suite, &keys[mix], unit);
        omq_read_xor_vectors(vectors, suite, &keys[mix], unit);
        add_share(answer, suite, rows, vectors);
        omq_read_xor_mask(answer, suite, &keys[mix], unit, &state);
    }
    add_share(answer, suite, rows, query);
    for (size_t mix = 0; mix < OMQ_MIX_LAYERS; mix++)
        omq_read_xor_mask(answer, suite, &keys[mix], unit, &state);
}

static void three_shares_give_the_wanted_pages(void **state) {
    static const size_t edges[] = {0, 63, 64, 127, 128, 191, 1000, 4095};
    static const uint8_t *rows[OMQ_TABLE_ROWS], zeros[OMQ_PAGE_LEN];
    uint8_t *table = omq_alloc(OMQ_TABLE_ROWS, OMQ_PAGE_LEN);
    (void)state;
    omq_rng_fill(rng, table, OMQ_TABLE_ROWS * OMQ_PAGE_LEN);
    for (size_t r = 0; r < OMQ_TABLE_ROWS; r++)
        rows[r] = r / 1000 == 1 ? NULL : table + r * OMQ_PAGE_LEN;
    for (size_t trial = 0; trial < 4 * OMQ_COUNT(edges) * OMQ_COUNT(suites); trial++) {
        size_t wanted[] = {edges[trial / 2 % OMQ_COUNT(edges)], below(OMQ_TABLE_ROWS)};
        uint8_t answer[ANSWER_LEN] = {0};
        read_privately(answer, suites[trial % 2], rows, wanted);
        for (size_t i = 0; i < OMQ_UNIT_READS; i++)
            assert_memory_equal(answer + i * OMQ_PAGE_LEN,
                                rows[wanted[i]] ? rows[wanted[i]] : zeros, OMQ_PAGE_LEN);
    }
    free(table);
}

static void each_counter_and_state_has_its_own_streams(void **state) {
    struct {
        uint8_t vectors[VECTORS_LEN], mask[ANSWER_LEN], tag[OMQ_REPLAY_TAG_LEN];
    } got[7] = {0};
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(got); i++) {
        struct omq_read_key key = {{i == 1}};
        struct omq_read_unit unit = {i == 2, i == 3 ? OMQ_CLASS_LIGHT : OMQ_CLASS_FULL, i == 4};
        struct omq_read_state view = {{[31] = i == 5}, {[31] = i == 6}};
        omq_read_xor_vectors(got[i].vectors, standard, &key, unit);
        omq_read_xor_mask(got[i].mask, standard, &key, unit, &view);
        omq_read_replay_tag(got[i].tag, standard, &key, unit);
        assert_unrelated(got[i].vectors, got[i].mask);
        if (i > 0)
            assert_unrelated(got[i].mask, got[0].mask);
        if (i > 0 && i < 5) {
            assert_unrelated(got[i].vectors, got[0].vectors);
            assert_unrelated(got[i].tag, got[0].tag);
        }
    }
}

static void queries_and_answers_have_exact_sizes(void **state) {
    static const uint8_t filler[ANSWER_LEN] = {9};
    struct omq_read_query query = {5, 1, 2, {{{3}, {4}}}, OMQ_BYTES(filler, VECTORS_LEN)}, q;
    struct omq_read_answer answer = {5, 1, 6, {7}, OMQ_BYTES(filler, ANSWER_LEN)}, a;
    struct omq_buf body = {0};
    (void)state;
    omq_read_query_write(&body, &query);
    assert_ok(omq_read_query_parse(&q, omq_buf_view(&body)));
    assert_true(q.round == 5 && q.unit == 1 && q.ordered == 2 &&
                omq_bytes_equal(q.vectors, query.vectors));
    assert_memory_equal(&q.session, &query.session, sizeof q.session);
    omq_buf_u8(&body, 0);
    for (size_t len = 0; len <= body.len; len++)
        assert_true((omq_read_query_parse(&q, OMQ_BYTES(body.data, len)) == OMQ_OK) ==
                    (len == 74 || len == 74 + VECTORS_LEN));
    for (size_t at = 8; at <= 9; at++) {
        body.data[at] = (uint8_t)(OMQ_MAX_UNITS + at - 8);
        assert_int_equal(omq_read_query_parse(&q, OMQ_BYTES(body.data, 74)), OMQ_ERR_MALFORMED);
        body.data[at]--;
        assert_ok(omq_read_query_parse(&q, OMQ_BYTES(body.data, 74)));
    }

    body.len = 0;
    omq_read_answer_write(&body, &answer);
    assert_ok(omq_read_answer_parse(&a, omq_buf_view(&body)));
    assert_true(a.round == 5 && a.unit == 1 && a.serial == 6 && a.tables[0] == 7 &&
                omq_bytes_equal(a.pages, answer.pages));
    omq_buf_u8(&body, 0);
    for (size_t len = 0; len <= body.len; len++)
        assert_true((omq_read_answer_parse(&a, OMQ_BYTES(body.data, len)) == OMQ_OK) ==
                    (len == body.len - 1));
    omq_buf_free(&body);
}

static void a_registration_names_its_query_and_not_its_listen_key(void **state) {
    uint8_t listen_key[OMQ_KEY_LEN], slots[3][OMQ_ID_LEN];
    struct omq_feed_name name = {3, 4};
    struct omq_buf query = {0};
    (void)state;
    omq_rng_fill(rng, listen_key, sizeof listen_key);
    omq_query_begin(&query, listen_key);
    for (uint32_t i = 0; i < 3; i++) {
        struct omq_buf submission = {0};
        struct omq_registration got;
        struct omq_query parsed;
        struct omq_event event;
        if (i == 2)
            assert_true(omq_query_add_clause(&query, (uint64_t[]){5, 6}, 2));
        assert_ok(omq_query_parse(&parsed, omq_buf_view(&query)));
        omq_registration_write(&submission, name, omq_buf_view(&query), 20000 + i, rng);
        assert_null(memmem(submission.data, submission.len, listen_key, sizeof listen_key));
        assert_ok(omq_event_parse_submission(&event, omq_buf_view(&submission)));
        assert_false(omq_query_matches(&parsed, &event));
        assert_true(omq_registration_read(&got, &event) && got.until == 20000 + i);
        assert_memory_equal(omq_feed_key_of(space, got.feed, &got.query).bytes,
                            omq_feed_key_of(space, name, &parsed).bytes, OMQ_KEY_LEN);
        memcpy(slots[i], event.slot, OMQ_ID_LEN);

        struct omq_event others[] = {event, event, event, event};
        others[0].generation = 1;
        others[1].flags |= OMQ_EVENT_ERASE;
        others[2].tokens = OMQ_BYTES(listen_key, 8);
        others[3].body.len--;
        for (size_t n = 0; n < OMQ_COUNT(others); n++)
            assert_false(omq_registration_read(&got, &others[n]));
        omq_buf_free(&submission);
    }
    assert_memory_equal(slots[0], slots[1], OMQ_ID_LEN);
    assert_memory_not_equal(slots[0], slots[2], OMQ_ID_LEN);
    omq_buf_free(&query);
}

int main(void) {
    static struct omq_seeded seeded;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pages_open_only_as_what_they_were_sealed_as),
        cmocka_unit_test(a_signature_covers_a_whole_page_and_its_name),
        cmocka_unit_test(versions_feeds_and_tags_have_keys_of_their_own),
        cmocka_unit_test(an_entry_is_read_only_when_it_is_whole),
        cmocka_unit_test(a_catalogue_has_no_holes_and_only_grows),
        cmocka_unit_test(a_full_catalogue_has_room_for_one_bulletins_changes),
        cmocka_unit_test(frames_join_on_or_start_a_catalogue_again),
        cmocka_unit_test(changes_lead_to_the_signed_catalogue),
        cmocka_unit_test(changes_that_do_not_fit_or_follow_are_refused),
        cmocka_unit_test(a_bulletin_is_signed_whole_and_bounded),
        cmocka_unit_test(every_page_is_in_exactly_one_stripe_row),
        cmocka_unit_test(the_timetable_comes_to_every_stripe),
        cmocka_unit_test(three_shares_give_the_wanted_pages),
        cmocka_unit_test(each_counter_and_state_has_its_own_streams),
        cmocka_unit_test(queries_and_answers_have_exact_sizes),
        cmocka_unit_test(a_registration_names_its_query_and_not_its_listen_key),
    };
    rng = omq_seeded_rng(&seeded, 1);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
