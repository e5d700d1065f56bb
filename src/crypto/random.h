/* random.h - the generator that the daemons use. */
#ifndef OMQ_CRYPTO_RANDOM_H
#define OMQ_CRYPTO_RANDOM_H

#include "base/rng.h"

struct omq_rng omq_rng_system(void);

#endif
