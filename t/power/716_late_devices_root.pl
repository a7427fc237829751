# A block ring's device is late, empty, mounted over, unmounted, dead or frozen, and none of that
# takes a restart.  Nor does a frozen pg_wal put more than nvwal.max_undrained_age at risk.
use strict;
use warnings FATAL => 'all';

use Rig::Node;

use File::Path qw(remove_tree);
use NvwalTest  qw(eventually needs_hook);
use PostgreSQL::Test::Utils;
use Rig::Root qw(root_run);
use Rig::RingDisks;
use Rig::Watchdog qw(await_new_ring pause_watchdog);
use Test::More;
use Time::HiRes qw(CLOCK_MONOTONIC clock_gettime);

my $disks = Rig::RingDisks->new;
my ($disk, $other) = $disks->all;
my $node = Rig::Node->create(
	'main',
	disk => Rig::Disk->new,
	wal_disk => Rig::Disk->new);
my $ring;

sub insert { return "INSERT INTO t (note) VALUES ('" . shift . "')" }
sub now    { return clock_gettime(CLOCK_MONOTONIC) }

sub use_directory
{
	$node->configure(
		medium => 'block',
		ring_disk => $disks,
		ring_dir => shift);
	return $node->reload;
}

sub gets_new_ring
{
	my ($on, $name) = @_;
	$ring = await_new_ring($node, $ring);
	$node->take_fallbacks;
	$node->sql(insert('new ring'));
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(
		(stat $ring)[0] . ' '
		  . $node->counter('ring_commits, fallback_commits'),
		(stat $on->path)[0] . ' 1|0',
		$name);
}

sub survives_cut
{
	my (@notes) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	push @notes, $node->commit_in_ring;
	$node->cut_power;
	$node->start;
	$ring = await_new_ring($node);
	return is_deeply(
		[ map { $node->count_of($_) } @notes ],
		[ (10) x @notes ],
		'a power cut then loses nothing');
}

sub await_stall
{
	return
	  shift->until_true("inactive_reason LIKE '%stalled' FROM nvwal_status");
}

note 'a device that is late';
my $mount = PostgreSQL::Test::Utils::tempdir();
$node->keep_settings_in_file;
$node->set(wal_writer_delay => '10s', 'nvwal.max_writes_in_flight' => 1);
use_directory("$mount/rings");
$node->start;
like($node->new_log, qr/WARNING:  .*"\Q$mount\E\/rings"/, 'the start warns');
like(
	$node->status('active, inactive_reason'),
	qr/^f\|.*(missing|No such file)/,
	'and goes on without a ring');
ok(!-e "$mount/rings", 'nothing is made beneath the mount');
root_run(qw(mount --bind), $disk->path, $mount);
gets_new_ring($disk, 'the ring comes with the device, and needs no reload');

note 'a device that comes back empty after a clean stop';
$node->stop;
root_run('umount', $mount);
remove_tree($disk->path . '/rings');
use_directory($disk->path . '/rings');
$node->start;
is($node->status('active'), 't', 'the start makes the directory, and a ring');
unlike($node->new_log, qr/WARNING/, 'with no warning');
survives_cut();

note 'where else a missing directory is not made';
root_run(qw(mount --bind), $mount, $mount);
for my $directory (
	$disk->path . '/cover/rings',
	$disk->path . '/absent/rings',
	(stat $mount)[0] == (stat '/')[0] ? "$mount/rings" : ())
{
	$node->stop;
	use_directory($directory);
	$node->start;
	ok($node->status('active') eq 'f' && !-e $directory, $directory);
}
root_run('umount', $mount);
use_directory($disk->path . '/rings');
gets_new_ring($disk, 'a reload corrects it');

note 'switching off, to replace the device';
for my $made ('at run time', 'at the start')
{
	if ($made eq 'at the start')
	{
		$node->set(
			logging_collector => 'on',
			log_directory => Rig::Disk::directory());
		$node->stop;
		$node->launch;
		$node->until_active(1);
	}
	my @idle = map { $node->client } 1 .. 3;
	$_->rows(insert('idle')) for @idle;
	$node->reload_with('nvwal.enabled', 'off');
	eventually('the ring to go', sub { !$node->ring_files });
	ok( eval { $disks->unplug($disk); 1 },
		"the device of a ring made $made unmounts, though idle sessions have used it"
	) or die $@;
	$disks->plug;
	$node->reload_with('nvwal.enabled', 'on');
	gets_new_ring($disk, 'on again makes a new ring');
	$_->rows(insert('idle')) for @idle;
	is($node->counter('ring_commits'), 4, 'which those sessions use');
}
$node->set(logging_collector => undef);
$node->restart;
$ring = await_new_ring($node);

note 'a mount over the ring';
my $client = $node->client;
my $note = $node->commit_in_ring;
$client->rows(insert('before'));
my $watchdog = pause_watchdog($node);
$disks->cover($disk);
$client->rows(insert('after-the-mount'));
ok( $node->pg_wal_has('after-the-mount') && !-e $node->marker,
	'the next commit gives the ring up, with no help from the watchdog');
kill 'CONT', $watchdog;
$node->reload;
gets_new_ring($other, 'a new ring is made on that mount');
survives_cut($note);
$node->stop;
$disks->uncover;
$node->start;
gets_new_ring($disk, 'the hidden ring does not stop a later start');
is(scalar $node->ring_files, 1, 'which removes it');

note 'a device that dies';
$note = $node->commit_in_ring;
$disk->fail_device;
$node->sql(insert('dead'));
like($node->status('active, inactive_reason'),
	qr/^f\|.*(failed|error)/, 'its ring is given up');
$disks->unplug($disk);
$disks->plug;
$node->reload;
gets_new_ring($disk, 'it can be mounted again, and gets a new ring');
survives_cut($note);

