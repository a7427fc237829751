# Whenever the server says or acts as if a crash needed no ring, it needs none.
# And a ring never replaces WAL that another server has written.
use strict;
use warnings FATAL => 'all';

use File::Copy qw(copy);
use NvwalTest  qw(HOOK eventually);
use NvwalUnit  qw(trace_environment);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = NvwalTest->create('main');
my $scratch = PostgreSQL::Test::Utils::tempdir();
my $has_disk =
  (run_command([ 'pg_nvwal', 'probe', $scratch ]))[0] =~ /^medium: +block/;

note 'no watchdog';
$node->stop;
$node->append_conf('postgresql.conf', 'max_worker_processes = 1');
$node->refuses(qr/FATAL:  "max_worker_processes" leaves no .*HINT:  Raise/s,
	'no free background worker');
$node->append_conf('postgresql.conf', 'max_worker_processes = 2');
$node->start;
$node->expect_ring;

note 'a marker that is slow to make';
{
	local %ENV = (trace_environment(), TRACE_HOLD => "$scratch/hold");
	$node->restart;
	$node->reload_with('nvwal.enabled', 'off');
	$node->until_active(0);
	append_to_file("$scratch/hold", '');
	$node->reload_with('nvwal.enabled', 'on');
	eventually('the marker', sub { -e $node->marker });
	$node->reload_with('nvwal.enabled', 'off');
	is( $node->status('active, inactive_reason'),
		't|it is being switched on or off',
		'the ring counts as active meanwhile, but takes no commits');
	unlink "$scratch/hold";
	$node->until_active(0);
	ok(!-e $node->marker, 'and as inactive only once the marker is gone');
	$node->reload_with('nvwal.enabled', 'on');
}

for my $medium (qw(emulated block))
{
  SKIP:
	{
		skip 'the test directory is not on a plain disk', 1
		  if $medium eq 'block' && !$has_disk;
		$node->configure(medium => $medium);
		$node->restart;
		smart_stop_that_is_killed($medium);
		other_server_has_written($medium, $_) for 0, 1;
	}
}
$node->stop;

sub smart_stop_that_is_killed
{
	my ($medium) = @_;
	my $note = $node->commit_in_ring;
	my $ring = $node->status('ring_file');
	my $timeline = $node->control("Latest checkpoint's TimeLineID");
	my $session = $node->background_psql('postgres');
	kill 'TERM', $node->{_pid};
	eventually('the marker to go', sub { !-e $node->marker });
	is( $session->query_safe(
			"INSERT INTO t (note) VALUES ('$note'); SELECT inactive_reason FROM nvwal_status"
		),
		'shutting down',
		"$medium: a smart stop gives the ring up as it begins");
	$session->{run}->kill_kill;
	$node->crash;
	unlink $ring;
	$node->start;
	is($node->count_of($note), 11, "$medium: so a kill needs no ring");
	is($node->control("Latest checkpoint's TimeLineID"),
		$timeline, "$medium: and no new timeline");
	return;
}

# The other server's checkpoints are hidden, or the ring would look too old anyway.
sub other_server_has_written
{
	my ($medium, $hide_checkpoints) = @_;
	my $name =
	  "$medium, checkpoints " . ($hide_checkpoints ? 'hidden' : 'seen');
	my $control = $node->data_dir . '/global/pg_control';

	# So that pg_wal does not end inside a record, which is refused in other words.
	$node->pause_drain;
	$node->sql('SELECT nvwal_drain()');
	my (undef, $ring) = $node->crash_with_commits;
	copy($control, "$scratch/control") or die "copy: $!";
	rename $node->marker, "$scratch/marker" or die "rename: $!";
	$node->append_conf('postgresql.conf', "shared_preload_libraries = ''");
	$node->start;
	$node->sql("INSERT INTO t (note) VALUES ('$name')");
	$node->crash;

	copy($control, "$scratch/newer") or die "copy: $!";
	copy("$scratch/control", $control) or die "copy: $!" if $hide_checkpoints;
	rename "$scratch/marker", $node->marker or die "rename: $!";
	$node->append_conf('postgresql.conf',
		"shared_preload_libraries = 'nvwal'");
	$node->refuses(
		$medium eq 'block' || $hide_checkpoints || !HOOK
		? qr/pg_wal has a valid record at \S+ that differs from the ring's/
		: qr/older than the last checkpoint/,
		"$name: a ring that disagrees with pg_wal");
	copy("$scratch/newer", $control) or die "copy: $!";
	$node->pg_nvwal('discard');
	$node->start;
	is($node->count_of($name), 1, "$name: the other server's commit is kept");
	return;
}

done_testing();
