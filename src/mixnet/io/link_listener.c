#include "mixnet/io/link_listener.h"

#include <utlist.h>

#include "base/bucket.h"
#include "base/clock.h"
#include "crypto/table.h"
#include "mixnet/io/frame.h"
#include "net/link.h"
#include "net/listener.h"

#define NOTHING OMQ_BYTES("", 0)

/* Pings pass no admission. This is ten times their pace, with room for those of a stall. */
static const struct omq_allowance pings = {.rate = 1, .burst = 20};

struct guest {
    struct omq_link_listener *listener;
    struct omq_link *link;
    bool welcomed;
    struct omq_peer peer;
    struct omq_bucket pings;
    struct guest *prev, *next; /* until welcomed */
    UT_hash_handle hh;         /* from then on */
};

struct omq_link_listener {
    struct omq_link_listener_handler handler;
    struct omq_link_context *context;
    struct omq_listener *listener;
    struct guest *greeting;
    size_t greeting_count;
    struct guest *welcomed[2]; /* by kind, so that a gateway cannot claim a node's id */
    uint8_t crowd;
    omq_time count_again;
};

static struct guest *find(const struct omq_link_listener *e, const struct omq_peer *peer) {
    struct guest *guest = NULL;
    HASH_FIND(hh, e->welcomed[peer->kind], peer->id, OMQ_ID_LEN, guest);
    return guest;
}

/* log2 of the gateways here, rounded up. Coarse and slow, so as not to show each come and go. */
static uint8_t crowd_of(struct omq_link_listener *e) {
    omq_time now = omq_clock_monotonic();
    if (now >= e->count_again) {
        e->count_again = now + OMQ_MINUTE;
        for (e->crowd = 1; (uint64_t)1 << e->crowd < HASH_COUNT(e->welcomed[OMQ_PEER_GATEWAY]);)
            e->crowd++;
    }
    return e->crowd;
}

static void end_greeting(struct guest *guest) {
    DL_DELETE(guest->listener->greeting, guest);
    guest->listener->greeting_count--;
}

static void dismiss(struct guest *guest) {
    if (guest->welcomed)
        HASH_DELETE(hh, guest->listener->welcomed[guest->peer.kind], guest);
    else
        end_greeting(guest);
    omq_link_close(guest->link);
    free(guest);
}

static bool read_hello(struct guest *guest, struct omq_bytes body) {
    const uint8_t *identity = omq_link_peer(guest->link);
    if (body.len != (identity ? 0 : OMQ_ID_LEN))
        return false;
    guest->peer.kind = identity ? OMQ_PEER_NODE : OMQ_PEER_GATEWAY;
    if (identity)
        omq_node_id(guest->peer.id, identity);
    else
        memcpy(guest->peer.id, body.data, OMQ_ID_LEN);
    /* A link id is never used twice, so a repeat is an attempt to take another's replies. */
    return identity || !find(guest->listener, &guest->peer);
}

static void greet(struct guest *guest) {
    struct omq_link_listener *e = guest->listener;
    if (!e->handler.admit(e->handler.ctx, &guest->peer)) {
        omq_link_send(guest->link, OMQ_FRAME_NO_ROOM, NOTHING);
        dismiss(guest);
        return;
    }
    omq_link_listener_drop(e, &guest->peer);
    end_greeting(guest);
    guest->welcomed = true;
    HASH_ADD(hh, e->welcomed[guest->peer.kind], peer.id, OMQ_ID_LEN, guest);
    omq_link_send(guest->link, OMQ_FRAME_WELCOME, NOTHING);
}

static bool send_frame(struct guest *guest, enum omq_frame_type type, struct omq_bytes body) {
    bool crowded = omq_link_context_queued(guest->listener->context) > OMQ_LINK_LISTENER_QUEUE;
    if (guest->peer.kind == OMQ_PEER_GATEWAY &&
        omq_link_queued(guest->link) > (crowded ? OMQ_GATEWAY_SHORT_QUEUE : OMQ_GATEWAY_QUEUE))
        return false;
    return omq_link_send(guest->link, (uint8_t)type, body) == OMQ_OK;
}

