/* commands.h - the lab's commands that compare schemes. */
#ifndef OMQ_LAB_SCHEMES_COMMANDS_H
#define OMQ_LAB_SCHEMES_COMMANDS_H

#include "base/cli.h"

extern const struct omq_cli_command omq_lab_schemes, omq_lab_multipath;

#endif
