/*-------------------------------------------------------------------------
 *
 * control.h
 *	  What pg_control says of a stopped cluster.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_CONTROL_H
#define NVWAL_CONTROL_H

#include "catalog/pg_control.h"

static inline TimeLineID
control_timeline(const ControlFileData *control)
{
	return Max(control->checkPointCopy.ThisTimeLineID, control->minRecoveryPointTLI);
}

static inline bool
control_is_standby(const ControlFileData *control)
{
	return control->state == DB_IN_ARCHIVE_RECOVERY || control->state == DB_SHUTDOWNED_IN_RECOVERY;
}

static inline bool
control_is_stopped(const ControlFileData *control)
{
	return control->state == DB_SHUTDOWNED || control->state == DB_SHUTDOWNED_IN_RECOVERY;
}

#endif
