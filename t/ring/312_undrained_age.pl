# How far the ring may be ahead of pg_wal: nvwal.max_undrained_age, the WAL buffers, and the
# segment that is made before the drain needs it.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(MODES eventually run_program);
use PostgreSQL::Test::Utils;
use Rig::Client;
use Rig::Watchdog qw(await_idle_watchdog pause_watchdog);
use Test::More;
use Time::HiRes qw(CLOCK_MONOTONIC clock_gettime);

my $LIMIT = 0.4;
my $SEGMENT = 1 << 20;
my $node = NvwalTest->create(
	'main',
	size => '16MB',
	init => [ extra => ['--wal-segsize=1'] ]);
my $client;

sub now { return clock_gettime(CLOCK_MONOTONIC) }

sub outlast_limit
{
	my $end = now() + $LIMIT;
	return eventually('the limit to pass', sub { now() > $end });
}

# Commit once.  Returns when that was sent and answered, and why it waited for pg_wal, if it did.
sub commit
{
	my %commit;
	$client->rows('SELECT pg_stat_nvwal_reset()');
	$commit{sent} = now();
	$client->rows('INSERT INTO t DEFAULT VALUES');
	$commit{answered} = now();
	$commit{fallback} = $client->text(
		'SELECT reason FROM pg_stat_nvwal_fallbacks WHERE commits > 0');
	return \%commit;
}

# Stop all that could drain, with nothing left undrained.  Returns the watchdog's pid.
sub stop_draining
{
	$node->pause_drain;
	$client = Rig::Client->new($node);
	$client->rows('INSERT INTO t DEFAULT VALUES');
	$client->rows('SELECT nvwal_drain()');
	return pause_watchdog($node);
}

is( $node->sql(
		"SELECT boot_val, unit, context FROM pg_settings WHERE name = 'nvwal.max_undrained_age'"
	),
	'5000|ms|sighup',
	'the limit is 5 s by default, and takes a reload');

for my $ring ([ block => undef ], map { [ emulated => $_ ] } MODES)
{
	my ($medium, $mode) = @$ring;
	my $name = join ' ', grep { defined } @$ring;
	$node->configure(medium => $medium, mode => $mode);
	$node->restart;
	$node->reload_with('nvwal.max_undrained_age', $LIMIT * 1000 . 'ms');
	my $watchdog = stop_draining();
	my $offset = -s $node->logfile;

	outlast_limit();
	my @commits = commit();
	is($commits[0]{fallback},
		'', "$name: time with nothing undrained does not count");
	my $slow = eventually(
		'a commit to wait for pg_wal',
		sub {
			push @commits, commit();
			return $commits[-1]{fallback} && pop @commits;
		});
	is($slow->{fallback}, 'drain_too_slow',
		"$name: with no drain, a commit waits for pg_wal");

	# A slow machine only widens the margin of these two.
	cmp_ok($commits[-1]{sent} - $commits[0]{answered},
		'<=', $LIMIT, "$name: the ring takes none after the limit");
	cmp_ok($slow->{answered} - $commits[0]{sent},
		'>=', $LIMIT / 2, "$name: and all before half of it");
	is($node->status('active, undrained_commits'),
		't|0', "$name: that has drained the ring");
	is(commit()->{fallback}, '', "$name: so the next commit uses it again");

	outlast_limit();
	is(commit()->{fallback},
		'drain_too_slow', "$name: one old commit is enough, with none since");
	kill 'CONT', $watchdog;
	$node->wait_for_log(qr/nvwal\.max_undrained_age/, $offset);
}

$node->reload_with('nvwal.max_undrained_age', '0');
my $watchdog = stop_draining();
commit();
outlast_limit();
is(commit()->{fallback}, '', '0 means no limit');
kill 'CONT', $watchdog;

note 'the WAL buffers';
my %buffers;
for my $size ('16MB', '128MB')
{
	$node->configure(medium => 'emulated', mode => 'staged', size => $size);
	$node->restart;
	$buffers{$size} = $node->sql('SHOW wal_buffers');
}
is($buffers{'128MB'}, $buffers{'16MB'},
	'in mode staged, wal_buffers does not follow nvwal.size');

# Commit this share of a segment, and drain it.
sub fill
{
	my $bytes = int(shift() * $SEGMENT);
	return $node->sql(
		"SELECT pg_logical_emit_message(true, '', repeat('x', $bytes)); SELECT nvwal_drain()"
	);
}

# Have the watchdog take up a setting, and do all that it then would.
sub reload_with
{
	$node->reload_with(@_);
	return await_idle_watchdog($node);
}

note 'the next segment';
$node->configure(
	medium => 'block',
	mode => undef,
	size => '4MB',
	conf => 'wal_init_zero = off');
$node->restart;
my $next;
eventually(
	'the recycled segments to run out',
	sub {
		$node->sql('SELECT pg_switch_wal()');
		fill(0.6);
		$next =
			$node->data_dir
		  . '/pg_wal/'
		  . $node->sql(
			"SELECT pg_walfile_name(pg_current_wal_insert_lsn() + $SEGMENT)");
		return !-e $next;
	});
reload_with(work_mem => '5MB');
ok(!-e $next, 'it is not made with wal_init_zero = off');
reload_with('nvwal.enabled' => 'off');
reload_with(wal_init_zero => 'on');
ok(!-e $next, 'nor without an active ring');

reload_with('nvwal.enabled' => 'on');
eventually('the next segment', sub { -e $next });
ok( slurp_file($next) eq pack("x32 L \@$SEGMENT", $SEGMENT),
	'otherwise it is, once the current one is half full');
like(
	(run_program('pg_waldump', $next))[2],
	qr/could not find a valid record/,
	'pg_waldump can learn the segment size from it, and finds no WAL there');

my $inode = (stat $next)[1];
fill(0.6);
is((stat $next)[1], $inode, 'core uses that file');
my ($note) = $node->crash_with_commits;
$node->start;
is($node->count_of($note), 10, 'and recovers from it');
$node->stop;

done_testing();
