#include "proxy/network/peer_cache.h"

#include "base/file.h"
#include "crypto/random.h"
#include "net/endpoint.h"

#define PEER_CACHE_VERSION 2
#define HINTS_VERSION 1
#define MAX_PEER_CACHE (256 * OMQ_KIB)

enum label { ONION = 1, CHOICES };

static bool holds(struct omq_bytes list, const struct omq_tree_address *wanted) {
    struct omq_tree_address address;
    for (struct omq_reader r = omq_reader_of(list); omq_tree_address_next(&r, &address);)
        if (strcmp(address.text, wanted->text) == 0)
            return true;
    return false;
}

static enum omq_err check_version(uint8_t version, uint8_t newest) {
    if (version > newest)
        return OMQ_ERR_VERSION;
    return version > 0 ? OMQ_OK : OMQ_ERR_MALFORMED;
}

static enum omq_err take_members(struct omq_peer_cache *cache, struct omq_reader *r) {
    struct omq_tree_address address;
    while (omq_tree_address_next(r, &address))
        if (!holds(omq_buf_view(&cache->members), &address))
            omq_buf_bytes8(&cache->members, omq_bytes_of(address.text));
    return r->failed ? OMQ_ERR_MALFORMED : OMQ_OK;
}

enum omq_err omq_peer_cache_parse(struct omq_peer_cache *cache, struct omq_bytes bytes) {
    struct omq_reader r = omq_reader_of(bytes);
    *cache = (struct omq_peer_cache){0};
    uint8_t version = omq_reader_u8(&r);
    enum omq_err err = check_version(version, PEER_CACHE_VERSION);
    omq_reader_copy(&r, cache->secret, sizeof cache->secret);
    struct omq_bytes tcp_address = omq_reader_bytes8(&r);
    cache->neighbours = omq_reader_u8(&r);
    struct omq_bytes routes = version > 1 ? omq_reader_bytes32(&r) : (struct omq_bytes){0};
    omq_buf_put(&cache->routes, routes.data, routes.len);
    if (tcp_address.len > 0 && !omq_tree_address_set(&cache->tcp_address, tcp_address))
        r.failed = true;
    return err ? err : take_members(cache, &r);
}

enum omq_err omq_peer_cache_save(const struct omq_peer_cache *cache, const char *dir,
                                 struct omq_diag *diag) {
    char *path = omq_format("%s/" OMQ_PEER_CACHE_FILE, dir);
    struct omq_buf file = {0};
    omq_buf_u8(&file, PEER_CACHE_VERSION);
    omq_buf_put(&file, cache->secret, sizeof cache->secret);
    omq_buf_bytes8(&file, omq_bytes_of(cache->tcp_address.text));
    omq_buf_u8(&file, (uint8_t)cache->neighbours);
    omq_buf_bytes32(&file, omq_buf_view(&cache->routes));
    omq_buf_put(&file, cache->members.data, cache->members.len);
    enum omq_err err = omq_file_write(path, omq_buf_view(&file), diag);
    omq_buf_free(&file);
    free(path);
    return err;
}

enum omq_err omq_peer_cache_damaged(const char *dir, struct omq_diag *diag) {
    return OMQ_FAIL(diag, OMQ_ERR_MALFORMED, "delete it to join again under a new address",
                    "%s/" OMQ_PEER_CACHE_FILE " is damaged", dir);
}

enum omq_err omq_peer_cache_open(struct omq_peer_cache *cache, const char *dir,
                                 struct omq_diag *diag) {
    char *path = omq_format("%s/" OMQ_PEER_CACHE_FILE, dir);
    struct omq_buf file = {0};
    *cache = (struct omq_peer_cache){0};
    enum omq_err err = omq_file_read_secret(path, MAX_PEER_CACHE, &file, diag);
    if (err == OMQ_ERR_NOT_FOUND) {
        omq_rng_fill(omq_rng_system(), cache->secret, sizeof cache->secret);
        err = omq_peer_cache_save(cache, dir, diag);
    } else if (!err) {
        err = omq_peer_cache_parse(cache, omq_buf_view(&file));
        if (err == OMQ_ERR_VERSION)
            err = OMQ_FAIL(diag, err, "upgrade onionmq", "%s is from a newer version", path);
        else if (err)
            err = omq_peer_cache_damaged(dir, diag);
    }
    omq_buf_free(&file);
    free(path);
    return err;
}

