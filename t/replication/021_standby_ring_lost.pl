# A standby that loses its ring is repaired by streaming, and never corrupted.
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

note 'the ring is lost in a crash, with data files ahead of the synced WAL';
for my $how ('evicted pages', 'a restartpoint')
{
	$primary->sql('CREATE EXTENSION IF NOT EXISTS pg_buffercache');
	$standby->pause_drain;
	$standby->sql('SELECT nvwal_drain()');
	my $note = $primary->commit_in_ring;
	$primary->sql('CHECKPOINT') if $how eq 'a restartpoint';
	$standby->catch_up($primary);
	$standby->sql(
		$how eq 'a restartpoint'
		? 'CHECKPOINT'
		: 'SELECT pg_buffercache_evict_all()');
	is( $standby->status(
			'drained_lsn < (pg_control_recovery()).min_recovery_end_lsn'),
		't',
		"$how: the data files are ahead");
	my ($ring, $nonce) = split /\|/, $standby->status('ring_file, nonce');
	$standby->crash_losing_undrained;
	$primary->stop;
	unlink $ring or die "unlink: $!";

	$standby->refuses(qr/ring file "\Q$ring\E" is missing/, $how);
	my ($status, $out, $err) = $standby->pg_nvwal('discard');
	is($status, 0, "$how: the ring is discarded");
	like(
		$out . $err,
		qr/This standby is not consistent until it has replayed up to/,
		"$how: with a warning");

	unlink $standby->data_dir . '/standby.signal' or die "unlink: $!";
	$standby->refuses(qr/this standby cannot leave standby mode before/,
		"$how: starting as a primary");

	$standby->set_standby_mode;
	$primary->start;
	$standby->start;
	$standby->expect_standby_ring($primary);
	is($standby->count_of($note), 10, "$how: streaming repairs the standby");
}

my $digest = 'SELECT md5(string_agg(t::text, NULL ORDER BY id)) FROM t';
is($standby->sql($digest), $primary->sql($digest), 'both nodes agree');

done_testing();
