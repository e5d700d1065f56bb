#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

#define READ_CHUNK (16 * OMQ_KIB)

struct omq_file_path omq_file_path(const char *dir, const char *name) {
    struct omq_file_path path;
    snprintf(path.text, sizeof path.text, "%s/%s", dir, name);
    return path;
}

static enum omq_err fail(struct omq_diag *diag, const char *verb, const char *path) {
    int cause = errno;
    const char *hint = cause == ENOSPC || cause == EDQUOT ? "free some disk space"
                       : cause == EACCES || cause == EPERM
                           ? "check its owner and permissions, or run as the user who owns it"
                           : "check the path";
    return OMQ_FAIL(diag, cause == ENOENT ? OMQ_ERR_NOT_FOUND : OMQ_ERR_IO, hint,
                    "cannot %s %s: %s", verb, path, strerror(cause));
}

static enum omq_err read_all(int fd, const char *name, size_t limit, struct omq_buf *out,
                             struct omq_diag *diag) {
    size_t start = out->len;
    while (out->len - start <= limit) {
        ssize_t n = read(fd, omq_buf_extend(out, READ_CHUNK), READ_CHUNK);
        out->len -= READ_CHUNK - (n > 0 ? (size_t)n : 0);
        if (n == 0)
            return OMQ_OK;
        if (n < 0 && errno != EINTR)
            return fail(diag, "read", name);
    }
    return OMQ_FAIL(diag, OMQ_ERR_LIMIT, "check that it is the right file",
                    "%s is larger than the limit of %s", name, omq_text_size(limit).text);
}

enum omq_err omq_file_read(const char *path, size_t limit, struct omq_buf *out,
                           struct omq_diag *diag) {
    if (strcmp(path, "-") == 0)
        return read_all(STDIN_FILENO, "standard input", limit, out, diag);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail(diag, "open", path);
    enum omq_err err = read_all(fd, path, limit, out, diag);
    close(fd);
    return err;
}

enum omq_err omq_file_read_secret(const char *path, size_t limit, struct omq_buf *out,
                                  struct omq_diag *diag) {
    struct stat st;
    if (stat(path, &st) == 0 && (st.st_mode & 077) != 0) {
        omq_diag_cause(diag, "%s holds secrets but is open to other users (mode %03o)", path,
                       (unsigned)(st.st_mode & 0777));
        omq_diag_hint(diag, "run: chmod 600 '%s'", path);
        return OMQ_ERR_CONFIG;
    }
    return omq_file_read(path, limit, out, diag);
}

static bool write_all(int fd, struct omq_bytes bytes) {
    for (size_t done = 0; done < bytes.len;) {
        ssize_t n = write(fd, bytes.data + done, bytes.len - done);
        if (n < 0 && errno != EINTR)
            return false;
        done += n > 0 ? (size_t)n : 0;
    }
    return fsync(fd) == 0;
}

static bool sync_parent(const char *path) {
    char *copy = omq_strdup(path);
    int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool synced = fd >= 0 && fsync(fd) == 0;
    if (fd >= 0)
        close(fd);
    free(copy);
    return synced;
}

enum omq_err omq_file_write(const char *path, struct omq_bytes bytes, struct omq_diag *diag) {
    enum omq_err err = OMQ_OK;
    char *temporary = omq_format("%s.XXXXXX", path);
    int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0 || !write_all(fd, bytes) || rename(temporary, path) != 0 || !sync_parent(path))
        err = fail(diag, "write", path);
    if (fd >= 0) {
        close(fd);
        if (err)
            unlink(temporary);
    }
    free(temporary);
    return err;
}

enum omq_err omq_file_make_dir(const char *path, struct omq_diag *diag) {
    enum omq_err err = OMQ_OK;
    char *prefix = omq_format("%s/", path);
    for (char *slash = strchr(prefix + 1, '/'); slash && !err; slash = strchr(slash + 1, '/')) {
        struct stat st;
        *slash = '\0';
        if (!(stat(prefix, &st) == 0 && S_ISDIR(st.st_mode)) && mkdir(prefix, 0700) != 0 &&
            !(errno == EEXIST && stat(prefix, &st) == 0 && S_ISDIR(st.st_mode)))
            err = fail(diag, "make the directory", prefix);
        *slash = '/';
    }
    free(prefix);
    return err;
}

enum omq_err omq_file_lock(const char *path, int *fd, struct omq_diag *diag) {
    *fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (*fd < 0)
        return fail(diag, "open", path);
    if (flock(*fd, LOCK_EX | LOCK_NB) == 0)
        return OMQ_OK;
    enum omq_err err = errno == EWOULDBLOCK
                           ? OMQ_FAIL(diag, OMQ_ERR_EXISTS, "stop it, or choose another --dir",
                                      "another process holds %s", path)
                           : fail(diag, "lock", path);
    close(*fd);
    *fd = -1;
    return err;
}

bool omq_file_exists(const char *path) {
    return access(path, F_OK) == 0;
}
