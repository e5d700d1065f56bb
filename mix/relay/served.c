#include "mix/relay/served.h"

#include <ftw.h>
#include <stdio.h>

#include "base/file.h"
#include "base/reader.h"

/* file = version:u8 | time:u64 */
#define FORMAT 1
#define OLD_FILTERS "replay"

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

/* The first release kept tags on disk instead. They are for packets of another format, so its keys
 * have served no round. */
static enum omq_err migrate(const char *dir, struct omq_diag *diag) {
    char *path = omq_format("%s/" OLD_FILTERS, dir);
    enum omq_err err = omq_file_exists(path) ? omq_served_save(0, dir, diag) : OMQ_ERR_NOT_FOUND;
    if (!err)
        nftw(path, remove_entry, 1, FTW_DEPTH | FTW_PHYS);
    free(path);
    return err;
}

enum omq_err omq_served_parse(omq_time *out, struct omq_bytes file) {
    struct omq_reader r = omq_reader_of(file);
    uint8_t version = omq_reader_u8(&r);
    *out = omq_reader_u64(&r);
    if (version > FORMAT)
        return OMQ_ERR_VERSION;
    return version == FORMAT && omq_reader_done(&r) && *out <= INT64_MAX ? OMQ_OK
                                                                         : OMQ_ERR_MALFORMED;
}

enum omq_err omq_served_load(omq_time *out, const char *dir, struct omq_diag *diag) {
    struct omq_buf file = {0};
    char *path = omq_format("%s/" OMQ_SERVED_FILE, dir);
    enum omq_err err = omq_file_read(path, OMQ_KIB, &file, diag);
    enum omq_err parsed = omq_served_parse(out, omq_buf_view(&file));
    if (err == OMQ_ERR_NOT_FOUND)
        err = migrate(dir, diag);
    else if (err == OMQ_OK && parsed == OMQ_ERR_VERSION)
        err = OMQ_FAIL(diag, OMQ_ERR_VERSION, "upgrade onionmqd", "a newer version wrote %s", path);
    else if (err == OMQ_OK && parsed != OMQ_OK)
        err = OMQ_FAIL(diag, OMQ_ERR_MALFORMED, "delete it, and the node will make new packet keys",
                       "%s is damaged", path);
    omq_buf_free(&file);
    free(path);
    return err;
}

enum omq_err omq_served_save(omq_time time, const char *dir, struct omq_diag *diag) {
    uint8_t file[1 + sizeof time] = {FORMAT};
    char *path = omq_format("%s/" OMQ_SERVED_FILE, dir);
    omq_store_u64(file + 1, time);
    enum omq_err err = omq_file_write(path, OMQ_BYTES(file, sizeof file), diag);
    free(path);
    return err;
}
