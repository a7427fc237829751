# An index entry is marked dead with no WAL record.  That mark must not outlive a
# lost commit, whatever the settings.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(HOOK);
use Test::More;

my $node = NvwalTest->create(
	'main',
	init => [ $ENV{PG_MAJOR} >= 18 ? (no_data_checksums => 1) : () ],
	conf =>
	  "wal_log_hints = off\nenable_seqscan = off\nenable_bitmapscan = off");
is($node->sql('SHOW data_checksums'), 'off', 'there are no checksums');
$node->sql(<<'SQL');
CREATE EXTENSION pg_buffercache;
INSERT INTO t SELECT generate_series(1001, 1010);
SELECT * FROM t WHERE id > 0;
CHECKPOINT;
SQL

# The update changes the heap page after the commit, which lets the scan set hints.
my $id = 1000;

sub index_survives_lost_ring
{
	my ($at, $name) = @_;
	my $evict =
	  $ENV{PG_MAJOR} < 17
	  ? 'pg_buffercache_evict_all()'
	  : "pg_buffercache_evict(bufferid) FROM pg_buffercache WHERE relfilenode = pg_relation_filenode('t_pkey')";
	$id++;
	$at->pause_drain;
	$at->sql(<<"SQL");
DELETE FROM t WHERE id = $id;
BEGIN; UPDATE t SET note = 'later' WHERE id = 1010; ROLLBACK;
SELECT * FROM t WHERE id = $id;
SELECT * FROM t WHERE id = $id;
SELECT $evict;
SQL
	$at->crash_losing_ring;
	$at->pg_nvwal('discard');
	$at->start;
	return is(
		$at->sql('SELECT id FROM t WHERE id > 0 ORDER BY id'),
		$at->sql('SET enable_seqscan = on; SELECT id FROM t ORDER BY id + 0'),
		"$name: after a lost ring, the index finds every row");
}

sub is_inactive
{
	my ($at, $reason, $name) = @_;
	$at->until_active(0);
	return like($at->status('inactive_reason'), $reason, $name);
}

# Change the index page while no image of it is logged.
sub change_without_images
{
	$node->sql('CHECKPOINT');
	$node->reload_with('full_page_writes', 'off');

	# The checkpointer has taken up the reload by the time that it checkpoints.
	$node->sql('CHECKPOINT; INSERT INTO t DEFAULT VALUES');
	return;
}

index_survives_lost_ring($node, 'by default');

note 'full_page_writes';
my $note = $node->commit_in_ring;
my ($watchdog) = $node->children(qr/nvwal watchdog/);
kill 'STOP', $watchdog;
change_without_images();
is( $node->status('active, inactive_reason'),
	'f|full_page_writes is off',
	'the ring is given up before the setting counts, with no watchdog');
kill 'CONT', $watchdog;
index_survives_lost_ring($node, 'while it is off');
is($node->count_of($note), 10, 'the commits before the reload are kept');

change_without_images();
$node->reload_with('full_page_writes', 'on');
is_inactive(
	$node,
	qr/has been off since the last checkpoint/,
	'turning it on is not enough');
index_survives_lost_ring($node, 'once it is on again');
is($node->status('active'), 't', 'the checkpoint after a crash is');

$node->reload_with('full_page_writes', 'off');
$node->restart;
$node->reload_with('full_page_writes', 'on');
is_inactive(
	$node,
	qr/has been off since the last checkpoint/,
	'nor is a reload after a start with it off');
$node->reload_with('full_page_writes', 'off');
$node->stop;
$node->append_conf('postgresql.auto.conf', 'full_page_writes = on');
$node->start;
is($node->status('active'), 't', 'but a clean restart is');

note 'a standby';
my $standby = $node->standby('standby', conf => 'full_page_writes = on');
$standby->expect_standby_ring($node);
$standby->reload_with('full_page_writes', 'off');
$standby->expect_standby_ring($node);
$standby->reload_with('full_page_writes', 'on');
change_without_images();
$standby->until_true(
	"inactive_reason LIKE '%off on the primary%' FROM nvwal_status");
is_inactive($standby, qr/off on the primary/, 'it follows its primary');
$node->reload_with('full_page_writes', 'on');
$node->sql('CHECKPOINT');
$node->until_active(1);
$standby->catch_up($node);
$standby->sql('CHECKPOINT');
$standby->until_true(
	"inactive_reason IS NULL OR inactive_reason NOT LIKE '%off on the primary%' FROM nvwal_status"
);
$standby->expect_standby_ring($node);

# The checkpoint that a promotion asks for is spread out.
change_without_images();
$node->sql('CREATE TABLE filler AS SELECT generate_series(1, 100000)');
$standby->catch_up($node);
$standby->promote;
is_inactive(
	$standby,
	qr/has been off since the last checkpoint/,
	'also after its promotion');
index_survives_lost_ring($standby, 'after a promotion');
$standby->stop;

note 'wal_level';
$node->reload_with('full_page_writes', 'on');
$node->crash;
$node->single_user;
is($node->control('wal_log_hints setting'),
	'on', 'single-user mode keeps what pg_rewind needs');
$node->append_conf('postgresql.conf',
	"wal_level = minimal\nmax_wal_senders = 0");
$node->starts_with(
	qr/WARNING:  nvwal's ring is not active, because wal_level is minimal/,
	'a start warns');
is_inactive($node, qr/^wal_level is minimal$/, 'the ring is not active');
my $tablespace = PostgreSQL::Test::Utils::tempdir();
$node->sql(<<"SQL");
CREATE TABLESPACE other LOCATION '$tablespace';
SET wal_skip_threshold = 0;
INSERT INTO t DEFAULT VALUES;
ALTER INDEX t_pkey SET TABLESPACE other;
SQL
index_survives_lost_ring($node, 'with an index that skipped WAL');
$node->stop;

done_testing();
