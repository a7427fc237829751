# A commit on a replicated ring returns, or is seen, only once a synchronous
# physical standby has it or it is in pg_wal.
# Needs the hook, for medium replicated.
use strict;
use warnings FATAL => 'all';

use File::Temp qw(tempdir);
use IPC::Run;
use NvwalTest qw(eventually);
use PostgreSQL::Test::Utils;
use Test::More;

my $memory = tempdir('nvwal-XXXXXX', DIR => '/dev/shm', CLEANUP => 1);
my $primary = NvwalTest->create(
	'primary',
	medium => 'replicated',
	ring_dir => $memory,
	conf => "max_prepared_transactions = 1\nwal_writer_delay = 10s");
my $count = 0;

# Returns where a commit is when it has returned, and why.
sub commit
{
	my ($before) = @_;
	my $note = sprintf 'replicated-%04d', ++$count;
	$primary->take_fallbacks;
	$primary->sql(
		($before // '') . "; INSERT INTO t (note) VALUES ('$note')");
	return place_of($note);
}

sub place_of
{
	my ($note) = @_;
	return $primary->pg_wal_has($note)
	  ? 'pg_wal ' . $primary->take_fallbacks
	  : 'ring';
}

sub wait_for
{
	my ($names) = @_;
	$primary->reload_with(synchronous_standby_names => $names);
	$primary->until_true(
		"EXISTS (SELECT FROM pg_stat_replication WHERE sync_state IN ('sync', 'quorum'))"
	) if $names;
	return;
}

# Stop or continue a standby's walreceiver.
sub signal_receiver
{
	my ($signal, $node) = @_;
	return kill $signal, $node->children(qr/walreceiver/);
}

# Returns the note, the backend's pid and the client of a commit that waits for a standby.
sub begin_waiting
{
	my $note = sprintf 'replicated-%04d', ++$count;
	$primary->take_fallbacks;
	my $client = IPC::Run::start(
		[
			'psql', '-Xq',
			'-d', $primary->connstr('postgres'),
			'-c', "INSERT INTO t (note) VALUES ('$note')"
		],
		'>&',
		\my $ignored);
	my $pid = eventually(
		'the wait',
		sub {
			$primary->sql(
				"SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
			);
		});
	return ($note, $pid, $client);
}

note 'alone';
like(
	slurp_file($primary->logfile),
	qr/WARNING:  nvwal's ring is not active, so commits will be fsynced.*HINT:  Name one in "synchronous_standby_names"/s,
	'a start says that commits will be fsynced');
is( $primary->status('active, inactive_reason'),
	'f|no synchronous standby is streaming',
	'and so does the view');
$primary->pause_drain;
is(commit(), 'pg_wal no_synchronous_standby=1', 'they are, and are counted');
$primary->crash_losing_ring;
$primary->start;
is($primary->count_of('replicated-0001'),
	1, 'a primary that is alone survives a reboot unaided');

note 'with standbys';
my $one = $primary->standby('one');
my $stock =
  $primary->standby('stock', conf => "shared_preload_libraries = ''");
my $block = $primary->standby(
	'block',
	medium => 'block',
	ring_dir => PostgreSQL::Test::Utils::tempdir());
my $cascaded = $one->standby('cascaded');
$primary->pause_drain;
is( commit(),
	'pg_wal no_synchronous_standby=1',
	'asynchronous standbys do not count');

for my $names (
	'one', 'stock', 'block',
	'FIRST 2 (one, stock, block)',
	'ANY 2 (one, stock, block)')
{
	wait_for($names);
	$primary->until_active(1);
	is(commit("SET synchronous_commit = $_"),
		'ring', "$names, $_: a commit needs no fsync")
	  for qw(remote_write on remote_apply);
}
$cascaded->until_true("EXISTS (SELECT FROM t WHERE note = 'replicated-"
	  . sprintf('%04d', $count)
	  . "')");
is($_->status('active'), 't', $_->name . ' acknowledges from its ring')
  for $one, $cascaded;
ok(!$primary->pg_wal_has(sprintf 'replicated-%04d', $count),
	'and has WAL that pg_wal lacks');
$_->stop for $cascaded, $block;

is( commit('SET synchronous_commit = local'),
	'pg_wal local_commit=1',
	'a local commit is fsynced');
$primary->sql(
	"BEGIN; INSERT INTO t (note) VALUES ('in-two-phases'); PREPARE TRANSACTION 'p'"
);
is( place_of('in-two-phases'),
	'pg_wal two_phase=1',
	'and so is a prepared transaction');
$primary->sql("COMMIT PREPARED 'p'");
is($primary->status('undrained_commits') . $primary->take_fallbacks,
	'0two_phase=1', 'and its commit');

note 'every way out of the wait';
my %ways = (
	'a cancel' => sub { $primary->sql("SELECT pg_cancel_backend($_[0])") },
	'a termination' =>
	  sub { $primary->sql("SELECT pg_terminate_backend($_[0])") },
	'a reload' => sub { wait_for('') });
for my $names ('one', 'FIRST 2 (one, stock)')
{
	for my $way (sort keys %ways)
	{
		wait_for($names);
		$primary->until_active(1);

		# It would drain the ring when the standby is no longer wanted.
		my ($watchdog) = $primary->children(qr/nvwal watchdog/);
		kill 'STOP', $watchdog;
		signal_receiver('STOP', $one);
		my ($note, $pid, $client) = begin_waiting();
		is($primary->count_of($note) . place_of($note),
			'0ring', "$names: a waiting commit is unseen, in the ring");
		$ways{$way}->($pid);
		$client->finish;
		is( place_of($note),
			'pg_wal not_acknowledged=1',
			"$names: after $way it is in pg_wal");
		signal_receiver('CONT', $one);
		kill 'CONT', $watchdog;
	}
}

note 'consumers';

# From here on, a standby that is not named would drain the ring.
$_->stop for $stock, $block;
$primary->append_conf('postgresql.conf', 'wal_level = logical');
$primary->restart;
$primary->pause_drain;
wait_for('one');
$primary->until_active(1);
$primary->sql(
	"SELECT pg_create_logical_replication_slot('s', 'test_decoding')");
my $decode =
  "SELECT count(*) FROM pg_logical_slot_peek_changes('s', NULL, NULL) WHERE data LIKE";
is(commit(), 'ring', 'a commit that the standby has');
my $last = sprintf 'replicated-%04d', $count;
is($primary->sql("$decode '%$last%'") . place_of($last),
	'1pg_wal ', 'is drained before it is decoded');
signal_receiver('STOP', $one);
my ($note, undef, $client) = begin_waiting();
like($primary->sql("$decode '%$note%'") . place_of($note),
	qr/^1pg_wal/, 'one that it lacks is drained first');
signal_receiver('CONT', $one);
$client->finish;

my $archive = PostgreSQL::Test::Utils::tempdir();
for my $receiver ([ 'pg_receivewal', '--synchronous', '-D', $archive ],
	[ qw(pg_recvlogical --start -S s -F 1 -s 1 -f), "$archive/decoded" ])
{
	my $program = $receiver->[0];
	my $running = IPC::Run::start(
		[
			@$receiver, '-d',
			$primary->connstr('postgres') . ' application_name=receiver'
		],
		'>&',
		\my $ignored);
	$primary->until_true(
		"EXISTS (SELECT FROM pg_stat_replication WHERE application_name = 'receiver' AND state = 'streaming')"
	);
	wait_for('ANY 1 (one, receiver)');
	$primary->until_active(1);
	signal_receiver('STOP', $one);
	like(
		commit(),
		qr/^pg_wal not_acknowledged=1/,
		"an answer from $program does not replace the fsync");
	signal_receiver('CONT', $one);
	wait_for('receiver');
	$primary->until_active(0);
	ok(!-e $primary->marker, "and $program alone keeps no ring active");
	$running->kill_kill;
	$primary->until_true(
		"NOT EXISTS (SELECT FROM pg_stat_replication WHERE application_name = 'receiver')"
	);
}

note 'a stop during the wait, and the loss of the standby';
wait_for('one');
$primary->until_active(1);
signal_receiver('STOP', $one);
($note, undef, $client) = begin_waiting();
kill 'INT', $primary->{_pid};
$client->finish;
$primary->crash;
signal_receiver('CONT', $one);
ok($primary->pg_wal_has($note), 'a commit that a stop releases is in pg_wal');
$primary->start;
$primary->until_active(1);
$note = $primary->commit_in_ring;
$one->pause_drain;
$one->crash_losing_ring;
$primary->until_active(0);
ok( $primary->pg_wal_has($note) && !-e $primary->marker,
	'without its standby, a primary drains and unbinds its ring');
$one->starts_with(
	qr/under repair by streaming.*repair of ring \w+ is complete/s,
	'the standby repairs itself');
$primary->until_active(1);

note 'a reboot of the primary';
$note = $primary->commit_in_ring;
$primary->crash_losing_ring;
$primary->refuses(
	qr/FATAL:  ring file .* is missing.*was in memory.*HINT:  Promote a synchronous standby/s,
	'it does not lead again');
like(
	($primary->pg_nvwal('status'))[1],
	qr{state: +refused.*timeline: +1\nwal_end_lsn: +\w+/\w+}s,
	'pg_nvwal says how far its WAL goes');
$one->reload_with(synchronous_standby_names => '');
$one->promote;
is($one->count_of($note), 10, 'the standby has every commit');
$primary->point_at($one);
$primary->start;
is($primary->count_of($note),
	10, 'the old primary shows nothing before it has them too');
$primary->equals($one, 'and follows');
$_->stop for $primary, $one;

done_testing();
