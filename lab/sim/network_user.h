/* network_user.h - what a simulated gateway's network is made from: see event/network.h. */
#pragma once

#include "event/outbox.h"

struct omq_network_user {
    struct omq_outbox *outbox;
    struct omq_network_listener listener;
    struct omq_cursor cursor;
};
