#include "directory/document.h"

#include "directory/address.h"

#define DOCUMENT_CONTEXT "onionmq directory v1"
#define NODE_CONTEXT "onionmq node v1"
#define UPLOAD_CONTEXT "onionmq upload v1"

bool omq_document_is_operator(struct omq_bytes name) {
    if (name.len == 0 || name.len >= sizeof((struct omq_node *)NULL)->operator_name)
        return false;
    for (size_t i = 0; i < name.len; i++)
        if (name.data[i] < ' ' || name.data[i] > '~')
            return false;
    return name.data[0] != ' ' && name.data[name.len - 1] != ' ';
}

const struct omq_node *omq_document_find(const struct omq_directory *directory,
                                         const uint8_t id[static OMQ_ID_LEN]) {
    for (size_t i = 0; i < directory->node_count; i++)
        if (memcmp(directory->nodes[i].id, id, OMQ_ID_LEN) == 0)
            return &directory->nodes[i];
    return NULL;
}

void omq_document_free(struct omq_directory *directory) {
    if (!directory)
        return;
    for (size_t i = 0; i < OMQ_COUNT(directory->plans); i++)
        free(directory->plans[i].cascades);
    free(directory->nodes);
    free(directory);
}

/* claim = role:u8 | address:bytes8 | identity[32] | first_epoch:u32 | count:u8 | key[32] * count */
static void put_claim(struct omq_buf *out, const struct omq_node *node) {
    omq_buf_u8(out, (uint8_t)node->role);
    omq_buf_bytes8(out, omq_bytes_of(node->address));
    omq_buf_put(out, node->identity, sizeof node->identity);
    omq_buf_u32(out, node->first_epoch);
    omq_buf_u8(out, (uint8_t)node->key_count);
    omq_buf_put(out, node->keys, node->key_count * OMQ_KEM_LEN);
}

static void put_statement(struct omq_buf *out, const struct omq_node *node,
                          const uint8_t *network_key) {
    omq_buf_put(out, network_key, OMQ_SIGN_KEY_LEN);
    put_claim(out, node);
}

void omq_document_sign_node(struct omq_node *node, const uint8_t seed[static OMQ_SIGN_KEY_LEN],
                            const uint8_t network_key[static OMQ_SIGN_KEY_LEN]) {
    struct omq_buf statement = {0};
    omq_sign_public(node->identity, seed);
    omq_node_id(node->id, node->identity);
    put_statement(&statement, node, network_key);
    omq_sign(node->signature, seed, NODE_CONTEXT, omq_buf_view(&statement));
    omq_buf_free(&statement);
}

static bool node_is_signed(const struct omq_node *node, const uint8_t *network_key) {
    struct omq_buf statement = {0};
    put_statement(&statement, node, network_key);
    bool ok =
        omq_sign_verify(node->signature, node->identity, NODE_CONTEXT, omq_buf_view(&statement));
    omq_buf_free(&statement);
    return ok;
}

static void put_node(struct omq_buf *out, const struct omq_node *node) {
    put_claim(out, node);
    omq_buf_put(out, node->signature, sizeof node->signature);
}

/* Reads text that `valid` bounds to the size of `out`, which is zeroed. */
static void take_text(struct omq_reader *r, char *out, bool (*valid)(struct omq_bytes)) {
    struct omq_bytes text = omq_reader_bytes8(r);
    if (valid(text))
        memcpy(out, text.data, text.len);
    else
        r->failed = true;
}

/* Fails the reader, and gives 0, unless min <= value <= max. */
static size_t within(struct omq_reader *r, size_t value, size_t min, size_t max) {
    r->failed = r->failed || value < min || value > max;
    return r->failed ? 0 : value;
}

static void take_node(struct omq_reader *r, struct omq_node *node) {
    node->role = (enum omq_role)within(r, omq_reader_u8(r), OMQ_ROLE_MIX, OMQ_ROLE_MATCHER);
    take_text(r, node->address, omq_address_is_endpoint);
    omq_reader_copy(r, node->identity, sizeof node->identity);
    node->first_epoch = (uint32_t)within(r, omq_reader_u32(r), 0, UINT32_MAX - OMQ_NODE_MAX_KEYS);
    node->key_count = within(r, omq_reader_u8(r), 1, OMQ_NODE_MAX_KEYS);
    omq_reader_copy(r, node->keys, node->key_count * OMQ_KEM_LEN);
    omq_reader_copy(r, node->signature, sizeof node->signature);
    omq_node_id(node->id, node->identity);
}

