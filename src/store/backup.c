#include "store/backup.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/reader.h"
#include "crypto/hash.h"

#define MAGIC "omq-backup"
#define FORMAT_VERSION 1
#define LENGTHS_LEN 5 /* of an entry's name and content */

/* No part may be empty or start with a dot, so a name cannot leave the directory. */
static bool is_safe_name(struct omq_bytes name) {
    uint8_t last = '/';
    for (size_t i = 0; i < name.len; last = name.data[i++])
        if (!isalnum(name.data[i]) &&
            (last == '/' || !name.data[i] || !strchr("./_-", name.data[i])))
            return false;
    return last != '/' && name.len <= UINT8_MAX;
}

static enum omq_err add_file(struct omq_buf *backup, const char *dir, const char *name,
                             struct omq_diag *diag) {
    struct omq_buf content = {0};
    char *path = omq_format("%s/%s", dir, name);
    size_t others = backup->len + LENGTHS_LEN + strlen(name) + OMQ_HASH_LEN;
    struct stat file;
    enum omq_err err = OMQ_OK;
    if (stat(path, &file) == 0 && others + (uint64_t)file.st_size > OMQ_BACKUP_MAX_SIZE)
        err = OMQ_FAIL(diag, OMQ_ERR_LIMIT, "copy the directory instead",
                       "%s would take the backup past its limit", path);
    if (!err)
        err = omq_file_read(path, OMQ_BACKUP_MAX_SIZE - OMQ_MIN(others, OMQ_BACKUP_MAX_SIZE),
                            &content, diag);
    if (!err && !is_safe_name(omq_bytes_of(name)))
        err = OMQ_FAIL(diag, OMQ_ERR_MALFORMED, "move it elsewhere", "cannot back up %s", path);
    if (!err) {
        omq_buf_bytes8(backup, omq_bytes_of(name));
        omq_buf_bytes32(backup, omq_buf_view(&content));
    }
    omq_buf_free(&content);
    free(path);
    return err == OMQ_ERR_NOT_FOUND ? OMQ_OK : err;
}

static enum omq_err write_out(const char *path, struct omq_bytes backup, struct omq_diag *diag) {
    static const char hint[] = "name a new file, or pipe '-' into a program that encrypts it";
    if (strcmp(path, "-") != 0)
        return omq_file_exists(path) ? OMQ_FAIL(diag, OMQ_ERR_EXISTS, hint, "%s exists", path)
                                     : omq_file_write(path, backup, diag);
    if (isatty(STDOUT_FILENO))
        return OMQ_FAIL(diag, OMQ_ERR_USAGE, hint, "a backup is not text");
    if (fwrite(backup.data, 1, backup.len, stdout) != backup.len)
        return OMQ_FAIL(diag, OMQ_ERR_IO, "check where it goes", "cannot write the backup");
    return OMQ_OK;
}

enum omq_err omq_backup_save(const char *path, const char *program, const char *dir,
                             const struct omq_config_list *names, struct omq_diag *diag) {
    struct omq_buf backup = {0};
    enum omq_err err = OMQ_OK;
    omq_buf_printf(&backup, MAGIC);
    omq_buf_u8(&backup, FORMAT_VERSION);
    omq_buf_bytes8(&backup, omq_bytes_of(program));
    size_t empty = backup.len;
    for (size_t i = 0; !err && i < names->len; i++)
        err = add_file(&backup, dir, names->items[i], diag);
    if (!err && backup.len == empty)
        err = OMQ_FAIL(diag, OMQ_ERR_NOT_FOUND, "check --dir", "%s holds no keys", dir);
    if (!err) {
        uint8_t sum[OMQ_HASH_LEN];
        omq_sha256(sum, omq_buf_view(&backup));
        omq_buf_put(&backup, sum, sizeof sum);
        err = write_out(path, omq_buf_view(&backup), diag);
    }
    omq_buf_free(&backup);
    return err;
}

