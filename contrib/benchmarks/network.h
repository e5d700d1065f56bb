/* network.h - lets a measurement take the place of a test network's stopped nodes. */
#pragma once

#include "directory/directory.h"
#include "mix/identity.h"
#include "mixnet/io/link_listener.h"

struct omq_identity bench_identity(const char *testnet, const char *node);
const struct omq_directory *bench_directory(const char *testnet);
/* It admits any node. */
struct omq_link_listener *bench_listen(struct omq_transport *transport, const char *address,
                                       const uint8_t *seed,
                                       struct omq_link_listener_handler handler);
