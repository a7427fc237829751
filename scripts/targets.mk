# The everyday targets.  The Makefile includes every scripts/*.mk, and
# "make help" shows each target that has a "##" comment.

postgres: ## build the optimised server with the core hook; PREFIX=DIR installs it there
	@$(srcdir)/scripts/in-server.sh $@

print-pg-config: ## print the path of that server's pg_config
	@$(srcdir)/scripts/in-server.sh $@

check-patch: ## see whether the patch fits PG_RELEASE=18.7, or PG_SOURCE
	@$(srcdir)/scripts/check-patch.sh

dist: ## write a PGXN archive of the last commit
	@$(srcdir)/scripts/dist.sh

test: ## run the quick tests, or only TESTS='t/001_x.pl sql/y.sql'
	@$(srcdir)/scripts/deps.sh build test
	@$(srcdir)/scripts/any-major.sh $(srcdir)/scripts/stage.sh scripts/test.sh $(TESTS)

test-install: ## install from the archive and from a clone, delete those, and run the server
	@$(srcdir)/scripts/deps.sh build test install
	@$(srcdir)/t/install/run.sh

lint: ## check formatting and run the linters, on everything or on FILES
	@$(srcdir)/scripts/lint.sh $(FILES)

format: ## reformat everything, or FILES
	@$(srcdir)/scripts/format.sh $(FILES)

help: ## show this list
	@printf '%-19s %s\n' all 'build nvwal (the default)' install 'install it into the server' \
		uninstall 'take it out again' installcheck 'test the installed nvwal'
	@sed -n 's/^\([a-z-]*\):.*## /\1 /p' $(srcdir)/scripts/*.mk | \
		while read -r target text; do printf '%-19s %s\n' "$$target" "$$text"; done

.PHONY: postgres print-pg-config check-patch dist test test-install lint format help
