# A server runs without a ring that it cannot make, and gets a new block ring with no restart.
use strict;
use warnings FATAL => 'all';
use feature 'state';

use Fcntl      qw(:flock);
use File::Copy qw(copy);
use File::Path qw(make_path remove_tree);
use File::Temp;
use NvwalTest qw(eventually needs_hook patch_file process_state);
use PostgreSQL::Test::Utils;
use Rig::Client;
use Rig::Watchdog qw(await_idle_watchdog await_new_ring pause_watchdog);
use Test::More;
use Time::HiRes qw(CLOCK_MONOTONIC clock_gettime);

my $node = NvwalTest->create('main', medium => 'block', size => '1MB');
my $ring = $node->status('ring_file');
my $scratch = PostgreSQL::Test::Utils::tempdir();
my $tmpfs =
  File::Temp::tempdir('nvwal-XXXXXX', DIR => '/dev/shm', CLEANUP => 1);
my $offset;

sub insert     { return "INSERT INTO t (note) VALUES ('" . shift . "')" }
sub forget_log { return $offset = -s $node->logfile }
sub new_log    { return slurp_file($node->logfile, $offset) }
sub warnings   { return scalar(() = new_log() =~ /WARNING:/g) }

sub reload_with
{
	$node->configure(@_);
	return $node->reload;
}

# Wait for the next ring.  Assert that it is logged and takes commits, and that it is the only one.
sub gets_new_ring
{
	my ($name) = @_;
	$ring = await_new_ring($node, $ring);
	$node->wait_for_log(qr/LOG:  nvwal uses ring file "\Q$ring\E"/);
	eventually('the old ring to go', sub { $node->ring_files == 1 });
	$node->take_fallbacks;
	$node->sql(insert('new ring'));
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is($node->counter('ring_commits, fallback_commits'), '1|0', $name);
}

sub survives_crash
{
	my (@notes) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	push @notes, ($node->crash_with_commits)[0];
	$node->start;
	$ring = await_new_ring($node);
	return is_deeply(
		[ map { $node->count_of($_) } @notes ],
		[ (10) x @notes ],
		'a crash then loses nothing');
}

sub has_no_ring
{
	my ($reason, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$node->sql(insert('no ring'));
	return like($node->status('active, inactive_reason'), qr/^f\|.*$reason/,
		$name);
}

# Kill a backend, and wait until the postmaster has started the others again.
sub crash_backend
{
	my $client = Rig::Client->new($node);
	my $checkpointer = $node->pid_of('checkpointer');
	kill 'KILL', $client->text('SELECT pg_backend_pid()');
	$node->resume_drain;
	$node->until_true(
		"EXISTS (SELECT FROM pg_stat_activity WHERE backend_type = 'checkpointer' AND pid <> $checkpointer)"
	);
	return $node->until_watchdog_has_started;
}

sub is_locked
{
	open my $file, '<', $ring or die "could not open $ring: $!";
	my $is_free = flock $file, LOCK_EX | LOCK_NB;
	close $file;
	return !$is_free;
}

sub contexts
{
	return $node->sql(
		"SELECT string_agg(context, ' ') FROM pg_settings WHERE name IN ('nvwal.directory', 'nvwal.size')"
	);
}

note 'a reload';
is( contexts(),
	'sighup sighup',
	'the directory and the size of a block ring take a reload');
$node->reload_with(work_mem => '5MB');
await_idle_watchdog($node);
is($node->status('ring_file'),
	$ring, 'one that changes neither keeps the ring');

my $idle = Rig::Client->new($node);
$idle->rows(insert('idle'));
my $note = $node->commit_in_ring;
my $nonce = $node->status('nonce');
forget_log();
reload_with(size => '3MB');
gets_new_ring('a new size gives a new ring');
is( $node->status("size_bytes, nonce <> '$nonce'"),
	(3 << 20) . '|t',
	'of that size, with a new nonce');
ok($node->pg_wal_has($note), 'the old one is drained');

my $first = $node->ring_dir;
reload_with(ring_dir => PostgreSQL::Test::Utils::tempdir(), size => '1MB');
gets_new_ring('so does a new directory');
eventually('the old directory to be empty', sub { !(() = glob "$first/*") });
is(warnings(), 0, 'neither gives a warning');
$idle->rows(insert('from-an-old-session'));
ok( index(slurp_file($ring), 'from-an-old-session') >= 0,
	'a session that used the first ring commits to the third');
survives_crash($note);

note 'off and on';
$note = $node->commit_in_ring;
$node->reload_with('nvwal.enabled', 'off');
eventually('the ring to go', sub { !$node->ring_files });
has_no_ring(qr/nvwal.enabled is off/, 'off removes the ring');
$node->reload_with('nvwal.enabled', 'on');
gets_new_ring('on makes a new one');
survives_crash($note);

note 'a commit finds that its ring is gone';
for my $case (
	[ deleted => sub { unlink $ring } ],
	[ moved => sub { rename $ring, "$scratch/moved" } ],
	[
		'replaced by a copy' => sub {
			copy($ring, "$scratch/copy") && rename "$scratch/copy", $ring;
		}
	])
{
	my ($what, $take_away) = @$case;
	my $client = Rig::Client->new($node);
	$note = $node->commit_in_ring;
	$client->rows(insert('before'));
	my $watchdog = pause_watchdog($node);
	$take_away->() or die "$what: $!";
	$client->rows(insert("after $note"));
	ok( $node->pg_wal_has("after $note") && !-e $node->marker,
		"$what: the next commit gives the ring up, with no help from the watchdog"
	);
	unlink $ring;
	kill 'CONT', $watchdog;
	$node->reload unless $what eq 'deleted';
	gets_new_ring("$what: a new ring follows");
}

note 'the watchdog finds that the ring is damaged';
$note = $node->commit_in_ring;
forget_log();
patch_file($ring, 0, 'damage' x 20);
gets_new_ring('a new ring follows, with neither a commit nor a reload');
like(
	new_log(),
	qr/WARNING:  ring file "[^"]+" was damaged/,
	'the log says why');
