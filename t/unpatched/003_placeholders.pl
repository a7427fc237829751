# A commit that core has ended is still running for everyone else, until it is durable.
# Needs an unpatched server.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(eventually process_state);
use NvwalUnit qw(compile_module);
use PostgreSQL::Test::Utils;
use Rig::Client;
use Test::More;

my $node = NvwalTest->create('main',
		conf => "shared_preload_libraries = 'nvwal, "
	  . compile_module('pauser')
	  . "'");
$node->sql('CREATE EXTENSION amcheck; CREATE TABLE other (n int)');

sub insert { return "INSERT INTO t (note) VALUES ('" . shift . "')" }

# Hold a commit at a place of t/unit/pauser.c.  Returns the code that lets it go on.
sub hold
{
	my ($place, $sql, @connection) = @_;
	my $client = Rig::Client->new($node, @connection);
	my $pid = $node->run_until_stopped($client,
		"SET LOCAL pauser.stop = $place; $sql");
	return sub {
		my ($no_wait) = @_;
		kill 'CONT', $pid;
		return $no_wait ? $client : $client->await->{error};
	};
}

sub fallbacks_of
{
	my ($sql) = @_;
	$node->take_fallbacks;
	$node->sql($sql);
	return $node->take_fallbacks;
}

sub until_waiting
{
	my ($query) = @_;
	return $node->until_true(
		"EXISTS (SELECT FROM pg_stat_activity WHERE state = 'active' AND $query)"
	);
}

note 'visibility';
my $reader = Rig::Client->new($node);
for my $subtransactions (0, 3, 64, 70)
{
	my $note = "with $subtransactions";
	my $count = "SELECT count(*) FROM t WHERE note = '$note'";
	my $resume = hold('ended',
			'BEGIN; '
		  . ('SAVEPOINT s; ' . insert($note) . '; ') x $subtransactions
		  . insert($note)
		  . '; COMMIT');
	is($reader->text($count),
		0, "$subtransactions subtransactions: no row is visible");
	is( $reader->text(
			'SELECT DISTINCT pg_xact_status(x) FROM pg_snapshot_xip(pg_current_snapshot()) x'
		),
		'in progress',
		'it is in progress');
	$resume->();
	is( $reader->text($count),
		$subtransactions + 1,
		'then all are, though the reader has a snapshot cached');
}

my $resume = hold('ended', "DELETE FROM t WHERE note = 'with 3'");
$node->sql('VACUUM t');
is($node->count_of('with 3'), 4, 'VACUUM keeps the rows that it deletes');
$resume->();

note 'a failure after the placeholder is claimed';
my @skewed = map { Rig::Client->new($node) } 1, 2;
$_->rows("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT count(*) FROM other")
  for @skewed;
$_->rows('INSERT INTO other VALUES (1)') for @skewed;
$skewed[0]->rows('COMMIT');
$skewed[1]->submit('COMMIT');
like(
	$skewed[1]->await->{error},
	qr/could not serialize/,
	'the serialization check fails');
is( $skewed[1]->text(
		"SELECT current_setting('synchronous_commit'), pg_snapshot_xmin(s) = pg_snapshot_xmax(s) FROM pg_current_snapshot() s"
	),
	'on|t',
	'and leaves the setting and the placeholder as they were');

note 'CREATE INDEX CONCURRENTLY';
for my $command ('CREATE INDEX CONCURRENTLY notes ON t (note)',
	'REINDEX TABLE CONCURRENTLY t')
{
	my $builder = Rig::Client->new($node);
	my $blocker = Rig::Client->new($node);
	my $pid = $builder->text('SELECT pg_backend_pid()');
	$blocker->rows('BEGIN; ' . insert('blocks the build'));
	$resume = hold('ended', insert('before the build'));
	$builder->submit($command);
	until_waiting("pid = $pid AND wait_event = 'NvwalWrite'");
	is( $node->sql(
			"SELECT count(*) FROM pg_locks WHERE pid = $pid AND NOT granted"),
		0,
		"$command: it waits for the placeholder first");
	$resume->();

	until_waiting("pid = $pid AND wait_event = 'virtualxid'");
	is(fallbacks_of(insert('beside the build')),
		'concurrent_ddl=1', 'a commit to its table is left to core');
	is(fallbacks_of('INSERT INTO other VALUES (2)'),
		'', 'one to another table is not');
	$blocker->rows('COMMIT');
	is($builder->await->{error}, undef, 'the build ends');
	is( fallbacks_of(
			insert('after the build')
			  . "; SELECT bt_index_check('notes', true)"),
		'',
		'the index is whole, and the ring is used again');
}

