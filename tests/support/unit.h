/* unit.h - cmocka, and what most unit tests need beside it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/buf.h"
#include "lab/sim/seeded.h"

/* The static analyser cannot see that a failed assertion does not return. */
#ifdef __clang_analyzer__
#undef assert_true
#undef assert_non_null
#undef fail_msg
#define assert_true(condition) OMQ_ASSERT(condition)
#define assert_non_null(pointer) OMQ_ASSERT((pointer) != NULL)
#define fail_msg(...) (print_error(__VA_ARGS__), OMQ_ASSERT(0))
#endif

#define assert_ok(call) assert_int_equal(call, OMQ_OK)
#define assert_contains(text, part) test_contains(text, part, __FILE__, __LINE__)
void test_contains(const char *text, const char *part, const char *file, int line);

/* The path of a file under tests/, such as "samples/invite-v1". Free it. */
char *test_path(const char *name);
/* Appends that file to `out`. */
void test_read(const char *name, struct omq_buf *out);

/* cmocka fixtures: *state is the path of a fresh directory, removed afterwards. */
int test_dir_setup(void **state);
int test_dir_teardown(void **state);
