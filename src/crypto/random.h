/* random.h - the generator that the daemons use. */
#pragma once

#include "base/rng.h"

struct omq_rng omq_rng_system(void);
