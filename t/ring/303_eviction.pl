# A read of the WAL buffers takes no lock, yet never returns a page that is being
# reused.  On PostgreSQL 15 that is the patch's doing.
# Needs the hook, for its reads of the buffers.
use strict;
use warnings FATAL => 'all';

use IPC::Run;
use NvwalTest;
use NvwalUnit qw(compile_module);
use PostgreSQL::Test::Utils;
use Test::More;

my $node =
  NvwalTest->create('main', mode => 'staged', conf => 'wal_buffers = 64kB');
$node->sql("CREATE FUNCTION torn_rereads(int) RETURNS int LANGUAGE C AS '"
	  . compile_module('reread')
	  . "'");

my $script = PostgreSQL::Test::Utils::tempdir() . '/write.sql';
append_to_file($script,
	"SELECT pg_logical_emit_message(true, '', repeat('x', 20000));\n");
my $writer = IPC::Run::start(
	[ qw(pgbench -n -T 600 -f), $script, $node->connstr('postgres') ]);
is($node->sql('SELECT torn_rereads(1000)'),
	0, 'no copy of 1000 pages is torn by their eviction');
$writer->kill_kill;
$node->stop;

done_testing();
