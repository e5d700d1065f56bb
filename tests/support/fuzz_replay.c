/* The main program of a fuzz target that is built without libFuzzer. */
#include <glob.h>

#include "base/file.h"
#include "tests/support/fuzz.h"
#include "tests/support/unit.h"

#define MUTATIONS 2000 /* in all, shared among the corpus */

static const char *target;

/* Runs a copy of exactly the right size, so that a sanitizer sees any read past its end. */
static void run(const uint8_t *data, size_t len) {
    uint8_t *copy = omq_alloc(len, 1);
    if (len > 0)
        memcpy(copy, data, len);
    assert_int_equal(LLVMFuzzerTestOneInput(copy, len), 0);
    free(copy);
}

static void run_mutated(struct omq_bytes input, struct omq_rng rng) {
    uint8_t *data = omq_dup(input.data, input.len);
    for (uint64_t n = 1 + omq_rng_below(rng, 3); n > 0; n--) {
        size_t at = omq_rng_below(rng, input.len + 1);
        data[at] = (uint8_t)omq_rng_u64(rng);
    }
    run(data, omq_rng_below(rng, 4) ? input.len : omq_rng_below(rng, input.len + 1));
    free(data);
}

static void corpus_and_mutations_are_survived(void **state) {
    struct omq_seeded seeded;
    struct omq_rng rng = omq_seeded_rng(&seeded, 1);
    char *root = test_path("fuzz/corpus");
    char *pattern = omq_format("%s/%s/*", root, target);
    glob_t files;
    (void)state;
    if (glob(pattern, 0, NULL, &files) != 0)
        fail_msg("no corpus at %s", pattern);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        struct omq_buf input = {0};
        assert_ok(omq_file_read(files.gl_pathv[i], 4 * OMQ_MIB, &input, NULL));
        run(input.data, input.len);
        for (size_t n = 0; n < MUTATIONS / files.gl_pathc; n++)
            run_mutated(omq_buf_view(&input), rng);
        omq_buf_free(&input);
    }
    globfree(&files);
    free(pattern);
    free(root);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(corpus_and_mutations_are_survived)};
    (void)argc;
    target = basename(argv[0]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