static void put_plan(struct omq_buf *out, const struct omq_plan *plan) {
    omq_buf_u32(out, plan->start_epoch);
    omq_params_write(out, &plan->params);
    omq_buf_u16(out, (uint16_t)plan->cascade_count);
    for (size_t i = 0; i < plan->cascade_count; i++) {
        const struct omq_cascade *cascade = &plan->cascades[i];
        for (size_t j = 0; j < OMQ_CASCADE_LEN; j++)
            omq_buf_u16(out, (uint16_t)cascade->mixes[j]);
        omq_buf_u8(out, (uint8_t)cascade->matcher_count);
        for (size_t j = 0; j < cascade->matcher_count; j++)
            omq_buf_u16(out, (uint16_t)cascade->matchers[j]);
    }
}

/* `seen` holds, for each node, one more than the number of the last cascade to name it. */
static size_t take_member(struct omq_reader *r, const struct omq_directory *directory,
                          enum omq_role role, size_t *seen, size_t cascade) {
    size_t index = omq_reader_u16(r);
    if (index >= directory->node_count || directory->nodes[index].role != role ||
        (role == OMQ_ROLE_MIX ? seen[index] != 0 : seen[index] == cascade + 1)) {
        r->failed = true;
        return 0;
    }
    seen[index] = cascade + 1;
    return index;
}

static void take_plan(struct omq_reader *r, const struct omq_directory *directory,
                      struct omq_plan *plan) {
    size_t *seen = omq_alloc(directory->node_count, sizeof *seen);
    plan->start_epoch = omq_reader_u32(r);
    omq_params_read(r, &plan->params);
    plan->cascade_count = within(r, omq_reader_u16(r), 0, directory->node_count / OMQ_CASCADE_LEN);
    plan->cascades = omq_alloc(plan->cascade_count, sizeof *plan->cascades);
    for (size_t i = 0; i < plan->cascade_count && !r->failed; i++) {
        struct omq_cascade *cascade = &plan->cascades[i];
        for (size_t j = 0; j < OMQ_CASCADE_LEN; j++)
            cascade->mixes[j] = take_member(r, directory, OMQ_ROLE_MIX, seen, i);
        cascade->matcher_count = within(r, omq_reader_u8(r), 1, OMQ_CASCADE_MAX_MATCHERS);
        for (size_t j = 0; j < cascade->matcher_count; j++)
            cascade->matchers[j] = take_member(r, directory, OMQ_ROLE_MATCHER, seen, i);
    }
    free(seen);
}

static void append_signature(struct omq_buf *out, size_t start, const uint8_t *seed,
                             const char *context) {
    uint8_t signature[OMQ_SIGNATURE_LEN];
    omq_sign(signature, seed, context, OMQ_BYTES(out->data + start, out->len - start));
    omq_buf_put(out, signature, sizeof signature);
}

/* Checks the size and version of `version:u8 | body | signature`, and leaves *r over the body. */
static enum omq_err open_signed(struct omq_reader *r, struct omq_bytes bytes, size_t limit) {
    if (bytes.len > limit)
        return OMQ_ERR_LIMIT;
    if (bytes.len <= OMQ_SIGNATURE_LEN)
        return OMQ_ERR_MALFORMED;
    *r = omq_reader_of(OMQ_BYTES(bytes.data, bytes.len - OMQ_SIGNATURE_LEN));
    uint8_t version = omq_reader_u8(r);
    if (version > OMQ_DOCUMENT_VERSION)
        return OMQ_ERR_VERSION;
    return version == OMQ_DOCUMENT_VERSION ? OMQ_OK : OMQ_ERR_MALFORMED;
}

static bool is_signed(struct omq_bytes bytes, const uint8_t *key, const char *context) {
    size_t len = bytes.len - OMQ_SIGNATURE_LEN;
    return omq_sign_verify(bytes.data + len, key, context, OMQ_BYTES(bytes.data, len));
}

