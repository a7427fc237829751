# ALTER SYSTEM refuses what is wrong by itself, and warns of what the next start would refuse.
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

my $warning =
  'WARNING:  the server would not start with the settings as they are now:';
like(
	alter('medium = pmem'),
	qr/^$warning .* is not on medium "pmem"/,
	'a medium that the directory is not on gets a warning');
like(
	alter("directory = '$memory/new'"),
	qr/^$warning could not access/,
	'so does a directory that only some media create');
is(alter('medium = replicated'), '', 'with such a medium the two are fine');
ok(!-e "$memory/new", 'nothing is created yet');
is(alter('mode = mapped'), '', 'a mode that suits it is fine');
like(
	alter('medium = block'),
	qr/^$warning mode "mapped" cannot be used/,
	'but not with another');
is( alter('medium = volatile')
	  . alter("directory = ''")
	  . alter("directory = '$memory/new'"),
	'',
	'an empty directory is fine too');
$node->sql('CREATE ROLE nobody_special');
like(
	(   $node->psql(
			'postgres',
			"SET ROLE nobody_special; ALTER SYSTEM SET nvwal.directory = '$disk/missing'"
		))[2],
	qr/permission denied/,
	'without the privilege, nothing is learnt of the files');

$node->append_conf('postgresql.conf', 'wal_init_zero = off');
$node->restart;
is($node->status('active, medium'),
	't|volatile', 'what passed without a warning starts');
like(
	alter('write_method = mmap'),
	qr/^$warning write method "mmap" cannot be used/,
	'a write method is tried out');

$node->sql('ALTER SYSTEM RESET ALL');
$node->configure(ring_dir => "$disk/missing", conf => 'nvwal.enabled = off');
$node->restart;
is(alter("size = '2MB'"), '', 'switched off, it needs no directory');
like(
	alter('enabled = on'),
	qr/^$warning could not access ring directory/,
	'but switched on it does');
$node->stop;

done_testing();
