# Run the current directory's pg_regress tests ("sql") or isolation tests
# ("specs") as a TAP test, so that they get their ring like any other.
use strict;
use warnings FATAL => 'all';

use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Suites;
use Test::More;

my ($program, $schedule, $list, $options, $database) = @{
	{
		sql => [
			qw(regress/pg_regress parallel_schedule REGRESS REGRESS_OPTS regression)
		],
		specs => [
			qw(isolation/pg_isolation_regress isolation_schedule ISOLATION ISOLATION_OPTS isolation_regression)
		]
	}->{ $ARGV[0] }
};

# As pg_regress sets up a temporary instance, and not as TAP tests do.
my $node = PostgreSQL::Test::Cluster->new('main');
$node->init;
$node->append_conf('postgresql.conf', <<'CONF');
wal_level = replica
max_wal_senders = 10
max_prepared_transactions = 2
log_statement = none
CONF
my $given = join ' ', Suites::make_variable('.', $options);
$node->append_conf('postgresql.conf', slurp_file($1))
  if $given =~ /--temp-config[ =](\S+)/;
$node->start;

my $output = '';
my $passed = IPC::Run::run(
	[
		"$ENV{UPSTREAM_TREE}/src/test/$program",
		'--bindir=',
		'--inputdir=.',
		'--dlpath=.',
		"--outputdir=$ENV{TESTLOGDIR}",
		"--dbname=$database",
		'--host=' . $node->host,
		'--port=' . $node->port,
		-f $schedule
		? "--schedule=$schedule"
		: Suites::make_variable('.', $list)
	],
	'<',
	\undef,
	'>&',
	\$output);
print $output;

my $failures = 0;
my $result =
  $node->pg_version < 16
  ? qr/^(?:test|    ) (?<name>\S+) +\.\.\. (?<verdict>\w+)/m
  : qr/^(?<verdict>ok|not ok) +\d+ +[-+] (?<name>\S+)/m;
while ($output =~ /$result/g)
{
	my ($verdict, $name) = @+{qw(verdict name)};
	ok($verdict eq 'ok', $name) or $failures++;
}
die "$program failed by itself:\n$output" unless $passed || $failures;

# Not before the tests, which would see the extension's objects.
if ($ENV{UPSTREAM_RINGS})
{
	my ($to_ring, $to_pg_wal) = split /\|/,
	  $node->safe_psql('postgres', <<'SQL');
SET nvwal.use_ring = off;
CREATE EXTENSION nvwal;
SELECT ring_commits, fallback_commits FROM pg_stat_nvwal;
SQL
	note "commits: $to_ring to the ring, $to_pg_wal to pg_wal";
	die "no commit went to the ring" if $to_ring == 0;
}

$node->stop;
done_testing();
