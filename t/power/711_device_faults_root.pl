# A block ring's device that hangs, fails or is full stops only the write that is at it.
use strict;
use warnings FATAL => 'all';

use Rig::Node;

use NvwalTest qw(HOOK eventually needs_hook);
use PostgreSQL::Test::Utils;
use Test::More;

my $STALLED = "the ring's device is stalled";
my $disk = Rig::Disk->new(type => 'xfs', megabytes => 300);
my $node = Rig::Node->create('main', disk => Rig::Disk->new);
$node->configure(
	medium => 'block',
	ring_disk => $disk,
	ring_dir => $disk->path);
$node->set('nvwal.max_writes_in_flight' => 1, wal_writer_delay => '10s');
$node->start;

sub insert { return "INSERT INTO t (note) VALUES ('" . shift . "')" }

# Returns a client whose commit is stuck at the frozen device.
sub stick
{
	my ($note, $at) = @_;
	my $client = $node->client;
	($at // $node)->{nvwal}{ring_disk}->freeze;
	$client->submit(insert($note));
	($at // $node)
	  ->until_true(
		"EXISTS (SELECT FROM pg_stat_activity WHERE wait_event IN ('NvwalPersist', 'Extension'))"
	  );
	return $client;
}

# Returns the process that has tried to record the checkpoint in the frozen ring.
sub checkpoint_and_stall
{
	$node->sql('CHECKPOINT');
	return $node->pid_of('checkpointer') if HOOK;
	$node->until_true(
		"(SELECT inactive_reason LIKE '%stalled' FROM nvwal_status)");
	return ($node->children(qr/nvwal watchdog/))[0];
}

sub uses_ring_again
{
	my ($name) = @_;
	$node->until_active(1);
	$node->take_fallbacks;
	$node->sql(insert('again'));
	return is($node->counter('ring_commits, fallback_commits'), '1|0', $name);
}

note 'a hang under a commit';
$node->sql(insert('before'));
$node->take_fallbacks;
my $stuck = stick('stuck');
my @waiting = map { $node->client } 1 .. 3;
$_->submit(insert('waiting')) for @waiting;
is(scalar(grep { !$_->await->{error} } @waiting),
	3, 'the commits that wait behind it go to pg_wal');
$node->take_fallbacks;
$node->sql(insert('new'));
is($node->take_fallbacks, 'device_stalled=1', 'and so does a new one');
is($node->status('active, inactive_reason'),
	"t|$STALLED", 'the view says so, and that a crash would need the ring');
ok( $node->await_log(
		qr/WARNING:  the device of ring file "[^"]+" is stalled/),
	'and so does the log');
is_deeply(
	[
		map { ($node->try_sql("ALTER SYSTEM $_"))[ 0, 2 ] }
		  "SET nvwal.size = '2MB'",
		"SET nvwal.directory = '" . $disk->path . "'",
		'SET nvwal.enabled = on',
		'RESET ALL'
	],
	[ (0, '') x 4 ],
	'ALTER SYSTEM works');
$node->sql('SET nvwal.use_ring = off; ' . insert('new'));
is($node->take_fallbacks, 'use_ring_off=1', 'nvwal.use_ring works');
$disk->thaw;
is($stuck->await->{error}, undef, 'the stuck commit ends with the hang');
uses_ring_again('then commits use the ring again');
like($node->new_log, qr/answers again/, 'which is logged');

note 'a hang with no commit at the device';
$disk->freeze;
checkpoint_and_stall() for 1 .. 2;
$node->sql(insert('new'));
is($node->take_fallbacks, 'device_stalled=1',
	'checkpoints work, and spare the next commit');
$disk->thaw;
uses_ring_again('the ring is used again after that too');
$disk->freeze;
checkpoint_and_stall();
$node->cut_power;
$node->start;
is($node->count_of('new') + $node->count_of('again'),
	5, 'a ring that has missed a checkpoint is not taken for an old copy');

note 'switching off and on during a hang';
$stuck = stick('late');
$node->reload_with('nvwal.enabled', 'off');
$node->until_active(0);
ok(!-e $node->marker, 'the marker goes without the device');
$node->reload_with('nvwal.enabled', 'on');
$node->until_true(
	"(SELECT inactive_reason LIKE '%stalled' FROM nvwal_status)");
$node->sql(insert('late'));
is($node->status('active, inactive_reason'),
	"f|$STALLED", 'no new ring can be made on that device');
$disk->thaw;
$stuck->await;
uses_ring_again('and one is once it answers');
my $note = $node->commit_in_ring;
$node->cut_power;
$node->start;
is($node->count_of('late') + $node->count_of($note),
	12, 'every commit survives a power cut');

note 'a new ring that hangs';
$node->reload_with('nvwal.enabled', 'off');
$node->until_active(0);
$disk->freeze;
$node->reload_with('nvwal.enabled', 'on');
$node->until_true(
	"(SELECT inactive_reason LIKE '%stalled' FROM nvwal_status)");
$node->sql(insert('inactive') . '; CHECKPOINT');
$disk->thaw;
uses_ring_again('holds nothing up, and ends with the hang');

note 'an errand that is killed';
$disk->freeze;
my $recorder = checkpoint_and_stall();
is( kill('KILL',
		split ' ', slurp_file("/proc/$recorder/task/$recorder/children")),
	1,
	'one is left behind');
$disk->thaw;
uses_ring_again('the stall ends all the same');

note 'a crash during a hang';
$note = $node->commit_in_ring;
$disk->freeze;
$node->resume_drain;
checkpoint_and_stall();
$node->crash;
$node->launch;
ok($node->await_log(qr/the start waits for the device/), 'the start waits');
$disk->thaw;
ok($node->await_ready, 'and goes on by itself');
is($node->status('active') . $node->count_of($note), 't10', 'with a ring');

$node->crash_with_commits;
unlink $node->marker_copy;
rename $node->marker, $node->data_dir . '/marker' or die "rename: $!";
$disk->freeze;
$node->refuses(qr/but the marker is missing/,
	'a frozen ring without its marker');
$disk->thaw;
rename $node->data_dir . '/marker', $node->marker or die "rename: $!";
$node->start;

note 'a stop and a start during a hang';
$disk->freeze;
$node->stop;
is($node->control('Database cluster state'), 'shut down',
	'the stop is clean');
$node->starts_with(qr/WARNING:  .* is stalled\n.*runs without a ring/,
	'the start goes on without a ring');
is($node->count_of('inactive'), 1, 'with every commit');
is(($node->try_sql('ALTER SYSTEM SET nvwal.enabled = on'))[0],
	0, 'ALTER SYSTEM works');
$disk->thaw;
eventually('the old ring to go', sub { !$node->ring_files });
$node->restart;

note 'a device that is full';
$note = $node->commit_in_ring;
my $full_ring = $node->status('ring_file');
link $full_ring, my $ring = "$full_ring.link" or die "link: $!";
my @ballast = $disk->starve($full_ring);
eventually(
	'a write to fail',
	sub {
		$node->sql(insert('full') . ';' . insert('full'));
		$node->status('active') eq 'f';
	});
like(
	$node->new_log,
	qr/failed: No space left on device\n.*\n.*HINT:  Free some space/,
	'the log gives that as the cause');
unlink @ballast;
$disk->sync;
my $contents = slurp_file($ring);
uses_ring_again('there is a new ring once there is room');
$node->sql(insert($note) . '; CHECKPOINT');
ok(slurp_file($ring) eq $contents, 'the old one is not written again');
unlink $ring;
$disk->sync;
$node->cut_power;
$node->start;
is($node->count_of($note), 11, 'no commit is lost');
is(scalar $node->ring_files, 1, 'the spent ring is gone');

note 'a device that fails at the start';
$node->stop;
$disk->fail_device;
my $log = $node->starts_with(qr/Input\/output error\n.*runs without a ring/,
	'the start goes on without a ring');
unlike($log, qr/ndctl|bad block|Mount its/, 'and guesses at no cause');
$node->stop;
$disk->power_on;

SKIP:
{
	needs_hook("a standby's ring");
	note 'a standby';
	$node->start;
	my $standby = Rig::Node->new('standby');
	my $standby_disk = Rig::Disk->new(megabytes => 64);
	$standby->configure(medium => 'block', ring_disk => $standby_disk);
	$standby->use_disk(Rig::Disk->new);
	$standby->follow($node);
	$standby->start;
	$node->wait_for_standbys('*');
	$standby->expect_standby_ring($node);
	$stuck = stick('standby', $standby);
	$standby->until_true(
		"(SELECT inactive_reason LIKE '%stalled' FROM nvwal_status)");
	$standby->reload_with('nvwal.enabled', 'off');
	$standby->until_active(0);
	ok(!-e $standby->marker,
		'it is switched off while its walreceiver is stuck');
	$standby->take_fallbacks;
	$standby_disk->thaw;
	$stuck->await;
	is($standby->counter('ring_commits'),
		0, 'and acknowledges nothing from the late write');
	$standby->reload_with('nvwal.enabled', 'on');
	$standby->expect_standby_ring($node);

	$standby->pause_drain;
	$node->sql(insert('standby'));
	$standby_disk->fail_device;
	$node->sql(insert('standby'));
	like(
		$standby->status('active, inactive_reason'),
		qr/^f\|the ring's device failed/,
		'a failed write gives its ring up');
	like($standby->take_fallbacks, qr/device_failed=/, 'and is counted');
	$standby->cut_power;
	$node->crash;
	$standby->lose_ring;
	$standby->launch;
	$standby->try_promote or die $standby->new_log;
	is($standby->count_of('standby'),
		3, 'after a power cut it has all that it acknowledged, with no ring');
	$standby->stop;
}

done_testing();
