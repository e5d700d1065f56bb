#include "space/topic.h"

#include "base/text.h"

static bool is_wildcard(struct omq_bytes level, uint8_t wildcard) {
    return level.len == 1 && level.data[0] == wildcard;
}

static bool has_wildcard(struct omq_bytes text) {
    return text.len > 0 && (memchr(text.data, '+', text.len) || memchr(text.data, '#', text.len));
}

bool omq_levels_next(struct omq_levels *walk, struct omq_bytes *level) {
    if (walk->done)
        return false;
    const uint8_t *slash = walk->rest.len ? memchr(walk->rest.data, '/', walk->rest.len) : NULL;
    *level = walk->rest;
    walk->done = slash == NULL;
    if (slash) {
        level->len = (size_t)(slash - level->data);
        walk->rest = OMQ_BYTES(slash + 1, walk->rest.len - level->len - 1);
    }
    return true;
}

static enum omq_err check_text(struct omq_bytes text, const char *noun, struct omq_diag *diag) {
    if (text.len == 0)
        return OMQ_FAIL(diag, OMQ_ERR_MALFORMED, "name one, such as news/today", "the %s is empty",
                        noun);
    if (text.len > OMQ_TOPIC_MAX_LEN)
        return OMQ_FAIL(diag, OMQ_ERR_LIMIT, "use a shorter one", "the %s is over %zu bytes", noun,
                        OMQ_TOPIC_MAX_LEN);
    if (memchr(text.data, 0, text.len) || !omq_text_is_utf8(text))
        return OMQ_FAIL(diag, OMQ_ERR_MALFORMED, "write it in UTF-8, without U+0000",
                        "the %s is not valid text", noun);
    size_t levels = 1;
    for (size_t i = 0; i < text.len; i++)
        levels += text.data[i] == '/';
    if (levels > OMQ_TOPIC_MAX_LEVELS)
        return OMQ_FAIL(diag, OMQ_ERR_LIMIT, "use fewer slashes", "the %s has over %d levels", noun,
                        OMQ_TOPIC_MAX_LEVELS);
    return OMQ_OK;
}

enum omq_err omq_topic_check(struct omq_bytes topic, struct omq_diag *diag) {
    enum omq_err err = check_text(topic, "topic", diag);
    if (err == OMQ_OK && has_wildcard(topic))
        return OMQ_FAIL(diag, OMQ_ERR_MALFORMED, "+ and # are for subscribing; name one topic",
                        "the topic holds a wildcard");
    return err;
}

enum omq_err omq_topic_check_filter(struct omq_bytes filter, struct omq_diag *diag) {
    enum omq_err err = check_text(filter, "topic filter", diag);
    struct omq_levels walk = {.rest = filter};
    struct omq_bytes level;
    while (err == OMQ_OK && omq_levels_next(&walk, &level)) {
        if (has_wildcard(level) && level.len > 1)
            return OMQ_FAIL(diag, OMQ_ERR_MALFORMED,
                            "give it a level of its own, as in a/+/c or a/#",
                            "a wildcard shares a level of the topic filter with other text");
        if (is_wildcard(level, '#') && !walk.done)
            return OMQ_FAIL(diag, OMQ_ERR_MALFORMED, "use + for one level in the middle",
                            "# is not the last level of the topic filter");
    }
    return err;
}

bool omq_topic_matches(struct omq_bytes filter, struct omq_bytes topic) {
    if (topic.data[0] == '$' && filter.data[0] != '$')
        return false;
    struct omq_levels wanted = {.rest = filter};
    struct omq_levels given = {.rest = topic};
    struct omq_bytes want;
    struct omq_bytes level;
    while (omq_levels_next(&wanted, &want)) {
        if (is_wildcard(want, '#'))
            return true;
        if (!omq_levels_next(&given, &level))
            return false;
        if (!is_wildcard(want, '+') && !omq_bytes_equal(want, level))
            return false;
    }
    return given.done;
}

struct omq_prefix omq_prefix_of(struct omq_bytes filter) {
    struct omq_prefix prefix = {.text = OMQ_BYTES(filter.data, 0)};
    struct omq_levels walk = {.rest = filter};
    struct omq_bytes level;
    while (omq_levels_next(&walk, &level) && !has_wildcard(level)) {
        prefix.text.len += level.len + (prefix.depth > 0);
        prefix.depth++;
    }
    return prefix;
}

bool omq_prefix_covers(struct omq_prefix outer, struct omq_prefix inner) {
    if (outer.depth == 0)
        return true;
    size_t len = outer.text.len;
    return inner.depth >= outer.depth && inner.text.len >= len &&
           omq_bytes_equal(outer.text, OMQ_BYTES(inner.text.data, len)) &&
           (inner.text.len == len || inner.text.data[len] == '/');
}
