# A standby's files never run ahead of its pg_wal, so losing its ring leaves a
# consistent cluster.
use strict;
use warnings FATAL => 'all';

use File::Path qw(rmtree);
use NvwalTest  qw(eventually);
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = NvwalTest->create('primary',
	conf =>
	  "max_prepared_transactions = 2\nallow_in_place_tablespaces = on\nwal_keep_size = 128MB"
);
$primary->sql('CREATE EXTENSION pg_buffercache; CREATE TABLE dropped ()');
my $standby = $primary->standby('standby');
$standby->expect_standby_ring($primary);
$standby->pause_drain;

# Whether the standby had to drain to replay this.
sub drains_for
{
	my ($sql) = @_;
	$primary->sql('SELECT nvwal_drain()');
	$standby->catch_up($primary);
	$standby->sql('SELECT nvwal_drain()');
	my $before = $standby->status('drained_lsn');
	$primary->sql("$sql; SELECT nvwal_drain()");
	$standby->catch_up($primary);
	return $standby->status("drained_lsn > '$before'");
}

is( drains_for(
		"INSERT INTO t (note) VALUES ('a'); UPDATE t SET note = 'b'; BEGIN; DELETE FROM t; ROLLBACK"
	),
	'f',
	'changes to buffers are replayed from the ring');
is(drains_for($_), 't', "pg_wal comes first for: $_")
  for 'DROP TABLE dropped', 'VACUUM FULL pg_class', 'CHECKPOINT',
  'CREATE DATABASE other', 'DROP DATABASE other',
  "CREATE TABLESPACE place LOCATION ''", 'DROP TABLESPACE place',
  "BEGIN; INSERT INTO t DEFAULT VALUES; PREPARE TRANSACTION 'p'",
  "COMMIT PREPARED 'p'";

$standby->stop;
$standby->append_conf('postgresql.conf', 'hot_standby = off');
$standby->start;
eventually(
	'an active ring',
	sub { $primary->sql('INSERT INTO t DEFAULT VALUES'); -e $standby->marker }
);
my ($watchdog) = $standby->children(qr/nvwal watchdog/);
kill 'STOP', $watchdog;
$primary->sql('INSERT INTO t DEFAULT VALUES');
my $lsn = $primary->lsn('flush');
$primary->until_true("replay_lsn >= '$lsn' FROM pg_stat_replication");
$standby->crash;
like(
	($standby->pg_nvwal('status'))[1],
	qr/^undrained_bytes: +0$/m,
	'and without hot standby, for any commit');
$standby->append_conf('postgresql.conf', 'hot_standby = on');
$standby->start;

for my $how ('evicted pages', 'a restartpoint')
{
	$standby->expect_standby_ring($primary);
	$standby->pause_drain;
	my $written = $primary->commit_in_ring;
	$primary->sql('CHECKPOINT') if $how eq 'a restartpoint';
	$standby->catch_up($primary);
	$standby->sql(
		$how eq 'a restartpoint'
		? 'CHECKPOINT'
		: 'SELECT pg_buffercache_evict_all()');
	is( $standby->status(
			'drained_lsn >= (pg_control_recovery()).min_recovery_end_lsn AND drained_lsn > (pg_control_checkpoint()).checkpoint_lsn'
		),
		't',
		"$how: pg_wal is ahead of the data files");
	my $lost = $primary->commit_in_ring;
	$standby->catch_up($primary);
	$standby->crash_losing_ring;
	like(
		($standby->pg_nvwal('discard'))[2],
		qr/may have acknowledged commits/,
		"$how: the ring is discarded");

	$standby->backup_fs_cold('discarded');
	my $copy = NvwalTest->new("copy after $how" =~ tr/ /_/r);
	$copy->init_from_backup($standby, 'discarded');
	rmtree($standby->backup_dir . '/discarded');
	unlink $copy->data_dir . '/standby.signal';
	$copy->start;
	is($copy->count_of($written) . '|' . $copy->count_of($lost),
		'10|0', "$how: a copy starts as a primary, with a prefix");
	is($copy->control("Latest checkpoint's TimeLineID"),
		2, "$how: on a new timeline");
	command_ok(
		[
			qw(pg_amcheck --install-missing --heapallindexed --table=t),
			$copy->connstr('postgres')
		],
		"$how: and is sound");
	$copy->stop;

	$standby->start;
	$standby->equals($primary, "$how: the standby streams that WAL again");
	ok(!-e $standby->data_dir . '/pg_replslot/NVWAL-discard',
		"$how: which completes the discard");
}

done_testing();
