/* Print the start-up decision for every possible piece of evidence. */
#include "postgres.h"

#include "recovery/decision.h"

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
	};
	Evidence e;
	const struct
	{
		const char *name;
		bool *value;
	} facts[] = {
		{"named", &e.ring_named},		{"discard", &e.discard_requested},
		{"label", &e.has_backup_label}, {"clean", &e.stopped_cleanly},
		{"volatile", &e.is_volatile},	{"own", &e.own},
		{"misfit", &e.misfit},			{"no_checkpoint", &e.lacks_checkpoint},
		{"early", &e.leaves_early},
	};

	for (e.marker = 0; e.marker < lengthof(markers); e.marker++)
		for (e.ring = 0; e.ring < lengthof(rings); e.ring++)
			for (unsigned bits = 0; bits < 1U << lengthof(facts); bits++)
			{
				for (size_t i = 0; i < lengthof(facts); i++)
					if ((*facts[i].value = bits >> i & 1))
						printf("%s 1 ", facts[i].name);
				printf("marker %s ring %s action %s\n", markers[e.marker], rings[e.ring],
					   actions[decide(&e)]);
			}
	return 0;
}