unlike(new_log(), qr/restart the server/, 'and asks for no restart');
survives_crash($note);

note 'a cleaner removes the directory, and later a backend is killed';
$note = $node->commit_in_ring;
forget_log();
remove_tree($node->ring_dir);
$node->until_active(0);
crash_backend();
is($node->count_of($note), 10, 'the server restarts');
has_no_ring(qr/missing|No such file/, 'without a ring');
ok(!-e $node->ring_dir,
	'and makes no directory where a device may be absent');

note 'the cause is logged when it changes';
await_idle_watchdog($node);
forget_log();
for my $size (6 .. 8)
{
	$node->reload_with(work_mem => "${size}MB");
	await_idle_watchdog($node);
}
is(warnings(), 0, 'more tries give no more warnings');

# Each try meets another cause, and so shows.  A slow machine only makes the intervals longer.
my $reloaded = clock_gettime(CLOCK_MONOTONIC);
append_to_file($node->ring_dir, '');
$node->reload;
$node->wait_for_log(qr/WARNING:  .*Not a directory/, $offset);
unlink $node->ring_dir;
mkdir $node->ring_dir, oct 500;
$node->wait_for_log(qr/WARNING:  .*Permission denied/, $offset);
has_no_ring(qr/Permission denied/, 'the view has the latest cause');
chmod oct 700, $node->ring_dir;
gets_new_ring('the ring comes once it can');
cmp_ok(clock_gettime(CLOCK_MONOTONIC) - $reloaded,
	'>=', 1 + 2, 'the tries come at growing intervals');

note 'a directory that is of no use at the start';
append_to_file("$scratch/file", '');
mkdir "$scratch/read-only", oct 500;
my $good = $node->ring_dir;
for my $case (
	[ "$scratch/absent", qr/missing|No such file/ ],
	[ "$scratch/file", qr/Not a directory/ ],
	[ "$scratch/read-only", qr/Permission denied/ ],
	[ $tmpfs, qr/medium/ ])
{
	my ($directory, $cause) = @$case;
	$node->stop;
	$node->configure(ring_dir => $directory);
	$node->starts_with(qr/WARNING:  .*"\Q$directory\E"/,
		"$directory gives a warning");
	has_no_ring($cause, 'and the view has the cause');
}
reload_with(ring_dir => $good);
gets_new_ring('a reload corrects it');

note 'a value that is wrong by itself';
my $inside = $node->data_dir . '/inside';
my $long = $scratch . ('/' . 'x' x 99) x ((1000 - length $scratch) / 100);
$long .= '/' . 'x' x (1000 - length $long);
make_path($inside, $long);
forget_log();
reload_with(ring_dir => $inside);
$node->wait_for_log(qr/is inside the data directory/, $offset);
$node->sql(insert('inside'));
is(scalar $node->ring_files,
	0, 'a reload puts no ring inside the data directory');
$node->stop;
$node->refuses(qr/FATAL:  .*is inside the data directory/,
	'a start with that');
$node->configure(ring_dir => $long);
$node->refuses(qr/FATAL:  .*is too long/, 'a path that is too long');

note 'a crash leaves commits in a ring that was made at run time';
$node->configure(ring_dir => $good, conf => 'max_files_per_process = 64');
$node->start;
$ring = await_new_ring($node);
reload_with(size => '2MB');
gets_new_ring('max_files_per_process = 64 is enough');
($note) = $node->crash_with_commits;
rename $good, "$good.away" or die "rename: $!";
$node->refuses(qr/FATAL:  ring file "\Q$ring\E" is missing/,
	'a start without its directory');
rename "$good.away", $good or die "rename: $!";
$node->start;
is($node->count_of($note), 10, 'with it, no commit is lost');

