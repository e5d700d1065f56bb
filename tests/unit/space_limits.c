/* Topics, messages, conditions and schemas, at their limits and just past them. */

#include "event/query.h"
#include "space/attributes.h"
#include "space/cache.h"
#include "space/condition.h"
#include "space/note.h"
#include "space/schema.h"
#include "space/seal.h"
#include "space/selector.h"
#include "tests/support/spaces.h"
#include "tests/support/unit.h"

/* `head`, then `part` that many times, then `tail`. */
struct text {
    const char *head, *part;
    size_t times;
    const char *tail;
};

static char *spell(struct text text) {
    struct omq_buf out = {0};
    omq_buf_printf(&out, "%s", text.head);
    for (size_t i = 0; i < text.times; i++)
        omq_buf_put(&out, text.part, strlen(text.part));
    omq_buf_printf(&out, "%s", text.tail);
    return omq_buf_text(&out);
}

/* Whether a message passes both the network's query and the gateway's check. */
static bool is_delivered(struct omq_space *space, const char *filter, const char *where,
                         struct omq_message sent) {
    struct omq_buf event = {0}, query = {0}, storage = {0};
    struct omq_selector *selector = NULL;
    struct omq_message opened;
    struct omq_attributes attributes = {.message = &opened};
    assert_ok(omq_selector_new(&selector, omq_bytes_of(filter), omq_bytes_of(where), NULL));
    assert_ok(omq_selector_query(&query, selector, space, NULL));
    assert_ok(test_seal_event(&event, space, sent));
    assert_ok(omq_space_open(&opened, &storage, space, omq_buf_view(&event)));
    bool delivered =
        test_query_matches(&query, &event) && omq_selector_matches(selector, &attributes);
    omq_attributes_free(&attributes);
    omq_selector_free(selector);
    omq_buf_free(&event);
    omq_buf_free(&query);
    omq_buf_free(&storage);
    return delivered;
}

static void assert_refused(const char *filter, const char *where, const char *cause) {
    struct omq_selector *selector = NULL;
    struct omq_diag diag;
    assert_int_equal(omq_selector_new(&selector, omq_bytes_of(filter), omq_bytes_of(where), &diag),
                     OMQ_ERR_LIMIT);
    assert_contains(diag.cause, cause);
}

/* limit: Spaces: A topic or */
static void topics_and_filters(void **state) {
    static const struct {
        struct text topic;
        const char *cause;
    } cases[] = {
        {{"", "x", 65535, ""}, "over 65535 bytes"},
        {{"", "/", 127, "x"}, "over 128 levels"},
    };
    struct omq_buf event = {0};
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        struct text text = cases[i].topic;
        char *largest = spell(text);
        text.times++;
        char *larger = spell(text);
        assert_refused(larger, "", cases[i].cause);
        assert_int_equal(test_seal_event(&event, *state, test_message(larger, "")), OMQ_ERR_LIMIT);
        assert_true(is_delivered(*state, largest, "", test_message(largest, "")));
        free(largest);
        free(larger);
    }
}

/* limit: Spaces: A message's properties */
static void whatever_properties_are_sealed_can_be_opened(void **state) {
    struct omq_space *space = test_space_new(true, NULL);
    char *filler = spell((struct text){"", "x", 65535, ""});
    char *key = test_key_line(space->identity);
    struct omq_buf properties = {0}, event = {0};
    (void)state;
    for (size_t signs = 0; signs < 2; signs++) {
        properties.len = 0;
        omq_property_put(&properties, omq_bytes_of(signs ? OMQ_SIGNER_PROPERTY : "other"),
                         omq_bytes_of("me"));
        size_t as_read = properties.len + (signs ? strlen(key) - strlen("me") : 0);
        struct omq_message message = test_message("a", "");
        message.user_properties = omq_buf_view(&properties);
        message.content_type = omq_bytes_of(filler);
        message.correlation = OMQ_BYTES(filler, 80 * OMQ_KIB - 65535 - as_read + 1);
        assert_int_equal(test_seal_event(&event, space, message), OMQ_ERR_LIMIT);
        message.correlation.len--;
        assert_true(is_delivered(space, "a", "", message));
    }
    omq_buf_free(&properties);
    omq_space_free(space);
    free(filler);
    free(key);
}

