#include "proxy/gateway/space_table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"

static void remove_member(struct omq_space_table *space_table, struct omq_joined_space **link) {
    struct omq_joined_space *m = *link;
    *link = m->next;
    omq_log(OMQ_LOG_INFO, "space %s: stopped", m->alias.text);
    space_table->leaving(space_table->ctx, m);
    omq_joined_space_stop(m);
}

/* `link` is the alias's place in the list. */
static enum omq_err follow_one(struct omq_space_table *space_table, struct omq_joined_space **link,
                               struct omq_alias alias, struct omq_diag *diag) {
    struct omq_space *space;
    enum omq_err err = omq_spaces_load(space_table->context->home, alias.text, &space, diag);
    struct omq_joined_space *m =
        *link && strcmp((*link)->alias.text, alias.text) == 0 ? *link : NULL;
    if (!err && m && memcmp(m->space->id, space->id, sizeof space->id) != 0) {
        remove_member(space_table, link);
        m = NULL;
    }
    if (!err && m) {
        omq_keys_follow(m->keys, space);
        omq_space_free(space);
    } else if (!err && (err = omq_joined_space_start(&m, space_table->context, alias, space,
                                                     diag)) == OMQ_OK) {
        m->next = *link;
        *link = m;
        omq_log(OMQ_LOG_INFO, "space %s: serving %s" OMQ_HOST_SUFFIX, alias.text, alias.text);
    }
    /* Even after a failure, since a listener may have to close. */
    enum omq_err configured = m ? omq_joined_space_configure(m, err ? NULL : diag) : OMQ_OK;
    return err ? err : configured;
}

enum omq_err omq_space_table_follow(struct omq_space_table *space_table, struct omq_diag *diag) {
    struct omq_aliases joined;
    enum omq_err first = omq_spaces_list(space_table->context->home, &joined, diag);
    struct omq_joined_space **link = &space_table->spaces;
    while (*link) {
        if (first) /* no list, so every joined space stays; but a listener may have to close */
            first = omq_joined_space_configure(*link, NULL) ? OMQ_ERR_CONFIG : first;
        if (first || omq_aliases_hold(&joined, (*link)->alias.text))
            link = &(*link)->next;
        else
            remove_member(space_table, link);
    }
    link = &space_table->spaces;
    for (size_t i = 0; i < joined.len; i++) {
        struct omq_diag why = {{0}, {0}};
        while (*link && strcmp((*link)->alias.text, joined.items[i].text) < 0)
            link = &(*link)->next;
        enum omq_err err = follow_one(space_table, link, joined.items[i], &why);
        if (err && !first) {
            first = err;
            *diag = why;
        }
    }
    for (const struct omq_webhook_config *hook = space_table->context->config->webhooks; hook;
         hook = hook->next)
        if (!omq_space_table_find(space_table, hook->space))
            omq_log(OMQ_LOG_WARN, "webhook %s is idle: space %s is not joined", hook->name,
                    hook->space);
    free(joined.items);
    return first;
}

void omq_space_table_stop(struct omq_space_table *space_table) {
    for (struct omq_joined_space *m; (m = space_table->spaces);) {
        size_t waiting = omq_broker_status(m->broker).outbox_events;
        if (waiting > 0)
            omq_log(OMQ_LOG_WARN, "space %s: %zu unsent events wait on disk for the next start",
                    m->alias.text, waiting);
        space_table->spaces = m->next;
        omq_joined_space_stop(m);
    }
}

struct omq_joined_space *omq_space_table_find(const struct omq_space_table *space_table,
                                              const char *alias) {
    struct omq_joined_space *m = space_table->spaces;
    while (m && strcmp(m->alias.text, alias) != 0)
        m = m->next;
    return m;
}

bool omq_space_table_is_alias_host(const char *host) {
    size_t len = strcspn(host, ".");
    return strcmp(host + len, OMQ_HOST_SUFFIX) == 0 && len <= OMQ_ALIAS_MAX;
}

struct omq_joined_space *omq_space_table_route(const struct omq_space_table *space_table,
                                               const char *host, struct omq_diag *why) {
    struct omq_alias alias = {{0}};
    size_t len = strcspn(host, ".");
    snprintf(alias.text, sizeof alias.text, "%.*s", (int)len, host);
    bool ours = omq_space_table_is_alias_host(host);
    struct omq_joined_space *m = ours ? omq_space_table_find(space_table, alias.text) : NULL;
    if (m)
        return m;

    /* Any name but ours or a bare alias stays out of the log, even as a hint: it may be where a
     * misdirected browser was going. */
    struct omq_nearest nearest = {.word = alias.text};
    for (m = space_table->spaces; m && (ours || !host[len]); m = m->next)
        omq_nearest_offer(&nearest, m->alias.text);
    bool named = ours || nearest.best || strcmp(host, "localhost") == 0;
    omq_diag_cause(why, "refused %s, which is not a joined space", named ? host : "a host");
    if (nearest.best)
        omq_diag_hint(why, "did you mean %s" OMQ_HOST_SUFFIX "?", nearest.best);
    else
        omq_diag_hint(why,
                      "give the app a host from 'onionmq space list'; nothing else is relayed");
    return NULL;
}

struct omq_joined_space *omq_space_table_reach(struct omq_space_table *space_table,
                                               const char *host) {
    struct omq_diag why;
    struct omq_joined_space *m = omq_space_table_route(space_table, host, &why);
    if (!m)
        OMQ_LOG_LIMITED(&space_table->log_limit, OMQ_LOG_WARN, "SOCKS: %s; %s", why.cause,
                        why.hint);
    return m;
}

bool omq_space_table_is_sending(const struct omq_space_table *space_table) {
    struct omq_diag ignored;
    for (const struct omq_joined_space *m = space_table->spaces; m; m = m->next)
        if ((omq_broker_status(m->broker).outbox_events > 0 || omq_keys_are_in_doubt(m->keys)) &&
            !m->driver.problem(m->driver.ctx, &ignored) && !omq_keys_problem(m->keys, &ignored))
            return true;
    return false;
}
