#include "mix/directory/published.h"

#include "base/file.h"
#include "base/text.h"

static struct omq_published *published_new(struct omq_directory *directory) {
    struct omq_published *published = omq_alloc(1, sizeof *published);
    published->holders = 1;
    published->directory = directory;
    return published;
}

void omq_published_release(struct omq_published *published) {
    if (!published || --published->holders > 0)
        return;
    omq_buf_free(&published->bytes);
    omq_document_free(published->directory);
    free(published);
}

enum omq_err omq_published_load(struct omq_published **out, const char *dir,
                                const uint8_t network_key[static OMQ_SIGN_KEY_LEN],
                                struct omq_diag *diag) {
    struct omq_published *published = published_new(NULL);
    struct omq_file_path path = omq_file_path(dir, OMQ_PUBLISHED_FILE);
    enum omq_err err = omq_file_read(path.text, OMQ_DOCUMENT_MAX_SIZE, &published->bytes, diag);
    if (err == OMQ_OK) {
        err =
            omq_document_parse(&published->directory, omq_buf_view(&published->bytes), network_key);
        if (err == OMQ_ERR_VERSION)
            err = OMQ_FAIL(diag, err, "upgrade onionmqd", "a newer version wrote %s", path.text);
        else if (err != OMQ_OK)
            err = OMQ_FAIL(diag, err,
                           "restore it from a backup, or delete it to have cascades formed anew",
                           "%s is damaged, or belongs to another network", path.text);
    }
    *out = err == OMQ_OK ? published : NULL;
    if (err != OMQ_OK)
        omq_published_release(published);
    return err == OMQ_ERR_NOT_FOUND ? OMQ_OK : err;
}

enum omq_err omq_published_check(const struct omq_published *published,
                                 const struct omq_params *params, struct omq_diag *diag) {
    if (!published || published->directory->plans[0].params.epoch == params->epoch)
        return OMQ_OK;
    return OMQ_FAIL(diag, OMQ_ERR_CONFIG, "put it back, or make a new network",
                    "network.epoch is %s, and cannot change once a network has run",
                    omq_text_duration(published->directory->plans[0].params.epoch).text);
}

enum omq_err omq_published_update(struct omq_published **current, struct omq_directory *directory,
                                  const char *dir, const uint8_t seed[static OMQ_SIGN_KEY_LEN],
                                  omq_time now, struct omq_diag *diag) {
    if (directory->node_count > OMQ_DOCUMENT_MAX_NODES) {
        omq_document_free(directory);
        return OMQ_FAIL(diag, OMQ_ERR_LIMIT, "wait for the next epoch, when some have left",
                        "with the nodes that are leaving, the document would list more than %d",
                        OMQ_DOCUMENT_MAX_NODES);
    }
    struct omq_published *next = published_new(directory);
    omq_document_write(&next->bytes, directory, seed);
    if (*current && omq_bytes_equal(omq_buf_view(&next->bytes), omq_buf_view(&(*current)->bytes))) {
        omq_published_release(next);
        return OMQ_OK;
    }
    /* Following the clock puts the first change after a restore above every lost serial. */
    directory->serial = OMQ_MAX(directory->serial + 1, now / OMQ_MS);
    omq_buf_free(&next->bytes);
    omq_document_write(&next->bytes, directory, seed);
    omq_sha256(directory->hash, omq_buf_view(&next->bytes));
    enum omq_err err = omq_file_write(omq_file_path(dir, OMQ_PUBLISHED_FILE).text,
                                      omq_buf_view(&next->bytes), diag);
    omq_published_release(err == OMQ_OK ? *current : next);
    if (err == OMQ_OK)
        *current = next;
    return err;
}
