#include "mixnet/packet/sphinx.h"

#include "base/buf.h"

#define MAC_LEN 16
#define ZEROS_LEN (OMQ_SPHINX_BODY_AT - OMQ_SPHINX_HEADER_LEN)

/* What a hop decrypts at the front of the routing: its route, and the next hop's fields. */
struct slot {
    uint8_t command;
    uint8_t time[8];
    uint8_t next[OMQ_ID_LEN];
    uint8_t ciphertext[OMQ_KEM_LEN];
    uint8_t mac[MAC_LEN];
};

/* The last hop of the longest path needs only its route. */
#define ROUTING_LEN                                                                                \
    ((OMQ_SPHINX_MAX_HOPS - 1) * sizeof(struct slot) + offsetof(struct slot, ciphertext))

struct header {
    uint8_t version;
    uint8_t epoch[4];
    uint8_t ciphertext[OMQ_KEM_LEN];
    uint8_t routing[ROUTING_LEN];
    uint8_t mac[MAC_LEN];
};
_Static_assert(sizeof(struct header) == OMQ_SPHINX_HEADER_LEN, "the header has no padding");

/* The routing, lengthened by a slot of zeros: once decrypted, this hop's slot and the next's
 * routing. */
struct layer {
    struct slot slot;
    uint8_t routing[ROUTING_LEN];
};

enum { LABEL_MAC = 'm', LABEL_PAYLOAD = 'p', LABEL_ROUTING = 'r', LABEL_TAG = 't' };

static const struct omq_bytes nothing;

static void header_mac(const struct omq_suite *suite, uint8_t mac[static MAC_LEN],
                       const uint8_t *shared, const struct header *header) {
    uint8_t full[OMQ_HASH_LEN];
    suite->derive(full, shared, LABEL_MAC, OMQ_BYTES(header, offsetof(struct header, mac)));
    memcpy(mac, full, MAC_LEN);
}

static void crypt_layer(const struct omq_suite *suite, const uint8_t *shared, struct layer *layer) {
    uint8_t key[OMQ_KEY_LEN];
    suite->derive(key, shared, LABEL_ROUTING, nothing);
    suite->stream_xor(key, (uint8_t *)layer, sizeof *layer);
    omq_wipe(key, sizeof key);
}

static void peel(const struct omq_suite *suite, const uint8_t *shared, const uint8_t *routing,
                 struct layer *layer) {
    memcpy(layer, routing, ROUTING_LEN);
    memset((uint8_t *)layer + ROUTING_LEN, 0, sizeof(struct slot));
    crypt_layer(suite, shared, layer);
}

/* Builds a header, and gives each hop's payload key and what the last hop finds as a KEM
 * ciphertext. */
static enum omq_err make_header(const struct omq_suite *suite, struct header *header,
                                uint8_t payload_keys[][OMQ_KEY_LEN], uint8_t *last_ciphertext,
                                const struct omq_path *path, struct omq_rng rng) {
    uint8_t shared[OMQ_SPHINX_MAX_HOPS][OMQ_KEY_LEN], ciphertexts[OMQ_SPHINX_MAX_HOPS][OMQ_KEM_LEN];
    uint8_t epoch[8];
    struct layer layer = {0};
    enum omq_err err = OMQ_OK;
    OMQ_ASSERT(path->len >= 1 && path->len <= OMQ_SPHINX_MAX_HOPS);
    for (size_t i = 0; i < path->len && !err; i++)
        err = suite->kem_encaps(suite->ctx, shared[i], ciphertexts[i], path->hops[i].key, rng);
    if (err)
        goto out;

    /* The end of the last hop's routing is filler that the earlier hops will add; the rest, which
     * holds its route, starts as random bytes. */
    for (size_t i = 0; i + 1 < path->len; i++) {
        memcpy(header->routing, layer.routing, ROUTING_LEN);
        peel(suite, shared[i], header->routing, &layer);
    }
    memcpy(header->routing, layer.routing, ROUTING_LEN);
    omq_rng_fill(rng, header->routing, ROUTING_LEN - (path->len - 1) * sizeof(struct slot));
    peel(suite, shared[path->len - 1], header->routing, &layer);
    memcpy(last_ciphertext, layer.slot.ciphertext, OMQ_KEM_LEN);

    header->version = OMQ_SPHINX_VERSION;
    omq_store_u64(epoch, path->epoch);
    memcpy(header->epoch, epoch + sizeof epoch - sizeof header->epoch, sizeof header->epoch);
    for (size_t i = path->len; i-- > 0;) {
        const struct omq_route *route = &path->hops[i].route;
        layer.slot.command = (uint8_t)route->command;
        omq_store_u64(layer.slot.time, route->time);
        memcpy(layer.slot.next, route->next, OMQ_ID_LEN);
        crypt_layer(suite, shared[i], &layer);
        memcpy(header->ciphertext, ciphertexts[i], OMQ_KEM_LEN);
        memcpy(header->routing, &layer, ROUTING_LEN);
        header_mac(suite, header->mac, shared[i], header);
        suite->derive(payload_keys[i], shared[i], LABEL_PAYLOAD, nothing);

        memcpy(layer.slot.ciphertext, header->ciphertext, OMQ_KEM_LEN);
        memcpy(layer.slot.mac, header->mac, MAC_LEN);
        memcpy(layer.routing, header->routing, ROUTING_LEN);
    }
out:
    omq_wipe(shared, sizeof shared);
    return err;
}

static bool starts_with_zeros(const uint8_t *packet) {
    static const uint8_t zeros[ZEROS_LEN];
    return omq_secret_equal(packet + OMQ_SPHINX_HEADER_LEN, zeros, ZEROS_LEN);
}

