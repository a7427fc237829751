bench: ## measure the ring against the baselines; BENCH=--help lists the options
	@$(srcdir)/scripts/deps.sh build bench
	@$(srcdir)/scripts/stage.sh --flavour optimised --ring python3 bench/run.py $(BENCH)

.PHONY: bench
