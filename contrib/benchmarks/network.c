#include "contrib/benchmarks/network.h"

#include "contrib/benchmarks/driver.h"
#include "mix/directory/published.h"
#include "net/listener.h"

struct omq_identity bench_identity(const char *testnet, const char *node) {
    struct omq_identity identity;
    char *dir = omq_format("%s/%s", testnet, node);
    bench_check(omq_identity_load(&identity, dir, &bench_diag));
    free(dir);
    return identity;
}

const struct omq_directory *bench_directory(const char *testnet) {
    static struct omq_published *published;
    uint8_t key[OMQ_SIGN_KEY_LEN];
    char *dir = omq_format("%s/directory", testnet);
    omq_sign_public(key, bench_identity(testnet, "directory").seed);
    bench_check(omq_published_load(&published, dir, key, &bench_diag));
    OMQ_ASSERT(published);
    free(dir);
    return published->directory;
}

static bool admit(void *ctx, const struct omq_peer *peer, struct omq_bytes hello,
                  struct omq_buf *welcome, omq_time *silence) {
    (void)ctx, (void)hello, (void)welcome, (void)silence;
    return peer->kind == OMQ_PEER_NODE;
}

struct omq_link_listener *bench_listen(struct omq_transport *transport, const char *address,
                                       const uint8_t *seed,
                                       struct omq_link_listener_handler handler) {
    struct omq_endpoint endpoint;
    int fd = -1;
    handler.admit = admit;
    bench_check(omq_endpoint_parse(&endpoint, address, &bench_diag));
    bench_check(omq_listen(&fd, &endpoint, "", &bench_diag));
    return omq_link_listener_new(transport, fd, seed, &handler);
}
