/* Print the start-up decision for seeded random evidence.  Usage: decide SEED CASES */
#include "postgres.h"

#include "common/pg_prng.h"
#include "recovery/decision.h"

int
main(int argc, char **argv)
{
	static const char *const markers[] = {
		[MARKER_ABSENT] = "absent",
		[MARKER_OK] = "ok",
		[MARKER_DAMAGED] = "damaged",
		[MARKER_NEWER] = "newer",
	};
	static const char *const rings[] = {
		[RING_OK] = "ok",			[RING_MISSING] = "missing",
		[RING_DENIED] = "denied",	[RING_UNREADABLE] = "unreadable",
		[RING_DAMAGED] = "damaged", [RING_NEWER] = "newer",
		[RING_FOREIGN] = "foreign", [RING_LOCKED] = "locked",
	};
	static const char *const actions[] = {
		[ACTION_START] = "start",
		[ACTION_APPLY] = "apply",
		[ACTION_APPLY_BORROWED] = "borrow",
		[ACTION_SET_ASIDE] = "set_aside",
		[ACTION_DISCARD] = "discard",
		[ACTION_REFUSE] = "refuse",
		[ACTION_REFUSE_DISCARD] = "refuse_discard",
		[ACTION_REFUSE_PRIMARY] = "refuse_primary",
		[ACTION_REPAIR] = "repair",
		[ACTION_REFUSE_UNREPAIRED] = "refuse_unrepaired",
		[ACTION_REFUSE_SINGLE_USER] = "refuse_single_user",
	};
	pg_prng_state prng;
	Evidence e;
	const struct
	{
		const char *name;
		bool *value;
	} facts[] = {
		{"own", &e.own},
		{"original", &e.marker_is_original},
		{"volatile", &e.is_volatile},
		{"label", &e.has_backup_label},
		{"signal", &e.has_signal},
		{"clean", &e.stopped_cleanly},
		{"settled", &e.settled_primary},
		{"repairing", &e.repairing},
		{"its_ring", &e.repairs_this_ring},
		{"discarded", &e.discarded},
		{"applied", &e.applied},
		{"named", &e.ring_named},
		{"discard", &e.discard_requested},
		{"force", &e.discard_forced},
		{"stream", &e.can_stream},
		{"single", &e.single_user},
		{"misfit", &e.misfit},
		{"below", &e.broken_below},
		{"no_checkpoint", &e.lacks_checkpoint},
		{"early", &e.leaves_early},
	};

	if (argc != 3)
		return 2;
	pg_prng_seed(&prng, strtoull(argv[1], NULL, 10));
	for (long left = strtol(argv[2], NULL, 10); left > 0; left--)
	{
		/* The usual conditions come up more often, as most rows of the table need them. */
		e.marker = pg_prng_uint64_range(&prng, 0,
										(pg_prng_bool(&prng) ? 2 : lengthof(markers)) - 1);
		e.ring = pg_prng_uint64_range(&prng, 0, (pg_prng_bool(&prng) ? 2 : lengthof(rings)) - 1);
		for (size_t i = 0; i < lengthof(facts); i++)
			if ((*facts[i].value = pg_prng_double(&prng) < 0.3))
				printf("%s 1 ", facts[i].name);
		printf("marker %s ring %s action %s\n", markers[e.marker], rings[e.ring],
			   actions[decide(&e)]);
	}
	return 0;
}
