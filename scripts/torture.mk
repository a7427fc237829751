# The tests that take their number of cycles from t/Rig/Cycles.pm.
TORTURE_TESTS = t/power/040_power_cut_root.pl t/power/041_power_cut_ring_lost_root.pl \
	t/power/042_power_cut_standby_root.pl t/power/043_standby_ring_lost_root.pl \
	t/power/044_power_cut_matrix_root.pl t/power/045_power_cut_volatile_root.pl

torture: ## cut the power over 1,000 times, as root; NVWAL_SEED repeats a run
	@test "$$(id -u)" = 0 || { echo 'error: power cuts need loop mounts, and so root' >&2; exit 1; }
	@$(srcdir)/scripts/deps.sh build test
	@NVWAL_TORTURE=1 $(srcdir)/scripts/stage.sh scripts/test.sh $(or $(TESTS),$(TORTURE_TESTS))

.PHONY: torture
