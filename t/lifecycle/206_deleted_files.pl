# The ring or the marker is taken away under a running server.
use strict;
use warnings FATAL => 'all';

use File::Path qw(rmtree);
use NvwalTest  qw(needs_hook);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = NvwalTest->create('main');

for my $case (
	[ mapped => 'ring file', sub { unlink shift } ],
	[
		staged => 'ring file',
		sub {
			my $ring = shift;
			unlink $ring;
			append_to_file($ring, 'an impostor');
		}
	],
	[ mapped => 'marker', sub { rmtree($node->marker) } ],
	[ staged => 'marker', sub { unlink $node->marker . '/binding' } ])
{
	my ($mode, $what, $delete) = @$case;
	$node->configure(mode => $mode);
	$node->restart;
	$node->expect_ring;
	my $note = $node->commit_in_ring;
	my $offset = -s $node->logfile;

	$delete->($node->status('ring_file'));
	$node->wait_for_log(
		qr/WARNING:  $what ".*" was deleted under the running server/,
		$offset);
	is( $node->status('active, inactive_reason, undrained_bytes'),
		"f|the $what was deleted|0",
		"$mode: the status says why the ring is off");
	ok($node->pg_wal_has($note) && !-e $node->marker,
		'it is drained and unbound');

	$node->sql(
		"SELECT pg_stat_nvwal_reset(); INSERT INTO t (note) VALUES ('after $note')"
	);
	ok($node->pg_wal_has("after $note"), 'a new commit goes to pg_wal');
	is($node->counter('ring_commits, fallback_commits'),
		'0|1', 'and counts as a fallback');

	$node->crash;
	$node->start;
	is($node->count_of($note) + $node->count_of("after $note"),
		11, 'a crash then loses nothing');
}

SKIP:
{
	needs_hook('mode mapped');
	# Cutting the file short is the one way to a SIGBUS without real hardware.
	$node->configure(mode => 'mapped');
	$node->restart;
	$node->pause_drain;
	my $ring = $node->status('ring_file');
	my $offset = -s $node->logfile;
	truncate $ring, 8192;
	$node->psql('postgres', "INSERT INTO t (note) VALUES ('bus error')");
	$node->resume_drain;
	$node->wait_for_log(qr/FATAL:  ring file .* is damaged/, $offset);
	like(
		slurp_file($node->logfile, $offset),
		qr/nvwal: bus error at offset \d+ of ring file "\Q$ring\E".*terminated by signal 7/s,
		'a SIGBUS names the ring');
	$node->stop('immediate', fail_ok => 1);
}

done_testing();