my ($builder, $blocker) = map { Rig::Client->new($node) } 1, 2;
$resume = hold('ended', 'INSERT INTO other VALUES (5)');
$builder->submit('CREATE INDEX CONCURRENTLY ON t (id)');
until_waiting("wait_event = 'NvwalWrite'");
$node->sql(
	"SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE query LIKE 'CREATE INDEX%'"
);
like(
	$builder->await->{error},
	qr/canceling statement/,
	'the wait for a stuck commit can be cancelled');
$builder->submit('VACUUM FULL t');
is($builder->await->{error}, undef, 'VACUUM FULL does not wait for it');
$resume->();

$blocker->rows('BEGIN; ' . insert('blocks the build'));
$builder->submit('CREATE INDEX CONCURRENTLY ON t (id)');
until_waiting("wait_event = 'virtualxid'");
$node->sql(
	"SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE wait_event = 'virtualxid'"
);
is(fallbacks_of(insert('after the kill')),
	'', 'also after a build is terminated');
$blocker->rows('COMMIT');

$node->sql('CREATE TABLE wide (n int);' . 'CREATE INDEX ON wide (n);' x 70);
$builder = Rig::Client->new($node);
$blocker->rows('BEGIN; INSERT INTO wide VALUES (1)');
$builder->submit('REINDEX TABLE CONCURRENTLY wide');
until_waiting("wait_event = 'virtualxid'");
is(fallbacks_of('INSERT INTO other VALUES (3)'),
	'concurrent_ddl=1',
	'with too many relations to list, all commits are left to core');
$blocker->rows('COMMIT');
$builder->await;
is(fallbacks_of('INSERT INTO other VALUES (4)'), '', 'until that ends');

note 'other commits that are left to core';
is(fallbacks_of('CREATE TEMPORARY TABLE scratch () ON COMMIT DROP'),
	'needs_hook=1', 'one that has used a temporary table');
$node->sql("SELECT pg_replication_origin_create('elsewhere')");
is( fallbacks_of(
		"SELECT pg_replication_origin_session_setup('elsewhere'); "
		  . insert('applied')),
	'needs_hook=1',
	'one with a replication origin');

my @held = map { hold('claimed', insert('holds a placeholder')) } 1 .. 6;
is(fallbacks_of(insert('finds none')),
	'no_placeholder=1', 'one that finds no placeholder free');
$_->() for @held;

# The first keeps the lock that orders notifications.
$resume = hold('ended', 'NOTIFY queue; ' . insert('notifies'));
my @queued = map { Rig::Client->new($node) } 1 .. 5;
$_->submit('NOTIFY queue; ' . insert('notifies')) for @queued;
$node->until_true(
	"count(*) = 5 FROM pg_stat_activity WHERE wait_event = 'object'");
is(fallbacks_of(insert('beside the queue')),
	'no_placeholder=1', 'or finds them all queueing to notify');
$resume->();
$_->await for @queued;
@queued = @held = @skewed = ();

note 'DROP DATABASE ... FORCE';
$node->sql('CREATE DATABASE doomed');
$resume = hold('ended', 'CREATE TABLE last_words ()', database => 'doomed');
$builder->submit('DROP DATABASE doomed WITH (FORCE)');
until_waiting("query LIKE 'DROP DATABASE%'");
$resume->();
is($builder->await->{error},
	undef, 'it does not take a placeholder for a prepared transaction');

note 'synchronous_standby_names is set in between';
my $standby = $node->standby('standby');
$standby->stop;
$node->pause_drain;
$resume = hold('claimed', insert('waits after all'));
$node->reload_with(synchronous_standby_names => 'standby');

# The checkpointer publishes the setting, and has taken up the reload by the time that it checkpoints.
$node->sql('CHECKPOINT');
my $client = $resume->('no wait');
until_waiting("wait_event = 'SyncRep'");
is($node->count_of('waits after all'),
	0, 'the commit waits, and is invisible meanwhile');
is( $node->sql(
		"SELECT count(*) FROM pg_locks WHERE virtualtransaction LIKE '%/0' AND locktype = 'relation'"
	),
	0,
	'its locks have their owner');
$standby->start;
is($client->await->{error},
	undef, 'the standby releases it, with no WAL writer');
is(fallbacks_of(insert('synchronous')),
	'waits_for_standby=1', 'later commits are left to core');
$standby->stop;

note 'the postmaster dies during the wait for a placeholder';
$node->reload_with(synchronous_standby_names => '');
$node->sql('CHECKPOINT');
$resume = hold('ended', insert('outlives the postmaster'));
$builder = Rig::Client->new($node);
my $pid = $builder->text('SELECT pg_backend_pid()');
$builder->submit('CREATE INDEX CONCURRENTLY ON t (id)');
until_waiting("wait_event = 'NvwalWrite'");
my @children = $node->children;
$node->kill9;
eventually('the build to end', sub { process_state($pid) eq 'Z' });
unlike(slurp_file($node->logfile), qr/PANIC/, 'the build just exits');
kill 'KILL', @children;

done_testing();
