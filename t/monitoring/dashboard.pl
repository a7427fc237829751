# Each query of the Grafana dashboard, run by Prometheus on live servers, shows
# what this test did to them.  Grafana itself does not run here: the test fills
# in the dashboard's variables and legends in its place.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin, "$FindBin::RealBin/../ha";

use Carp   qw(croak);
use Daemon qw(json_get patiently);
use HTTP::Tiny;
use JSON::PP;
use List::Util qw(uniq);
use Monitoring qw(start_exporter start_prometheus);
use NvwalTest  qw(HOOK);
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(time);

my $dashboard = decode_json(slurp_file('monitoring/dashboard.json'));
my @panels = @{ $dashboard->{panels} };
my %panel = map { $_->{title} => $_ } @panels;
my %variable = map { $_->{name} => $_ } @{ $dashboard->{templating}{list} };

is( scalar uniq(map { $_->{id} } values %panel),
	scalar @panels,
	'each panel has a title and an id of its own');
is( "@{ $variable{datasource} }{qw(type query)}",
	'datasource prometheus',
	'a variable chooses the data source');
is_deeply(
	[
		uniq map { $_->{datasource}{uid} } $variable{instance},
		@panels,
		map { @{ $_->{targets} } } @panels
	],
	['${datasource}'],
	'and every query uses it');

# commit_delay applies only with fsync on.
my $primary = NvwalTest->create('primary',
	conf => "track_wal_io_timing = on\nfsync = on\ncommit_siblings = 0");
$primary->sql('CREATE ROLE exporter LOGIN IN ROLE pg_monitor');
my $standby = $primary->standby('standby', medium => 'block');
$standby->expect_standby_ring($primary);
my $prometheus =
  start_prometheus(map { $_->name => start_exporter($_) } $primary, $standby);

# Call Prometheus's HTTP API, and return the data of its answer.
sub ask
{
	my ($path, %parameters) = @_;
	my $query = HTTP::Tiny->new->www_form_urlencode(\%parameters);
	return json_get("$prometheus/api/v1/$path?$query")->{data}
	  // croak "Prometheus refused $path: @{[ %parameters ]}";
}

# Wait for a scrape of this node that begins after now, and return its time.
sub next_scrape
{
	my ($node) = @_;
	my $now = time;
	my $query =
	  sprintf 'timestamp(nvwal_status_size_bytes{instance="%s"}) > %.3f',
	  $node->name, $now + 0.001;
	return patiently('a scrape',
		sub { ask('query', query => $query)->{result}[0]{value}[1] });
}

# Run the code between two scrapes of a node.  Returns the period between them,
# a millisecond wider at each end so that it holds both.  A rate over exactly
# that period is not extrapolated, so it can be turned back into a count.
sub observe
{
	my ($node, $code) = @_;
	my $first = next_scrape($node);
	$code->();
	my $last = next_scrape($node);
	return {
		instance => $node->name,
		end => sprintf('%.3f', $last + 0.001),
		seconds => sprintf('%.3f', $last - $first + 0.002)
	};
}

my %has_shown_data;

