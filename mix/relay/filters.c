#include "mix/relay/filters.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "base/thread.h"
#include "mixnet/mix/replay.h"

/* The state file holds the format, and then the boot that uses the filters, or CLEAN. */
#define FORMAT "1 "
#define CLEAN "clean"
#define UNFINISHED "new"

struct files {
    struct omq_filters filters;
    char *dir;
    int dir_fd;
    /* A thread lets go of each deleted filter, since freeing a file's blocks can take seconds. */
    struct omq_filter deleted;
    pthread_t unmapper;
    bool unmapping;
};

static struct omq_label name_of(uint32_t epoch) {
    struct omq_label name;
    snprintf(name.text, sizeof name.text, "%u", epoch);
    return name;
}

static enum omq_err failed(const struct files *files, int error, struct omq_diag *diag) {
    return OMQ_FAIL(diag, OMQ_ERR_IO,
                    error == ENOSPC ? "free some disk space, or lower node.max_rate"
                                    : "check the directory's owner and its disk",
                    "cannot keep replay filters in %s: %s", files->dir, strerror(error));
}

static enum omq_err map_filter(struct files *files, struct omq_filter *filter,
                               struct omq_diag *diag) {
    struct stat info;
    void *memory = MAP_FAILED;
    int fd = openat(files->dir_fd, name_of(filter->epoch).text, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return failed(files, errno, diag);
    errno = EINVAL;
    if (fstat(fd, &info) == 0 && (size_t)info.st_size >= omq_replay_size(1))
        memory = mmap(NULL, (size_t)info.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    int error = errno;
    close(fd);
    if (memory == MAP_FAILED)
        return failed(files, error, diag);
    madvise(memory, (size_t)info.st_size, MADV_RANDOM);
    filter->memory = memory;
    filter->size = (size_t)info.st_size;
    return OMQ_OK;
}

/* Its blocks are reserved, since a full disk would otherwise kill the process at a later write.
 * It gets its name only when whole, and the name is durable before any tag goes in. */
static enum omq_err make_filter(void *ctx, struct omq_filter *filter, struct omq_diag *diag) {
    struct files *files = ctx;
    int dir = files->dir_fd;
    int fd = openat(dir, UNFINISHED, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return failed(files, errno, diag);
    int error = posix_fallocate(fd, 0, (off_t)filter->size);
    if (!error &&
        (fsync(fd) != 0 || renameat(dir, UNFINISHED, dir, name_of(filter->epoch).text) != 0 ||
         fsync(dir) != 0))
        error = errno;
    close(fd);
    if (!error)
        return map_filter(files, filter, diag);
    unlinkat(dir, UNFINISHED, 0);
    return failed(files, error, diag);
}

static enum omq_err map_existing(struct files *files, struct omq_diag *diag) {
    DIR *listing = opendir(files->dir);
    if (!listing)
        return failed(files, errno, diag);
    enum omq_err err = OMQ_OK;
    for (struct dirent *entry; err == OMQ_OK && (entry = readdir(listing));) {
        uint64_t epoch = 0;
        if (!omq_text_to_u64(entry->d_name, &epoch) || epoch > UINT32_MAX)
            continue;
        struct omq_filter filter = {(uint32_t)epoch};
        err = map_filter(files, &filter, diag);
        if (err == OMQ_OK)
            omq_filters_add(&files->filters, filter);
    }
    closedir(listing);
    return err;
}

/* Records a state that vouches for the filters as they are, so they reach the disk first. */
static enum omq_err write_state(const struct files *files, const char *state,
                                struct omq_diag *diag) {
    for (size_t i = 0; i < files->filters.count; i++)
        if (msync(files->filters.items[i].memory, files->filters.items[i].size, MS_SYNC) != 0)
            return failed(files, errno, diag);
    char *path = omq_format("%s/state", files->dir);
    char *text = omq_format(FORMAT "%s", state);
    enum omq_err err = omq_file_write(path, omq_bytes_of(text), diag);
    free(text);
    free(path);
    return err;
}

/* Sets *intact if the last run stopped cleanly, or was on this boot. */
static enum omq_err read_state(const struct files *files, const char *boot, bool *intact,
                               struct omq_diag *diag) {
    struct omq_buf file = {0};
    char *path = omq_format("%s/state", files->dir);
    enum omq_err err = omq_file_read(path, OMQ_KIB, &file, diag);
    const char *text = omq_buf_text(&file);
    if (err == OMQ_OK && strncmp(text, FORMAT, strlen(FORMAT)) != 0)
        err = OMQ_FAIL(diag, OMQ_ERR_VERSION,
                       "upgrade onionmqd; or delete the file, and the node will make new keys",
                       "%s is damaged, or a newer version wrote it", path);
    if (err == OMQ_OK)
        *intact =
            strcmp(text + strlen(FORMAT), CLEAN) == 0 || strcmp(text + strlen(FORMAT), boot) == 0;
    omq_buf_free(&file);
    free(path);
    return err;
}

static void *unmap(void *arg) {
    const struct omq_filter *filter = arg;
    munmap(filter->memory, filter->size);
    return NULL;
}

static void await_unmapper(struct files *files) {
    if (files->unmapping)
        pthread_join(files->unmapper, NULL);
    files->unmapping = false;
}

static void delete_filter(void *ctx, const struct omq_filter *filter) {
    struct files *files = ctx;
    unlinkat(files->dir_fd, name_of(filter->epoch).text, 0);
    await_unmapper(files);
    files->deleted = *filter;
    files->unmapping = omq_thread_start(&files->unmapper, unmap, &files->deleted, NULL) == OMQ_OK;
    if (!files->unmapping)
        unmap(&files->deleted);
}

static enum omq_err recover(struct files *files, const char *boot, struct omq_diag *diag) {
    bool intact = false;
    enum omq_err err = read_state(files, boot, &intact, diag);
    bool is_new = err == OMQ_ERR_NOT_FOUND;
    if (err == OMQ_OK || is_new)
        err = map_existing(files, diag);
    if (err != OMQ_OK)
        return err;
    if (is_new)
        omq_filters_keep(&files->filters, 0, 0);
    if (!intact && files->filters.count > 0) {
        omq_log(OMQ_LOG_WARN, "the machine stopped while this node ran, and replay tags may be "
                              "lost: it refuses all packets of the epochs that were in use");
        for (size_t i = 0; i < files->filters.count; i++)
            omq_replay_close(files->filters.items[i].memory);
    }
    return write_state(files, boot, diag);
}

static void release(struct files *files) {
    await_unmapper(files);
    for (size_t i = 0; i < files->filters.count; i++)
        unmap(&files->filters.items[i]);
    if (files->dir_fd >= 0)
        close(files->dir_fd);
    free(files->filters.items);
    free(files->dir);
    free(files);
}

bool omq_filters_exist(const char *dir) {
    char *path = omq_format("%s/replay/state", dir);
    bool exists = omq_file_exists(path);
    free(path);
    return exists;
}

enum omq_err omq_filters_open(struct omq_filters **out, const char *dir, const char *boot,
                              struct omq_diag *diag) {
    struct files *files = omq_alloc(1, sizeof *files);
    files->filters =
        (struct omq_filters){.ctx = files, .create = make_filter, .destroy = delete_filter};
    files->dir = omq_format("%s/replay", dir);
    enum omq_err err = omq_file_make_dir(files->dir, diag);
    files->dir_fd = open(files->dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (err == OMQ_OK)
        err = files->dir_fd < 0 ? failed(files, errno, diag) : recover(files, boot, diag);
    if (err == OMQ_OK)
        *out = &files->filters;
    else
        release(files);
    return err;
}

void omq_filters_close(struct omq_filters *filters) {
    struct omq_diag diag;
    if (!filters)
        return;
    if (write_state(filters->ctx, CLEAN, &diag) != OMQ_OK)
        omq_log_diag(OMQ_LOG_WARN, &diag);
    release(filters->ctx);
}