/* limit: Spaces: A condition */
/* limit: Spaces: A `LIKE` pattern */
static void conditions(void **state) {
    static const struct {
        struct text where;
        const char *cause;
    } cases[] = {
        {{"n IN (", "0,", 32763, "42)"}, "over 65535 bytes"},
        {{"", "NOT ", 100, "n = 42"}, "position 405: parentheses and NOT nest over 100 deep"},
        {{"s LIKE '%", "_", 510, "b'"}, "position 8: the pattern is over 512 bytes"},
    };
    char *payload = spell((struct text){"{\"n\": 42, \"s\": \"", "a", 10000, "b\"}"});
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        struct text text = cases[i].where;
        char *largest = spell(text);
        text.times++;
        char *larger = spell(text);
        assert_refused("a", larger, cases[i].cause);
        assert_true(is_delivered(*state, "a", largest, test_message("a", payload)));
        assert_false(
            is_delivered(*state, "a", largest, test_message("a", "{\"n\":1,\"s\":\"b\"}")));
        free(largest);
        free(larger);
    }
    free(payload);
}

static void the_longest_condition_meets_the_most_properties(void **state) {
    char *where = spell((struct text){"n IN (", "0,", 32763, "42)"});
    struct omq_message message = test_message("a", "");
    struct omq_buf properties = {0};
    while (properties.len < OMQ_MESSAGE_MAX_PROPERTIES - 16)
        omq_property_put(&properties, omq_bytes_of("x"), omq_bytes_of(""));
    omq_property_put(&properties, omq_bytes_of("n"), omq_bytes_of("42"));
    omq_property_put(&properties, omq_bytes_of("n"), omq_bytes_of("1"));
    message.user_properties = omq_buf_view(&properties);
    assert_true(is_delivered(*state, "a", where, message));
    omq_buf_free(&properties);
    free(where);
}

static void a_selector_knows_what_its_conditions_take(void **state) {
    struct omq_selector *selector = NULL;
    (void)state;
    assert_ok(
        omq_selector_new(&selector, omq_bytes_of("$where/n IN (1,2)/a"), omq_bytes_of("on"), NULL));
    assert_int_equal(omq_selector_condition_size(selector),
                     sizeof "n IN (1,2)" + sizeof "on" + 4 * sizeof(struct omq_term));
    omq_selector_free(selector);
}

/* limit: Spaces: A JSON payload */
static void json_past_its_limits_has_no_fields(void **state) {
    for (size_t past = 0; past < 2; past++) {
        char *opened = spell((struct text){"{\"n\":1,\"x\":", "[", 2047 + past, ""});
        char *payloads[] = {
            spell((struct text){opened, "]", 2047 + past, "}"}),
            spell((struct text){"{\"n\":1,\"x\":\"", "x", 4 * OMQ_MIB - 14 + past, "\"}"}),
        };
        for (size_t i = 0; i < OMQ_COUNT(payloads); i++) {
            assert_true(is_delivered(*state, "a", past ? "n IS NULL" : "n = 1",
                                     test_message("a", payloads[i])));
            free(payloads[i]);
        }
        free(opened);
    }
}

/* Attributes named 0, 1 and so on, in `width` digits. */
struct declaration {
    size_t count;
    int width;
    const char *keys, *more;
};

static char *declare(struct declaration d) {
    struct omq_buf out = {0};
    for (size_t i = 0; i < d.count; i++)
        omq_buf_printf(&out, "[attribute %0*zu]\n%s\n", d.width, i, d.keys);
    omq_buf_printf(&out, "%s", d.more ? d.more : "");
    return omq_buf_text(&out);
}

