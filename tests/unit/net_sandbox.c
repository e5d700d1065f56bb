/* The system call filter, entered by a child so that the test itself stays free. */
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "net/sandbox.h"
#include "tests/support/unit.h"

enum { MAPS_DATA = 1, MAPS_CODE = 2, MAPS_BOTH = 4, TURNS_DATA_TO_CODE = 8, PROTECTS_DATA = 16 };

static void *map(int protection) {
    return mmap(NULL, 1, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static int what_works(void) {
    void *data = map(PROT_READ | PROT_WRITE);
    int works = data != MAP_FAILED ? MAPS_DATA : 0;
    works |= map(PROT_READ | PROT_EXEC) != MAP_FAILED ? MAPS_CODE : 0;
    works |= map(PROT_READ | PROT_WRITE | PROT_EXEC) != MAP_FAILED ? MAPS_BOTH : 0;
    works |= mprotect(data, 1, PROT_READ | PROT_EXEC) == 0 ? TURNS_DATA_TO_CODE : 0;
    return works | (mprotect(data, 1, PROT_READ) == 0 ? PROTECTS_DATA : 0);
}

static void a_daemon_cannot_write_code_to_memory(void **state) {
    int status = 0, allowed = MAPS_DATA | MAPS_CODE | PROTECTS_DATA;
    (void)state;
#if !defined(HAVE_SECCOMP) || defined(OMQ_SANITIZED)
    allowed |= MAPS_BOTH | TURNS_DATA_TO_CODE; /* this build has no filter */
#endif
    pid_t child = fork();
    if (child == 0) {
        omq_sandbox_enter();
        _exit(what_works());
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    assert_int_equal(WEXITSTATUS(status), allowed);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_daemon_cannot_write_code_to_memory)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
