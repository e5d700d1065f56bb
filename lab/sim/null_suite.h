/* null_suite.h - a cipher that hides nothing, so that simulations run fast. It draws the same
 * randomness as the standard suite, so a seed gives the same run with either. */
#ifndef OMQ_LAB_SIM_NULL_SUITE_H
#define OMQ_LAB_SIM_NULL_SUITE_H

#include "crypto/suite.h"

extern const struct omq_suite omq_suite_null;

#endif
