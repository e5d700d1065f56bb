#include "tests/support/unit.h"

#include <ftw.h>
#include <stdio.h>

#include "base/file.h"

void test_contains(const char *text, const char *part, const char *file, int line) {
    if (!text || !strstr(text, part))
        fail_msg("%s:%d: \"%s\" lacks \"%s\"", file, line, text ? text : "(null)", part);
}

char *test_path(const char *name) {
    const char *root = getenv("OMQ_TESTS");
    return omq_format("%s/%s", root ? root : "tests", name);
}

void test_read(const char *name, struct omq_buf *out) {
    struct omq_diag diag;
    char *path = test_path(name);
    enum omq_err err = omq_file_read(path, 64 * OMQ_MIB, out, &diag);
    free(path);
    if (err)
        fail_msg("%s", diag.cause);
}

int test_dir_setup(void **state) {
    const char *tmp = getenv("TMPDIR");
    *state = omq_format("%s/onionmq-test-XXXXXX", tmp ? tmp : "/tmp");
    return mkdtemp(*state) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *ftw) {
    (void)st, (void)type, (void)ftw;
    return remove(path);
}

int test_dir_teardown(void **state) {
    int result = nftw(*state, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return result;
}
