# Debian's unpatched binaries refuse a cluster whose commits are in a ring, and
# open it once they are drained.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(MARKER);
use PostgreSQL::Test::Utils;
use Test::More;

my $debian = "$ENV{NVWAL_DEBIAN}/lib/postgresql/15";
ok(index(slurp_file("$debian/bin/postgres"), 'WalProvider') < 0,
	"Debian's server lacks the hook");

my $node = NvwalTest->create('main');
my ($note) = $node->crash_with_commits;

$node->{_install_path} = $debian;
$node->append_conf('postgresql.conf',
	"shared_preload_libraries = ''\nrestart_after_crash = off");
my ($started, $log) = $node->try_start;
ok(!$started, 'it refuses a crashed cluster');
like(
	$log,
	qr/starting PostgreSQL .*Debian 15.*\Q${\ MARKER}\E/s,
	'and names the marker');
unlike($log, qr/redo starts/, 'before any redo');

is(($node->pg_nvwal('drain'))[0], 0, 'pg_nvwal drains the ring');
$node->start;
like($node->sql('SELECT version()'), qr/Debian 15/, 'then it starts');
is($node->count_of($note), 10, 'with the commits');
$node->stop;

done_testing();
