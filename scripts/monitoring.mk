test-monitoring: ## test monitoring/ with postgres_exporter, Prometheus and promtool
	@$(srcdir)/scripts/deps.sh build test
	@$(srcdir)/t/monitoring/run.sh $(TESTS)

.PHONY: test-monitoring
