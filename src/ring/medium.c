/*-------------------------------------------------------------------------
 *
 * medium.c
 *	  The table of media: the kinds of storage that a ring can be on.
 *
 * The rest of nvwal tests the properties in a row, and never which row it has.  Markers store a
 * row's index, so new rows go at the end.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "ring/writer.h"
#include "ring/medium.h"

const Medium media[] = {
	{
		.name = "pmem",
		.survives = "power loss",
		.audience = AUDIENCE_ALL,
		.loss = LOSS_IS_FAULT,
		.takes_two_phase = true,
		.filesystems = FILESYSTEM_DAX,
		.filesystem_hint =
			"Make sure that the device is mounted, with option dax, from a namespace in mode fsdax.  Without persistent memory, choose another \"nvwal.medium\".",
		.store = STORE_DAX,
		.writers = {&mapped_writer, &staged_writer},
	},
	{
		.name = "block",
		.survives = "power loss",
		.audience = AUDIENCE_ALL,
		.loss = LOSS_IS_FAULT,
		.takes_two_phase = true,
		.filesystems = FILESYSTEM_DISK | FILESYSTEM_DAX,
		.filesystem_hint =
			"Make sure that the device is mounted.  For a ring in memory, set \"nvwal.medium\" to volatile.",
		.store = STORE_PLAIN, /* nothing is mapped */
		.writers = {&block_writer},
	},
	{
		.name = "volatile",
		.survives = "a crash of PostgreSQL",
		.audience = AUDIENCE_NOBODY,
		.loss = LOSS_IS_EXPECTED,
		.filesystems = FILESYSTEM_MEMORY,
		.filesystem_hint = "Use a directory on tmpfs, such as one in /dev/shm.",
		.store = STORE_PLAIN,
		.writers = {&mapped_writer, &staged_writer},
	},
	{
		.name = "emulated",
		.survives = "a crash of PostgreSQL",
		.audience = AUDIENCE_ALL,
		.loss = LOSS_IS_FAULT,
		.takes_two_phase = true,
		.filesystems = FILESYSTEM_DAX | FILESYSTEM_DISK | FILESYSTEM_MEMORY,
		.warning =
			"the ring is on emulated persistent memory, where commits do not survive a power cut",
		.warning_hint = "Use medium \"emulated\" for tests only.",
		.store = STORE_CACHE_LINES,
		.writers = {&mapped_writer, &staged_writer},
	},
	{
		.name = "replicated",
		.survives = "the loss of any one node, by failover",
		.audience = AUDIENCE_STANDBYS,
		.loss = LOSS_IS_FAULT,
		.filesystems = FILESYSTEM_MEMORY,
		.filesystem_hint = "Use a directory on tmpfs, such as one in /dev/shm.",
		.store = STORE_PLAIN,
		.writers = {&mapped_writer, &staged_writer},
	},
};

const uint32 media_count = lengthof(media);

/* The medium to suggest for a kind of filesystem: the first that fits. */
const Medium *
medium_for(Filesystem kind)
{
	const Medium *medium = media;

	while (!(medium->filesystems & kind))
		medium++;
	return medium;
}
