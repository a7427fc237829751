# nvwal.enabled and nvwal.use_ring, the reasons for a fallback, and what is at risk.
use strict;
use warnings FATAL => 'all';

use File::Path qw(remove_tree);
use NvwalTest  qw(HOOK needs_hook);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = NvwalTest->create(
	'main',
	version => '1.0',
	conf => 'max_prepared_transactions = 2');
my $insert = 'INSERT INTO t DEFAULT VALUES;';
my ($version) = slurp_file('nvwal.control') =~ /default_version = '(.*)'/;
like(
	slurp_file($node->logfile),
	qr/LOG:  starting nvwal \Q$version\E on a server ${\ (HOOK ? 'with' : 'without')} the core hook$/m,
	'the log names the version, and the kind of server');

note 'from version 1.0';
$node->sql(
	"CREATE VIEW mine AS SELECT active FROM nvwal_status; REVOKE SELECT ON nvwal_status FROM PUBLIC; ALTER EXTENSION nvwal UPDATE"
);
is( $node->sql(
		"SELECT active, has_table_privilege('pg_monitor', 'nvwal_status', 'SELECT') FROM mine"
	),
	't|f',
	'an update keeps views and privileges');

note 'what is at risk';
my $standby = $node->standby('standby');
$standby->expect_standby_ring($node);
$_->pause_drain for $node, $standby;
$node->sql('SELECT nvwal_drain()');
$standby->catch_up($node);
$standby->drain;
is($node->status('undrained_commits, undrained_age'),
	'0|00:00:00', 'nothing after a drain');
my $began = $node->sql('SELECT now()');
$node->sql($insert);
my $between = $node->sql('SELECT now()');
$node->sql("BEGIN; $insert ROLLBACK;" . $insert x 299);
$standby->catch_up($node) if HOOK;
is( $_->status(
		"undrained_commits, undrained_age BETWEEN now() - '$between' AND clock_timestamp() - '$began'"
	),
	'300|t',
	$_->name . ' counts its commits, and dates the first'
) for $node, HOOK ? $standby : ();
SKIP:
{
	needs_hook('counts of reads');
	is( $node->sql(
			'SELECT buffer_reads + file_reads FROM nvwal_status, pg_stat_nvwal_readers WHERE pid = pg_backend_pid() AND undrained_commits > 0'
		),
		0,
		'which is no read for the statistics');
}
$standby->resume_drain;

note 'each commit is counted once';
for my $case (
	[ $insert, '1 ' ],
	[
		"BEGIN; SET LOCAL nvwal.use_ring = off; $insert COMMIT; $insert",
		'1 use_ring_off=1'
	],
	[ "SET synchronous_commit = off; $insert", '0 ' ],
	[ 'CREATE TABLE gone (); DROP TABLE gone', '1 changes_files=1' ],
	[ 'TRUNCATE t', '0 changes_files=1' ],

	# Without the hook, nvwal hears neither that core has flushed these, nor of two phases.
	!HOOK
	? ()
	: ( [ 'CREATE DATABASE other', '0 changes_files=1' ],
		[
			"BEGIN; $insert PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p'",
			'2 '
		],
		[
			"BEGIN; TRUNCATE t; PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p'",
			'1 changes_files=1'
		]))
{
	my ($sql, $expected) = @$case;
	$node->take_fallbacks;
	$node->sql($sql);
	my ($in_ring, $fallbacks) = split /\|/,
	  $node->counter('ring_commits, fallback_commits');
	is("$in_ring " . $node->take_fallbacks, $expected, $sql);
	is($fallbacks, $expected =~ /=/ ? 1 : 0, 'fallback_commits is their sum');
}
$node->sql(
	"CREATE ROLE payments; GRANT ALL ON t, t_id_seq TO payments; SET ROLE payments; SET nvwal.use_ring = off; INSERT INTO t (note) VALUES ('a-payment')"
);
ok($node->pg_wal_has('a-payment'),
	'any user can make a commit wait for pg_wal');

