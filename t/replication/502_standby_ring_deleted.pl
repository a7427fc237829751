# A standby whose ring or marker is deleted as it runs goes back to fsync.
# Needs the hook, for a standby's ring.
use strict;
use warnings FATAL => 'all';

use NvwalTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = NvwalTest->create('primary', conf => 'wal_keep_size = 64MB');
my $standby = $primary->standby('standby');
$standby->expect_standby_ring($primary);
$primary->wait_for_standbys('standby');

for my $case (
	[ 'ring file', sub { unlink $standby->status('ring_file') } ],
	[
		'marker', sub { rename $standby->marker, $standby->basedir . '/gone' }
	])
{
	my ($what, $delete) = @$case;
	my $offset = -s $standby->logfile;
	$standby->pause_drain;
	my $before = $primary->commit_in_ring;
	$delete->() or die "could not delete the $what: $!";
	$standby->resume_drain;
	$standby->wait_for_log(
		qr/WARNING:  $what ".*" was deleted under the running server/,
		$offset);

	$standby->pause_drain;
	my $fallbacks = $standby->counter('fallback_commits');
	my $after = $primary->commit_in_ring;
	is( $standby->status('active, inactive_reason, undrained_bytes'),
		"f|the $what was deleted|0",
		"with the $what deleted, only synced WAL is acknowledged");
	cmp_ok(
		$standby->counter('fallback_commits'),
		'>=',
		$fallbacks + 10,
		'and counted as falling back');

	$standby->crash_losing_undrained;
	ok($standby->pg_wal_has($before) && $standby->pg_wal_has($after),
		'pg_wal has every commit');
	$standby->start;
	$standby->expect_standby_ring($primary);
}

my $digest = 'SELECT md5(string_agg(t::text, NULL ORDER BY id)) FROM t';
is($standby->sql($digest), $primary->sql($digest), 'both nodes agree');

done_testing();
