/* null_suite.h - a cipher that hides nothing, so that simulations run fast. It draws the same
 * randomness as the standard suite, so a seed gives the same run with either. */
#pragma once

#include "crypto/suite.h"

extern const struct omq_suite omq_suite_null;