/* limit: Spaces: A schema */
static void schemas(void **state) {
    static const struct {
        struct declaration largest, larger;
        const char *cause;
    } cases[] = {
        {{32, 1, "match=equal"}, {33, 1, "match=equal"}, "at most 32 attributes"},
        {{1, 32, "match=equal"}, {1, 33, "match=equal"}, "1 to 32 bytes"},
        {{1, 1, "min=0\nmax=4294967295"}, {1, 1, "min=0\nmax=4294967296"}, "2^32 steps"},
        {{23, 1, "min=0\nmax=4294967295"},
         {23, 1, "min=0\nmax=4294967295", "[attribute x]\nmatch=prefix\nlength=1"},
         "up to 369 tokens"},
    };
    char *topic = spell((struct text){"", "/", 127, ""});
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        struct declaration d = cases[i].largest;
        char *largest = declare(d), *larger = declare(cases[i].larger);
        struct omq_schema *schema = NULL;
        struct omq_diag diag;
        assert_int_not_equal(omq_schema_parse(&schema, omq_bytes_of(larger), "f", &diag), OMQ_OK);
        assert_contains(diag.cause, cases[i].cause);

        struct omq_space *host = test_space_new(false, largest), *guest = test_space_join(host);
        struct omq_buf payload = {0};
        for (size_t n = 0; n < d.count; n++)
            omq_buf_printf(&payload, "%c\"%0*zu\":4294967295", n ? ',' : '{', d.width, n);
        omq_buf_u8(&payload, '}');
        char *where = omq_format("\"%0*zu\" = 4294967295", d.width, d.count - 1);
        assert_true(is_delivered(guest, "#", where, test_message(topic, omq_buf_text(&payload))));
        test_spaces_free((struct omq_space *[]){host, guest, NULL});
        omq_buf_free(&payload);
        free(where);
        free(largest);
        free(larger);
    }
    free(topic);
}

/* limit: Spaces: A query */
static void a_query_without_room_is_widened(void **state) {
    struct omq_space *space = test_space_new(false, "[attribute n]\nmatch=equal");
    struct omq_buf unwanted = {0}, query = {0}, where = {0};
    struct omq_message other = test_message("a", "{\"n\": 0}");
    (void)state;
    assert_ok(test_seal_event(&unwanted, space, other));
    for (size_t values = 119; values <= 120; values++) {
        where.len = 0;
        for (size_t n = 1; n <= values; n++)
            omq_buf_printf(&where, "%s%zu%s", n > 1 ? "," : "$where/n IN (", n,
                           n < values ? "" : ")/a");
        const char *filter = omq_buf_text(&where);
        assert_ok(test_query(&query, space, filter));
        assert_int_equal(test_query_matches(&query, &unwanted), values == 120);
        assert_false(is_delivered(space, filter, "", other));
        assert_true(is_delivered(space, filter, "", test_message("a", "{\"n\": 119}")));
    }
    omq_buf_free(&unwanted);
    omq_buf_free(&query);
    omq_buf_free(&where);
    omq_space_free(space);
}

/* limit: Spaces: Cached keys */
static void a_full_cache_starts_again(void **state) {
    struct omq_space *space = *state;
    char *name = spell((struct text){"", "x", 65535, ""});
    size_t most = 0;
    omq_cache_clear(space);
    for (size_t n = 0; n < 200; n++) {
        struct omq_topic *topic;
        name[n] = 'y';
        assert_ok(
            omq_cache_for_writing(&topic, space, omq_space_newest(space), omq_bytes_of(name)));
        most = OMQ_MAX(most, HASH_COUNT(topic));
    }
    /* Each holds its name three times: as the key, in the clear and sealed. */
    assert_in_range(most * 3 * 65535, 15 * OMQ_MIB, 16 * OMQ_MIB);
    memset(name + 1, 'x', 200);
    assert_true(is_delivered(space, name, "", test_message(name, "")));
    free(name);
}

static int set_up(void **state) {
    *state = test_space_new(false, NULL);
    return 0;
}

static int tear_down(void **state) {
    omq_space_free(*state);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(topics_and_filters),
        cmocka_unit_test(whatever_properties_are_sealed_can_be_opened),
        cmocka_unit_test(conditions),
        cmocka_unit_test(the_longest_condition_meets_the_most_properties),
        cmocka_unit_test(a_selector_knows_what_its_conditions_take),
        cmocka_unit_test(json_past_its_limits_has_no_fields),
        cmocka_unit_test(schemas),
        cmocka_unit_test(a_query_without_room_is_widened),
        cmocka_unit_test(a_full_cache_starts_again),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
