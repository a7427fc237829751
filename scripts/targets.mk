# The everyday targets.  The Makefile includes every scripts/*.mk, and
# "make help" shows each target that has a "##" comment.

postgres: ## build the optimised server with the core hook
	@$(srcdir)/scripts/postgres.sh optimised

print-pg-config: ## print the path of that server's pg_config
	@prefix=$$($(srcdir)/scripts/postgres.sh --print-prefix optimised) && echo "$$prefix/bin/pg_config"

test: ## run the quick tests, or only TESTS='t/001_x.pl sql/y.sql'
	@$(srcdir)/scripts/deps.sh build test
	@$(srcdir)/scripts/stage.sh scripts/test.sh $(TESTS)

lint: ## check formatting and run the linters, on everything or on FILES
	@$(srcdir)/scripts/lint.sh $(FILES)

format: ## reformat everything, or FILES
	@$(srcdir)/scripts/format.sh $(FILES)

help: ## show this list
	@printf '%-16s %s\n' all 'build nvwal (the default)' install 'install it into the server' \
		installcheck 'test the installed nvwal'
	@sed -n 's/^\([a-z-]*\):.*## /\1 /p' $(srcdir)/scripts/*.mk | \
		while read -r target text; do printf '%-16s %s\n' "$$target" "$$text"; done

.PHONY: postgres print-pg-config test lint format help
