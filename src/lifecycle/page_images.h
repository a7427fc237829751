/*-------------------------------------------------------------------------
 *
 * page_images.h
 *	  Know whether a lost ring could leave a wrong hint in an index.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_PAGE_IMAGES_H
#define NVWAL_PAGE_IMAGES_H

#include "access/xlogdefs.h"

extern void hints_share(void);
extern void hints_note_checkpoint(void);
extern void hints_look_for_restartpoint(void);
extern void hints_end_of_recovery(void);

#endif
