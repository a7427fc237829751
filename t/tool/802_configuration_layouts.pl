# How pg_nvwal finds a configuration that is kept elsewhere.
use strict;
use warnings FATAL => 'all';

use File::Path qw(make_path);
use JSON::PP;
use NvwalTest qw(run_program);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = NvwalTest->create('main');
my $data = $node->data_dir;
my $ring_dir = $node->ring_dir;
my $elsewhere = PostgreSQL::Test::Utils::tempdir();

note "Debian's layout, with a crashed cluster that has lost its marker";
$node->crash_with_commits;
$node->lose_marker;
local $ENV{PG_CLUSTER_CONF_ROOT} = PostgreSQL::Test::Utils::tempdir();
my $etc = "$ENV{PG_CLUSTER_CONF_ROOT}/$ENV{PG_MAJOR}/main";
make_path($etc, "$etc/../another");
append_to_file("$etc/../another/postgresql.conf",
	"data_directory = '$elsewhere'");
$node->append_conf('postgresql.conf', "data_directory = '$data'");
rename "$data/postgresql.conf", "$etc/postgresql.conf" or die "rename: $!";

sub state_from
{
	my (@arguments) = @_;
	my ($exit, $text) =
	  run_program(qw(pg_nvwal status --json -D), @arguments);
	return "$exit " . decode_json($text)->{state};
}
is(state_from($data), '3 refused',
	'the configuration is found where Debian keeps it');
is(state_from($etc), '3 refused', '-D may name its directory');
like(
	($node->pg_nvwal('list'))[1],
	qr/state: +needed/,
	'list finds the ring directory');

local $ENV{PG_CLUSTER_CONF_ROOT} = $elsewhere;
is(state_from($data), '5 unknown',
	'without it, the tool says that it does not know');
like(
	join('|', $node->pg_nvwal('drain')),
	qr/^1\|\|.*not searched.*--directory/s,
	'and claims no drain');
is(state_from($data, '--directory', $ring_dir),
	'3 refused', 'the ring directory can be named');
unlink "$data/postmaster.opts";
append_to_file("$data/postmaster.opts",
	qq{postgres "-D" "$data" "-c" "config_file=$etc/postgresql.conf"\n});
is(state_from($data), '3 refused', 'the last command line leads to it too');

done_testing();
