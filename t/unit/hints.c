/* Print the hint of a refusal, for every combination of what a hint depends on. */
#include "postgres.h"

#include "pg_nvwal/elog.h"
#include "recovery/refusal.h"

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
		Binding binding = {.cluster = &cluster, .finding = "", .unread_tail = "/rings/ring"};
		int rest = combination;

		binding.marker_condition = take(&rest, MARKER_NEWER + 1);
		binding.marker.medium = take(&rest, (int) media_count);
		binding.ring.condition = take(&rest, RING_LOCKED + 1);
		binding.ring.has_header = binding.ring.condition == RING_OK;
		binding.evidence.elsewhere = take(&rest, ELSEWHERE_STANDBYS + 1);
		binding.evidence.fate = take(&rest, 2) ? FATE_LOST : FATE_DOUBTFUL;
		binding.veto = take(&rest, VETO_SINGLE_USER + 1);
		binding.repair.magic = take(&rest, 2) ? NOTE_MAGIC : 0;
		binding.is_unpatched = take(&rest, 2);
		binding.nonce = take(&rest, 2);
		control.state = take(&rest, 2) ? DB_IN_ARCHIVE_RECOVERY : DB_IN_PRODUCTION;
		if (rest > 0)
			return 0;
		binding_refuse(&binding, DEBUG1);
		printf("%s\n", last_hint);
	}
}
