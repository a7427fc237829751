# A build that cannot work stops early, and says how to go on.

use strict;
use warnings FATAL => 'all';

use Cwd qw(getcwd);
use PostgreSQL::Test::Utils;
use Test::More;

my $top = PostgreSQL::Test::Utils::tempdir_short();

sub write_program
{
	my ($name, $text) = @_;
	append_to_file("$top/$name", "#!/bin/sh\n$text\n");
	chmod 0755, "$top/$name";
	return;
}

# The real server, but for its headers.
write_program('pg_config_without_headers',
	qq{[ "\$1" = --includedir-server ] && echo $top || pg_config "\$@"});
mkdir "$top/build";
my @make = ('make', '-C', "$top/build", '-f', getcwd() . '/Makefile');

command_fails_like(
	[ @make, "PG_CONFIG=$top/pg_config_without_headers" ],
	qr/are missing.*hint: Install postgresql-server-dev-$ENV{PG_MAJOR} /s,
	'a server without its headers');
command_fails_like(
	[ @make, 'PG_CONFIG=pg_config', 'CC=absent-cc' ],
	qr/"absent-cc", which is not installed.*hint: Install build-essential/s,
	'no compiler');
command_fails_like(
	[ @make, 'PG_CONFIG=pg_config', 'CC=cc -nostdinc' ],
	qr/libpmem is missing.*hint: Install libpmem-dev/s,
	'no libpmem');
{
	local %ENV = map { $_ => $ENV{$_} } grep { !/^PG_|^PREFIX$/ } keys %ENV;
	my ($bindir) = run_command([qw(pg_config --bindir)]);
	command_like([qw(make -n install)],
		qr{\Q$bindir\E/?'$}m, '"make install" uses the pg_config on PATH');
}
command_fails_like(
	[ @make, "PG_CONFIG=$top/absent" ],
	qr/is not the pg_config of a server.*Install postgresql-server-dev/,
	'a PG_CONFIG that does not exist');

{
	local $ENV{NVWAL_CACHE} = "$top/cache";
	local $ENV{PG_MAJOR} = 18;
	command_like(
		[ @make, '-s', 'print-pg-config' ],
		qr{\A\Q$top\E/cache/\d+/optimised/install/bin/pg_config\n\z},
		'print-pg-config prints only the path');
}

{
	write_program('dpkg-query',
		'echo installed procps; echo installed python3');
	local $ENV{PATH} = "$top:$ENV{PATH}";
	command_ok([ 'scripts/deps.sh', 'demo' ], 'nothing is missing');
	command_fails_like(
		[ 'scripts/deps.sh', 'demo', 'bench' ],
		qr/hint: Run: sudo .*apt-get install .*-recommends python3-matplotlib numactl fuse3 libfuse3-dev valgrind sysbench'$/,
		'without root, the command for just the missing packages');
}

append_to_file("$top/fence.c",
	qq{#include "ring/flat/fence.h"\nvoid f(void) { finish_flushes(); }\n});
my @compile = (qw(clang -O2 -S -Isrc -o -), "$top/fence.c");
command_like([ @compile, '--target=aarch64-linux-gnu' ],
	qr/\bdsb\s+sy\b/, 'on ARM, a fence waits for the flushes');
command_fails_like(
	[ @compile, '--target=riscv64-linux-gnu' ],
	qr/does not know how this CPU/,
	'an unknown CPU');

done_testing();
