/* The formats of tree mode: cells and frames, the peer cache of members, and an invite's hints. */

#include "base/file.h"
#include "proxy/network/peer_cache.h"
#include "tests/support/swarm_check.h"
#include "tests/support/unit.h"
#include "tree/cells.h"
#include "tree/routes.h"
#include "tree/subscriptions.h"

#define TEXT(literal)                                                                              \
    { (const uint8_t *)(literal), sizeof(literal) - 1 }
#define ONION "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa.onion:80"

static void cells_are_checked(void **state) {
    static const struct {
        const char *name;
        struct omq_bytes cell;
        enum omq_err want;
    } cases[] = {
        {"padding only", TEXT("\1\0\0\0\0\0\0"), OMQ_ERR_NOT_FOUND},
        {"half a frame", TEXT("\1\0\5\0\0\0\0\0\2\2"), OMQ_ERR_NOT_FOUND},
        {"goodbye", TEXT("\1\0\0\0\5\0\0\0\1\4"), OMQ_OK},
        {"a newer version", TEXT("\3"), OMQ_ERR_VERSION},
        {"empty", TEXT(""), OMQ_ERR_MALFORMED},
        {"a lane past the end", TEXT("\1\0\2\0\0x"), OMQ_ERR_MALFORMED},
        {"a huge frame", TEXT("\1\0\4\0\0\1\0\0\0"), OMQ_ERR_LIMIT},
        {"an unknown type", TEXT("\1\0\5\0\0\0\0\0\1\77"), OMQ_ERR_MALFORMED},
        {"a trailing byte", TEXT("\1\0\6\0\0\0\0\0\2\4x"), OMQ_ERR_MALFORMED},
        {"a blank in an address", TEXT("\1\0\11\0\0\0\0\0\5\2\0\2\1 "), OMQ_ERR_MALFORMED},
        {"hello from nowhere", TEXT("\2\0\33\0\0\0\0\0\27\1sixteen byte key\0\0\0\0\0\0"),
         OMQ_ERR_MALFORMED},
    };
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        struct omq_tree_cells cells = {0};
        struct omq_tree_frame frame;
        enum omq_err got = omq_tree_cells_join(&cells, cases[i].cell);
        if (got == OMQ_OK)
            got = omq_tree_cells_take(&cells, &frame);
        omq_tree_cells_free(&cells);
        if (got != cases[i].want)
            fail_msg("%s: got %s", cases[i].name, omq_err_name(got));
    }
}

/* The sample has one frame of each type, and comes out the same when they are queued again. */
static void the_sample_of_cells_is_read(void **state) {
    struct omq_tree_cells in = {0}, out = {0};
    struct omq_buf sample = {0}, again = {0};
    struct omq_tree_frame frame;
    uint32_t types = 0;
    (void)state;
    test_read("samples/tree-cell-v2", &sample);
    assert_ok(omq_tree_cells_join(&in, omq_buf_view(&sample)));
    while (omq_tree_cells_take(&in, &frame) == OMQ_OK) {
        types |= 1U << frame.type;
        omq_tree_cells_queue(&out, &frame);
    }
    assert_int_equal(types, (1U << OMQ_TREE_FRAME_TYPES) - 2);
    omq_tree_cells_cut(&out, &again, sample.len);
    assert_memory_equal(again.data, sample.data, sample.len);
    omq_tree_cells_free(&in);
    omq_tree_cells_free(&out);
    omq_buf_free(&sample);
    omq_buf_free(&again);
}

/* Each word is a clause of one-letter tokens; the first letter is the listen key. */
static struct omq_query query_of(struct omq_buf *bytes, const char *text) {
    uint8_t key[OMQ_KEY_LEN] = {(uint8_t)*text++};
    struct omq_query query;
    omq_query_begin(bytes, key);
    while (*text++ == ' ') {
        uint64_t tokens[4];
        size_t count = 0;
        for (; *text > ' '; text++)
            tokens[count++] = omq_event_prefix_token((uint8_t[OMQ_KEY_LEN]){(uint8_t)*text});
        assert_true(omq_query_add_clause(bytes, tokens, count));
    }
    assert_ok(omq_query_parse(&query, omq_buf_view(bytes)));
    return query;
}

static void covering_follows_from_tokens(void **state) {
    static const struct {
        const char *wide, *narrow;
        bool covers;
    } cases[] = {
        {"a", "a", true},      {"a", "b", false},      {"a", "a x", true},
        {"a x", "a", false},   {"a", "b a", true},     {"a", "b ac", false},
        {"a xy", "a x", true}, {"a x", "a xy", false}, {"a x y", "a y z x", true},
    };
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        struct omq_buf bytes[2] = {{0}};
        struct omq_query wide = query_of(&bytes[0], cases[i].wide);
        struct omq_query narrow = query_of(&bytes[1], cases[i].narrow);
        if (omq_tree_query_covers(&wide, &narrow) != cases[i].covers)
            fail_msg("\"%s\" and \"%s\"", cases[i].wide, cases[i].narrow);
        omq_buf_free(&bytes[0]);
        omq_buf_free(&bytes[1]);
    }
}

