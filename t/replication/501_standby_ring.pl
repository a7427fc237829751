# A standby acknowledges WAL from its own ring, and has it back after a crash.
# Needs the hook, for a standby's ring.
use strict;
use warnings FATAL => 'all';

use NvwalTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = NvwalTest->create('primary');
$primary->load_pgtap;
my $standby = $primary->standby('standby', conf => 'fsync = on');
$standby->expect_standby_ring($primary);
$primary->wait_for_standbys('standby');
isnt(
	$standby->status('nonce'),
	$primary->status('nonce'),
	'each node has a ring of its own');
is(scalar $standby->ring_files, 2, 'in the directory that they share');

# Crash both nodes, and see that the standby alone has the commits.
sub survives_alone
{
	my ($note, $name) = @_;
	my $lost = $standby->crash_losing_undrained;
	$primary->crash;
	ok(!$standby->pg_wal_has($note), "$name: only the ring has the commits");
	$standby->starts_with(qr/nvwal restored [1-9]\d* bytes/,
		"$name: the ring is applied");
	$standby->until_true(
		"pg_last_wal_replay_lsn() >= recovered_to_lsn FROM nvwal_status");
	my @seen = (
		rows => $standby->count_of($note),
		status => $standby->status('to_json(nvwal_status)'));
	$primary->start;
	$primary->pgtap('replication_standby_recovery', lost => $lost, @seen);
	$standby->expect_standby_ring($primary);
	return;
}

for
  my $ring ([qw(emulated mapped)], [qw(emulated staged)], [qw(block staged)])
{
	my ($medium, $mode) = @$ring;
	my $name = "$medium, $mode";
	$standby->stop;
	ok(!-e $standby->marker, 'a clean stop removes the marker');
	is(scalar $standby->ring_files, 1, 'and the ring');
	$standby->configure(medium => $medium, mode => $mode);
	$standby->start;
	$standby->expect_standby_ring($primary);

	$standby->pause_drain;
	my $drained = $standby->drain;
	$standby->sql('SELECT pg_stat_nvwal_reset()');
	my $note = $primary->commit_in_ring;
	my $committed = $primary->status('persisted_lsn');
	my @seen = (
		status => $standby->status('to_json(nvwal_status)'),
		counters => $standby->counter('to_json(pg_stat_nvwal)'));
	survives_alone($note, $name);
	$primary->pgtap(
		'replication_acknowledged',
		drained => $drained,
		committed => $committed,
		@seen);
}

note 'draining';
$standby->stop;
$standby->configure(medium => 'emulated', mode => 'mapped', size => '1MB');
$standby->start;
$standby->expect_standby_ring($primary);
$standby->pause_drain;
$primary->commit_in_ring;
my $persisted = $standby->status('persisted_lsn');
is($standby->status("drained_lsn < '$persisted'"),
	't', 'some WAL is undrained');
is( $standby->sql("SELECT '@{[ $standby->drain ]}'::pg_lsn >= '$persisted'"),
	't', 'nvwal_drain() returns a position past it');
is($standby->status("drained_lsn >= '$persisted'"), 't',
	'and has drained it');
$primary->commit_in_ring;
$persisted = $standby->status('persisted_lsn');
$standby->resume_drain;
ok( $standby->poll_query_until(
		'postgres', "SELECT drained_lsn >= '$persisted' FROM nvwal_status"),
	'a standby drains by itself');

note 'a message that does not fit';
$primary->resume_drain;
$standby->pause_drain;
$standby->sql('SELECT pg_stat_nvwal_reset()');
$primary->sql(
	"SELECT pg_logical_emit_message(true, 'big', repeat('x', 3000000))");
cmp_ok($standby->counter('ring_full'), '>', 0, 'the ring was full');
cmp_ok($standby->counter('fallback_commits'),
	'>', 0, 'so the segment was synced');
is($standby->status('undrained_bytes <= size_bytes'),
	't', 'the ring holds no more than fits');
$standby->drain;
survives_alone($primary->commit_in_ring, 'after a full ring');

note 'laps of the ring, a new segment and a restartpoint';
$standby->pause_drain;
$primary->sql(<<'SQL');
SELECT pg_switch_wal();
CHECKPOINT;
SELECT pg_logical_emit_message(true, 'lap', repeat('x', 100000)) FROM generate_series(1, 25);
SQL
$standby->catch_up($primary);
$standby->sql('CHECKPOINT');
$standby->drain;
survives_alone($primary->commit_in_ring, 'after a restartpoint');

note 'acknowledged WAL that is not replayed yet';
$standby->pause_drain;
$standby->sql('SELECT pg_wal_replay_pause()');
$standby->until_true("pg_get_wal_replay_pause_state() = 'paused'");
my $note = $primary->commit_in_ring;
is($standby->count_of($note), 0, 'replay is behind');
survives_alone($note, 'with replay paused');

note 'the end of a stream';
$standby->pause_drain;
$primary->commit_in_ring;
$primary->crash;
$standby->until_true('NOT active FROM nvwal_status');
is($standby->status('undrained_bytes'),
	0, 'the ring is drained when the primary goes away');
$standby->stop;
ok(!-e $standby->marker, 'and no marker is left');

done_testing();