# What a panel shows at the end of a period: the value for each name in its legend.
sub shown
{
	my ($title, $period) = @_;
	my $panel = $panel{$title} // croak "there is no panel \"$title\"";
	my $interval = sprintf '%.0fms', $period->{seconds} * 1000;
	my $end = $period->{end};
	my %values;
	for my $target (@{ $panel->{targets} })
	{
		my $query =
		  $target->{expr} =~ s/\$instance\b/$period->{instance}/gr =~
		  s/\$__rate_interval\b/$interval/gr;
		my $answer =
		  $target->{instant}
		  ? ask('query', query => $query, time => $end)
		  : ask(
			'query_range',
			query => $query,
			start => $end,
			end => $end,
			step => 1);
		for my $series (@{ $answer->{result} })
		{
			my $name = $target->{legendFormat} =~
			  s/\{\{(\w+)\}\}/$series->{metric}{$1}/gr;
			croak "\"$title\" shows \"$name\" twice" if exists $values{$name};
			$values{$name} = ($series->{value} // $series->{values}[0])->[1];
			$has_shown_data{$title}{ $target->{refId} } = 1;
		}
	}
	return \%values;
}

# Assert that a panel shows these series and no others.  Each expected value is
# a number, or the two ends of a range.
sub shows
{
	my ($title, $period, $expected, $what) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $values = shown($title, $period);
	my @wrong = grep { !is_within($values->{$_}, $expected->{$_}) }
	  uniq(keys %$values, keys %$expected);
	return ok(!@wrong, "\"$title\" shows $what")
	  || diag explain { shown => $values, expected => $expected };
}

sub is_within
{
	my ($value, $expected) = @_;
	return 0 unless defined $value && defined $expected;
	my ($low, $high) =
	  ref $expected ? @$expected : ($expected * 0.998, $expected * 1.002);
	return $value >= $low && $value <= $high;
}

# Turn counts by name into rates over the period.
sub per_second
{
	my ($period, %count) = @_;
	return { map { $_ => $count{$_} / $period->{seconds} } keys %count };
}

# The ends, in seconds, of the bucket of pg_stat_nvwal_latency that holds a quantile.
sub bucket_of
{
	my ($path, $quantile) = @_;
	return [ split /\|/, $primary->sql(<<"SQL") ];
WITH waits AS (
    SELECT le / 1000 AS le, commits >= $quantile * max(commits) OVER () AS holds_it
    FROM pg_stat_nvwal_latency WHERE path = '$path')
SELECT coalesce(max(le) FILTER (WHERE NOT holds_it), 0), min(le) FILTER (WHERE holds_it) FROM waits
SQL
}

note 'an idle server';
next_scrape($standby);
$primary->pause_drain;
$primary->sql('SELECT pg_stat_nvwal_reset()');
my $period = observe($primary, sub { });

my ($metric, $label) =
  $variable{instance}{query} =~ /^label_values\((\w+), (\w+)\)$/;
is_deeply(ask("label/$label/values", 'match[]' => $metric),
	[qw(primary standby)], 'the instance variable offers both servers');
shows(
	'Ring', $period,
	{ 'Active, on medium emulated' => 1 },
	'an active ring');
shows('When the ring was in use', $period, { ring => 1 }, 'that too');
shows('Server', $period, { hook => HOOK ? 1 : 0 }, 'the kind of server');
shows('Commits by path', $period, { ring => 0, pg_wal => 0 }, 'no commits');
shows($_, $period, {}, 'nothing, and not NaN')
  for 'Share of commits that use the ring', 'Commit latency by path',
  'Fallbacks by reason';

note 'ten commits that wait for pg_wal, and forty that stay in the ring';

# The exporter's first queries have set hint bits, whose WAL would be the peak of the ring's fill.
$primary->drain;
my ($before_commits, $after_commits);
$period = observe(
	$primary,
	sub {
		$primary->sql("TRUNCATE t;\n" x 3
			  . "SET nvwal.use_ring = off; SET commit_delay = 100000;\n"
			  . "INSERT INTO t (note) VALUES ('slow');\n" x 7);
		$before_commits = time;
		$primary->commit_in_ring(40);
		$after_commits = time;
	});
shows(
	'Commits by path',
	$period, per_second($period, ring => 40, pg_wal => 10),
	'both kinds');
shows('Share of commits that use the ring', $period, { share => 0.8 }, '80%');
shows(
	'Fallbacks by reason',
	$period,
	per_second($period, changes_files => 3, use_ring_off => 7),
	'the two reasons');
shows(
	'Commit latency by path',
	$period,
	{
		map {
			(   "$_, median" => bucket_of($_, 0.5),
				"$_, 99th percentile" => bucket_of($_, 0.99))
		} qw(ring pg_wal)
	},
	'the percentiles of pg_stat_nvwal_latency');
my $latency = shown('Commit latency by path', $period);
cmp_ok($latency->{'pg_wal, median'},
	'>=', 0.1, "pg_wal's median has the 100 ms of commit_delay");
cmp_ok($latency->{'ring, median'}, '<', 0.1, "and the ring's does not");

my ($undrained, $used) = split /\|/,
  $primary->status('undrained_bytes, used_bytes');
my $size = 4 * 1024 * 1024;
shows('Commits at risk now', $period, { commits => 40 }, 'the forty');
shows(
	'Commits at risk',
	$period, { 'commits only in the ring' => 40 },
	'the forty');
shows(
	'Age of the oldest commit at risk',
	$period,
	{ age => [ $period->{end} - $after_commits, time - $before_commits ] },
	'the time since they were made');
shows('WAL at risk', $period, { 'WAL only in the ring' => $undrained },
	'their WAL');

# The background writer may have added a record to a mapped ring since the scrape.
shows(
	'Ring fill', $period,
	{ used => [ $undrained / $size, $used / $size ] },
	'their share of 4MB');
shows('Times that the ring was full', $period, { 'ring full' => 0 }, 'none');

note 'a drain';
$period = observe($primary, sub { $primary->drain });
shows('Commits at risk now', $period, { commits => 0 }, 'none');
shows(
	'Commits at risk',
	$period,
	{ 'commits only in the ring' => 40 },
	'the peak before it');

note 'the other instance';
$period = observe($standby, sub { });
shows(
	'Ring',
	$period,
	HOOK
	? { 'Active, on medium block' => 1 }
	: { "Not in use: a standby's ring needs the core hook" => 0 },
	"the standby's own ring");

note 'more WAL than the ring holds, which the standby fetches afterwards';
$standby->stop;
$primary->sql('SELECT pg_stat_nvwal_reset()');
$period = observe(
	$primary,
	sub {
		$primary->sql(
			"SELECT pg_logical_emit_message(true, 'nvwal', repeat('x', 500000));\n"
			  x 20);
		$primary->drain;
		$standby->start;
		$standby->catch_up($primary);
	});
my ($full, $buffer_bytes, $file_bytes, $hit_ratio) = split /\|/,
  $primary->counter(
	'ring_full, buffer_read_bytes, file_read_bytes, hit_ratio');
cmp_ok($full, '>', 0, 'the ring has been full');
shows(
	'Times that the ring was full',
	$period, per_second($period, 'ring full' => $full),
	'how often');

my @read_panels = ('Hit ratio of WAL reads', 'WAL reads by source');
if (HOOK)
{
	ok( $buffer_bytes > 0
		  && $file_bytes > 0
		  && $buffer_bytes + $file_bytes > 10_000_000,
		'the walsender has read the 10 MB, partly from the buffers');
	shows(
		'Hit ratio of WAL reads',
		$period,
		{ 'hit ratio' => $hit_ratio },
		"the buffers' share");
	shows(
		'WAL reads by source',
		$period,
		per_second(
			$period,
			'WAL buffers' => $buffer_bytes,
			pg_wal => $file_bytes),
		'both sources');
}
else
{
	for my $title (@read_panels)
	{
		shows($title, $period, {}, 'nothing without the hook, and not NaN');
		like($panel{$title}{fieldConfig}{defaults}{noValue},
			qr/unpatched|hook/, 'and has a text that says why');
		delete $panel{$title};
	}
}

note 'a server that has no ring';
$standby->stop;
my $home = PostgreSQL::Test::Utils::tempdir();
$primary->append_conf('postgresql.conf',
	"nvwal.directory = '$home/unmounted/nvwal'");
$primary->restart;
$period = observe($primary,
	sub { $primary->sql("INSERT INTO t (note) VALUES ('no ring');\n" x 5) });
shows('Ring', $period, { 'Not in use: nvwal.directory is missing' => 0 },
	'why');
shows('When the ring was in use', $period, { ring => 0 }, 'that it is not');
shows('Ring fill', $period, {}, 'nothing, and not NaN');
shows('Share of commits that use the ring', $period, { share => 0 }, '0%');
shows(
	'Fallbacks by reason',
	$period,
	per_second($period, no_ring => 5),
	'the five commits');

# Prometheus has data for the other instances, so this finds a query that ignores the variable.
shows(
	$_, { %$period, instance => 'unknown' },
	{}, 'nothing for another instance') for sort keys %panel;

is_deeply(
	\%has_shown_data,
	{
		map {
			$_->{title} => { map { $_->{refId} => 1 } @{ $_->{targets} } }
		} values %panel
	},
	'every query has shown data above');

done_testing();
