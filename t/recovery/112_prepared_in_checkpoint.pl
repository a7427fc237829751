# A prepared transaction survives a crash in a checkpoint that has written its
# state file, and not yet pg_control.  This needs the patch in patches/fixes/.
# Needs the hook, and the fixes that come with it.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(patch_file);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = NvwalTest->create(
	'main',
	ring_dir => '',
	conf => 'max_prepared_transactions = 3');
my $control = $node->data_dir . '/global/pg_control';

sub prepare
{
	my ($name) = @_;
	return
	  "BEGIN; INSERT INTO t (note) VALUES ('$name'), ('$name'); PREPARE TRANSACTION '$name';";
}

# Their IDs are before, at and past the next one in pg_control.
$node->sql(prepare('before') . 'CHECKPOINT');
my $saved = slurp_file($control);
$node->sql(prepare('at') . prepare('past') . 'CHECKPOINT');
is(scalar(grep { !/^\./ } slurp_dir($node->data_dir . '/pg_twophase')),
	3, 'the checkpoint has written the state files');
$node->crash;
patch_file($control, 0, $saved);

$node->start;
is( $node->sql(
		"SELECT string_agg(gid, ' ' ORDER BY gid) FROM pg_prepared_xacts"),
	'at before past',
	'all are still prepared');
is($node->sql('SELECT count(*) FROM t'), 0, 'and not visible');
$node->restart;
$node->sql("COMMIT PREPARED '$_'") for qw(at before past);
is($node->sql('SELECT count(*) FROM t'), 6, 'they commit all their rows');
$node->stop;

done_testing();
