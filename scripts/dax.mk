test-dax: ## test on a DAX filesystem, on QEMU's emulated NVDIMM; or only TESTS=t/dax/x.pl
	@$(srcdir)/scripts/deps.sh build dax
	@$(srcdir)/scripts/stage.sh t/dax/run.sh $(TESTS)

.PHONY: test-dax
