#include "crypto/backup.h"

#include "base/reader.h"
#include "crypto/hash.h"
#include "tests/support/fuzz.h"

/* The input gets a right checksum. No name in an accepted backup may leave the directory. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct omq_buf backup = {0};
    struct omq_bytes entries = {0};
    omq_buf_put(&backup, data, size);
    omq_sha256(omq_buf_extend(&backup, OMQ_HASH_LEN), OMQ_BYTES(data, size));
    bool accepted = omq_backup_parse(&entries, omq_buf_view(&backup), "onionmq", NULL) == OMQ_OK;
    for (struct omq_reader r = omq_reader_of(entries); accepted && r.left > 0;) {
        struct omq_bytes name = omq_reader_bytes8(&r);
        omq_reader_bytes32(&r);
        OMQ_ASSERT(!r.failed && name.len > 0 && name.data[0] != '/' && name.data[0] != '.');
        OMQ_ASSERT(!memmem(name.data, name.len, "/.", 2) && !memchr(name.data, 0, name.len));
    }
    struct omq_backup_sealed sealed;
    if (omq_backup_parse_sealed(&sealed, omq_buf_view(&backup), NULL) == OMQ_OK)
        OMQ_ASSERT(!accepted && sealed.head.len + sealed.ciphertext.len == size);
    omq_buf_free(&backup);
    return 0;
}
