/* reply.h - messages from Tor's control port, assembled from lines. No I/O. */
#pragma once

#include "base/buf.h"

#define OMQ_TOR_MAX_REPLY (64 * OMQ_KIB)
#define OMQ_TOR_EVENT 650

/* A zeroed struct is ready for a first line. Release `text` when done. */
struct omq_tor_reply {
    unsigned code;
    struct omq_buf text; /* the lines without their codes, joined by "\n"; holds no zero byte */
    bool in_data;
    bool complete;
};

/* Adds one line, without its line end. After a complete message it starts the next. */
OMQ_MUST_USE enum omq_err omq_tor_reply_feed(struct omq_tor_reply *reply, struct omq_bytes line);

/* The value of the first KEY=VALUE outside quotes, up to a space unless it is quoted, with its
 * escapes undone. NULL if there is none. Free it. */
char *omq_tor_field(const char *text, const char *key);
/* The word at `index`, from 0, among those that spaces and line ends divide; empty past the last.
 */
struct omq_bytes omq_tor_word(const char *text, size_t index);
