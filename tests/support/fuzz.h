/* fuzz.h - the entry point of a fuzz target.
 * Under `make check`, tests/fuzz/NAME replays tests/fuzz/corpus/NAME/ and seeded mutations of it.
 * contrib/fuzz builds the same source with libFuzzer. Check invariants with OMQ_ASSERT. */
#pragma once

#include "base/mem.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