static void read_sample_peer_cache(struct omq_peer_cache *cache) {
    struct omq_buf sample = {0};
    test_read("samples/members-v1", &sample);
    assert_ok(omq_peer_cache_parse(cache, omq_buf_view(&sample)));
    omq_buf_free(&sample);
}

static void the_peer_cache_is_kept(void **state) {
    struct omq_peer_cache cache, again;
    read_sample_peer_cache(&cache);
    assert_ok(omq_peer_cache_save(&cache, *state, NULL));
    assert_ok(omq_peer_cache_open(&again, *state, NULL));
    assert_memory_equal(again.secret, cache.secret, sizeof cache.secret);
    assert_string_equal(again.tcp_address.text, "127.0.0.1:1");
    assert_string_equal(omq_buf_text(&again.members), "\x0b"
                                                      "127.0.0.1:2"
                                                      "\x41" ONION);
    assert_int_equal(again.neighbours, 1);
    omq_peer_cache_free(&cache);
    omq_peer_cache_free(&again);
}

static void the_second_version_of_the_peer_cache_has_routes(void **state) {
    struct test_swarm *test = test_swarm_new(1, "", 1);
    struct omq_buf sample = {0}, again = {0};
    struct omq_peer_cache cache;
    char *path = omq_format("%s/" OMQ_PEER_CACHE_FILE, (const char *)*state);
    test_read("samples/members-v2", &sample);
    assert_ok(omq_peer_cache_parse(&cache, omq_buf_view(&sample)));
    omq_swarm_start_alone(test->swarm, 0);
    struct omq_tree *t = test->swarm->nodes[0].tree;
    assert_ok(omq_tree_restore_routes(t, omq_buf_view(&cache.routes)));
    assert_string_equal(t->members->list[0].address.text, "127.0.0.1:2");
    assert_true(omq_tree_routes_is_guard(t, &t->members->list[0]));
    cache.routes.len = 0;
    omq_tree_save_routes(t, &cache.routes);
    assert_ok(omq_peer_cache_save(&cache, *state, NULL));
    assert_ok(omq_file_read_secret(path, OMQ_MIB, &again, NULL));
    assert_true(omq_bytes_equal(omq_buf_view(&again), omq_buf_view(&sample)));
    cache.routes.len--;
    assert_int_equal(omq_tree_restore_routes(t, omq_buf_view(&cache.routes)), OMQ_ERR_MALFORMED);
    omq_peer_cache_free(&cache);
    omq_buf_free(&sample);
    omq_buf_free(&again);
    free(path);
    test_swarm_free(test);
}

static void a_newer_or_damaged_peer_cache_is_refused(void **state) {
    static const char *const cases[][2] = {{"\3", "newer version"}, {"\1cut", "damaged"}};
    char *path = omq_format("%s/" OMQ_PEER_CACHE_FILE, (const char *)*state);
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        struct omq_peer_cache cache;
        struct omq_diag diag;
        assert_ok(omq_file_write(path, omq_bytes_of(cases[i][0]), NULL));
        assert_int_not_equal(omq_peer_cache_open(&cache, *state, &diag), OMQ_OK);
        assert_contains(diag.cause, cases[i][1]);
        omq_peer_cache_free(&cache);
    }
    free(path);
}

static void hints_never_mix_transports(void **state) {
    struct omq_peer_cache cache;
    struct omq_buf hints = {0};
    (void)state;
    read_sample_peer_cache(&cache);
    assert_true(omq_peer_cache_give_hints(&cache, &hints, OMQ_TRANSPORT_TOR, "127.0.0.1:3"));
    assert_int_equal(hints.len, 1 + 2 * sizeof ONION);
    assert_null(strstr(omq_buf_text(&hints), "127.0.0.1"));
    assert_true(omq_peer_cache_give_hints(&cache, &hints, OMQ_TRANSPORT_TCP, "3"));
    assert_string_equal(omq_buf_text(&hints), "\1\x0b"
                                              "127.0.0.1:3"
                                              "\x0b"
                                              "127.0.0.1:2");
    assert_int_equal(omq_peer_cache_take_hints(&cache, omq_bytes_of("\2"), NULL), OMQ_ERR_VERSION);
    omq_buf_free(&hints);
    omq_peer_cache_free(&cache);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cells_are_checked),
        cmocka_unit_test(the_sample_of_cells_is_read),
        cmocka_unit_test(covering_follows_from_tokens),
        cmocka_unit_test_setup_teardown(the_peer_cache_is_kept, test_dir_setup, test_dir_teardown),
        cmocka_unit_test_setup_teardown(a_newer_or_damaged_peer_cache_is_refused, test_dir_setup,
                                        test_dir_teardown),
        cmocka_unit_test_setup_teardown(the_second_version_of_the_peer_cache_has_routes,
                                        test_dir_setup, test_dir_teardown),
        cmocka_unit_test(hints_never_mix_transports),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
