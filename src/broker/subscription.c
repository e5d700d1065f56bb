/* Subscriptions, and the groups that shared ones form. */
#include <string.h>

#include "broker/internal.h"

#define SHARE "$share/"
#define LEVEL_WEIGHT 128 /* for its node in the topic tree */

static size_t weight(const struct omq_subscription *sub) {
    const struct omq_subscription_options *options = &sub->options;
    size_t total = sizeof *sub + options->filter.len + options->where.len +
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

static enum omq_err make(struct omq_subscription **out, struct omq_session *s,
                         const struct omq_subscription_options *options, struct omq_diag *diag) {
    struct omq_selector *selector;
    enum omq_err err = make_selector(&selector, options, diag);
    if (err)
        return err;
    struct omq_bytes filter = options->filter, where = options->where;
    struct omq_subscription *sub = omq_alloc(1, sizeof *sub + filter.len + where.len);
    memcpy(sub->text, filter.data, filter.len);
    if (where.len > 0)
        memcpy(sub->text + filter.len, where.data, where.len);
    sub->session = s;
    sub->selector = selector;
    sub->options = *options;
    sub->options.filter = OMQ_BYTES(sub->text, filter.len);
    sub->options.where = OMQ_BYTES(sub->text + filter.len, where.len);
    if (options->span != OMQ_SPAN_LIVE || is_shared(filter))
        sub->options.retained = OMQ_RETAINED_NEVER;
    sub->leaf.value = sub;
    *out = sub;
    return OMQ_OK;
}

static void unmake(struct omq_subscription *sub) {
    omq_selector_free(sub->selector);
    omq_wipe_free(sub, sizeof *sub + sub->options.filter.len + sub->options.where.len);
}

static void join_group(struct omq_subscription *sub) {
    struct omq_broker *b = sub->session->broker;
    struct omq_buf key = {0};
    omq_buf_bytes32(&key, sub->options.filter);
    omq_buf_bytes32(&key, sub->options.where);
    struct omq_group *group;
    HASH_FIND(hh, b->groups, key.data, key.len, group);
    if (group) {
        omq_buf_free(&key);
    } else {
        group = omq_alloc(1, sizeof *group);
        group->key = key;
        HASH_ADD_KEYPTR(hh, b->groups, key.data, key.len, group);
    }
    group->refs++;
    sub->group = group;
    DL_APPEND(group->members, sub);
}

void omq_group_drop(struct omq_broker *b, struct omq_group *group) {
    if (!group || --group->refs > 0)
        return;
    HASH_DEL(b->groups, group);
    omq_buf_free(&group->key);
    free(group);
}

static void install(struct omq_subscription *sub) {
    struct omq_session *s = sub->session;
    struct omq_broker *b = s->broker;
    HASH_ADD_KEYPTR(hh, s->subscriptions, sub->text, sub->options.filter.len, sub);
    omq_topic_tree_add(&b->tree, &sub->leaf, omq_selector_filter(sub->selector));
    if (is_shared(sub->options.filter))
        join_group(sub);
    b->filter_bytes += weight(sub);
    b->status.subscriptions++;
}

enum omq_err omq_subscription_restore(struct omq_subscription **out, struct omq_session *s,
                                      const struct omq_subscription_options *options,
                                      struct omq_diag *diag) {
    enum omq_err err = make(out, s, options, diag);
    if (!err)
        install(*out);
    return err;
}

void omq_subscription_save(struct omq_subscription *sub) {
    struct omq_session *s = sub->session;
    const struct omq_subscription_options *o = &sub->options;
    if (!s->persistent)
        return;
    if (!sub->row)
        sub->row = ++s->broker->last_id;
    s->ticket = OMQ_SAVE(
        s->broker->host,
        "INSERT OR REPLACE INTO subscriptions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        OMQ_DB_INT(sub->row), OMQ_DB_INT(s->id), OMQ_DB_BLOB(o->filter), OMQ_DB_BLOB(o->where),
        OMQ_DB_INT(o->retained), OMQ_DB_INT(o->qos), OMQ_DB_INT(o->no_local),
        OMQ_DB_INT(o->retain_as_published), OMQ_DB_INT(o->id), OMQ_DB_INT(sub->since),
        OMQ_DB_INT(sub->after.log), OMQ_DB_INT(sub->after.position),
        OMQ_DB_INT(sub->owed_retained));
}

void omq_subscription_free(struct omq_subscription *sub, bool ended) {
    struct omq_session *s = sub->session;
    struct omq_broker *b = s->broker;
    bool in_history = sub->lookup && sub->lookup->request.kind == OMQ_ASK_HISTORY;
    if (ended && sub->row)
        s->ticket =
            OMQ_SAVE(b->host, "DELETE FROM subscriptions WHERE id = ?", OMQ_DB_INT(sub->row));
    if (s->resumes)
        omq_places_keep(b);
    s->fetching -= omq_retained_is_pending(sub);
    omq_retained_clear(sub, ended);
    omq_lookup_free(sub->lookup);
    omq_upstream_leave(sub);
    omq_topic_tree_remove(&b->tree, &sub->leaf);
    if (sub->group)
        DL_DELETE(sub->group->members, sub);
    omq_group_drop(b, sub->group);
    HASH_DEL(s->subscriptions, sub);
    b->filter_bytes -= weight(sub);
    b->status.subscriptions--;
    unmake(sub);
    if (in_history && s->replay)
        omq_history_answered(s, true);
    if (ended)
        omq_queue_release(s, false);
}

bool omq_subscription_matches(const struct omq_subscription *sub,
                              const struct omq_message *message) {
    struct omq_attributes attributes = {.message = message};
    bool matches = omq_selector_matches(sub->selector, &attributes);
    omq_attributes_free(&attributes);
    return matches;
}

static struct omq_subscription *find(const struct omq_session *s, struct omq_bytes filter) {
    struct omq_subscription *sub;
    HASH_FIND(hh, s->subscriptions, filter.data, filter.len, sub);
    return sub;
}

/* Places a new subscription in time. One that replaces another carries on from where that was. */
static void begin(struct omq_subscription *sub, const struct omq_subscription *old) {
    const struct omq_network *network = &sub->session->broker->network;
    enum omq_retained retained = sub->options.retained;
    sub->since = old ? old->since : OMQ_UTC(sub->session->broker->host);
    sub->after = old ? old->after : network->head(network->ctx);
    sub->owed_retained = retained == OMQ_RETAINED_ALWAYS ||
                         (retained == OMQ_RETAINED_IF_NEW && (!old || old->owed_retained));
}

enum omq_err omq_session_subscribe(struct omq_session *s,
                                   const struct omq_subscription_options *options,
                                   struct omq_diag *diag) {
    struct omq_broker *b = s->broker;
    struct omq_subscription *sub, *old = find(s, options->filter);
    if (options->no_local && is_shared(options->filter))
        return OMQ_FAIL(diag, OMQ_ERR_MALFORMED, "turn No Local off",
                        "a shared subscription cannot be No Local");
    enum omq_err err = make(&sub, s, options, diag);
    if (err)
        return err;
    begin(sub, old);
    if (b->filter_bytes - (old ? weight(old) : 0) + weight(sub) > OMQ_BROKER_MAX_FILTER_BYTES)
        err = OMQ_FAIL(diag, OMQ_ERR_LIMIT, "use fewer and wider filters",
                       "this space's apps have too many subscriptions");
    else
        err = omq_upstream_join(sub, 0, diag);
    if (err) {
        unmake(sub);
        return err;
    }
    if (old)
        omq_subscription_free(old, true);
    install(sub);
    omq_subscription_save(sub);
    if (sub->owed_retained)
        omq_retained_ask(sub);
    omq_lookup_pump(b);
    return OMQ_OK;
}

bool omq_session_unsubscribe(struct omq_session *s, struct omq_bytes filter) {
    struct omq_subscription *sub = find(s, filter);
    if (!sub)
        return false;
    omq_subscription_free(sub, true);
    omq_lookup_pump(s->broker);
    return true;
}

void omq_session_unsubscribe_others(struct omq_session *s, struct omq_bytes filter) {
    for (struct omq_subscription *sub = s->subscriptions, *next; sub; sub = next) {
        next = sub->hh.next;
        if (!omq_bytes_equal(sub->options.filter, filter))
            omq_subscription_free(sub, true);
    }
    omq_lookup_pump(s->broker);
}