enum omq_err omq_backup_parse(struct omq_bytes *entries, struct omq_bytes backup,
                              const char *program, struct omq_diag *diag) {
    struct omq_reader r = omq_reader_of(backup);
    if (!omq_bytes_equal(omq_reader_take(&r, strlen(MAGIC)), omq_bytes_of(MAGIC)))
        return OMQ_FAIL(diag, OMQ_ERR_MALFORMED, "if you encrypted it, decrypt it first",
                        "this is not a backup made by %s", program);
    uint8_t version = omq_reader_u8(&r);
    if (version > FORMAT_VERSION)
        return OMQ_FAIL(diag, OMQ_ERR_VERSION, "upgrade", "the backup is from a newer %s", program);
    struct omq_bytes maker = omq_reader_bytes8(&r);
    struct omq_bytes body = omq_reader_take(&r, r.left - OMQ_MIN(r.left, OMQ_HASH_LEN));
    struct omq_bytes claimed = omq_reader_take(&r, OMQ_HASH_LEN);
    bool whole = !r.failed && version == FORMAT_VERSION;
    for (r = omq_reader_of(body); whole && r.left > 0; whole = whole && !r.failed) {
        whole = is_safe_name(omq_reader_bytes8(&r));
        omq_reader_bytes32(&r);
    }
    uint8_t sum[OMQ_HASH_LEN];
    omq_sha256(sum, OMQ_BYTES(backup.data, backup.len - claimed.len));
    if (!whole || !omq_bytes_equal(claimed, OMQ_BYTES(sum, sizeof sum)))
        return OMQ_FAIL(diag, OMQ_ERR_MALFORMED, "use another copy",
                        "the backup is damaged or cut short");
    if (!omq_bytes_equal(maker, omq_bytes_of(program)))
        return OMQ_FAIL(diag, OMQ_ERR_MALFORMED, "restore it with the program that made it",
                        "the backup was not made by %s", program);
    *entries = body;
    return OMQ_OK;
}

/* A piece at a time, since the whole backup is in memory already. */
static bool holds(int fd, struct omq_bytes content) {
    struct omq_reader r = omq_reader_of(content);
    uint8_t piece[16 * OMQ_KIB];
    ssize_t n;
    do
        n = read(fd, piece, sizeof piece);
    while (n > 0 && omq_bytes_equal(omq_reader_take(&r, (size_t)n), OMQ_BYTES(piece, (size_t)n)));
    omq_wipe(piece, sizeof piece);
    return n == 0 && omq_reader_done(&r);
}

static enum omq_err check_vacant(char *path, struct omq_bytes content, struct omq_diag *diag) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return OMQ_OK;
    if (fd < 0)
        return OMQ_FAIL(diag, OMQ_ERR_IO, "check --dir, and run this as the user who owns it",
                        "cannot open %s: %s", path, strerror(errno));
    bool same = holds(fd, content);
    close(fd);
    if (!same)
        return OMQ_FAIL(diag, OMQ_ERR_EXISTS, "move it away, or restore into an empty --dir",
                        "%s exists and differs from the backup, so nothing was restored", path);
    return OMQ_OK;
}

static enum omq_err put_back(char *path, struct omq_bytes content, struct omq_diag *diag) {
    char *slash = strrchr(path, '/');
    *slash = '\0';
    enum omq_err err = omq_file_make_dir(path, diag);
    *slash = '/';
    return err ? err : omq_file_write(path, content, diag);
}

static enum omq_err each_file(struct omq_bytes entries, const char *dir,
                              enum omq_err (*visit)(char *, struct omq_bytes, struct omq_diag *),
                              struct omq_diag *diag) {
    enum omq_err err = OMQ_OK;
    for (struct omq_reader r = omq_reader_of(entries); !err && r.left > 0;) {
        struct omq_bytes name = omq_reader_bytes8(&r);
        char *path = omq_format("%s/%.*s", dir, (int)name.len, (const char *)name.data);
        err = visit(path, omq_reader_bytes32(&r), diag);
        free(path);
    }
    return err;
}

enum omq_err omq_backup_restore(const char *path, const char *program, const char *dir,
                                struct omq_diag *diag) {
    struct omq_buf backup = {0};
    struct omq_bytes entries;
    enum omq_err err = omq_file_read(path, OMQ_BACKUP_MAX_SIZE, &backup, diag);
    if (!err)
        err = omq_backup_parse(&entries, omq_buf_view(&backup), program, diag);
    if (!err)
        err = each_file(entries, dir, check_vacant, diag);
    if (!err)
        err = each_file(entries, dir, put_back, diag);
    omq_buf_free(&backup);
    return err;
}
