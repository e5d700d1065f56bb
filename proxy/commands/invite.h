/* invite.h - both ends of an invite: preparing one, and storing the space that it leads to. */
#pragma once

#include "proxy/commands/commands.h"

/* In tree mode, sets the space's hints: the members whom its next invite names. */
OMQ_MUST_USE enum omq_err omq_command_name_members(struct omq_invocation *in,
                                                   struct omq_space *space, struct omq_diag *diag);

/* Appends an invite as it is to be printed: one line, or the shares that --split asks for. */
OMQ_MUST_USE enum omq_err omq_command_present(struct omq_buf *out, struct omq_invocation *in,
                                              struct omq_bytes line, struct omq_diag *diag);

/* Fails unless the alias is free, and there is room for another space. */
OMQ_MUST_USE enum omq_err omq_command_check_vacant(struct omq_invocation *in,
                                                   struct omq_diag *diag);
/* Stores a new space under the alias, applies that, and tells the user what to do next. */
OMQ_MUST_USE enum omq_err omq_command_add_space(struct omq_invocation *in,
                                                const struct omq_space *space,
                                                struct omq_diag *diag);
