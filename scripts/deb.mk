deb: ## build Debian's server with the hook, and nvwal for it, in debs/; PACKAGE=postgresql-18 chooses
	@$(srcdir)/scripts/deb.sh

test-deb: ## test those packages in a throwaway root, Debian's own binaries, pgBackRest and pg_upgrade
	@$(srcdir)/scripts/deps.sh build test test-deb
	@$(srcdir)/t/deb/run.sh $(TESTS)

.PHONY: deb test-deb
