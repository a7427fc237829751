/* Print the hint of a refusal, for every combination of what a hint depends on. */
#include "postgres.h"

#include "pg_nvwal/pg_nvwal.h"
#include "recovery/recovery.h"

/* Take the next digit of a number whose digits have different bases. */
static int
take(int *number, int base)
{
	const int digit = *number % base;

	*number /= base;
	return digit;
}

int
main(void)
{
	for (int combination = 0;; combination++)
	{
		ControlFileData control = {0};
		Cluster cluster = {.control = &control, .ring_directory = "/rings"};
		ClusterState state = {.cluster = &cluster, .finding = "", .unreadable_ring = "/rings/ring"};
		int rest = combination;

		state.marker_condition = take(&rest, MARKER_NEWER + 1);
		state.marker.medium = take(&rest, (int) media_count);
		state.ring.condition = take(&rest, RING_LOCKED + 1);
		state.ring.has_header = state.ring.condition == RING_OK;
		state.evidence.other_copy = take(&rest, OTHER_COPY_ON_STANDBYS + 1);
		state.evidence.check = take(&rest, 2) ? CHECK_LOST : CHECK_DOUBTFUL;
		state.veto = take(&rest, VETO_SINGLE_USER + 1);
		state.has_repair_note = take(&rest, 2);
		state.is_unpatched = take(&rest, 2);
		state.nonce = take(&rest, 2);
		control.state = take(&rest, 2) ? DB_IN_ARCHIVE_RECOVERY : DB_IN_PRODUCTION;
		if (rest > 0)
			return 0;
		refusal_report(&state, DEBUG1);
		printf("%s\n", last_hint);
	}
}
