#include "proxy/http/webhook_config.h"

#include <ctype.h>
#include <curl/curl.h>
#include <strings.h>

#include "space/selector.h"

#define AT(field) offsetof(struct omq_webhook_config, field)
#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"

const struct omq_config_key omq_webhook_keys[] = {
    {"space", OMQ_CONFIG_TEXT, AT(space), NULL, "the space whose events are sent"},
    {"topic", OMQ_CONFIG_TEXT, AT(topic), NULL, "the topic filter, such as alerts/#"},
    {"where", OMQ_CONFIG_TEXT, AT(where), NULL, "a condition on each event's content"},
    {"url", OMQ_CONFIG_TEXT, AT(url), NULL,
     "where events are POSTed; through Tor unless it is on loopback"},
    {"header", OMQ_CONFIG_LIST, AT(headers), NULL, "a header to add, as NAME: VALUE; may repeat"},
    {"format", OMQ_CONFIG_CHOICE, AT(format), "json",
     "json sends the event as ntfy's object, and raw its payload alone",
     .choices = (const char *const[]){"json", "raw", NULL}},
    {"timeout", OMQ_CONFIG_DURATION, AT(timeout), "2m", "how long one attempt may take",
     100 * OMQ_MS, OMQ_HOUR},
    {"max_wait", OMQ_CONFIG_DURATION, AT(max_wait), "5m", "the longest wait between attempts",
     10 * OMQ_MS, OMQ_DAY},
    {0},
};

void *omq_webhook_section(void *list, const char *label, struct omq_diag *diag) {
    struct omq_webhook_config **at = list;
    size_t count = 0, len = strlen(label);
    for (; *at; at = &(*at)->next, count++)
        if (strcasecmp((*at)->name, label) == 0)
            return *at;
    if (len == 0 || len > OMQ_WEBHOOK_MAX_NAME || strspn(label, WORD) != len) {
        omq_diag_cause(diag, "a webhook's name is 1 to %d letters, digits, - and _",
                       OMQ_WEBHOOK_MAX_NAME);
        return NULL;
    }
    if (count == OMQ_WEBHOOK_MAX) {
        omq_diag_cause(diag, "more than %d webhooks", OMQ_WEBHOOK_MAX);
        return NULL;
    }
    struct omq_webhook_config *config = *at = omq_alloc(1, sizeof **at);
    omq_config_defaults(omq_webhook_keys, config);
    config->name = omq_strdup(label);
    for (char *c = config->name; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return config;
}

static bool is_web_url(const char *text) {
    CURLU *url = curl_url();
    bool ok = (strncasecmp(text, "http://", 7) == 0 || strncasecmp(text, "https://", 8) == 0) &&
              curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK;
    curl_url_cleanup(url);
    return ok;
}

static bool is_header(const char *line) {
    size_t name_len = strspn(line, WORD);
    return name_len > 0 && line[name_len] == ':' && !strpbrk(line, "\r\n");
}

/* URLs and headers hold secrets, and errors reach the log, so neither is quoted. */
static enum omq_err check_one(const struct omq_webhook_config *config, struct omq_diag *diag) {
    const char *missing = !config->space ? "space" : !config->topic ? "topic" : "url";
    if (!config->space || !config->topic || !config->url)
        return OMQ_FAIL(diag, OMQ_ERR_CONFIG, "a webhook needs a space, a topic and a url",
                        "%s is not set", missing);
    if (!is_web_url(config->url))
        return OMQ_FAIL(diag, OMQ_ERR_CONFIG, "write it in full, as in http://localhost:8080/hook",
                        "url is not an http or https URL");
    for (size_t i = 0; i < config->headers.len; i++)
        if (!is_header(config->headers.items[i]))
            return OMQ_FAIL(diag, OMQ_ERR_CONFIG, "write: header = NAME: VALUE",
                            "header number %zu is malformed", i + 1);
    struct omq_selector *selector = NULL;
    enum omq_err err = omq_selector_new(&selector, omq_bytes_of(config->topic),
                                        omq_bytes_of(config->where ? config->where : ""), diag);
    omq_selector_free(selector);
    return err;
}

enum omq_err omq_webhook_config_check(const struct omq_webhook_config *list,
                                      struct omq_diag *diag) {
    for (; list; list = list->next) {
        struct omq_diag why = {0};
        if (check_one(list, &why) != OMQ_OK)
            return OMQ_FAIL(diag, OMQ_ERR_CONFIG, why.hint, "[webhook %s]: %s", list->name,
                            why.cause);
    }
    return OMQ_OK;
}

void omq_webhook_config_free(struct omq_webhook_config *list) {
    for (struct omq_webhook_config *next; list; list = next) {
        next = list->next;
        omq_config_free(omq_webhook_keys, list);
        free(list->name);
        free(list);
    }
}
