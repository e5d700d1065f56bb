#include "space/cache.h"

struct omq_topic_cache {
    struct omq_topic *topics;
    size_t bytes;
    struct omq_buf key; /* of the last lookup */
};

static void free_topic(struct omq_topic *topic) {
    omq_branch_free(&topic->branch);
    omq_buf_free(&topic->key);
    free(topic->tokens);
    free(topic);
}

static void forget_topics(struct omq_topic_cache *cache) {
    while (cache->topics) {
        struct omq_topic *topic = cache->topics;
        HASH_DEL(cache->topics, topic);
        free_topic(topic);
    }
    cache->bytes = 0;
}

void omq_cache_clear(struct omq_space *space) {
    if (!space->cache)
        return;
    forget_topics(space->cache);
    omq_buf_free(&space->cache->key);
    free(space->cache);
    space->cache = NULL;
}

static struct omq_topic *look_up(struct omq_space *space, uint32_t generation, bool writes,
                                 struct omq_bytes name) {
    if (!space->cache)
        space->cache = omq_alloc(1, sizeof *space->cache);
    struct omq_buf *key = &space->cache->key;
    key->len = 0;
    omq_buf_u32(key, generation);
    omq_buf_u8(key, writes);
    omq_buf_put(key, name.data, name.len);
    struct omq_topic *topic;
    HASH_FIND(hh, space->cache->topics, key->data, (unsigned)key->len, topic);
    return topic;
}

/* Files a new topic under the key that was just missed, or frees it if making it failed. */
static enum omq_err keep(struct omq_topic **out, struct omq_topic_cache *cache,
                         struct omq_topic *topic, enum omq_err err) {
    if (err != OMQ_OK) {
        free_topic(topic);
        return err;
    }
    omq_buf_put(&topic->key, cache->key.data, cache->key.len);
    size_t bytes = sizeof *topic + topic->key.cap + topic->branch.name.cap +
                   topic->branch.path.cap + topic->branch.depth * OMQ_LINK_LEN +
                   topic->token_count * sizeof *topic->tokens;
    if (cache->bytes + bytes > OMQ_CACHE_MAX_BYTES)
        forget_topics(cache);
    cache->bytes += bytes;
    HASH_ADD_KEYPTR(hh, cache->topics, topic->key.data, (unsigned)topic->key.len, topic);
    *out = topic;
    return OMQ_OK;
}

enum omq_err omq_cache_for_writing(struct omq_topic **out, struct omq_space *space,
                                   const struct omq_generation *generation, struct omq_bytes name) {
    *out = look_up(space, generation->number, true, name);
    if (*out)
        return OMQ_OK;
    struct omq_topic *topic = omq_alloc(1, sizeof *topic);
    enum omq_err err = omq_branch_derive(&topic->branch, generation, omq_prefix_of(name), true);
    if (err == OMQ_OK) {
        struct omq_tokens tokens = {.key = generation->token_key};
        omq_tokens_of_topic(&tokens, generation, &topic->branch);
        topic->tokens = omq_dup(tokens.items, tokens.count * sizeof *tokens.items);
        topic->token_count = tokens.count;
    }
    return keep(out, space->cache, topic, err);
}

enum omq_err omq_cache_for_reading(struct omq_topic **out, struct omq_space *space,
                                   const struct omq_generation *generation, struct omq_bytes path) {
    *out = look_up(space, generation->number, false, path);
    if (*out)
        return OMQ_OK;
    struct omq_topic *topic = omq_alloc(1, sizeof *topic);
    enum omq_err err = omq_branch_follow(&topic->branch, generation, path);
    if (err == OMQ_OK && omq_topic_check(omq_buf_view(&topic->branch.name), NULL) != OMQ_OK)
        err = OMQ_ERR_AUTH;
    return keep(out, space->cache, topic, err);
}
