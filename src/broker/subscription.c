#include "broker/subscription.h"

#include <utlist.h>

#define SHARE "$share/"
#define LEVEL_WEIGHT 128 /* for its node in the topic tree */
#define FILTER_COPIES 3  /* in the subscription, its selector and that tree */

size_t omq_subscription_size(const struct omq_subscription *sub) {
    const struct omq_subscription_options *options = &sub->options;
    size_t total = FILTER_COPIES * options->filter.len + options->where.len +
                   omq_selector_condition_size(sub->selector);
    for (size_t i = 0; i < options->filter.len; i++)
        total += options->filter.data[i] == '/' ? LEVEL_WEIGHT : 0;
    return total;
}

static bool is_shared(struct omq_bytes filter) {
    return omq_bytes_start(filter, omq_bytes_of(SHARE));
}

static enum omq_err make_selector(struct omq_selector **out,
                                  const struct omq_subscription_options *options,
                                  struct omq_diag *diag) {
    struct omq_reader r = omq_reader_of(options->filter);
    if (is_shared(options->filter)) {
        omq_reader_take(&r, strlen(SHARE));
        size_t name_len = 0;
        uint8_t c;
        while ((c = omq_reader_u8(&r)) && !strchr("/+#", c))
            name_len++;
        if (c != '/' || name_len == 0)
            return OMQ_FAIL(diag, OMQ_ERR_MALFORMED, "write $share/NAME/FILTER",
                            "a shared subscription needs a name without + or #, and a filter");
    }
    return omq_selector_new(out, omq_reader_rest(&r), options->where, diag);
}

enum omq_err omq_subscription_new(struct omq_subscription **out, struct omq_app_state *app,
                                  const struct omq_subscription_options *options,
                                  struct omq_diag *diag) {
    struct omq_selector *selector;
    if (options->no_local && is_shared(options->filter))
        return OMQ_FAIL(diag, OMQ_ERR_MALFORMED, "turn No Local off",
                        "a shared subscription cannot be No Local");
    enum omq_err err = make_selector(&selector, options, diag);
    if (err)
        return err;
    struct omq_bytes filter = options->filter, where = options->where;
    struct omq_subscription *sub = omq_alloc(1, sizeof *sub + filter.len + where.len);
    memcpy(sub->text, filter.data, filter.len);
    if (where.len > 0)
        memcpy(sub->text + filter.len, where.data, where.len);
    sub->app = app;
    sub->selector = selector;
    sub->options = *options;
    sub->options.filter = OMQ_BYTES(sub->text, filter.len);
    sub->options.where = OMQ_BYTES(sub->text + filter.len, where.len);
    if (options->span != OMQ_SPAN_LIVE || is_shared(filter))
        sub->options.retained = OMQ_RETAINED_NEVER;
    sub->leaf.value = sub->asking.value = sub;
    *out = sub;
    return OMQ_OK;
}

void omq_subscription_free(struct omq_subscription *sub) {
    omq_selector_free(sub->selector);
    omq_wipe_free(sub, sizeof *sub + sub->options.filter.len + sub->options.where.len);
}

static void join_group(struct omq_subscription_index *index, struct omq_subscription *sub) {
    struct omq_buf key = {0};
    omq_buf_bytes32(&key, sub->options.filter);
    omq_buf_bytes32(&key, sub->options.where);
    struct omq_group *group;
    HASH_FIND(hh, index->groups, key.data, key.len, group);
    if (group) {
        omq_buf_free(&key);
    } else {
        group = omq_alloc(1, sizeof *group);
        group->index = index;
        group->key = key;
        HASH_ADD_KEYPTR(hh, index->groups, key.data, key.len, group);
    }
    group->refs++;
    sub->group = group;
    DL_APPEND(group->members, sub);
}

void omq_group_drop(struct omq_group *group) {
    if (!group || --group->refs > 0)
        return;
    HASH_DEL(group->index->groups, group);
    omq_buf_free(&group->key);
    free(group);
}

void omq_subscription_add(struct omq_subscription_index *index, struct omq_subscription *sub) {
    HASH_ADD_KEYPTR(hh, sub->app->subscriptions, sub->text, sub->options.filter.len, sub);
    omq_topic_tree_add(&index->tree, &sub->leaf, omq_selector_filter(sub->selector));
    if (is_shared(sub->options.filter))
        join_group(index, sub);
    index->bytes += omq_subscription_size(sub);
    sub->app->env->status.subscriptions++;
}

void omq_subscription_remove(struct omq_subscription_index *index, struct omq_subscription *sub) {
    omq_topic_tree_remove(&index->tree, &sub->leaf);
    if (sub->group)
        DL_DELETE(sub->group->members, sub);
    omq_group_drop(sub->group);
    HASH_DEL(sub->app->subscriptions, sub);
    index->bytes -= omq_subscription_size(sub);
    sub->app->env->status.subscriptions--;
}

void omq_subscription_save(struct omq_subscription *sub) {
    struct omq_app_state *app = sub->app;
    const struct omq_subscription_options *o = &sub->options;
    if (!app->persistent)
        return;
    if (!sub->row)
        sub->row = ++app->env->last_id;
    app->ticket = OMQ_SAVE(
        app->env,
        "INSERT OR REPLACE INTO subscriptions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        OMQ_DB_INT(sub->row), OMQ_DB_INT(app->id), OMQ_DB_BLOB(o->filter), OMQ_DB_BLOB(o->where),
        OMQ_DB_INT(o->retained), OMQ_DB_INT(o->qos), OMQ_DB_INT(o->no_local),
        OMQ_DB_INT(o->retain_as_published), OMQ_DB_INT(o->id), OMQ_DB_INT(sub->since),
        OMQ_DB_INT(sub->after.log), OMQ_DB_INT(sub->after.position),
        OMQ_DB_INT(sub->owed_retained));
}

bool omq_subscription_matches(const struct omq_subscription *sub,
                              const struct omq_message *message) {
    struct omq_attributes attributes = {.message = message};
    bool matches = omq_selector_matches(sub->selector, &attributes);
    omq_attributes_free(&attributes);
    return matches;
}

void omq_subscription_unlink(struct omq_subscription **matches) {
    while (*matches) {
        struct omq_subscription *sub = *matches;
        *matches = sub->next_match;
        sub->next_match = NULL;
    }
}
