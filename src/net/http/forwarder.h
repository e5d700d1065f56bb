/* forwarder.h - makes a unix client's close look as it does over TCP: an end of file after the
 * last byte. libmicrohttpd discards the unread input of a socket that reports a hang-up, so it is
 * given one end of a socket pair, and the bytes are copied both ways. */
#pragma once

struct event_base;
struct omq_forwarder;

/* Takes a non-blocking socket, and returns the one to use in its place, or -1. The forwarder is in
 * `list` until both ways have ended. */
int omq_forwarder_start(struct omq_forwarder **list, struct event_base *base, int client);
void omq_forwarder_free_all(struct omq_forwarder **list);