void omq_document_write(struct omq_buf *out, const struct omq_directory *directory,
                        const uint8_t network_seed[static OMQ_SIGN_KEY_LEN]) {
    size_t start = out->len;
    omq_buf_u8(out, OMQ_DOCUMENT_VERSION);
    omq_buf_u64(out, directory->serial);
    omq_buf_u16(out, (uint16_t)directory->node_count);
    for (size_t i = 0; i < directory->node_count; i++) {
        omq_buf_bytes8(out, omq_bytes_of(directory->nodes[i].operator_name));
        put_node(out, &directory->nodes[i]);
    }
    omq_buf_u8(out, (uint8_t)directory->plan_count);
    for (size_t i = 0; i < directory->plan_count; i++)
        put_plan(out, &directory->plans[i]);
    append_signature(out, start, network_seed, DOCUMENT_CONTEXT);
}

static void take_document(struct omq_reader *r, struct omq_directory *directory) {
    directory->serial = omq_reader_u64(r);
    size_t count = within(r, omq_reader_u16(r), 0, OMQ_DOCUMENT_MAX_NODES);
    directory->nodes = omq_alloc(count, sizeof *directory->nodes);
    while (directory->node_count < count && !r->failed) {
        struct omq_node *node = &directory->nodes[directory->node_count];
        take_text(r, node->operator_name, omq_document_is_operator);
        take_node(r, node);
        r->failed = r->failed || omq_document_find(directory, node->id);
        directory->node_count++;
    }
    directory->plan_count = within(r, omq_reader_u8(r), 1, OMQ_COUNT(directory->plans));
    for (size_t i = 0; i < directory->plan_count; i++)
        take_plan(r, directory, &directory->plans[i]);
    const struct omq_plan *plans = directory->plans;
    if (directory->plan_count == 2 && (plans[1].start_epoch <= plans[0].start_epoch ||
                                       plans[1].params.epoch != plans[0].params.epoch))
        r->failed = true;
}

enum omq_err omq_document_parse(struct omq_directory **out, struct omq_bytes bytes,
                                const uint8_t network_key[static OMQ_SIGN_KEY_LEN]) {
    struct omq_reader r;
    enum omq_err err = open_signed(&r, bytes, OMQ_DOCUMENT_MAX_SIZE);
    if (err != OMQ_OK)
        return err;
    if (!is_signed(bytes, network_key, DOCUMENT_CONTEXT))
        return OMQ_ERR_AUTH;
    struct omq_directory *directory = omq_alloc(1, sizeof *directory);
    take_document(&r, directory);
    err = omq_reader_done(&r) ? OMQ_OK : OMQ_ERR_MALFORMED;
    for (size_t i = 0; i < directory->node_count && err == OMQ_OK; i++)
        if (!node_is_signed(&directory->nodes[i], network_key))
            err = OMQ_ERR_AUTH;
    if (err != OMQ_OK) {
        omq_document_free(directory);
        return err;
    }
    omq_sha256(directory->hash, bytes);
    memcpy(directory->network, network_key, sizeof directory->network);
    *out = directory;
    return OMQ_OK;
}

void omq_key_upload_write(struct omq_buf *out, const struct omq_node *node, omq_time when,
                          const uint8_t seed[static OMQ_SIGN_KEY_LEN]) {
    size_t start = out->len;
    omq_buf_u8(out, OMQ_DOCUMENT_VERSION);
    omq_buf_u64(out, when);
    put_node(out, node);
    append_signature(out, start, seed, UPLOAD_CONTEXT);
}

enum omq_err omq_key_upload_parse(struct omq_node *out, omq_time *when, struct omq_bytes bytes,
                                  const uint8_t network_key[static OMQ_SIGN_KEY_LEN]) {
    struct omq_reader r;
    struct omq_node node = {0};
    enum omq_err err = open_signed(&r, bytes, OMQ_KEY_UPLOAD_MAX_SIZE);
    if (err != OMQ_OK)
        return err;
    omq_time time = omq_reader_u64(&r);
    take_node(&r, &node);
    if (!omq_reader_done(&r))
        return OMQ_ERR_MALFORMED;
    if (!is_signed(bytes, node.identity, UPLOAD_CONTEXT) || !node_is_signed(&node, network_key))
        return OMQ_ERR_AUTH;
    *out = node;
    *when = time;
    return OMQ_OK;
}
