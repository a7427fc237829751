# Nodes with a ring, with a volatile one and without nvwal replicate to each other.
use strict;
use warnings FATAL => 'all';

use File::Temp;
use NvwalTest qw(HOOK needs_hook);
use PostgreSQL::Test::Utils;
use Test::More;

SKIP:
{
	needs_hook("a standby's ring");
	note 'a ring, then no nvwal, then a ring';
	my $primary =
	  NvwalTest->create('primary', conf => 'wal_keep_size = 64MB');
	my $plain =
	  $primary->standby('plain', conf => "shared_preload_libraries = ''");
	my $last =
	  $plain->standby('last', conf => "shared_preload_libraries = 'nvwal'");
	$last->expect_standby_ring($primary);
	is(scalar $primary->ring_files, 2, 'the node without nvwal has no ring');

	$primary->wait_for_standbys('plain');
	my $note = $primary->commit_in_ring;
	$primary->crash;
	$plain->promote;
	is($plain->count_of($note),
		10, 'it has the commits of a primary with one');

	note 'a primary without nvwal';

	# The checkpoint that follows a promotion would drain the ring.
	$plain->sql('CHECKPOINT');
	$last->expect_standby_ring($plain);
	$plain->wait_for_standbys('last');
	$last->pause_drain;
	$plain->sql("INSERT INTO t (note) VALUES ('from-plain');\n" x 10);
	$last->crash_losing_undrained;
	$plain->stop;
	ok(!$last->pg_wal_has('from-plain'), 'only a ring has its last commits');
	$last->start;
	$last->promote;
	is($last->count_of('from-plain'), 10, 'and its standby keeps them');
	$last->expect_ring;
	$last->stop;
}

note 'volatile rings, which nobody else may rely on';
my $memory = File::Temp::tempdir(
	'nvwal.XXXXXX',
	DIR => '/dev/shm',
	CLEANUP => 1);
my $source =
  NvwalTest->create('source', medium => 'volatile', ring_dir => $memory);
my $copy = $source->standby('copy');
$source->pause_drain if HOOK;
$source->sql("INSERT INTO t (note) VALUES ('asked for');\n" x 10);
$copy->until_true("count(*) = 10 FROM t WHERE note = 'asked for'");
ok($source->pg_wal_has('asked for'),
	'the walsender sends only what is in pg_wal, and with the hook needs no WAL writer'
);
is( $source->status(
		'(SELECT sent_lsn FROM pg_stat_replication) <= drained_lsn'),
	't',
	'only what is drained is sent');

$source->wait_for_standbys('copy');
my $fallbacks = $source->counter('fallback_commits');
$source->sql("INSERT INTO t (note) VALUES ('waited')");
ok($source->pg_wal_has('waited'), 'a commit that waits for it is drained');
is($source->counter('fallback_commits'), $fallbacks + 1, 'and counted');
is( $copy->status('medium, active, inactive_reason, undrained_bytes'),
	'volatile|f|a standby does not use a volatile ring|0',
	'the standby acknowledges only what it has synced');

$source->stop;
$copy->promote;
$copy->expect_ring;
$copy->stop;

done_testing();
