#include "mix/directory/registry.h"

#include <jansson.h>
#include <stdio.h>

#include "base/file.h"
#include "base/text.h"
#include "directory/document.h"

#define FORMAT 1
#define MAX_FILE OMQ_MIB

struct omq_registered_node *omq_registry_find(const struct omq_registry *registry,
                                              const uint8_t id[static OMQ_ID_LEN]) {
    for (size_t i = 0; i < registry->count; i++)
        if (memcmp(registry->members[i].id, id, OMQ_ID_LEN) == 0)
            return &registry->members[i];
    return NULL;
}

/* Two matchers with a log each would split every space in two. */
static bool would_fork_log(const struct omq_registry *registry, const struct omq_card *card,
                           const struct omq_registered_node *same) {
    for (size_t i = 0; i < registry->count && card->role == OMQ_ROLE_MATCHER; i++) {
        const struct omq_registered_node *other = &registry->members[i];
        if (other != same && other->card.role == OMQ_ROLE_MATCHER &&
            !(other->card.shared_store && card->shared_store))
            return true;
    }
    return false;
}

enum omq_err omq_registry_add(struct omq_registry *registry, const struct omq_card *card,
                              const char *operator_name, struct omq_diag *diag) {
    struct omq_registered_node member = {.card = *card};
    omq_node_id(member.id, card->identity);
    struct omq_registered_node *slot = omq_registry_find(registry, member.id);
    if (!omq_document_is_operator(omq_bytes_of(operator_name)))
        return OMQ_FAIL(diag, OMQ_ERR_CONFIG, "use 1 to 63 ASCII letters, digits, signs or spaces",
                        "that cannot be an operator's name");
    if (slot && slot->card.role != card->role)
        return OMQ_FAIL(diag, OMQ_ERR_EXISTS, "give the new role a node of its own, with `init`",
                        "that node is registered in another role");
    if (would_fork_log(registry, card, slot))
        return OMQ_FAIL(diag, OMQ_ERR_DENIED,
                        "set matcher.store = nats on every matcher and add each again, with the "
                        "line that `onionmqd identity` then prints; or remove the first matcher",
                        "a second matcher needs the shared store");
    if (!slot && registry->count == OMQ_REGISTRY_MAX)
        return OMQ_FAIL(diag, OMQ_ERR_LIMIT, "remove a node first",
                        "a network has at most %d nodes", OMQ_REGISTRY_MAX);
    if (!slot) {
        registry->members = omq_realloc(registry->members, registry->count + 1, sizeof member);
        slot = &registry->members[registry->count++];
    }
    snprintf(member.operator_name, sizeof member.operator_name, "%s", operator_name);
    *slot = member;
    return OMQ_OK;
}

void omq_registry_remove(struct omq_registry *registry, struct omq_registered_node *member) {
    size_t after = --registry->count - (size_t)(member - registry->members);
    memmove(member, member + 1, after * sizeof *member);
}

void omq_registry_free(struct omq_registry *registry) {
    free(registry->members);
    *registry = (struct omq_registry){0};
}

static enum omq_err read_member(struct omq_registry *registry, const json_t *entry,
                                struct omq_diag *diag) {
    const char *line = json_string_value(json_object_get(entry, "node"));
    const char *name = json_string_value(json_object_get(entry, "operator"));
    struct omq_card card;
    if (!line || !name)
        return OMQ_FAIL(diag, OMQ_ERR_MALFORMED, "", "an entry lacks its node or its operator");
    enum omq_err err = omq_card_read(&card, omq_bytes_of(line), diag);
    return err == OMQ_OK ? omq_registry_add(registry, &card, name, diag) : err;
}

enum omq_err omq_registry_parse(struct omq_registry *out, struct omq_bytes text,
                                struct omq_diag *diag) {
    enum omq_err err = omq_text_accept(&text, OMQ_REGISTRY_FILE, diag);
    if (err != OMQ_OK)
        return err;
    json_t *root = json_loadb((const char *)text.data, text.len, 0, NULL);
    const json_t *nodes = json_object_get(root, "nodes");
    json_int_t format = json_integer_value(json_object_get(root, "format"));
    if (format > FORMAT)
        err = OMQ_FAIL(diag, OMQ_ERR_VERSION, "upgrade onionmqd", "a newer version wrote it");
    else if (format != FORMAT || !json_is_array(nodes))
        err = OMQ_FAIL(diag, OMQ_ERR_MALFORMED,
                       "restore it from a backup; `onionmqd network add` and `remove` change it",
                       "it is not a list of nodes");
    for (size_t i = 0; i < json_array_size(nodes) && err == OMQ_OK; i++)
        err = read_member(out, json_array_get(nodes, i), diag);
    json_decref(root);
    return err;
}

enum omq_err omq_registry_load(struct omq_registry *out, const char *dir, struct omq_diag *diag) {
    struct omq_buf text = {0};
    struct omq_file_path path = omq_file_path(dir, OMQ_REGISTRY_FILE);
    enum omq_err err = omq_file_read(path.text, MAX_FILE, &text, diag);
    if (err == OMQ_OK) {
        err = omq_registry_parse(out, omq_buf_view(&text), diag);
        if (err != OMQ_OK)
            omq_diag_prefix(diag, "cannot use %s", path.text);
    }
    omq_buf_free(&text);
    return err;
}

enum omq_err omq_registry_save(const struct omq_registry *registry, const char *dir,
                               struct omq_diag *diag) {
    json_t *nodes = json_array();
    for (size_t i = 0; i < registry->count; i++) {
        struct omq_buf line = {0};
        omq_card_write(&line, &registry->members[i].card);
        json_array_append_new(nodes, json_pack("{ss ss}", "node", omq_buf_text(&line), "operator",
                                               registry->members[i].operator_name));
        omq_buf_free(&line);
    }
    json_t *root = json_pack("{si so}", "format", FORMAT, "nodes", nodes);
    char *text = json_dumps(root, JSON_INDENT(2));
    OMQ_ASSERT(text);
    enum omq_err err =
        omq_file_write(omq_file_path(dir, OMQ_REGISTRY_FILE).text, omq_bytes_of(text), diag);
    free(text);
    json_decref(root);
    return err;
}
