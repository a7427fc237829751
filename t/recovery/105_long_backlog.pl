# A start reads little of a long backlog, yet damage in it loses nothing unnoticed.
# Without the hook, it has to read all of it.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(HOOK patch_file);
use NvwalUnit qw(read_trace trace_environment);
use PostgreSQL::Test::Utils;
use Test::More;

my $node =
  NvwalTest->create('main', init => [ extra => ['--wal-segsize=1'] ]);

# Crash behind 100 segments of records that span them.  Returns the commits'
# note, the ring's nonce, and the path of an early segment.
sub crash_with_backlog
{
	my $fill =
	  "SELECT count(pg_logical_emit_message(true, '', repeat('x', 700000))) FROM generate_series";
	$node->sql("CHECKPOINT; $fill(1, 5)");
	my $early = $node->sql('SELECT pg_walfile_name(pg_current_wal_lsn())');
	$node->sql("$fill(1, 145); SELECT nvwal_drain()");
	my ($note, undef, $nonce) = $node->crash_with_commits;
	return ($note, $nonce, $node->data_dir . "/pg_wal/$early");
}

my ($note, $nonce, $early) = crash_with_backlog();
{
	local %ENV = trace_environment();
	$node->start;
	my @calls = grep { $_->{caller} eq 'nvwal' } read_trace();
	my %read =
	  map { $_->{path} => 1 } grep { $_->{step} eq 'sync SEGMENT' } @calls;
	ok( HOOK ? keys %read > 1 && keys %read < 40 : keys %read >= 100,
		'the scan goes through ' . keys(%read) . ' segments of 100');
	is($node->count_of($note), 10, 'the commits are there');
	$node->stop;
}
$node->start;
is_deeply(
	[ glob $node->data_dir . '/pg_replslot/*' ],
	[ $node->marker ],
	'no note is left');

($note, $nonce, $early) = crash_with_backlog();
rename $early, "$early.away" or die "rename: $!";
$node->refuses(qr/does not continue the WAL/, 'a missing segment');
rename "$early.away", $early or die "rename: $!";

my $intact = slurp_file($early);
patch_file($early, 500_000, '????');
is(($node->pg_nvwal('status'))[0],
	3, 'the tool reads everything, and finds damage');
for my $time (qw(first second))
{
	my ($started, $log) = $node->try_start;
	like(
		$started ? 'it started' : $log,
		HOOK
		? qr/FATAL:  pg_wal is broken at .*discard_ring = '$nonce'/s
		: qr/FATAL:  .*does not continue the WAL.*discard_ring = '$nonce'/s,
		"recovery stops at it, the $time time");
}
patch_file($early, 0, $intact);
$node->start;
is($node->count_of($note),
	10, 'with the segment put back, the commits are there');

($note, $nonce, $early) = crash_with_backlog();
patch_file($early, 500_000, '????');
$node->try_start;
$node->append_conf('postgresql.conf', "nvwal.discard_ring = '$nonce'");
$node->starts_with(
	HOOK
	? qr/more is lost than the ring held.*selected new timeline/s
	: qr/more is lost than the ring held/,
	'otherwise a discard goes on, and warns');
$node->stop;

done_testing();
