/* Print the start-up decision for every possible piece of evidence. */
#include "postgres.h"

#include "common/decision.h"

int
main(void)
{
	static const char *const markers[] = {
		[MARKER_ABSENT] = "absent",
		[MARKER_OK] = "ok",
		[MARKER_DAMAGED] = "damaged",
		[MARKER_NEWER] = "newer",
	};
	static const char *const rings[] = {
		[RING_OK] = "ok",
		[RING_MISSING] = "missing",
		[RING_DENIED] = "denied",
		[RING_UNREADABLE] = "unreadable",
		[RING_DAMAGED] = "damaged",
		[RING_NEWER] = "newer",
		[RING_FOREIGN] = "foreign",
		[RING_LOCKED] = "locked",
	};
	static const char *const actions[] = {
		[ACTION_START] = "start",
		[ACTION_APPLY] = "apply",
		[ACTION_APPLY_BORROWED] = "borrow",
		[ACTION_SET_ASIDE] = "set_aside",
		[ACTION_DISCARD] = "discard",
		[ACTION_REFUSE] = "refuse",
	};

	for (size_t marker = 0; marker < lengthof(markers); marker++)
		for (size_t ring = 0; ring < lengthof(rings); ring++)
			for (int bits = 0; bits < 32; bits++)
			{
				Evidence e = {marker, ring, bits & 1, bits & 2, bits & 4, bits & 8, bits & 16};

				printf("marker %s ring %s discard %d restored %d volatile %d own %d fits %d action %s\n",
					   markers[marker], rings[ring], e.discard_requested, e.restored, e.is_volatile,
					   e.own, e.fits_wal, actions[decide(&e)]);
			}
	return 0;
}