static void on_frame(void *ctx, uint8_t type, struct omq_bytes body) {
    struct guest *guest = ctx;
    const struct omq_link_listener_handler *handler = &guest->listener->handler;
    if (guest->welcomed && type == OMQ_FRAME_PACKET) {
        struct omq_peer from = guest->peer; /* the handler may drop the guest */
        handler->packet(handler->ctx, &from, body);
    } else if (guest->welcomed && type == OMQ_FRAME_PING && body.len == 0 &&
               omq_bucket_take(&guest->pings, pings, 1, omq_clock_monotonic())) {
        uint8_t pong[sizeof(omq_time) + 1];
        omq_store_u64(pong, omq_clock_utc());
        pong[sizeof(omq_time)] = crowd_of(guest->listener);
        send_frame(guest, OMQ_FRAME_PONG, OMQ_BYTES(pong, sizeof pong));
    } else if (!guest->welcomed && type == OMQ_FRAME_HELLO && read_hello(guest, body)) {
        greet(guest);
    } else {
        dismiss(guest);
    }
}

static void on_up(void *ctx) {
    (void)ctx; /* the dialler speaks first */
}

static void on_down(void *ctx, const struct omq_diag *why) {
    (void)why;
    dismiss(ctx);
}

static void on_accepted(void *ctx, int fd) {
    static const struct omq_link_handler handler = {
        .up = on_up, .frame = on_frame, .down = on_down};
    struct omq_link_listener *e = ctx;
    struct guest *guest = omq_alloc(1, sizeof *guest);
    guest->listener = e;
    guest->link = omq_link_accept(e->context, fd, &handler, guest);
    DL_APPEND(e->greeting, guest);
    if (++e->greeting_count > OMQ_LINK_LISTENER_MAX_GREETING)
        dismiss(e->greeting);
}

struct omq_link_listener *omq_link_listener_new(struct omq_transport *t, int fd,
                                                const uint8_t seed[static OMQ_SIGN_KEY_LEN],
                                                const struct omq_link_listener_handler *handler) {
    struct omq_link_options options = {
        .protocol = OMQ_MIX_PROTOCOL,
        .seed = seed,
        .max_frame = OMQ_MAX_PACKET,
        .max_queue = OMQ_NODE_QUEUE,
        .silence = OMQ_MIX_LINK_SILENCE,
    };
    struct omq_link_listener *e = omq_alloc(1, sizeof *e);
    e->handler = *handler;
    e->context = omq_link_context_new(t, &options);
    e->listener = omq_listener_new(omq_transport_base(t), fd, on_accepted, e);
    return e;
}

void omq_link_listener_free(struct omq_link_listener *e) {
    if (!e)
        return;
    struct guest *guest = NULL, *next = NULL;
    DL_FOREACH_SAFE(e->greeting, guest, next) {
        dismiss(guest);
    }
    for (size_t kind = 0; kind < OMQ_COUNT(e->welcomed); kind++) {
        HASH_ITER(hh, e->welcomed[kind], guest, next) {
            dismiss(guest);
        }
    }
    omq_listener_free(e->listener);
    omq_link_context_free(e->context);
    free(e);
}

bool omq_link_listener_send(struct omq_link_listener *e, const struct omq_peer *to,
                            struct omq_bytes packet) {
    struct guest *guest = find(e, to);
    return guest && send_frame(guest, OMQ_FRAME_PACKET, packet);
}

size_t omq_link_listener_count(const struct omq_link_listener *e, enum omq_peer_kind kind) {
    return HASH_COUNT(e->welcomed[kind]);
}

void omq_link_listener_drop(struct omq_link_listener *e, const struct omq_peer *peer) {
    struct guest *guest = find(e, peer);
    if (guest)
        dismiss(guest);
}
