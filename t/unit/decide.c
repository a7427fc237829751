/* Print the start-up decision for every combination of answers. */
#include "postgres.h"

#include "recovery/decision.h"

static const char *const debts[] = {[DEBT_NONE] = "none",
									[DEBT_VOID] = "void",
									[DEBT_UNCLAIMED] = "unclaimed",
									[DEBT_RING] = "ring"};
static const char *const fates[] = {[FATE_FITS] = "fits",
									[FATE_LOST] = "lost",
									[FATE_DOUBTFUL] = "doubtful",
									[FATE_OUT_OF_REACH] = "out_of_reach"};
static const char *const places[] = {[ELSEWHERE_NOWHERE] = "nowhere",
									 [ELSEWHERE_DEVICE] = "device",
									 [ELSEWHERE_STANDBYS] = "standbys"};
static const char *const consents[] = {[CONSENT_NONE] = "none",
									   [CONSENT_IF_NOWHERE] = "plain",
									   [CONSENT_LOSS] = "loss",
									   [CONSENT_FORCE] = "force"};
static const char *const actions[] =
	{[ACTION_START] = "start",	   [ACTION_APPLY] = "apply",   [ACTION_SET_ASIDE] = "set_aside",
	 [ACTION_DISCARD] = "discard", [ACTION_REPAIR] = "repair", [ACTION_REFUSE] = "refuse"};

int
main(void)
{
	Evidence e;

	for (e.debt = 0; e.debt < lengthof(debts); e.debt++)
		for (e.fate = 0; e.fate < lengthof(fates); e.fate++)
			for (e.elsewhere = 0; e.elsewhere < lengthof(places); e.elsewhere++)
				for (e.consent = 0; e.consent < lengthof(consents); e.consent++)
					for (int can_repair = 0; can_repair < 2; can_repair++)
					{
						e.can_repair = can_repair;
						printf("debt %s fate %s elsewhere %s consent %s can_repair %d action %s\n",
							   debts[e.debt], fates[e.fate], places[e.elsewhere],
							   consents[e.consent], can_repair, actions[decide(e)]);
					}
	return 0;
}
