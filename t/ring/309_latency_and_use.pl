# pg_stat_nvwal_latency and used_bytes, on a block ring and on its standby.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(needs_hook);
use Test::More;

my $node = NvwalTest->create('main', medium => 'block', version => '1.1');
$node->sql(
	'CREATE VIEW mine AS SELECT active FROM nvwal_status; ALTER EXTENSION nvwal UPDATE'
);
is($node->sql('TABLE mine'), 't', 'an update keeps the views that use ours');

sub waits
{
	return
	  shift->sql(
		"SELECT string_agg(path || '=' || commits, ' ' ORDER BY path) FROM pg_stat_nvwal_latency WHERE le = 'Infinity'"
	  );
}

$node->pause_drain;
$node->sql('SELECT nvwal_drain()');
my $idle = $node->status('used_bytes');
$node->take_fallbacks;
$node->sql("INSERT INTO t DEFAULT VALUES;\n" x 900);
is( $node->status(
		'used_bytes > 0.85 * size_bytes, undrained_bytes < 0.1 * size_bytes'),
	't|t',
	"used_bytes counts small commits' padding, on top of $idle bytes");
$node->sql(
	"SET nvwal.use_ring = off; INSERT INTO t DEFAULT VALUES;\nTRUNCATE t");
is($node->status('used_bytes'), 4096, 'a drain frees all but the last frame');
is(waits($node), 'pg_wal=2 ring=900', 'every commit is timed, on its path');
is( $node->sql(
		<<'SQL'), 't', 'the buckets are cumulative, and fit the total time');
SELECT bool_and(rise >= 0 AND path_time BETWEEN least AND most)
FROM (SELECT *, sum(rise * below) OVER p AS least,
        sum(CASE WHEN rise > 0 THEN rise * le END) OVER p AS most
      FROM (SELECT *, commits - lag(commits, 1, 0::bigint) OVER w AS rise, lag(le, 1, 0::float8) OVER w AS below
            FROM nvwal_get_latency() WINDOW w AS (PARTITION BY path ORDER BY le)) steps
      WINDOW p AS (PARTITION BY path)) sums
SQL
$node->take_fallbacks;
is(waits($node), 'pg_wal=0 ring=0', 'a reset zeroes them');

SKIP:
{
	needs_hook("a standby's ring");
	my $standby = $node->standby('standby');
	$standby->expect_standby_ring($node);
	$node->stop;
	is( waits($standby),
		$standby->counter(
			"'pg_wal=' || fallback_commits || ' ring=' || ring_commits"),
		"a standby's flushes are timed");
	$standby->until_active(0);
	is($standby->status('used_bytes'), 0,
		'a ring that is not active is free');
	$standby->stop;
}

done_testing();
