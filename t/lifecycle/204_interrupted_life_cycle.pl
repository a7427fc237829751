# A crash between any two of nvwal's steps leaves a cluster that starts, with
# all its commits.  The server is killed before its first, second, third... call.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(HOOK eventually);
use NvwalUnit qw(read_trace trace_environment);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = NvwalTest->create(
	'main',
	logical => 1,
	size => '1MB',
	init => [ extra => ['--wal-segsize=1'] ]);

# Start and stop the server, and return whether it died on the way.
sub dies_at
{
	my ($step) = @_;
	local %ENV = (trace_environment(), TRACE_KILL_AT => $step);
	$node->stop('fast', fail_ok => 1) if $node->start(fail_ok => 1);
	eventually(
		'its processes to exit',
		sub {
			!grep { (readlink "$_/cwd" // '') eq $node->data_dir }
			  glob '/proc/[0-9]*';
		});
	unlink $node->data_dir . '/postmaster.pid',
	  $node->host . '/.s.PGSQL.' . $node->port . '.lock';
	$node->{_pid} = undef;
	return scalar grep { $_->{step} eq 'killed' } read_trace();
}

note 'recovery, activation and a clean stop';
my $step = 0;
my $died;
do
{
	my ($note) = $node->crash_with_commits;
	$died = dies_at(++$step);
	$node->start;
	is($node->count_of($note), 10, "step $step: nothing is lost");
	is( scalar(
			grep { /\.ring$/ && -s ($node->ring_dir . "/$_") > 4096 }
			  $node->ring_files),
		1,
		"step $step: no ring is left over");
	unlink glob $node->ring_dir . '/*.orphan';
} while ($died);
cmp_ok($step, '>', 20, 'there were many steps');

note 'a discard';
$step = 0;
do
{
	$node->sql(
		"SELECT pg_create_logical_replication_slot('ahead', 'test_decoding')"
	);
	my $note = $node->commit_in_ring;
	my $timeline = $node->control("Latest checkpoint's TimeLineID");
	$node->append_conf('postgresql.conf',
		"nvwal.discard_ring = '" . $node->crash_losing_ring . "'");

	# With the hook, the discard then has a slot to drop.
	unlink $node->marker . '/decodes-drained-wal' or die "unlink: $!";
	my $offset = -s $node->logfile;
	dies_at(++$step);
	$died =
	  HOOK
	  ? -e $node->marker || -e $node->data_dir . '/pg_replslot/NVWAL-discard'
	  : slurp_file($node->logfile, $offset) !~ /discarded ring/;

	# Once it has begun, the discard holds without the setting.
	$node->append_conf('postgresql.conf', "nvwal.discard_ring = ''")
	  if -e $node->data_dir . '/pg_replslot/NVWAL-discard';
	$node->start;
	is( $node->count_of($note) . '|'
		  . $node->sql('SELECT count(*) FROM pg_replication_slots'),
		HOOK ? '0|0' : '0|1',
		"step $step: the discard is finished");
	cmp_ok(
		$node->control("Latest checkpoint's TimeLineID"),
		HOOK ? '>' : '==',
		$timeline, "step $step: on a new timeline only with the hook");
	$node->sql("SELECT pg_drop_replication_slot('ahead')") unless HOOK;
} while ($died);
cmp_ok($step, '>', 8, 'there were many steps');
$node->stop;

done_testing();
