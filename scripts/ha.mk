test-ha: ## test with Patroni and etcd, and with an unpatched PostgreSQL
	@$(srcdir)/scripts/deps.sh build test ha
	@$(srcdir)/t/ha/run.sh $(TESTS)

.PHONY: test-ha
