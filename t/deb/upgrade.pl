# pg_upgrade takes a cluster with the extension from PostgreSQL 15 to 17.
# The pinned 18.6 is too old to take one from 15.20; see docs/upgrade.md.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(run_program);
use Test::More;

# Each installation finds its own libpq.
delete $ENV{LD_LIBRARY_PATH};

for my $from (qw(patched debian))
{
	my $old =
	  NvwalTest->create($from, init => [ extra => ['--data-checksums'] ]);
	$old->sql(
		'DROP FUNCTION pg_log_standby_snapshot, pg_buffercache_evict_all; GRANT EXECUTE ON FUNCTION nvwal_drain TO pg_monitor'
	);
	my ($note) = $old->crash_with_commits;
	my $old_bin = $old->config_data('--bindir');
	if ($from eq 'debian')
	{
		$old_bin = "$ENV{NVWAL_DEBIAN}/lib/postgresql/15/bin";
		$old->append_conf('postgresql.conf', "shared_preload_libraries = ''");
	}

	my $new =
	  NvwalTest->new("after_$from", install_path => $ENV{NVWAL_OTHER_SERVER});
	$new->init(allows_streaming => 1, extra => ['--data-checksums']);
	$new->configure(
		ring_dir => $old->ring_dir,
		conf => "shared_preload_libraries = 'nvwal'\nautovacuum = off");

	# It writes scripts to the working directory.
	chdir $new->basedir or die "chdir: $!";
	my @upgrade = (
		"$ENV{NVWAL_OTHER_SERVER}/bin/pg_upgrade", '--no-sync',
		'--old-bindir' => $old_bin,
		'--old-datadir' => $old->data_dir,
		'--new-datadir' => $new->data_dir,
		'--old-port' => $old->port,
		'--new-port' => $new->port,
		'--socketdir' => $new->host);
	like(
		join(' ', run_program(@upgrade)),
		qr/^1 .*was not shut down cleanly/s,
		"$from: a crashed cluster is refused");

	is(($old->pg_nvwal('drain'))[0], 0, 'pg_nvwal drains the ring')
	  if $from eq 'debian';
	$old->start;
	$old->stop;
	my ($status, $output) = run_program(@upgrade);
	is($status, 0, "$from: it is upgraded after a clean stop")
	  or diag $output;
	chdir '/' or die "chdir: $!";

	$new->start;
	like($new->sql('SHOW server_version'), qr/^17\./, 'to 17');
	is($new->count_of($note), 10, 'with the commits of the ring');
	is( $new->sql(
			"SELECT has_function_privilege('pg_monitor', 'nvwal_drain()', 'EXECUTE')"
		),
		't',
		'and its grants');
	$new->expect_ring;
	($note) = $new->crash_with_commits;
	$new->start;
	is($new->count_of($note), 10, 'and it recovers from a ring of its own');
	$new->stop;
}

done_testing();
