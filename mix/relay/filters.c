#include "mix/relay/filters.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "base/thread.h"
#include "directory/directory.h"
#include "mixnet/mix/replay.h"

/* The state file holds the format, and then the boot that uses the filters, or CLEAN. */
#define FORMAT "1 "
#define CLEAN "clean"
#define UNFINISHED "new"

struct filter {
    uint32_t epoch;
    void *memory;
    size_t size;
};

struct omq_filters {
    char *dir;
    int dir_fd;
    struct filter *items;
    size_t count;
    /* A thread lets go of each deleted filter, since freeing a file's blocks can take seconds. */
    struct filter deleted;
    pthread_t unmapper;
    bool unmapping;
};

static struct omq_label name_of(uint32_t epoch) {
    struct omq_label name;
    snprintf(name.text, sizeof name.text, "%u", epoch);
    return name;
}

static enum omq_err failed(const struct omq_filters *filters, int error, struct omq_diag *diag) {
    return OMQ_FAIL(diag, OMQ_ERR_IO,
                    error == ENOSPC ? "free some disk space, or lower node.max_rate"
                                    : "check the directory's owner and its disk",
                    "cannot keep replay filters in %s: %s", filters->dir, strerror(error));
}

static enum omq_err map_filter(struct omq_filters *filters, uint32_t epoch, struct omq_diag *diag) {
    struct stat info;
    void *memory = MAP_FAILED;
    int fd = openat(filters->dir_fd, name_of(epoch).text, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return failed(filters, errno, diag);
    errno = EINVAL;
    if (fstat(fd, &info) == 0 && (size_t)info.st_size >= omq_replay_size(1))
        memory = mmap(NULL, (size_t)info.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    int error = errno;
    close(fd);
    if (memory == MAP_FAILED)
        return failed(filters, error, diag);
    madvise(memory, (size_t)info.st_size, MADV_RANDOM);
    filters->items = omq_realloc(filters->items, filters->count + 1, sizeof *filters->items);
    filters->items[filters->count++] = (struct filter){epoch, memory, (size_t)info.st_size};
    return OMQ_OK;
}

/* Its blocks are reserved, since a full disk would otherwise kill the process at a later write.
 * It gets its name only when whole, and the name is durable before any tag goes in. */
static enum omq_err make_filter(struct omq_filters *filters, uint32_t epoch, size_t size,
                                struct omq_diag *diag) {
    int dir = filters->dir_fd;
    int fd = openat(dir, UNFINISHED, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return failed(filters, errno, diag);
    int error = posix_fallocate(fd, 0, (off_t)size);
    if (!error && (fsync(fd) != 0 || renameat(dir, UNFINISHED, dir, name_of(epoch).text) != 0 ||
                   fsync(dir) != 0))
        error = errno;
    close(fd);
    if (!error)
        return map_filter(filters, epoch, diag);
    unlinkat(dir, UNFINISHED, 0);
    return failed(filters, error, diag);
}

static enum omq_err map_existing(struct omq_filters *filters, struct omq_diag *diag) {
    DIR *listing = opendir(filters->dir);
    if (!listing)
        return failed(filters, errno, diag);
    enum omq_err err = OMQ_OK;
    for (struct dirent *entry; err == OMQ_OK && (entry = readdir(listing));) {
        uint64_t epoch = 0;
        if (omq_text_to_u64(entry->d_name, &epoch) && epoch <= UINT32_MAX)
            err = map_filter(filters, (uint32_t)epoch, diag);
    }
    closedir(listing);
    return err;
}

/* Records a state that vouches for the filters as they are, so they reach the disk first. */
static enum omq_err write_state(const struct omq_filters *filters, const char *state,
                                struct omq_diag *diag) {
    for (size_t i = 0; i < filters->count; i++)
        if (msync(filters->items[i].memory, filters->items[i].size, MS_SYNC) != 0)
            return failed(filters, errno, diag);
    char *path = omq_format("%s/state", filters->dir);
    char *text = omq_format(FORMAT "%s", state);
    enum omq_err err = omq_file_write(path, omq_bytes_of(text), diag);
    free(text);
    free(path);
    return err;
}

/* Sets *intact if the last run stopped cleanly, or was on this boot. */
static enum omq_err read_state(const struct omq_filters *filters, const char *boot, bool *intact,
                               struct omq_diag *diag) {
    struct omq_buf file = {0};
    char *path = omq_format("%s/state", filters->dir);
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
    const struct filter *filter = arg;
    munmap(filter->memory, filter->size);
    return NULL;
}

static void await_unmapper(struct omq_filters *filters) {
    if (filters->unmapping)
        pthread_join(filters->unmapper, NULL);
    filters->unmapping = false;
}

/* Keeps those of `count` epochs from `first`. */
static void delete_others(struct omq_filters *filters, uint32_t first, uint32_t count) {
    for (size_t i = filters->count; i-- > 0;) {
        struct filter *filter = &filters->items[i];
        if (filter->epoch >= first && filter->epoch - first < count)
            continue;
        unlinkat(filters->dir_fd, name_of(filter->epoch).text, 0);
        await_unmapper(filters);
        filters->deleted = *filter;
        filters->unmapping =
            omq_thread_start(&filters->unmapper, unmap, &filters->deleted, NULL) == OMQ_OK;
        if (!filters->unmapping)
            unmap(filter);
        *filter = filters->items[--filters->count];
    }
}

static enum omq_err recover(struct omq_filters *filters, const char *boot, struct omq_diag *diag) {
    bool intact = false;
    enum omq_err err = read_state(filters, boot, &intact, diag);
    bool is_new = err == OMQ_ERR_NOT_FOUND;
    if (err == OMQ_OK || is_new)
        err = map_existing(filters, diag);
    if (err != OMQ_OK)
        return err;
    if (is_new)
        delete_others(filters, 0, 0);
    if (!intact && filters->count > 0) {
        omq_log(OMQ_LOG_WARN, "the machine stopped while this node ran, and replay tags may be "
                              "lost: it refuses all packets of the epochs that were in use");
        for (size_t i = 0; i < filters->count; i++)
            omq_replay_close(filters->items[i].memory);
    }
    return write_state(filters, boot, diag);
}

static void release(struct omq_filters *filters) {
    await_unmapper(filters);
    for (size_t i = 0; i < filters->count; i++)
        unmap(&filters->items[i]);
    if (filters->dir_fd >= 0)
        close(filters->dir_fd);
    free(filters->items);
    free(filters->dir);
    free(filters);
}

bool omq_filters_exist(const char *dir) {
    char *path = omq_format("%s/replay/state", dir);
    bool exists = omq_file_exists(path);
    free(path);
    return exists;
}

enum omq_err omq_filters_open(struct omq_filters **out, const char *dir, const char *boot,
                              struct omq_diag *diag) {
    struct omq_filters *filters = omq_alloc(1, sizeof *filters);
    filters->dir = omq_format("%s/replay", dir);
    enum omq_err err = omq_file_make_dir(filters->dir, diag);
    filters->dir_fd = open(filters->dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (err == OMQ_OK)
        err = filters->dir_fd < 0 ? failed(filters, errno, diag) : recover(filters, boot, diag);
    if (err == OMQ_OK)
        *out = filters;
    else
        release(filters);
    return err;
}

void omq_filters_close(struct omq_filters *filters) {
    struct omq_diag diag;
    if (!filters)
        return;
    if (write_state(filters, CLEAN, &diag) != OMQ_OK)
        omq_log_diag(OMQ_LOG_WARN, &diag);
    release(filters);
}

static void *find_filter(void *ctx, uint32_t epoch, size_t *size) {
    const struct omq_filters *filters = ctx;
    for (size_t i = 0; i < filters->count; i++) {
        if (filters->items[i].epoch == epoch) {
            *size = filters->items[i].size;
            return filters->items[i].memory;
        }
    }
    return NULL;
}

enum omq_err omq_filters_advance(struct omq_filters *filters, struct omq_epochs epochs,
                                 size_t capacity, struct omq_diag *diag) {
    enum omq_err err = OMQ_OK;
    size_t size = 0;
    /* After a step back, a later epoch's key may have opened packets already. */
    delete_others(filters, epochs.first, OMQ_NODE_MAX_KEYS);
    for (uint32_t epoch = epochs.first; epoch <= epochs.last && err == OMQ_OK; epoch++)
        if (!find_filter(filters, epoch, &size))
            err = make_filter(filters, epoch, omq_replay_size(capacity), diag);
    return err;
}

struct omq_tag_store omq_filters_store(struct omq_filters *filters) {
    return (struct omq_tag_store){filters, find_filter};
}
