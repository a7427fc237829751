bench: ## measure the ring against the baselines; BENCH=--help lists the options
	@$(srcdir)/scripts/deps.sh build bench
	@$(srcdir)/scripts/stage.sh --flavour optimised --ring python3 bench/run.py $(BENCH)

bench-recovery: ## measure how start-up and recovery grow with the ring
	@$(srcdir)/scripts/deps.sh build bench
	@$(srcdir)/scripts/stage.sh --flavour optimised --ring python3 bench/recovery.py

bench-instructions: ## count what the hook costs a server without nvwal
	@$(srcdir)/scripts/deps.sh build bench
	@$(srcdir)/scripts/postgres.sh stock
	@$(srcdir)/scripts/stage.sh --flavour optimised bench/instructions.sh \
		"$$($(srcdir)/scripts/postgres.sh --print-prefix stock)"

.PHONY: bench bench-recovery bench-instructions
