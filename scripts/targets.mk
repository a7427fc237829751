# The targets that PGXS lacks.  "make help" shows each that has a "##" comment.

demo: ## show the speed without the hook and with it, a crash, a dying device, the statistics and a failover on a throwaway cluster
	@$(srcdir)/scripts/deps.sh build demo $$(test "$$(id -u)" != 0 || echo demo-disks)
	@$(srcdir)/scripts/demo-unpatched.sh
	@HOOK=yes SERVER= $(srcdir)/scripts/any-major.sh $(srcdir)/scripts/stage.sh --flavour optimised --ring \
		python3 bench/demo.py

# Building

postgres: ## build the optimised server with the core hook; PREFIX=DIR installs it there
	@$(srcdir)/scripts/in-server.sh $@

print-pg-config: ## print the path of that server's pg_config
	@$(srcdir)/scripts/in-server.sh $@

check-patch: ## see whether the patches fit PG_RELEASE=18.7, or PG_SOURCE; PATCH_FILE=F writes them as one
	@$(srcdir)/scripts/check-patch.sh "$$PATCH_FILE"

check-newest: ## try the patches on the newest release of each major, and build any that is not pinned yet
	@$(srcdir)/scripts/check-newest.sh

branches: ## turn the patches into Git branches of PostgreSQL, in REPO=DIR
	@$(srcdir)/scripts/branches.sh make "$$REPO"

patches: ## write those branches back to patches/
	@$(srcdir)/scripts/branches.sh write-back "$$REPO"

dist: ## write a PGXN archive of the last commit
	@$(srcdir)/scripts/dist.sh

deb-unpatched: ## build a Debian package of nvwal alone, for the distribution's own server, in debs/; PG_MAJOR chooses
	@$(srcdir)/scripts/deb-unpatched.sh

deb: ## build Debian's server with the hook, and nvwal for it, in debs/; PACKAGE=postgresql-18 chooses
	@$(srcdir)/scripts/deb.sh

# Testing

test: ## run the quick tests, or only TESTS='t/ring/301_x.pl sql/y.sql'
	@$(srcdir)/scripts/deps.sh build test
	@$(srcdir)/scripts/any-major.sh $(srcdir)/scripts/stage.sh scripts/test.sh $(TESTS)

test-unpatched: ## run them on each major without the hook, or only on MAJORS='16 18'
	@$(srcdir)/scripts/each-unpatched.sh test

test-install: ## install from the archive and from a clone, delete those, and run the server
	@$(srcdir)/scripts/deps.sh build test install
	@$(srcdir)/t/install/run.sh

test-upgrade: ## follow docs/upgrade.md from each release, and to another minor release
	@$(srcdir)/scripts/deps.sh build install
	@$(srcdir)/t/install/upgrades.sh

test-container: ## build the images with Podman, crash them, and follow the CloudNativePG recipe, as root; or only TESTS=t/container/x.sh
	@$(srcdir)/scripts/deps.sh container
	@$(srcdir)/t/container/run.sh

test-deb: ## follow the README and docs/setup.md, and test the packages in throwaway roots; Debian's binaries and pg_upgrade
	@$(srcdir)/scripts/deps.sh build test test-deb
	@$(srcdir)/t/deb/run.sh $(TESTS)

test-dax: ## test on a DAX filesystem, on QEMU's emulated NVDIMM; or only TESTS=t/dax/x.pl
	@$(srcdir)/scripts/deps.sh build dax
	@$(srcdir)/scripts/stage.sh t/dax/run.sh $(TESTS)

test-aarch64: ## build for AArch64, and run the crash and recovery tests, or TESTS, under QEMU
	@$(srcdir)/scripts/deps.sh build test aarch64
	@$(srcdir)/t/aarch64/run.sh $(TESTS)

test-ha: ## test with Patroni, repmgr, pg_auto_failover, pglogical, backup tools and an unpatched PostgreSQL
	@$(srcdir)/scripts/deps.sh build test ha
	@$(srcdir)/t/ha/run.sh $(TESTS)

test-monitoring: ## test monitoring/ with postgres_exporter, Prometheus and promtool
	@$(srcdir)/scripts/deps.sh build test
	@$(srcdir)/t/monitoring/run.sh $(TESTS)

test-series: ## take the patches to Git and back, and build the server after each
	@$(srcdir)/scripts/deps.sh build test
	@$(srcdir)/t/series/run.sh

test-upstream: ## run PostgreSQL's own tests; SUITES='regress recovery/013' and RING=on or off choose
	@$(srcdir)/scripts/deps.sh build test
	@$(srcdir)/scripts/stage.sh --ring t/upstream/run.sh $(addprefix --ring=,$(RING)) $(SUITES)