static void add_layer(const struct omq_suite *suite, const uint8_t *key, uint8_t *packet,
                      size_t len) {
    suite->block_encrypt(key, packet + OMQ_SPHINX_HEADER_LEN, len - OMQ_SPHINX_HEADER_LEN);
}

static void remove_layer(const struct omq_suite *suite, const uint8_t *key, uint8_t *packet,
                         size_t len) {
    suite->block_decrypt(key, packet + OMQ_SPHINX_HEADER_LEN, len - OMQ_SPHINX_HEADER_LEN);
}

enum omq_err omq_sphinx_wrap(const struct omq_suite *suite, uint8_t *packet, size_t len,
                             const struct omq_path *path, struct omq_rng rng) {
    uint8_t keys[OMQ_SPHINX_MAX_HOPS][OMQ_KEY_LEN], unused[OMQ_KEM_LEN];
    OMQ_ASSERT(len >= OMQ_SMALL_PACKET);
    enum omq_err err = make_header(suite, (struct header *)packet, keys, unused, path, rng);
    memset(packet + OMQ_SPHINX_HEADER_LEN, 0, ZEROS_LEN);
    for (size_t i = path->len; !err && i-- > 0;)
        add_layer(suite, keys[i], packet, len);
    omq_wipe(keys, sizeof keys);
    return err;
}

enum omq_err omq_sphinx_epoch(struct omq_bytes packet, uint32_t *epoch) {
    struct omq_reader r = omq_reader_of(packet);
    if (packet.len < OMQ_SMALL_PACKET || packet.len > OMQ_MAX_PACKET)
        return OMQ_ERR_MALFORMED;
    if (omq_reader_u8(&r) != OMQ_SPHINX_VERSION)
        return OMQ_ERR_VERSION;
    *epoch = omq_reader_u32(&r);
    return OMQ_OK;
}

enum omq_err omq_sphinx_unwrap(const struct omq_suite *suite, struct omq_kem_key *key,
                               uint8_t *packet, size_t len, struct omq_unwrapped *out) {
    struct header *header = (struct header *)packet;
    uint8_t shared[OMQ_KEY_LEN], derived[OMQ_KEY_LEN];
    struct layer layer;
    enum omq_err err = omq_sphinx_epoch(OMQ_BYTES(packet, len), &out->epoch);
    if (!err)
        err = suite->kem_decaps(shared, key, header->ciphertext);
    if (err)
        return err;
    header_mac(suite, derived, shared, header);
    err = OMQ_ERR_AUTH;
    if (!omq_secret_equal(derived, header->mac, MAC_LEN))
        goto out;

    suite->derive(derived, shared, LABEL_TAG, nothing);
    memcpy(out->tag, derived, OMQ_SPHINX_TAG_LEN);
    peel(suite, shared, header->routing, &layer);
    out->route.command = layer.slot.command;
    out->route.time = omq_load_u64(layer.slot.time);
    memcpy(out->route.next, layer.slot.next, OMQ_ID_LEN);
    memcpy(header->ciphertext, layer.slot.ciphertext, OMQ_KEM_LEN);
    memcpy(header->routing, layer.routing, ROUTING_LEN);
    memcpy(header->mac, layer.slot.mac, MAC_LEN);
    suite->derive(derived, shared, LABEL_PAYLOAD, nothing);
    remove_layer(suite, derived, packet, len);

    if (layer.slot.command < OMQ_ROUTE_FORWARD || layer.slot.command > OMQ_ROUTE_ANSWER)
        err = OMQ_ERR_MALFORMED;
    else if (layer.slot.command != OMQ_ROUTE_ANSWER || starts_with_zeros(packet))
        err = OMQ_OK;
out:
    omq_wipe(shared, sizeof shared);
    omq_wipe(derived, sizeof derived);
    return err;
}

enum omq_err omq_sphinx_reply_block(const struct omq_suite *suite, struct omq_reply_block *block,
                                    struct omq_reply_secret *secret, const struct omq_path *path,
                                    struct omq_rng rng) {
    uint8_t ciphertext[OMQ_KEM_LEN];
    OMQ_ASSERT(path->len == OMQ_CASCADE_LEN);
    enum omq_err err =
        make_header(suite, (struct header *)block->header, secret->hop_keys, ciphertext, path, rng);
    if (err)
        return err;
    memcpy(secret->id, ciphertext, OMQ_ID_LEN);
    omq_rng_fill(rng, secret->key, OMQ_KEY_LEN);
    memcpy(block->key, secret->key, OMQ_KEY_LEN);
    return OMQ_OK;
}

void omq_sphinx_reply(const struct omq_suite *suite, uint8_t *packet, size_t len,
                      const struct omq_reply_block *block) {
    OMQ_ASSERT(len >= OMQ_SMALL_PACKET);
    memcpy(packet, block->header, OMQ_SPHINX_HEADER_LEN);
    memset(packet + OMQ_SPHINX_HEADER_LEN, 0, ZEROS_LEN);
    add_layer(suite, block->key, packet, len);
}

const uint8_t *omq_sphinx_reply_id(struct omq_bytes packet) {
    return packet.len >= OMQ_SMALL_PACKET ? packet.data + offsetof(struct header, ciphertext)
                                          : NULL;
}

enum omq_err omq_sphinx_open_reply(const struct omq_suite *suite, uint8_t *packet, size_t len,
                                   const struct omq_reply_secret *secret) {
    if (len < OMQ_SMALL_PACKET)
        return OMQ_ERR_MALFORMED;
    for (size_t i = OMQ_CASCADE_LEN; i-- > 0;)
        add_layer(suite, secret->hop_keys[i], packet, len);
    remove_layer(suite, secret->key, packet, len);
    return starts_with_zeros(packet) ? OMQ_OK : OMQ_ERR_AUTH;
}
