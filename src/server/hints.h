/*-------------------------------------------------------------------------
 *
 * hints.h
 *	  Know whether a lost ring could leave a wrong hint in an index.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_HINTS_H
#define NVWAL_HINTS_H

#include "catalog/pg_control.h"

extern void hints_begin(const ControlFileData *control);
extern void hints_shmem_init(void);
extern void hints_note_checkpoint(void);
extern void hints_look_for_restartpoint(void);
extern void hints_end_of_recovery(void);
extern void hints_note_images_off(XLogRecPtr lsn);
extern const char *hints_obstacle(bool is_primary);

#endif
