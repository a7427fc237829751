# The library works wherever it is preloaded from.
use strict;
use warnings FATAL => 'all';

use File::Path qw(make_path);
use NvwalTest  qw(eventually);
use PostgreSQL::Test::Utils;
use Test::More;

my ($libraries) = run_command([qw(pg_config --pkglibdir)]);
my $top = PostgreSQL::Test::Utils::tempdir();
my $node = NvwalTest->create('main');

for my $case ([ 'a path', "$top/my libs" ],
	[ 'a long path', "$top/" . 'long/' x 30 ])
{
	my ($name, $directory) = @$case;
	make_path($directory);
	system_or_bail('cp', "$libraries/nvwal.so", "$directory/nvwal.so");
	$node->stop;
	$node->append_conf('postgresql.conf',
		"shared_preload_libraries = '\"$directory/nvwal.so\"'");
	my $offset = -s $node->logfile;
	$node->start;
	ok(-e $node->marker, "$name: the ring is in use");

	# Only the watchdog can switch it off.
	$node->reload_with('nvwal.enabled', 'off');
	eventually('the marker to go', sub { !-e $node->marker });
	$node->sql('ALTER SYSTEM RESET nvwal.enabled');
	unlike(
		slurp_file($node->logfile, $offset),
		qr/terminated by|exited with/,
		"$name: the watchdog runs");
}
$node->stop;

done_testing();
