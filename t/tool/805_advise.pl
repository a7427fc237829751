# pg_nvwal advise: what it sees of a stock server, what it says, and that its settings work.
use strict;
use warnings FATAL => 'all';

use File::Temp qw(tempdir);
use IPC::Run;
use JSON::PP;
use NvwalTest qw(HOOK run_program);
use NvwalUnit qw(trace_environment);
use PostgreSQL::Test::Utils;
use Test::More;

# Each sync of pg_wal takes 50 ms, for the server and for advise.
local %ENV = (trace_environment(), TRACE_SLOW => 'pg_wal');

my $node = NvwalTest->new('main');
$node->init(allows_streaming => 1);
$node->append_conf('postgresql.conf',
	"shared_preload_libraries = 'pg_prewarm'\nmax_connections = 20\nfsync = on\nlog_statement = none"
);
$node->start;
my $data = $node->data_dir;
my $memory = tempdir("nvwal it's-XXXXXX", DIR => '/dev/shm', CLEANUP => 1);

sub advise
{
	my (@arguments) = @_;
	my ($status, $out, $err) =
	  $node->pg_nvwal('advise', '--seconds=1', @arguments);
	is("$status$err", '0', 'advise runs');
	return $out;
}

sub choices
{
	my (@arguments) = @_;
	return map { decode_json($_) } split /\n/, advise('--json', @arguments);
}

# Run a function while four clients repeat a statement, and at least one has this wait event.
sub under_load
{
	my ($statement, $event, $function) = @_;
	my $script = PostgreSQL::Test::Utils::tempdir() . '/script';
	append_to_file($script, $statement);
	my $load = IPC::Run::start(
		[
			qw(pgbench --no-vacuum --client=4 --time=3600),
			"--file=$script",
			$node->connstr('postgres') . ' application_name=pgbench'
		]);
	$node->until_true(
		"count(*) > 0 FROM pg_stat_activity WHERE wait_event ~* '$event' AND application_name = 'pgbench'"
	);
	my @result = $function->();
	$load->kill_kill;
	$node->sql(
		"SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE application_name = 'pgbench'"
	);
	return @result;
}

note 'an idle server';
my @before = map { sort(slurp_dir($_)) } "$data/pg_wal", "$data/..", $memory;
my @choices = choices($memory);
is_deeply([ map { sort(slurp_dir($_)) } "$data/pg_wal", "$data/..", $memory ],
	\@before, 'and leaves nothing behind');
is( join(' ', map { $_->{medium} } @choices),
	'none volatile replicated block',
	"it offers what suits the directory, and pg_wal's own disk");
is( scalar(
		grep { $_->{gain} > 0 && $_->{gain_8_clients} > 0 && $_->{survives} }
		  @choices),
	4,
	'each with its gains and what it survives');
is(join(' ', map { $_->{medium} } grep { $_->{recommended} } @choices),
	'block', 'one is recommended, and never a ring in memory');
cmp_ok($choices[3]{gain}, '>', 1, 'which gains beside a slow pg_wal');
is($choices[0]{basis}, 'devices', 'there is no workload to go by');
like(
	$choices[3]{notes},
	qr/little or no load.*only the devices to go by.*Most programs gain less/s,
	'and it says so');
is( $choices[3]{notes} =~ /no core hook.*hook adds.*max_connections/s
	? 'no'
	: 'yes',
	$ENV{HOOK},
	'it says what the hook would add, if the server has none');
is_deeply(
	$choices[1]{settings},
	{
		shared_preload_libraries => 'pg_prewarm, nvwal',
		'nvwal.directory' => $memory,
		'nvwal.medium' => 'volatile',
		HOOK ? () : ('nvwal.allow_unpatched' => 'on', max_connections => 36)
	},
	'the settings are whole, and keep the other libraries');

for my $case (
	[ '/opt/nvwal/lib/other.so', ', nvwal' ],
	[ 'other, "$libdir/nvwal.so"', '' ])
{
	my ($list, $added) = @$case;
	$node->append_conf('postgresql.conf',
		"shared_preload_libraries = '$list'");
	is((choices($memory))[1]{settings}{shared_preload_libraries},
		"$list$added", "it knows whether $list loads nvwal");
}
$node->append_conf('postgresql.conf',
	"shared_preload_libraries = 'pg_prewarm'");

