# A commit that is too large for one frame writes several, unless pg_wal is as fast.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(HOOK eventually needs_hook);
use NvwalUnit qw(read_trace trace_environment);
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'the test directory is not on a plain disk'
  if (
	run_command([ 'pg_nvwal', 'probe', PostgreSQL::Test::Utils::tempdir() ]))
  [0] !~ /^medium: +block/;
my $node = NvwalTest->create(
	'main',
	medium => 'block',
	size => '16MB',
	conf => "wal_buffers = 64MB\nwal_keep_size = 128MB");
my $standby =
  $node->standby('standby', conf => 'wal_receiver_status_interval = 1s');

# Four frames' worth, nearly all in one record.
sub large
{
	my ($note) = @_;
	return
	  "BEGIN; INSERT INTO t (note) VALUES ('$note'); SELECT pg_logical_emit_message(true, '', repeat('x', 1800000)); COMMIT;";
}

sub restart_with
{
	my (%trace) = @_;
	local %ENV = (trace_environment(), %trace);
	$node->restart;
	$node->pause_drain;
	return;
}

# nvwal times both devices from its start, and on a busy machine the real one can seem the slower.
note 'pg_wal on a slow disk';
eventually(
	'a start that finds the ring faster',
	sub {
		restart_with(TRACE_SLOW => 'pg_wal/0');
		$node->sql(large('warm') . 'SELECT nvwal_drain();') for 1 .. 3;
		$node->take_fallbacks !~ /too_large/;
	});
read_trace();
$node->sql(large('several'));
is(scalar(grep { $_->{step} =~ /^write.*NONCE/ } read_trace()),
	4, 'a commit writes as many frames as it needs');
$node->sql(
	"BEGIN; SELECT pg_logical_emit_message(false, '', repeat('x', 1800000)); ROLLBACK;\n"
	  . "INSERT INTO t (note) VALUES ('behind')");
is($node->take_fallbacks, '', 'so does a small one behind bulk WAL');
ok(!$node->pg_wal_has('several') && !$node->pg_wal_has('behind'),
	'neither is in pg_wal');
$node->crash;
$node->start;
is($node->count_of('several') . $node->count_of('behind'),
	'11', 'both survive a crash');

note 'a commit that is larger than the ring';
restart_with(TRACE_SLOW => 'pg_wal/0');
$node->sql("SELECT pg_logical_emit_message(true, '', repeat('x', 20000000))");
cmp_ok($node->counter('persist_bytes'),
	'>', 10_000_000, 'the frames before its fallback are counted');
is($node->take_fallbacks, 'ring_full=1', 'and it goes to pg_wal');

SKIP:
{
	needs_hook('timing the drains');
	note 'the ring on a slow disk';
	restart_with(TRACE_SLOW => '.ring');
	eventually(
		'a commit that goes to pg_wal',
		sub {
			$node->sql(large('warm') . 'SELECT nvwal_drain()');
			$node->take_fallbacks eq 'too_large=1';
		});
	$node->sql(large('fsynced'));
	ok( $node->take_fallbacks eq 'too_large=1'
		  && $node->pg_wal_has('fsynced'),
		'bulk WAL goes to pg_wal');
	$node->commit_in_ring;
}

note 'a crash between the frames of a commit';
for my $frame (2 .. 4)
{
	restart_with(TRACE_STOP_AT => $frame);
	my $before = $node->commit_in_ring;
	my $began = $node->status('persisted_lsn');
	my $client = IPC::Run::start(
		[
			'psql', '-Xq',
			'-d', $node->connstr('postgres'),
			'-c', large("cut $frame")
		],
		'>&',
		\my $ignored);
	$node->until_true(
		"persisted_lsn - '$began' > 500000 * ($frame - 1) FROM nvwal_status");
	my $end = $node->status('persisted_lsn');
	is($node->sql("SELECT ('$end'::pg_lsn - '0/0') % 8192"),
		0, "frame $frame: the ring ends with a page");
	$standby->until_true("pg_last_wal_receive_lsn() >= '$end'") if HOOK;
	$node->crash;
	$client->finish;
	$node->start;
	is($node->count_of($before) . ' ' . $node->count_of("cut $frame"),
		'10 0', "frame $frame: only that commit is missing");
	$standby->equals($node,
		"frame $frame: a standby that has a part of it goes on");
}

note
  'a write that is still out while the ring is given up and taken into use again';
$standby->stop;
restart_with(TRACE_STOP_AT => 2);
my $client = IPC::Run::start(
	[ 'psql', '-Xq', '-d', $node->connstr('postgres'), '-c', large('late') ],
	'>&',
	\my $ignored);
$node->until_true("inactive_reason LIKE '%stalled' FROM nvwal_status");
$node->suspend_ring;
read_trace();
$node->resume_ring;
my ($watchdog) = $node->children(qr/nvwal watchdog/);

sub sleeps
{
	return (slurp_file("/proc/$watchdog/status") =~ /^voluntary\S+\s+(\d+)/m)
	  [0];
}
my $slept = sleeps();
eventually('the watchdog to go round',
	sub { kill 'HUP', $watchdog; sleeps() > $slept + 20 });
is(scalar(grep { $_->{step} =~ /^write.*NONCE/ } read_trace()),
	0, 'no new generation begins');
kill 'CONT',
  $node->sql(
	"SELECT pid FROM pg_stat_activity WHERE wait_event_type = 'Extension' AND backend_type = 'client backend'"
  );
$client->finish;
$node->until_active(1);
is($node->count_of('late'), 1, 'until it has returned');
$node->stop;

done_testing();