for my $outcome ('succeeds', 'fails')
{
	note "a move away from a frozen device, whose late write $outcome";
	my ($old, $stuck) = ($ring, $node->client);
	$note = $node->commit_in_ring;
	$disk->freeze;
	$stuck->submit(insert("late, $outcome"));
	await_stall($node);
	use_directory($other->path . '/rings');
	gets_new_ring($other,
		'the new ring takes commits while the old write is stuck');

	my $newer = $node->commit_in_ring;
	my $contents = slurp_file($ring);
	my $status =
	  $node->status('active, inactive_reason, ring_file, persisted_lsn');
	$node->take_fallbacks;
	$disk->fail_device if $outcome eq 'fails';
	$disk->thaw;
	is($stuck->await->{error}, undef, 'the stuck commit ends with the hang');
	is($node->counter('ring_commits, fallback_commits'),
		'0|1', 'as one that pg_wal has');
	ok(slurp_file($ring) eq $contents,
		'its write does not land in the new ring');
	is($node->status('active, inactive_reason, ring_file, persisted_lsn'),
		$status, 'nor change the state of that');
	eventually('the old ring to go', sub { !-e $old })
	  if $outcome eq 'succeeds';
	$node->take_fallbacks;
	$stuck->rows(insert("next, $outcome"));
	is($node->counter('ring_commits'),
		1, "that session's next commit uses the new ring");
	survives_cut($note, $newer);
	is( $node->count_of("late, $outcome") + $node->count_of("next, $outcome"),
		2,
		"nor that session's commits");
	($disk, $other) = ($other, $disk);
}

SKIP:
{
	needs_hook("a standby's ring");
	note "a standby's device is late, and then frozen";
	my $own = Rig::RingDisks->new;
	my ($late, $spare) = $own->all;
	my $standby = Rig::Node->new('standby');
	$standby->configure(
		medium => 'block',
		ring_disk => $own,
		ring_dir => $late->path . '/rings');
	$standby->use_disk(Rig::Disk->new);
	$standby->follow($node);
	$standby->keep_settings_in_file;
	$own->unplug($late);
	$standby->start;
	$node->wait_for_standbys('*');
	$node->sql(insert('acknowledged'));
	is($standby->status('active'), 'f', 'it streams without a ring');
	$own->plug;
	$standby->reload;
	$standby->expect_standby_ring($node);

	my $stuck = $node->client;
	$late->freeze;
	$stuck->submit(insert('acknowledged'));
	await_stall($standby);
	$standby->configure(ring_dir => $spare->path . '/rings');
	$standby->reload;
	eventually('a ring on the other device', sub { $standby->ring_files });
	$late->thaw;
	is($stuck->await->{error},
		undef, 'its walreceiver goes on after the hang');
	$standby->expect_standby_ring($node);
	$standby->pause_drain;
	$node->sql(insert('acknowledged'));
	$standby->cut_power;
	$node->crash;
	$standby->launch;
	$standby->try_promote or die $standby->new_log;
	is($standby->count_of('acknowledged'),
		3, 'after a power cut it has all that it acknowledged');
	$standby->stop;
	$node->start;
	$node->wait_for_standbys('');
}

note 'the whole machine is paused';
$node->set(wal_writer_delay => undef, 'nvwal.max_writes_in_flight' => undef);
$node->restart;
my @writers = map { $node->client } 1 .. 4;
$_->submit(
	'DO $$ BEGIN LOOP INSERT INTO t DEFAULT VALUES; COMMIT; END LOOP; END $$')
  for @writers;

sub await_commits
{
	my $count = $node->counter('ring_commits');
	return $node->until_true(
		"ring_commits > $count + 100 FROM pg_stat_nvwal");
}

# The watchdog's errands are paused too.
sub family
{
	my ($pid) = @_;
	return $pid, map { family($_) } split ' ',
	  eval { slurp_file("/proc/$pid/task/$pid/children") } // '';
}

for (1 .. 3)
{
	await_commits();
	my @pids = family($node->{_pid});
	kill 'STOP', @pids;
	my $end = now() + 1.2;
	eventually('the pause to end', sub { now() > $end });
	kill 'CONT', reverse @pids;
}
await_commits();
unlike($node->new_log, qr/is stalled/,
	'that is not taken for a stalled device');
$node->sql(
	"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE query LIKE 'DO %'"
);
$_->await for @writers;

note 'pg_wal stalls, and then the ring is lost';
my $LIMIT = 0.6;
$node->set('nvwal.max_undrained_age' => $LIMIT * 1000 . 'ms');
$node->restart;
$client = $node->client;
$client->rows(insert('warm'));
$client->rows('SELECT nvwal_drain()');
$node->{wal_disk}->freeze;

# Commit until one is not answered, and the log says why.
my @commits;
eventually(
	'a commit to wait for pg_wal',
	sub {
		if (!@commits || $commits[-1]{answered})
		{
			push @commits, { sent => now() };
			$client->submit(insert('at risk'));
		}
		if (Rig::Client::readable_within(0.1, $client))
		{
			die 'a commit has failed' if $client->await->{error};
			$commits[-1]{answered} = now();
			return 0;
		}
		return $node->new_log =~ /nvwal\.max_undrained_age/ && pop @commits;
	});
cmp_ok($commits[-1]{sent} - $commits[0]{answered},
	'<=', $LIMIT, 'no commit is acknowledged after the limit');
$node->cut_power('abrupt');
$node->lose_ring;
ok($node->accept_loss, 'the start needs consent');
$node->start;
is($node->count_of('warm') . ' ' . $node->count_of('at risk'),
	'1 0', 'and those commits are all that is lost');
$node->stop;

done_testing();
