#include "lab/view/design.h"

const char *const omq_design_names[] = {"onionmq",   "steady", "eager",   "tor",
                                        "threshold", "pool",   "poisson", NULL};
