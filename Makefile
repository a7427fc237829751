# An ordinary PGXS makefile, for the server whose pg_config is PG_CONFIG, or else on PATH.
# "make postgres" builds a server with the core hook, and the targets beside it use that one.
# "make help" lists the targets that scripts/targets.mk adds.

srcdir := $(patsubst %/,%,$(dir $(firstword $(MAKEFILE_LIST))))

MODULE_big = nvwal
EXTENSION = nvwal
DATA = nvwal--1.0.sql nvwal--1.0--1.1.sql nvwal--1.1--1.2.sql nvwal--1.2--1.3.sql
PGFILEDESC = "nvwal - durable commits into a small, fast WAL ring"

# The common folders are linked into both the module and pg_nvwal.
objects_in = $(patsubst $(srcdir)/%.c,%.o,$(wildcard $(1:%=$(srcdir)/src/%/*.c)))
COMMON_OBJS := $(call objects_in,recovery ring ring/* port)
TOOL_OBJS := $(call objects_in,pg_nvwal)
OBJS := nvwal.o $(filter-out $(TOOL_OBJS),$(call objects_in,* ring/*))

PG_CPPFLAGS = -I$(srcdir)/src -I$(srcdir)/patches
src/pg_nvwal/program.o: override CPPFLAGS += -DPGBINDIR='"$(bindir)"'
SHLIB_LINK = -lpmem -Wl,--version-script=$(srcdir)/src/exports.map
SCRIPTS_built := $(if $(TOOL_OBJS),pg_nvwal)
EXTRA_CLEAN = $(TOOL_OBJS) .built-for .deps

.DEFAULT_GOAL := all

# These settings describe a server of our own, so they choose that one too.
OWN_SERVER := $(filter postgres print-pg-config,$(MAKECMDGOALS))$(PREFIX)$(PG_MAJOR)$(PG_LIKE)$(PG_RELEASE)$(PG_SOURCE)
ifeq ($(OWN_SERVER),)
ifneq ($(filter all install uninstall installcheck,$(or $(MAKECMDGOALS),all)),)
PG_CONFIG ?= pg_config
endif
endif

ifdef PG_CONFIG

PGXS := $(shell $(PG_CONFIG) --pgxs 2>/dev/null)
ifeq ($(wildcard $(PGXS)),)
$(error "$(PG_CONFIG)" is not the pg_config of a server with development files. \
	Install postgresql-server-dev-NN on Debian or Ubuntu, or postgresqlNN-devel on RHEL, \
	where NN is the server's major version, or correct PG_CONFIG. \
	"make postgres install" builds a server with the core hook instead)
endif

# The tests need nvwal preloaded, so installcheck starts servers of its own.
NO_INSTALLCHECK = 1

# JIT has nothing of ours to inline, so do without clang.
override with_llvm = no
include $(PGXS)

installcheck:
	@$(srcdir)/scripts/stage.sh --installed '$(PG_CONFIG)' scripts/test.sh $(TESTS)

$(OBJS) $(TOOL_OBJS): .built-for $(wildcard $(srcdir)/src/*/*.h $(srcdir)/src/*/*/*.h $(srcdir)/patches/*.h)

# Names a missing package; changes when the server does.
.built-for: FORCE
	@mkdir -p $(sort $(dir $(OBJS) $(TOOL_OBJS)))
	@$(srcdir)/scripts/check-server.sh '$(PG_CONFIG)' $@ $(CC) $(CPPFLAGS)

pg_nvwal: $(TOOL_OBJS) $(COMMON_OBJS)
	$(CC) $(CFLAGS) $^ $(LDFLAGS) $(LDFLAGS_EX) -L$(pkglibdir) -lpgcommon -lpgport -lpmem -lm -o $@

.PHONY: FORCE

else

all install installcheck: postgres

all install uninstall installcheck:
	+@$(srcdir)/scripts/in-server.sh $@

clean:
	rm -rf $(OBJS) $(OBJS:.o=.bc) $(MODULE_big).so $(SCRIPTS_built) $(EXTRA_CLEAN)

.NOTPARALLEL:
.PHONY: all install uninstall installcheck clean

endif

include $(srcdir)/scripts/targets.mk
