/* The input is a packet. Random bytes never pass the MAC, so the body parsers get it directly. */

#include "mixnet/packet/request.h"
#include "tests/support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static struct omq_kem_key *key;
    uint8_t *packet = omq_dup(data, size);
    struct omq_unwrapped unwrapped;
    struct omq_request request;
    struct omq_reply reply;
    if (!key)
        key = omq_kem_key_new((uint8_t[OMQ_KEM_LEN]){0});
    OMQ_ASSERT(omq_sphinx_unwrap(&omq_suite_standard, key, packet, size, &unwrapped) != OMQ_OK);
    if (omq_request_parse(&request, OMQ_BYTES(data, size)) == OMQ_OK)
        OMQ_ASSERT(request.data.len <= omq_request_room(size));
    if (omq_reply_parse(&reply, OMQ_BYTES(data, size)) == OMQ_OK)
        OMQ_ASSERT(reply.data.len <= omq_reply_room(size));
    free(packet);
    return 0;
}