note 'a ring that is still being made when the settings change again';
my $stuck_in = PostgreSQL::Test::Utils::tempdir();
my %before = (ring_dir => $node->ring_dir, size => $node->{nvwal}{size});
my $maker = eventually(
	'the process that fills a ring',
	sub {
		state $megabytes = 500;
		my $watchdog = await_idle_watchdog($node);
		my ($last) = glob "$stuck_in/*";
		reload_with(ring_dir => $stuck_in, size => ++$megabytes . 'MB');
		eventually(
			'a file',
			sub {
				grep { $_ ne ($last // '') } glob "$stuck_in/*";
			});
		my ($pid) = split ' ',
		  slurp_file("/proc/$watchdog/task/$watchdog/children");
		return 0 unless $pid && kill 'STOP', $pid;
		return $pid
		  if $node->status('ring_file IS NULL') eq 't'
		  && process_state($pid) ne 'Z';
		kill 'CONT', $pid;
		return 0;
	});
reload_with(%before);
gets_new_ring('the next one does not wait for it');
($note) = $node->crash_with_commits;
kill 'CONT', $maker;
eventually('that process to end', sub { process_state($maker) eq 'Z' });
is_deeply([ glob "$stuck_in/*" ],
	[], 'when it goes on, it removes its own file');
$node->start;
is($node->count_of($note), 10, 'and leaves the next ring alone');
$ring = await_new_ring($node);

note 'a setting that is longer than any path';
reload_with(ring_dir => $node->ring_dir . '/.' x 520);
gets_new_ring('it works if it resolves to a short one');
reload_with(%before);
gets_new_ring('and back');

note 'the lock';
for my $made ('at the start', 'at run time')
{
	# This session is older than a ring made at run time, and has never written to any.
	my $client = Rig::Client->new($node);
	my $backend = $client->text('SELECT pg_backend_pid()');
	$ring = await_new_ring($node);
	if ($made eq 'at run time')
	{
		reload_with(size => '1MB');
		$ring = await_new_ring($node, $ring);
	}
	$note = $node->commit_in_ring;
	kill 'STOP', $backend;
	eventually('the session to stop', sub { process_state($backend) eq 'T' });

	my @others = ($node->{_pid}, grep { $_ != $backend } $node->children);
	kill 'KILL', @others;
	eventually(
		'the others to die',
		sub {
			!grep { process_state($_) ne 'Z' } @others;
		});
	ok(is_locked(), "a ring made $made stays locked while one backend lives");
	kill 'KILL', $backend;
	eventually('the lock to go with the backend', sub { !is_locked() });
	$node->crash;
	$node->start;
	is($node->count_of($note), 10, 'and is applied after that');
}

$ring = await_new_ring($node);
reload_with(size => '2MB');
$ring = await_new_ring($node, $ring);
my $watchdog = await_idle_watchdog($node);
kill 'TERM', $watchdog;
eventually('the watchdog to exit', sub { process_state($watchdog) eq 'Z' });
ok(is_locked(), 'the lock outlives the watchdog that made the ring');
await_idle_watchdog($node);
is($node->status('active, ring_file'),
	"t|$ring", 'and the next one keeps that ring');

SKIP:
{
	needs_hook("a standby's ring");
	note 'a standby';
	my $standby = $node->standby('standby',
		ring_dir => PostgreSQL::Test::Utils::tempdir());
	$standby->expect_standby_ring($node);
	for my $case (
		[ resized => sub { $standby->configure(size => '3MB') } ],
		[
			moved => sub {
				$standby->configure(
					ring_dir => PostgreSQL::Test::Utils::tempdir());
			}
		],
		[ deleted => sub { unlink shift } ])
	{
		my ($what, $change) = @$case;
		my $old = $standby->status('ring_file');
		$change->($old);
		$standby->reload;
		$standby->until_true("ring_file <> '$old' FROM nvwal_status");
		eventually("the ring that was $what to go", sub { !-e $old });
		$standby->expect_standby_ring($node);
	}
	$node->wait_for_standbys('*');
	$standby->drain;
	$standby->pause_drain;
	$node->sql(insert('acknowledged'));
	ok($standby->crash_losing_undrained,
		'it acknowledges from the last of these rings');
	$node->crash;
	$standby->start;
	$standby->promote;
	is($standby->count_of('acknowledged'),
		1, 'and has that commit after a crash');
	$standby->stop;
	$node->start;
	$node->wait_for_standbys('');
}

note 'the log collector outlives a crash, and must not keep the lock';
$node->configure(conf => 'logging_collector = on');
$node->restart;
$ring = await_new_ring($node);
reload_with(size => '1MB');
await_new_ring($node, $ring);
$note = $node->commit_in_ring;
crash_backend();
is($node->count_of($note), 10, 'the restart applies a ring made at run time');

note 'another medium';
$node->configure(medium => 'emulated', conf => 'logging_collector = off');
$node->restart;
$ring = await_new_ring($node);
is( contexts(),
	'postmaster postmaster',
	'its directory and size take a restart');
reload_with(size => '2MB');
$node->until_true(
	"pending_restart FROM pg_settings WHERE name = 'nvwal.size'");
await_idle_watchdog($node);
is($node->status('active, ring_file'),
	"t|$ring", 'so a reload keeps the ring');
$note = $node->commit_in_ring;
remove_tree($node->ring_dir);
$node->until_active(0);
crash_backend();
is($node->count_of($note), 10, 'it too restarts without its directory');
has_no_ring(qr/missing|No such file/, 'and says so');
$node->stop;

done_testing();
