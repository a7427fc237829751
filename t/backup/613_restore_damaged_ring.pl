# A restore to the end of the WAL says so if it passes over a damaged ring.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(patch_file);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = NvwalTest->create(
	'main',
	size => '1MB',
	init => [ has_archiving => 1, extra => ['--wal-segsize=1'] ]);
$node->backup('base');
$node->sql("INSERT INTO t (note) VALUES ('drained'); SELECT nvwal_drain()");
my ($note, $ring) = $node->crash_with_commits;
my $intact = slurp_file($ring);
my $warning = qr/WARNING:  this restore does not use ring file "\Q$ring\E"/;
my $count = 0;

# Returns the log, and how many of the ring's commits the restore has.
sub restore
{
	my $copy = NvwalTest->new('copy' . ++$count);
	system_or_bail('cp', '-a', $node->backup_dir . '/base', $copy->data_dir);
	system_or_bail(
		'cp',
		glob($node->data_dir . '/pg_wal/0*'),
		$copy->data_dir . '/pg_wal');
	$copy->append_conf('postgresql.conf',
		'port = ' . $copy->port . "\narchive_mode = off");
	$copy->enable_restoring($node, 0);
	$copy->start;
	$copy->until_true('NOT pg_is_in_recovery()');
	my $rows = $copy->count_of($note);
	$copy->stop;
	return (slurp_file($copy->logfile), $rows);
}

for my $case (
	[ 'header', 0, qr/does not begin with a ring header/ ],
	[ 'range', 4224 + 4, qr/larger than the ring/ ],
	[ 'WAL', rindex($intact, $note), qr/damaged, or does not continue/ ])
{
	my ($part, $offset, $reason) = @$case;
	patch_file($ring, $offset, 'XXXX');
	my ($log, $rows) = restore();
	like($log, qr/$warning\n.*$reason/, "damage to the $part is reported");
	is($rows, 0, 'and the ring is not applied');
	patch_file($ring, $offset, substr $intact, $offset, 4);
}

my ($log, $rows) = restore();
unlike($log, $warning, 'an intact ring gives no such warning');
is($rows, 10, 'and is applied');

done_testing();
