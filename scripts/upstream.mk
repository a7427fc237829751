test-upstream: ## run PostgreSQL's own tests; SUITES='regress recovery/013' and RING=on or off choose
	@$(srcdir)/scripts/deps.sh build test
	@$(srcdir)/scripts/stage.sh --ring t/upstream/run.sh $(addprefix --ring=,$(RING)) $(SUITES)

.PHONY: test-upstream
