/* file.h - whole-file reads and crash-safe writes, with worded errors. */
#pragma once

#include <limits.h>

#include "base/buf.h"

struct omq_file_path {
    char text[PATH_MAX + 1];
};

/* "DIR/NAME", by value. A path that had to be cut is still too long for any system call. */
struct omq_file_path omq_file_path(const char *dir, const char *name);

/* Appends the file to `out`. Gives OMQ_ERR_NOT_FOUND if it is missing, and OMQ_ERR_LIMIT past
 * `limit` bytes. The path "-" is standard input. */
OMQ_MUST_USE enum omq_err omq_file_read(const char *path, size_t limit, struct omq_buf *out,
                                        struct omq_diag *diag);
/* The same, but refuses a file that other users can read. */
OMQ_MUST_USE enum omq_err omq_file_read_secret(const char *path, size_t limit, struct omq_buf *out,
                                               struct omq_diag *diag);
/* Replaces the file atomically and durably, with mode 0600. */
OMQ_MUST_USE enum omq_err omq_file_write(const char *path, struct omq_bytes bytes,
                                         struct omq_diag *diag);
/* Makes the directory and any missing parents, with mode 0700. */
OMQ_MUST_USE enum omq_err omq_file_make_dir(const char *path, struct omq_diag *diag);
/* Takes an exclusive lock that lasts until *fd is closed; OMQ_ERR_EXISTS if another holds it. */
OMQ_MUST_USE enum omq_err omq_file_lock(const char *path, int *fd, struct omq_diag *diag);
bool omq_file_exists(const char *path);
