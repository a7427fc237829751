# A standby's files never run ahead of its pg_wal, so losing its ring leaves a
# consistent cluster.
# Needs the hook, for a standby's ring.
use strict;
use warnings FATAL => 'all';

use File::Path qw(rmtree);
use NvwalTest  qw(eventually lsn_number);
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = NvwalTest->create(
	'primary',
	logical => 1,
	names_standbys => 1,
	init => [ no_data_checksums => 1 ],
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
	$standby->drain;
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

# A page that is marked all-visible gets an LSN only if hints are logged.
$standby->append_conf('postgresql.conf', 'wal_log_hints = off');
$standby->restart;
$standby->expect_standby_ring($primary);
$standby->pause_drain;
is($standby->sql('SHOW wal_log_hints'), 'on', 'a standby logs hints');
$primary->sql('CREATE TABLE visible AS SELECT 1');
is(drains_for('VACUUM visible'), 'f',
	'so an all-visible page needs no drain');

$standby->stop;
$standby->append_conf('postgresql.conf', 'hot_standby = off');
$standby->start;
eventually(
	'an active ring',
	sub { $primary->sql('INSERT INTO t DEFAULT VALUES'); -e $standby->marker }
);
my ($watchdog) = $standby->children(qr/nvwal watchdog/);
kill 'STOP', $watchdog;
my $before_commit = $primary->sql(
	'INSERT INTO t DEFAULT VALUES RETURNING pg_current_wal_insert_lsn()');
my $lsn = $primary->lsn('flush');
$primary->until_true("replay_lsn >= '$lsn' FROM pg_stat_replication");
$standby->crash;

# WAL that follows the commit may well be in the ring alone.
my ($drained) = ($standby->pg_nvwal('status'))[1] =~ /^start_lsn: +(\S+)/m;
cmp_ok(
	lsn_number($drained), '>',
	lsn_number($before_commit),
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

SKIP:
{
	skip 'PostgreSQL 15 cannot decode on a standby', 2
	  if $standby->pg_version < 16;
	$primary->resume_drain;
	$standby->create_logical_slot_on_standby($primary, 'logical', 'postgres');
	$standby->sql(
		"SELECT pg_create_physical_replication_slot('physical', true)");
	$standby->drain;
	$standby->expect_standby_ring($primary);
	$standby->pause_drain;
	$primary->commit_in_ring;
	$standby->catch_up($primary);
	$standby->crash_losing_ring;
	like(
		($standby->pg_nvwal('discard'))[2],
		qr/dropping replication slot "logical", whose subscriber may be past.*Check the users of these slots: "physical"/s,
		"a discard says what becomes of a standby's slots");
	$standby->start;
	is($standby->sql('SELECT slot_name FROM pg_replication_slots'),
		'physical', 'no logical one is left');
}

note 'a crashed primary rejoins with its ring';

# It begins with crash recovery, which has no minRecoveryPoint to raise.  This
# much WAL has its checkpointer try a restartpoint meanwhile.
$primary->sql(<<'SQL');
CHECKPOINT;
INSERT INTO t DEFAULT VALUES; SELECT pg_switch_wal();
INSERT INTO t DEFAULT VALUES; SELECT pg_switch_wal();
INSERT INTO t (note) SELECT 'filler' FROM generate_series(1, 50000);
SQL
$primary->commit_in_ring;
$standby->catch_up($primary);
$primary->crash;
$standby->promote;
($primary, $standby) = ($standby, $primary);
$standby->point_at($primary);
$standby->append_conf('postgresql.conf',
	"min_wal_size = 32MB\nmax_wal_size = 32MB");
$standby->starts_with(qr/nvwal restored [1-9]/, 'the ring is applied');
$standby->expect_standby_ring($primary);
$standby->pause_drain;

# A restartpoint that was skipped is tried again by itself, until one succeeds.
for my $node ($primary, $standby, $primary)
{
	$node->sql('CHECKPOINT');
	$standby->catch_up($primary);
}
$primary->commit_in_ring;
$lsn = $primary->lsn('flush');
$standby->catch_up($primary);
is($standby->status("drained_lsn < '$lsn'"),
	't', 'it replays commits from its ring');
$standby->sql('CHECKPOINT');
is($standby->status("drained_lsn >= '$lsn'"),
	't', 'and drains them before its checkpointer writes their pages');

done_testing();
