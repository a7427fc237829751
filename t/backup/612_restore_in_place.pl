# A base backup holds no copy of the ring, so the ring that its restore uses is the only one.
use strict;
use warnings FATAL => 'all';

use File::Path qw(remove_tree);
use NvwalTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = NvwalTest->create(
	'main',
	size => '1MB',
	init => [ has_archiving => 1, extra => ['--wal-segsize=1'] ]);
my $data = $node->data_dir;
my $saved = PostgreSQL::Test::Utils::tempdir();
$node->backup('base');
$node->sql("INSERT INTO t (note) VALUES ('drained'); SELECT nvwal_drain()");
my ($note) = $node->crash_with_commits;
system_or_bail('cp', glob("$data/pg_wal/[0N]*"), $saved);
my $slots = PostgreSQL::Test::Utils::tempdir();
system_or_bail('cp', '-a', $node->marker, $slots);

for my $case (
	[ 'the first restore', '0*' ],
	[ "a second one, with the marker's copy", '*' ],
	[ 'a third one, with the whole marker', '*', 1 ],
	[ 'a fourth one', '0*' ])
{
	my ($name, $files, $has_marker) = @$case;
	remove_tree($data, { keep_root => 1 });
	system_or_bail('cp', '-a', $node->backup_dir . '/base/.', $data);
	system_or_bail('cp', glob("$saved/$files"), "$data/pg_wal");
	system_or_bail('cp', '-a', "$slots/.", "$data/pg_replslot")
	  if $has_marker;
	$node->append_conf('postgresql.conf', 'archive_mode = off');
	$node->enable_restoring($node, 0);
	$node->start;
	$node->until_true('NOT pg_is_in_recovery()');
	$node->until_active(1);
	is($node->count_of($note), 10, "$name has the ring's commits");
	$node->stop;
}

done_testing();
