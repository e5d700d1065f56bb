#include "tree/keyed_choice.h"

/* HMAC(HMAC(secret, use | subject), round | name). The empty name is the coin's. */
static void draw(const uint8_t key[static OMQ_KEY_LEN], uint32_t round, const char *name,
                 uint8_t out[static OMQ_HASH_LEN]) {
    uint8_t head[8];
    omq_store_u64(head, round);
    omq_hmac(out, OMQ_BYTES(key, OMQ_KEY_LEN), OMQ_BYTES(head, sizeof head), omq_bytes_of(name));
}

static double draw_unit(const uint8_t key[static OMQ_KEY_LEN], uint32_t round, const char *name) {
    uint8_t hash[OMQ_HASH_LEN];
    draw(key, round, name, hash);
    return (double)(omq_load_u64(hash) >> 11) * 0x1p-53;
}

struct omq_tree_peer *omq_tree_choice_step(const struct omq_tree *t, struct omq_tree_choice choice,
                                           double go_on, omq_tree_peers choices) {
    uint8_t key[OMQ_KEY_LEN];
    struct omq_tree_peer *chosen = NULL, *peer;
    omq_derive(key, t->config.secret, (uint8_t)choice.use, choice.subject);
    for (uint32_t round = 0; choices && !chosen && draw_unit(key, round, "") < go_on; round++) {
        double best = draw_unit(key, round, " self");
        OMQ_EACH_PEER(t, peer, choices) {
            double rank = draw_unit(key, round, peer->address.text);
            if (rank > best) {
                chosen = peer;
                best = rank;
            }
        }
    }
    omq_wipe(key, sizeof key);
    return chosen;
}

omq_tree_peers omq_tree_choice_select(const struct omq_tree *t, struct omq_tree_choice choice,
                                      double chance, omq_tree_peers choices) {
    uint8_t key[OMQ_KEY_LEN];
    omq_tree_peers taken = 0;
    struct omq_tree_peer *peer;
    omq_derive(key, t->config.secret, (uint8_t)choice.use, choice.subject);
    OMQ_EACH_PEER(t, peer, choices) {
        if (draw_unit(key, 0, peer->address.text) < chance)
            taken |= omq_tree_peer_bit(peer);
    }
    omq_wipe(key, sizeof key);
    return taken;
}

void omq_tree_choice_derive(const struct omq_tree *t, struct omq_tree_choice choice,
                            uint32_t variant, uint8_t out[static OMQ_ID_LEN]) {
    uint8_t key[OMQ_KEY_LEN], hash[OMQ_HASH_LEN];
    omq_derive(key, t->config.secret, (uint8_t)choice.use, choice.subject);
    draw(key, variant, "", hash);
    memcpy(out, hash, OMQ_ID_LEN);
    omq_wipe(key, sizeof key);
}
