# pg_nvwal advise, and how pg_nvwal finds a configuration that is kept elsewhere.
use strict;
use warnings FATAL => 'all';

use File::Path qw(make_path remove_tree);
use File::Temp qw(tempdir);
use JSON::PP;
use NvwalTest qw(run_program);
use NvwalUnit qw(trace_environment);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = NvwalTest->create('main',
	conf => "shared_preload_libraries = 'pg_prewarm, nvwal'");
my $data = $node->data_dir;
my $memory = tempdir("nvwal it's-XXXXXX", DIR => '/dev/shm', CLEANUP => 1);
my @before = map { sort(slurp_dir($_)) } "$data/pg_wal", "$data/..", $memory;
my ($status, $out, $err) = $node->pg_nvwal('advise', '--json', $memory);
is("$status$err", '0', 'advise runs beside a server');
is_deeply([ map { sort(slurp_dir($_)) } "$data/pg_wal", "$data/..", $memory ],
	\@before, 'and leaves nothing behind');
my @choices = map { decode_json($_) } split /\n/, $out;
is( join(' ', map { $_->{medium} } @choices),
	'none volatile replicated block',
	"it offers what suits the directory, and pg_wal's own disk");
is( scalar(
		grep { $_->{gain} > 0 && $_->{gain_8_clients} > 0 && $_->{survives} }
		  @choices),
	4,
	'each with its gains and what it survives');
is_deeply(
	$choices[1]{settings},
	{
		shared_preload_libraries => 'pg_prewarm, nvwal',
		'nvwal.directory' => $memory,
		'nvwal.medium' => 'volatile'
	},
	'the settings keep the other libraries');

my ($pasted) = ($node->pg_nvwal('advise', $memory))[1] =~ /((?:^    .*\n)+)/m;
my $ring_dir = $node->ring_dir;
$node->append_conf('postgresql.conf', $pasted);
$node->restart;
is($node->status('active, medium'),
	't|volatile', 'what it prints can be pasted');
like(join(' ', map { $_->{medium} } grep { $_->{recommended} } @choices),
	qr/^(none|block)$/, 'one is recommended, and never a ring in memory');
{
	local %ENV = (trace_environment(), TRACE_SLOW => 'pg_wal');
	my ($gain, $mix, $settings) = ($node->pg_nvwal('advise', $memory))[1] =~
	  /^Recommendation: medium block.*less than the (\S+) times.* (\S+) times for a mix[^\n]*\n(.*)/ms;
	cmp_ok($gain, '>', $mix,
		'beside a slow pg_wal it ends with a ring on disk, and says that a mix gains less'
	);
	$node->append_conf('postgresql.conf', $settings);
}
{
	my $mode = (stat "$data/..")[2];
	chmod oct 555, "$data/.." or die "chmod: $!";
	like(
		($node->pg_nvwal('advise', $memory))[1],
		qr/^Recommendation: keep stock.*\n.*\n\z/m,
		'with only memory to choose, it ends with "keep stock"');
	chmod $mode, "$data/..";
}
$node->restart;
is($node->status('active, medium, size_bytes >= 64e6'),
	't|block|t', 'the recommendation can be pasted, and has a size');
like(join('|', $node->pg_nvwal('advise', @$_[0])),
	qr/^1\|\|.*$_->[1].*hint/s, "advise refuses $_->[0]")
  for [ "$memory/missing", 'could not access' ],
  [ "$data/base", 'inside the data directory' ];

note "Debian's layout, with a crashed cluster that has lost its marker";
$node->configure;
$node->restart;
$node->crash_with_commits;
$node->lose_marker;
local $ENV{PG_CLUSTER_CONF_ROOT} = PostgreSQL::Test::Utils::tempdir();
my $etc = "$ENV{PG_CLUSTER_CONF_ROOT}/$ENV{PG_MAJOR}/main";
make_path($etc, "$etc/../another");
append_to_file("$etc/../another/postgresql.conf",
	"data_directory = '$memory'");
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

local $ENV{PG_CLUSTER_CONF_ROOT} = $memory;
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