SKIP:
{
	needs_hook('two-phase commit');
	note 'two-phase commit';
	$node->sql(
		"BEGIN; INSERT INTO t (note) VALUES ('phases-$_'); PREPARE TRANSACTION '$_'"
	) for qw(a b);
	$node->sql("COMMIT PREPARED 'a'");
	ok(!$node->pg_wal_has('phases-'), 'it is only in the ring');
	$node->crash;
	like(
		join('', $node->pg_nvwal(qw(discard --force --dry-run))),
		qr/prepared transactions may be forgotten/,
		'a discard warns of that');
	$node->start;
	is( $node->count_of('phases-a')
		  . $node->sql('SELECT gid FROM pg_prepared_xacts'),
		'1b',
		'and survives a crash');
	$node->sql("COMMIT PREPARED 'b'");

	is($node->take_fallbacks, 'row_locks=1',
		'after a restart, nothing is known of its row locks');

	# Were its commit lost, it would be prepared again without the lock on its parent.
	$node->sql(
		'CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1); CREATE TABLE child (id int REFERENCES parent)'
	);
	$node->pause_drain;
	$node->sql(
		"BEGIN; INSERT INTO child VALUES (1); PREPARE TRANSACTION 'c'; SELECT nvwal_drain(); COMMIT PREPARED 'c'"
	);
	$node->crash_losing_ring;
	$node->pg_nvwal('discard');
	$node->start;
	is( $node->sql(
			'SELECT count(*) FROM child; SELECT gid FROM pg_prepared_xacts'),
		1,
		'the commit of one that has locked a row is not lost with the ring');
	$standby->stop;
	$standby = $node->standby('second');
}

note 'switching off and on';
for
  my $setup ([qw(emulated mapped)], [qw(emulated staged)], [qw(block staged)])
{
	$_->configure(medium => $setup->[0], mode => $setup->[1])
	  for $node, $standby;
	$_->restart for $node, $standby;
	$standby->expect_standby_ring($node);
	my $note = $node->commit_in_ring;
	for my $each ($node, $standby)
	{
		$each->reload_with('nvwal.enabled', 'off');
		$each->until_active(0);
		is( $each->status('inactive_reason, undrained_bytes')
			  . (-e $each->marker // ''),
			'nvwal.enabled is off|0',
			"@$setup: " . $each->name . ' drains and unbinds');
	}
	$node->take_fallbacks;
	$node->sql("INSERT INTO t (note) VALUES ('$note')");
	is($node->take_fallbacks, 'disabled=1',
		"@$setup: commits wait for pg_wal");
	$_->reload_with('nvwal.enabled', 'on') for $node, $standby;
	$node->until_active(1);
	$standby->expect_standby_ring($node);
	my ($later) = $node->crash_with_commits;
	$node->starts_with(qr/nvwal restored [1-9]/,
		"@$setup: switched on, the ring is in use again");
	is($node->count_of($note) + $node->count_of($later),
		21, "@$setup: nothing is lost");
}
$standby->equals($node, 'the standby has it all');

SKIP:
{
	needs_hook("a standby's ring");
	# The walreceiver can be busy, and take up a reload later than the watchdog.
	$standby->expect_standby_ring($node);
	$standby->sql('ALTER SYSTEM SET nvwal.enabled = off');
	my $offset = -s $standby->logfile;
	kill 'HUP', $standby->children(qr/nvwal watchdog/);
	$standby->wait_for_log(qr/nvwal is switched off/, $offset);
	$standby->pause_drain;
	$node->sql($insert);
	$standby->catch_up($node);
	ok(!-e $standby->marker, 'a standby that says that it is off stays off');
	$standby->resume_drain;
	$standby->reload_with('nvwal.enabled', 'on');
	$standby->expect_standby_ring($node);
}

my $note = $node->commit_in_ring;
$standby->catch_up($node);
for my $each ($node, $standby)
{
	$each->reload_with('nvwal.enabled', 'off');
	$each->until_active(0);
}
$_->crash for $node, $standby;
remove_tree($node->ring_dir);
$node->starts_with(
	qr/WARNING:  could not access ring directory.*runs without a ring/s,
	'while it is off, a crashed cluster needs no ring');
$standby->append_conf('postgresql.conf', "shared_preload_libraries = ''");
$standby->start;
is($_->count_of($note), 10, $_->name . ' has the commits')
  for $node, $standby;
$_->stop for $standby, $node;
unlike(
	slurp_file($node->logfile),
	qr/watchdog.*exited with exit code/,
	'no stop has logged the watchdog as a fault');

done_testing();
