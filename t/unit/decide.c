/*
 * Print the start-up decision for every combination of evidence.
 *
 * Each line is a list of names and values.  With no argument, nothing that could cause a veto is
 * set.  With one, those fields are varied too.
 */
#include "postgres.h"

#include "recovery/decide.h"

static const char *const requireds[] = {[REQUIRED_NO] = "no",
										[REQUIRED_NO_LONGER] = "no_longer",
										[REQUIRED_PERHAPS] = "perhaps",
										[REQUIRED_YES] = "yes"};
static const char *const checks[] = {[CHECK_FITS] = "fits",
									 [CHECK_LOST] = "lost",
									 [CHECK_DOUBTFUL] = "doubtful",
									 [CHECK_OUT_OF_REACH] = "out_of_reach"};
static const char *const copies[] = {[OTHER_COPY_NONE] = "none",
									 [OTHER_COPY_ON_DEVICE] = "device",
									 [OTHER_COPY_ON_STANDBYS] = "standbys"};
static const char *const consents[] = {[CONSENT_NONE] = "none",
									   [CONSENT_IF_NO_OTHER_COPY] = "plain",
									   [CONSENT_LOSS] = "loss",
									   [CONSENT_FORCE] = "force"};
static const char *const searches[] =
	{[SEARCH_OK] = "ok", [SEARCH_RINGS_DISAGREE] = "disagree", [SEARCH_INCOMPLETE] = "incomplete"};
static const char *const actions[] =
	{[ACTION_START] = "start",	   [ACTION_APPLY] = "apply",   [ACTION_SET_ASIDE] = "set_aside",
	 [ACTION_DISCARD] = "discard", [ACTION_REPAIR] = "repair", [ACTION_REFUSE] = "refuse"};
static const char *const vetoes[] = {[VETO_NONE] = "none",
									 [VETO_RINGS_DISAGREE] = "disagree",
									 [VETO_SEARCH_INCOMPLETE] = "incomplete",
									 [VETO_LACKS_CHECKPOINT] = "lacks_checkpoint",
									 [VETO_LEAVES_EARLY] = "leaves_early",
									 [VETO_NEEDS_HOOK] = "needs_hook",
									 [VETO_DEVICE_ABSENT] = "device_absent",
									 [VETO_SINGLE_USER] = "single_user"};

/* The combination that is being taken apart, as a number whose digits have different bases. */
static int rest;

static int
take(int base)
{
	const int digit = rest % base;

	rest /= base;
	return digit;
}

static void
take_veto_evidence(Evidence *e)
{
	e->search = take(lengthof(searches));
	e->discard_is_pending = take(2);
	e->wal_stayed_here = take(2);
	e->lacks_hook = take(2);
	e->device_is_absent = take(2);
	e->single_user_would_write = take(2);
	e->leaves_standby_mode = take(2);
	e->wal_lacks_checkpoint = take(2);
	e->wal_is_behind_data = take(2);
}

int
main(int argc, char **argv)
{
	for (int combination = 0;; combination++)
	{
		Evidence e = {0};
		Evidence unscanned;

		rest = combination;
		e.required = take(lengthof(requireds));
		e.check = take(lengthof(checks));
		e.other_copy = take(lengthof(copies));
		e.consent = take(lengthof(consents));
		e.can_repair = take(2);
		if (argc > 1)
			take_veto_evidence(&e);
		if (rest > 0)
			return 0;
		unscanned = e;
		unscanned.wal_lacks_checkpoint = unscanned.wal_is_behind_data = false;

		printf("required %s check %s other_copy %s consent %s can_repair %d ",
			   requireds[e.required], checks[e.check], copies[e.other_copy], consents[e.consent],
			   e.can_repair);
		printf("search %s pending %d stayed %d no_hook %d absent %d single %d leaves %d no_checkpoint %d behind %d ",
			   searches[e.search], e.discard_is_pending, e.wal_stayed_here, e.lacks_hook,
			   e.device_is_absent, e.single_user_would_write, e.leaves_standby_mode,
			   e.wal_lacks_checkpoint, e.wal_is_behind_data);
		printf("scans %d veto_unscanned %s intended %s veto %s action %s\n",
			   decide_needs_end_of_wal(unscanned), vetoes[decide(unscanned).veto],
			   actions[decide_without_vetoes(e)], vetoes[decide(e).veto],
			   actions[decide(e).action]);
	}
}
