/* backup.h - a program's key files as one checksummed file. It is not encrypted.
 *
 *   backup = "omq-backup" | version:u8 | program:bytes8 | (name:bytes8 | content:bytes32)* | sha256
 */
#ifndef OMQ_STORE_BACKUP_H
#define OMQ_STORE_BACKUP_H

#include "base/config.h"

#define OMQ_BACKUP_MAX_SIZE (256 * OMQ_MIB)

/* Saves those of the named files under `dir` that exist, to a new file of mode 0600 or to "-",
 * standard output. A name is a relative path. OMQ_ERR_NOT_FOUND if none exists. */
OMQ_MUST_USE enum omq_err omq_backup_save(const char *path, const char *program, const char *dir,
                                          const struct omq_config_list *names,
                                          struct omq_diag *diag);
/* Puts the files of a backup under `dir`. It writes nothing if the backup is damaged, is another
 * program's, or differs from a file that exists. The path "-" is standard input. */
OMQ_MUST_USE enum omq_err omq_backup_restore(const char *path, const char *program, const char *dir,
                                             struct omq_diag *diag);

/* Checks a backup, and gives a view of its entries. */
OMQ_MUST_USE enum omq_err omq_backup_parse(struct omq_bytes *entries, struct omq_bytes backup,
                                           const char *program, struct omq_diag *diag);

#endif
