# ALTER SYSTEM refuses what is wrong by itself.
use strict;
use warnings FATAL => 'all';

use File::Temp qw(tempdir);
use NvwalTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = NvwalTest->create('main');
my $disk = PostgreSQL::Test::Utils::tempdir();
my $memory = tempdir('nvwal-XXXXXX', DIR => '/dev/shm', CLEANUP => 1);
mkdir "$disk/read-only", oct 500;
append_to_file("$disk/file", '');

sub alter
{
	my ($setting) = @_;
	return ($node->try_sql("ALTER SYSTEM SET nvwal.$setting"))[2];
}

for my $case (
	[
		"directory = '$disk/missing'",
		'could not access ring directory.*HINT'
	],
	[
		"directory = '$disk/file'",
		'could not access ring directory.*Not a directory'
	],
	[ "directory = '$disk/read-only'", 'could not create a file.*HINT' ],
	[
		"directory = 'pg_wal'",
		'ring directory .* is inside the data directory'
	],
	[ "size = '2GB'", '2048 MB is outside' ],
	[ 'medium = fast', 'invalid value.*replicated' ],
	[ "discard_ring = 'abc'", 'invalid value' ])
{
	like(alter($case->[0]), qr/^ERROR:  $case->[1]/s,
		"$case->[0] is refused");
}
unlike(slurp_file($node->data_dir . '/postgresql.auto.conf'),
	qr/nvwal/, 'and none is stored');

is( alter("directory = ''")
	  . alter("directory = '$memory/new'")
	  . alter('medium = volatile'),
	'',
	'no directory is fine, and so is one that a start creates in memory');
ok(!-e "$memory/new", 'nothing is created yet');
$node->sql('CREATE ROLE nobody_special');
like(
	(   $node->psql(
			'postgres',
			"SET ROLE nobody_special; ALTER SYSTEM SET nvwal.directory = '$disk/missing'"
		))[2],
	qr/permission denied/,
	'without the privilege, nothing is learnt of the files');

$node->restart;
is($node->status('active, medium'), 't|volatile', 'what was accepted starts');
$node->stop;

done_testing();