mutants: ## take out each flush, fence and sync, and see a test fail; MUTANTS=pattern or SAMPLE=n picks some
	@$(srcdir)/scripts/deps.sh build test
	@cd $(srcdir) && perl t/mutants/run.pl "$$MUTANTS"

# The tests that take their number of cycles from t/Rig/Cycles.pm.
TORTURE_TESTS = t/power/701_power_cut_root.pl t/power/702_power_cut_ring_lost_root.pl \
	t/power/703_power_cut_standby_root.pl t/power/704_standby_ring_lost_root.pl \
	t/power/705_power_cut_matrix_root.pl t/power/706_power_cut_volatile_root.pl \
	t/power/707_switching_root.pl t/power/713_cluster_root.pl t/power/712_device_torture_root.pl \
	t/power/715_ring_replacement_root.pl t/recovery/110_consent_root.pl
UNPATCHED_TORTURE_TESTS = t/unpatched/006_torture.pl t/unpatched/007_power_cuts_root.pl \
	t/power/715_ring_replacement_root.pl

torture: ## cut the power over 1,000 times, and fail the ring's device 300 times, as root; NVWAL_SEED repeats a run, NVWAL_MEDIUM=block uses that ring
	@test "$$(id -u)" = 0 || { echo 'error: power cuts need loop mounts, and so root' >&2; exit 1; }
	@$(srcdir)/scripts/deps.sh build test
ifeq ($(HOOK),no)
	@NVWAL_TORTURE=1 PACKAGES=pg-repack $(srcdir)/scripts/stage.sh t/ha/add_extensions.sh \
		scripts/test.sh $(or $(TESTS),$(UNPATCHED_TORTURE_TESTS))
else
	@NVWAL_TORTURE=1 $(srcdir)/scripts/stage.sh scripts/test.sh $(or $(TESTS),$(TORTURE_TESTS))
endif

torture-unpatched: ## on each major without the hook: ten minutes of pauses within commits, and 400 power cuts
	@$(srcdir)/scripts/each-unpatched.sh torture

# Measuring

bench: ## measure the ring against the baselines; BENCH=--help lists the options
	@$(srcdir)/scripts/deps.sh build bench
	@$(srcdir)/scripts/stage.sh --flavour optimised --ring bench/run.py $(BENCH)

bench-recovery: ## measure start-up, recovery, and the time from a crash to full speed
	@$(srcdir)/scripts/deps.sh build bench
	@$(srcdir)/scripts/stage.sh --flavour optimised --ring python3 bench/recovery.py

bench-forecast: ## compare what "pg_nvwal advise" forecasts with the measured gains, as root; BENCH='queue:4 jobs' chooses
	@$(srcdir)/scripts/deps.sh build bench -- python3-venv
	@HOOK=no $(srcdir)/scripts/stage.sh --flavour optimised --ring python3 bench/forecast.py $(BENCH)

bench-flush: ## measure the cache flushes of a commit by themselves
	@$(srcdir)/scripts/deps.sh build
	@program=$$(mktemp) && trap 'rm -f "$$program"' EXIT && \
		cc -O2 -o "$$program" $(srcdir)/bench/flush.c -lpmem && "$$program"

bench-instructions: ## count what the hook costs a server without nvwal
	@$(srcdir)/scripts/deps.sh build bench
	@$(srcdir)/scripts/postgres.sh stock
	@$(srcdir)/scripts/stage.sh --flavour optimised bench/instructions.sh \
		"$$($(srcdir)/scripts/postgres.sh --print-prefix stock)"

# Upkeep

lint: ## check formatting and run the linters, on everything or on FILES
	@$(srcdir)/scripts/lint.sh $(FILES)

format: ## reformat everything, or FILES
	@$(srcdir)/scripts/lint.sh --format $(FILES)

help: ## show this list
	@printf '%-19s %s\n' all 'build nvwal (the default)' install 'install it into the server' \
		uninstall 'take it out again' installcheck 'test the installed nvwal'
	@sed -n 's/^\([a-z-]*\):.*## /\1 /p' $(srcdir)/scripts/targets.mk | \
		while read -r target text; do printf '%-19s %s\n' "$$target" "$$text"; done

.PHONY: demo postgres print-pg-config check-patch check-newest branches patches dist deb deb-unpatched test test-unpatched torture-unpatched test-series test-install test-deb test-dax \
	test-aarch64 test-ha test-monitoring test-upstream mutants torture bench bench-recovery bench-instructions \
	bench-forecast bench-flush test-upgrade test-container lint format help
