/*
 * Print how many of 100 large writes a block ring takes.  The arguments are the milliseconds
 * for a megabyte: pg_wal's first, pg_wal's later ones, the ring's first, and its later ones.
 */
#include "postgres.h"

#include "ring/block/pace.h"

static void
measure(DeviceSpeed *speed, const char *milliseconds)
{
	pace_measure(speed, strtoull(milliseconds, NULL, 10) * 1000000, 1 << 20);
}

int
main(int argc, char **argv)
{
	DeviceSpeed pg_wal = {0};
	Pace pace = {0};
	int taken = 0;

	for (int i = 0; argc == 5 && i < 100; i++)
	{
		measure(&pg_wal, argv[i == 0 ? 1 : 2]);
		if (pace_use_ring_for_bulk(&pace, pg_wal))
			measure(&pace.speed, argv[taken++ == 0 ? 3 : 4]);
	}
	printf("%d", taken);
	return 0;
}
