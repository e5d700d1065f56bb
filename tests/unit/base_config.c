#include "base/config.h"
#include "base/time.h"
#include "tests/support/unit.h"

struct settings {
    char *name;
    struct omq_config_list deny;
    omq_time wait;
};

static const struct omq_config_key keys[] = {
    {"name", OMQ_CONFIG_TEXT, offsetof(struct settings, name), NULL, "A name."},
    {"deny", OMQ_CONFIG_LIST, offsetof(struct settings, deny), NULL, "Filters."},
    {"wait", OMQ_CONFIG_DURATION, offsetof(struct settings, wait), "1s", "A wait.", 0, OMQ_HOUR},
    {0},
};

static enum omq_err parse(struct settings *out, struct omq_bytes text, struct omq_diag *diag) {
    const struct omq_config_section sections[] = {{"main", keys, out}, {0}};
    *out = (struct settings){0};
    omq_config_defaults(keys, out);
    return omq_config_parse(sections, text, "test.conf", diag);
}

static void untidy_files_read_like_clean_ones(void **state) {
    static const char *const texts[] = {
        "[main]\nname = a b\ndeny = #\ndeny = x/#\nwait = 2s\n",
        "\xef\xbb\xbf[main]\r\nname = a b  \r\ndeny=#\r\ndeny = x/#\r\nwait = 2 S",
        "; old Mac\r[ MAIN ]\r  Name: a b\r\tdeny = #\r\tdeny = x/#\r\twait = 2\r",
        "[main] # ours\nname = \"a b\" # who\ndeny = # # all\ndeny = x/# ; some\nwait = 2s # how "
        "long\n",
    };
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(texts); i++) {
        struct settings got;
        assert_true(parse(&got, omq_bytes_of(texts[i]), NULL) == OMQ_OK && got.deny.len == 2);
        assert_string_equal(got.name, "a b");
        assert_string_equal(got.deny.items[0], "#");
        assert_string_equal(got.deny.items[1], "x/#");
        assert_int_equal(got.wait, 2 * OMQ_SECOND);
        omq_config_free(keys, &got);
    }
}

static void errors_name_the_line_and_the_next_step(void **state) {
    static const struct {
        const char *text, *cause, *hint;
    } cases[] = {
        {"[main]\r\n\r\nwiat = 1\r\n", "test.conf, line 3: unknown key \"wiat\"", "\"wait\"?"},
        {"[mian]\nwait = 1\n", "line 2: unknown section [mian]", "[main]?"},
        {"[main]\nwait = 2h\n", "wait cannot be \"2h\"", "from 0 to 1h"},
        {"[main]\n# a comment that was\nwrapped\n", "line 3: expected", "wrapped"},
        {"[main x]\nwait = 1\n", "takes no name", "write [main]"},
        {"\xff\xfe[", "UTF-16", "UTF-8"},
    };
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        struct settings got;
        struct omq_diag diag;
        assert_int_equal(parse(&got, omq_bytes_of(cases[i].text), &diag), OMQ_ERR_CONFIG);
        assert_contains(diag.cause, cases[i].cause);
        assert_contains(diag.hint, cases[i].hint);
        omq_config_free(keys, &got);
    }
}

static void a_long_line_is_kept_whole_or_refused(void **state) {
    (void)state;
    for (size_t over = 0; over < 2; over++) {
        struct omq_buf text = {0};
        struct settings got;
        size_t len = OMQ_CONFIG_MAX_LINE - strlen("name=") + over;
        omq_buf_printf(&text, "[main]\nname=%0*d\n", (int)len, 0);
        assert_int_equal(parse(&got, omq_buf_view(&text), NULL), over ? OMQ_ERR_CONFIG : OMQ_OK);
        assert_int_equal(got.name ? strlen(got.name) : 0, over ? 0 : len);
        omq_config_free(keys, &got);
        omq_buf_free(&text);
    }
}

static void what_is_written_reads_back(void **state) {
    struct settings first = {0}, second;
    const struct omq_config_section sections[] = {{"main", keys, &first}, {0}};
    struct omq_buf text = {0};
    (void)state;
    omq_config_defaults(keys, &first);
    assert_ok(omq_config_assign(sections, "main.name=odd # name", NULL));
    assert_ok(omq_config_assign(sections, "deny=a", NULL));
    assert_int_equal(omq_config_assign(sections, "deny", NULL), OMQ_ERR_USAGE);
    omq_config_write(sections, &text);
    assert_contains(omq_buf_text(&text), "#wait = 1s");
    assert_ok(parse(&second, omq_buf_view(&text), NULL));
    assert_string_equal(second.name, "odd # name");
    assert_int_equal(second.deny.len, 1);
    omq_config_free(keys, &first);
    omq_config_free(keys, &second);
    omq_buf_free(&text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(untidy_files_read_like_clean_ones),
        cmocka_unit_test(errors_name_the_line_and_the_next_step),
        cmocka_unit_test(a_long_line_is_kept_whole_or_refused),
        cmocka_unit_test(what_is_written_reads_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
