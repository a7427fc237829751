demo: ## show the speed, a crash and the statistics on a throwaway cluster
	@$(srcdir)/scripts/deps.sh build demo
	@$(srcdir)/scripts/any-major.sh $(srcdir)/scripts/stage.sh --flavour optimised --ring scripts/demo.sh

.PHONY: demo
