# A provider may leave out any callback, and the module exports no name that
# could collide with another library's.
# Needs the hook, which it tests.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(run_program);
use NvwalUnit qw(compile_module steps trace_environment);
use PostgreSQL::Test::Utils;
use Test::More;

my ($libraries) = run_command([qw(pg_config --pkglibdir)]);
my @exported =
  (run_program(qw(nm -D --defined-only), "$libraries/nvwal.so"))[1] =~
  /(\S+)$/mg;
ok( (grep { $_ eq '_PG_init' } @exported),
	'the module exports its entry point');
is_deeply(
	[
		grep {
			!/^(_PG_init|Pg_magic_func|(pg_finfo_)?(pg_stat_)?nvwal_\w+)$/
		} @exported
	],
	[],
	'and no name without a prefix');

my $provider = compile_module('provider');
my $primary = NvwalTest->create(
	'primary',
	ring_dir => '',
	conf => 'max_prepared_transactions = 1');
my $standby = $primary->standby('standby', conf => 'fsync = on');
for my $node ($standby, $primary)
{
	$node->stop;
	$node->append_conf('postgresql.conf',
		"shared_preload_libraries = '$provider'");
}

for my $kind (qw(empty checkpointed))
{
	local $ENV{PROVIDER} = $kind;
	$primary->starts_with(
		$kind eq 'empty'
		? qr/ready to accept/
		: qr/the provider saw the end of recovery/,
		"$kind: the server starts");
	{
		local %ENV = trace_environment();
		$standby->start;
	}
	$primary->sql(
		"INSERT INTO t (note) VALUES ('$kind'); VACUUM t; SELECT pg_ls_dir('pg_wal'), pg_current_wal_lsn()"
	);
	$standby->catch_up($primary);
	my ($receiver) = $standby->children(qr/walreceiver/);
	like(
		steps(sub { $_->{pid} == $receiver }),
		qr/write SEGMENT, sync SEGMENT/,
		"$kind: the walreceiver syncs");
	$standby->sql('CHECKPOINT');
	is($standby->count_of($kind), 1, "$kind: it commits and replicates");
	$standby->stop;
	$primary->pause_drain;
	is($primary->sql(<<'SQL'), "t\nt", "$kind: it flushes two-phase commits");
BEGIN; INSERT INTO t DEFAULT VALUES; SELECT pg_current_wal_insert_lsn() AS before \gset
PREPARE TRANSACTION 'p';
SELECT pg_current_wal_flush_lsn() > :'before'; SELECT pg_current_wal_insert_lsn() AS before \gset
COMMIT PREPARED 'p';
SELECT pg_current_wal_flush_lsn() > :'before';
SQL
	$primary->crash;
}

done_testing();
