mutants: ## take out each flush, fence and sync, and see a test fail; MUTANTS=pattern picks some
	@$(srcdir)/scripts/deps.sh build test
	@cd $(srcdir) && perl t/mutants/run.pl '$(MUTANTS)'

.PHONY: mutants