note 'under load';
$node->sql('CREATE TABLE t (n int); INSERT INTO t VALUES (0)');
my ($seen, $ring) =
  under_load('INSERT INTO t VALUES (1)', '^WalWrite$', \&choices);
cmp_ok($seen->{commit_share}, '>', 0.5, 'it sees sessions wait for commits');
cmp_ok($ring->{gain_workload}, '>', 1.2, 'and forecasts a gain');
like($ring->{notes}, qr/Expect about [\d.]+ times the throughput/,
	'in words too');

($seen) =
  under_load('UPDATE t SET n = 0 WHERE n = 0', '^transactionid$', \&choices);
cmp_ok($seen->{lock_share}, '>', $seen->{commit_share},
	'it sees sessions wait for the locks of one that commits');

($seen) = under_load(
	'DO $$ BEGIN FOR i IN 1..50 LOOP BEGIN INSERT INTO t VALUES (1); EXCEPTION WHEN division_by_zero THEN END; END LOOP; END $$',
	'^WalWrite$', \&choices);
cmp_ok(
	$seen->{commits_per_s},
	'<=',
	1.5 * 4 / 0.05,
	'it does not take subtransactions for commits');

my ($text) = under_load('SELECT pg_sleep(0.1)', '^PgSleep$', \&advise);
like(
	$text,
	qr/spent 0% of their active time waiting for commits.*^Recommendation: keep stock/ms,
	'a load that commits nothing gains nothing, however slow the disk');

$node->sql('CREATE ROLE watcher LOGIN');
{
	local $ENV{PGUSER} = 'watcher';
	my $advice = advise();
	like(
		$advice,
		qr/cannot see other sessions/,
		'a user who cannot see the load is not told that there is none');
	unlike($advice, qr/usual load/, 'nor to wait for one');
}

$node->reload_with('synchronous_standby_names', 'absent');
like(
	advise(),
	HOOK
	? qr/^Recommendation: medium block/m
	: qr/synchronous standby.*With the hook.*^Recommendation: keep stock/ms,
	'with a synchronous standby, only the hook gains');
$node->reload_with('synchronous_commit', 'local');
like(
	advise(),
	qr/^Recommendation: medium block/m,
	'unless commits do not wait for it');
$node->reload_with('synchronous_standby_names', '');

note 'settings that matter';
$node->reload_with('synchronous_commit', 'off');
like(
	advise(),
	qr/^synchronous_commit is off.*^Recommendation: keep stock/ms,
	'commits that do not wait cannot gain');
$node->sql('ALTER SYSTEM RESET ALL');
$node->stop;
$node->append_conf('postgresql.conf', <<'CONF');
wal_level = minimal
max_wal_senders = 0
full_page_writes = false
max_worker_processes = 1
nvwal.enabled = 'No'
CONF
$text = advise($memory);
like($text, qr/The server is not running/, 'it needs no server');
like($text, qr/^$_ would keep commits from the ring/m, "it names $_")
  for 'wal_level = minimal', 'full_page_writes = off', 'nvwal.enabled = off';

$node->append_conf('postgresql.conf',
	$text =~ /^Recommendation: .*\n((?:    .*\n)+)\z/m);
$node->start;
$node->sql('CREATE EXTENSION nvwal; CHECKPOINT');
$node->until_active(1);
is($node->status('medium, size_bytes >= 64e6'),
	'block|t', 'the recommendation can be pasted, and gives an active ring');
{
	my $mode = (stat "$data/..")[2];
	chmod oct 555, "$data/.." or die "chmod: $!";
	$text = advise($memory);
	chmod $mode, "$data/..";
}
like(
	$text,
	qr/^Recommendation: keep stock.*\n.*\n\z/m,
	'with only memory to choose, it ends with "keep stock"');
$node->append_conf('postgresql.conf', $text =~ /((?:^    .*\n)+)/m);
$node->restart;
is( $node->status(
		"active, medium, current_setting('max_connections'), current_setting('shared_preload_libraries')"
	),
	't|volatile|' . (HOOK ? 20 : 36) . '|pg_prewarm, nvwal',
	'any choice can be pasted, and nothing is added twice');

like(join('|', $node->pg_nvwal('advise', @$_[0])),
	qr/^1\|\|.*$_->[1].*hint/s, "advise refuses $_->[0]")
  for [ "$memory/missing", 'could not access' ],
  [ "$data/base", 'inside the data directory' ],
  [ '--seconds=0', 'invalid value' ], [ '--seconds=5s', 'invalid value' ];

done_testing();