void omq_peer_cache_free(struct omq_peer_cache *cache) {
    omq_buf_free(&cache->members);
    omq_buf_free(&cache->routes);
    omq_wipe(cache, sizeof *cache);
}

void omq_peer_cache_onion_seed(const struct omq_peer_cache *cache,
                               uint8_t seed[static OMQ_ONION_SEED_LEN]) {
    omq_derive(seed, cache->secret, ONION, (struct omq_bytes){0});
}

void omq_peer_cache_choice_secret(const struct omq_peer_cache *cache,
                                  uint8_t secret[static OMQ_KEY_LEN]) {
    omq_derive(secret, cache->secret, CHOICES, (struct omq_bytes){0});
}

bool omq_peer_cache_can_dial(enum omq_transport_kind transport, const char *address) {
    struct omq_host_port parts;
    if (omq_host_port_parse(&parts, address, NULL) != OMQ_OK || parts.port == 0)
        return false;
    bool is_onion = strlen(parts.host) > OMQ_ONION_ID_LEN &&
                    strcmp(parts.host + OMQ_ONION_ID_LEN, ".onion") == 0;
    return is_onion == (transport == OMQ_TRANSPORT_TOR);
}

enum omq_err omq_peer_cache_take_hints(struct omq_peer_cache *cache, struct omq_bytes hints,
                                       struct omq_diag *diag) {
    struct omq_reader r = omq_reader_of(hints);
    enum omq_err err = hints.len > 0 ? check_version(omq_reader_u8(&r), HINTS_VERSION) : OMQ_OK;
    if (!err)
        err = take_members(cache, &r);
    if (err)
        return OMQ_FAIL(diag, err, "upgrade onionmq, or ask for a new invite",
                        "the members that the invite names cannot be read: %s", omq_err_name(err));
    return OMQ_OK;
}

static bool own_address(const struct omq_peer_cache *cache, enum omq_transport_kind transport,
                        const char *listen, struct omq_tree_address *out) {
    uint8_t seed[OMQ_ONION_SEED_LEN];
    struct omq_endpoint endpoint;
    if (transport == OMQ_TRANSPORT_TOR) {
        omq_peer_cache_onion_seed(cache, seed);
        struct omq_onion_address onion = omq_onion_address(seed);
        omq_wipe(seed, sizeof seed);
        return omq_tree_address_set(out, omq_bytes_of(onion.text));
    }
    if (listen && omq_endpoint_parse(&endpoint, listen, NULL) == OMQ_OK) {
        struct omq_endpoint_text set = omq_endpoint_text(&endpoint);
        if (omq_peer_cache_can_dial(transport, set.text))
            return omq_tree_address_set(out, omq_bytes_of(set.text));
    }
    return omq_tree_address_set(out, omq_bytes_of(cache->tcp_address.text));
}

bool omq_peer_cache_give_hints(const struct omq_peer_cache *cache, struct omq_buf *hints,
                               enum omq_transport_kind transport, const char *listen) {
    struct omq_reader others = omq_reader_of(omq_buf_view(&cache->members));
    struct omq_tree_address address;
    size_t named = 0;
    hints->len = 0;
    omq_buf_u8(hints, HINTS_VERSION);
    bool more =
        own_address(cache, transport, listen, &address) || omq_tree_address_next(&others, &address);
    for (; more && named < OMQ_PEER_CACHE_HINTS; more = omq_tree_address_next(&others, &address)) {
        if (omq_peer_cache_can_dial(transport, address.text)) {
            omq_buf_bytes8(hints, omq_bytes_of(address.text));
            named++;
        }
    }
    return named > 0;
}
