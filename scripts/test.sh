#!/bin/bash
# Run the SQL tests with pg_regress, then the TAP tests with prove.
#
# Usage: stage.sh scripts/test.sh [sql/NAME.sql | TAP-FILE]...
#
# With no file named, that is all of sql/*.sql and the numbered tests in t/,
# less those that say "Needs the hook" or "Needs an unpatched server" if this is
# the other kind.
# NVWAL_JOBS (2) and PROVE_FLAGS go to prove.
# With CI=true, a skip fails unless check-skips.pl expects it.

source "$(dirname "$0")/lib.sh"

require_stage test
pgxs_source=$(dirname "$(dirname "$(pg_config --pgxs)")")

if (($# == 0)); then
	[[ $HOOK == yes ]] && other_kind='an unpatched server' || other_kind='the hook'
	mapfile -t files < <(grep -LE "^(#|--) Needs $other_kind" t/*/[0-9]*.pl sql/*.sql |
		grep -vE '^sql/(recovery|replication)_')
	set -- "${files[@]}"
fi
sql_tests=()
tap_tests=()
for file in "$@"; do
	[[ -f $file ]] || die "there is no test \"$file\"" "Name tests from the top of the checkout, as in TESTS=t/recovery/101_crashes.pl."
	case $file in
	*sql/recovery_*.sql | *sql/replication_*.sql)
		# These need the crash or the standby that a TAP test makes.
		mapfile -t -O "${#tap_tests[@]}" tap_tests < <(grep -lF "'$(basename "$file" .sql)'" t/*/[0-9]*.pl)
		;;
	*.sql) sql_tests+=("$(basename "$file" .sql)") ;;
	*) tap_tests+=("$file") ;;
	esac
done
mapfile -t tap_tests < <(printf '%s\n' "${tap_tests[@]}" | awk 'NF && !seen[$0]++')

# Many packages lack PostgreSQL's Perl test modules.  Those of 17 work with 16 too.
perl_modules=$pgxs_source/test/perl
[[ ${#tap_tests[@]} == 0 || -d $perl_modules ]] ||
	perl_modules=$(PG_MAJOR=${PG_MAJOR/16/17} "$scripts/source.sh")/src/test/perl

prepare() {
	local pgtap
	pgtap=${PGTAP_SQL:-$("$scripts/pgtap.sh" pg_config)}
	export PGTAP_SQL=$work/pgtap.sql
	install -m 644 "$pgtap" "$PGTAP_SQL"

	export HOME=$work PG_REGRESS=$pgxs_source/test/regress/pg_regress
	export INITDB_TEMPLATE=$work/initdb-template
	new_cluster "$INITDB_TEMPLATE"
	((PG_MAJOR >= 18)) || build_backports
	[[ $PG_MAJOR != 15 ]] || prepare_for_15
}

build_backports() {
	export NVWAL_BACKPORTS=$work/backports.so
	cc -shared -fPIC -D_GNU_SOURCE -isystem "$(pg_config --includedir-server)" \
		-o "$NVWAL_BACKPORTS" t/unit/backports.c
}

prepare_for_15() {
	# Its Perl modules work in $TESTDIR/tmp_check, and log below that.
	export TESTDIR=$work
	"${as_server_user[@]}" mkdir "$work/tmp_check"
	ln -s "$logs" "$work/tmp_check/log"
}

run_sql_tests() {
	local name status=0
	"${as_server_user[@]}" mkdir "$work/regress-ring"
	cat >"$work/regress.conf" <<-CONF
		shared_preload_libraries = 'nvwal'
		nvwal.directory = '$work/regress-ring'
		nvwal.medium = emulated
		nvwal.size = 1MB
		nvwal.allow_unpatched = on
		wal_level = logical
	CONF
	"${as_server_user[@]}" "$PG_REGRESS" --bindir= --inputdir=. --outputdir="$logs/regress" \
		--temp-instance="$work/regress" --temp-config="$work/regress.conf" \
		--dbname=contrib_regression "${sql_tests[@]}" || {
		head -n 100 "$logs/regress/regression.diffs" 2>/dev/null
		return 1
	}

	# pg_regress accepts one major's expected output on every major.
	for name in "${sql_tests[@]}"; do
		"$scripts/check-skips.pl" "sql/$name.sql" <"$logs/regress/results/$name.out" >/dev/null || status=1
	done
	return "$status"
}

run_tap_tests() {
	local flags
	read -r -a flags <<<"${PROVE_FLAGS:-}"
	export PERL5LIB=$PWD/t:$perl_modules${PERL5LIB:+:$PERL5LIB}
	export TESTLOGDIR=$logs TESTDATADIR=$work PGPORT=65432 enable_injection_points=no
	[[ $(pg_config --configure) != *--enable-injection-points* ]] || enable_injection_points=yes
	prove --norc --timer --jobs "${NVWAL_JOBS:-2}" --exec scripts/tap.sh "${flags[@]}" "${tap_tests[@]}"
}

prepare
sql_passed=true
tap_passed=true
((${#sql_tests[@]} == 0)) || run_sql_tests || sql_passed=false
((${#tap_tests[@]} == 0)) || run_tap_tests || tap_passed=false
$sql_passed || die "the SQL tests failed" "Their differences and results are in \"$logs/regress\"."
$tap_passed
