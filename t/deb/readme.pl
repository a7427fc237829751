# The README's steps, word for word, take a stock cluster of Debian's packages to an active
# ring, through a crash, and back.  readme.sh runs this as root, in a throwaway Debian.
use strict;
use warnings FATAL => 'all';

use System
  qw(crash_with_commits follow_steps restart run running_program sql);
use Test::More;
use Time::HiRes qw(time);

my $seconds = 0;

sub follow
{
	my ($heading) = @_;
	my $began = time;
	my $output = follow_steps('README.md', $heading);
	note sprintf '"%s" took %.0f seconds', $heading, time - $began;
	$seconds += time - $began;
	return $output;
}

# Each package of PostgreSQL that is installed, with its version.
sub packages
{
	return [
		grep { /^installed (postgresql|libpq)/ } split /\n/,
		run('dpkg-query', '-Wf',
			'${db:Status-Status} ${Package} ${Version}\n')
	];
}

sub settings
{
	return sql(
		'SELECT name, setting, error FROM pg_file_settings ORDER BY 1, 2');
}

# It is the release before the security updates, so that a careless step would upgrade it.
note 'a stock cluster';
run(qw(apt-get install -y --target-release bookworm postgresql-15));
run(qw(pg_conftool 15 main set), @$_)
  for [qw(autovacuum off)], [qw(bgwriter_lru_maxpages 0)];
restart();
sql("CREATE TABLE t AS SELECT 'stock' AS note FROM generate_series(1, 100)");
my $stock_packages = packages();
my $stock_settings = settings();
my $started = sql('SELECT pg_postmaster_start_time()');

follow('1. Install');
is_deeply([ grep { !/nvwal/ } @{ packages() } ],
	$stock_packages, 'no package of PostgreSQL is added or upgraded');
is_deeply([ glob '/var/cache/nvwal/*/*' ], [], 'no server was built');
like(follow('2. Decide'), qr/^Recommendation:/m, 'advise answers');
is(sql('SELECT pg_postmaster_start_time()'),
	$started, 'the server has not been restarted so far');

like(
	follow('3. Turn it on'),
	qr/can run this cluster.*^ t +\| block/ms,
	'check agrees, and the ring is active');
is( running_program(),
	'/usr/lib/postgresql/15/bin/postgres',
	"on Debian's own server");

like(
	follow('After a crash'),
	qr/^ still here$/m,
	'the row survives the crash');
like(
	run(qw(cat /var/log/postgresql/postgresql-15-main.log)),
	qr/not properly shut down/,
	'the server did crash');

# The WAL writer may have written that row to pg_wal in time.  These are only in the ring.
crash_with_commits('crash');
run(qw(pg_ctlcluster 15 main start));
is(sql("SELECT count(*) FROM t WHERE note = 'crash'"),
	100, 'they survive a crash too');
is(sql('SELECT active FROM nvwal_status'), 't', 'the ring is active again');

follow('Going back');
is(sql('SELECT note, count(*) FROM t GROUP BY 1 ORDER BY 1'),
	"crash|100\nstock|100", 'the stock cluster has all the rows');
is(settings(), $stock_settings, 'and its old settings');
is_deeply(packages(), $stock_packages, 'and its old packages');
is(run(qw(find /etc /usr /var/lib/postgresql -name *nvwal*)),
	'', 'no file of nvwal is left');
run(qw(pg_ctlcluster 15 main stop));

# The time depends on the machine and the network, so it is reported and not asserted.
diag sprintf "The README's steps took %.0f seconds.", $seconds;

done_testing();
