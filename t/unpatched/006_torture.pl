# With pauses between the steps of each commit, no reader sees part of a transaction, no index
# misses a row, and a standby and a subscriber end with the primary's rows.
# Needs an unpatched server.
use strict;
use warnings FATAL => 'all';

use IPC::Run;
use NvwalTest qw(eventually run_program);
use NvwalUnit qw(compile_module);
use PostgreSQL::Test::Utils;
use Rig::Client;
use Rig::Cycles qw(cycles repeat tally);
use Test::More;

my $node = NvwalTest->create(
	'primary',
	logical => 1,
	medium => 'block',
	conf => "shared_preload_libraries = 'nvwal, "
	  . compile_module('pauser') . "'\n"
	  . <<'CONF');
max_connections = 32
pauser.max_us = 20000
autovacuum = on
autovacuum_naptime = 1s
checkpoint_timeout = 30s
wal_keep_size = 512MB
deadlock_timeout = 200ms
hot_standby_feedback = on
max_standby_streaming_delay = -1
CONF

# Each transaction adds or removes one batch of rows, whose amounts add up to zero.
my $table =
  'CREATE TABLE entry (id bigserial PRIMARY KEY, batch bigint, amount int);';
$node->sql($table . <<'SQL');
CREATE EXTENSION amcheck;
CREATE SEQUENCE batches;
CREATE INDEX entry_batch ON entry (batch);
CREATE TABLE on_call (id int PRIMARY KEY, is_on boolean);
INSERT INTO on_call VALUES (1, true), (2, true), (3, true);
CREATE TABLE parted (n int) PARTITION BY LIST (n);
CREATE TABLE part_one PARTITION OF parted FOR VALUES IN (1);
CREATE TABLE part_two PARTITION OF parted FOR VALUES IN (2);
CREATE MATERIALIZED VIEW totals AS SELECT batch, sum(amount) FROM entry GROUP BY batch;
CREATE UNIQUE INDEX ON totals (batch);
CREATE PUBLICATION entries FOR TABLE entry;
SQL
my $has_repack = $node->sql(
	"SELECT count(*) FROM pg_available_extensions WHERE name = 'pg_repack'");
$node->sql(
	'CREATE EXTENSION pg_repack; CREATE TABLE repacked (LIKE entry INCLUDING ALL)'
) if $has_repack;
diag 'pg_repack is not installed, so it is left out'
  if !$has_repack && $ENV{NVWAL_TORTURE};

my $standby = $node->standby('standby');
my $subscriber = NvwalTest->create('subscriber');
$subscriber->sql($table
	  . "CREATE SUBSCRIPTION entries CONNECTION '@{[ $node->connstr ]} dbname=postgres' PUBLICATION entries"
);
$subscriber->wait_for_subscription_sync($node, 'entries');

my $batch = "SELECT nextval('batches') AS batch \\gset\nBEGIN;\n";
my $add = 'INSERT INTO entry (batch, amount) VALUES (:batch,';
my $none_partial =
  'SELECT 1 / (count(*) = 0)::int FROM (SELECT FROM entry GROUP BY batch HAVING sum(amount) <> 0) partial;';
my %scripts = (
	'plain@30' => "$batch $add 1); $add -1); COMMIT;",
	'savepoints@3' => "$batch $add -70);"
	  . "SAVEPOINT s; $add 1);" x 70
	  . 'COMMIT;',
	'few_savepoints@6' =>
	  "$batch $add -1); SAVEPOINT s; $add 5); ROLLBACK TO s; $add 1); COMMIT;",
	'aborted@2' => "$batch $add 1); ROLLBACK;",
	'notifying@3' => "$batch $add 1); $add -1); NOTIFY noise; COMMIT;",
	'partitioned@4' => 'INSERT INTO parted VALUES (1);',
	'deleting@2' =>
	  'DELETE FROM entry WHERE batch < (SELECT last_value - 1000 FROM batches);',
	'reading@10' => $none_partial,
	'serializable@8' => <<'SQL');
\set id random(1, 3)
BEGIN ISOLATION LEVEL SERIALIZABLE;
SELECT count(*) AS on_duty, 1 / count(*) AS never_none FROM on_call WHERE is_on \gset
UPDATE on_call SET is_on = NOT is_on OR :on_duty = 1 WHERE id = :id;
COMMIT;
SQL
$scripts{'repacked@8'} =
  "$batch INSERT INTO repacked (batch) VALUES (:batch); INSERT INTO t (note) VALUES ('repacked'); COMMIT;"
  if $has_repack;

my $directory = PostgreSQL::Test::Utils::tempdir();

# Start pgbench.  It ends early, with a message, only if one of its checks fails.
sub load
{
	my ($server, $database, $clients, %files) = @_;
	my $load = { errors => '' };
	my @options = map {
		my $path = "$directory/" . s/@.*//r;
		unlink $path;
		append_to_file($path, $files{$_});
		('-f', "$directory/$_");
	} sort keys %files;
	$load->{run} = IPC::Run::start(
		[
			qw(pgbench -n -T 100000 --max-tries=1000 -c),
			$clients, @options, $server->connstr($database)
		],
		'>',
		'/dev/null',
		'2>',
		\$load->{errors});
	return $load;
}

my @loads = (
	load($node, 'postgres', 12, %scripts),
	map {
		load($_, 'postgres', 1, follower => "$none_partial\n\\sleep 20 ms")
	} $standby,
	$subscriber);
my ($session, $listener) = map { Rig::Client->new($node) } 1, 2;

sub check_index
{
	return $session->rows("SELECT bt_index_check('$_[0]', true)");
}

my @chores = (
	sub {
		$session->rows('CREATE INDEX CONCURRENTLY passing ON entry (amount)');
		check_index('passing');
		$session->rows('DROP INDEX CONCURRENTLY passing');
	},
	sub {
		$session->rows('REINDEX INDEX CONCURRENTLY entry_batch');
		check_index('entry_batch');
	},
	sub {
		$session->rows('REINDEX TABLE CONCURRENTLY entry');
		check_index($_) for qw(entry_pkey entry_batch);
	},
	sub {
		$session->rows('REFRESH MATERIALIZED VIEW CONCURRENTLY totals');
		die 'a view has part of a transaction'
		  if $session->rows('SELECT FROM totals WHERE sum <> 0');
	},
	sub {
		$session->rows(
			'ALTER TABLE parted DETACH PARTITION part_two CONCURRENTLY');
		$session->rows(
			'ALTER TABLE parted ATTACH PARTITION part_two FOR VALUES IN (2)');
	},
	sub { $session->rows('VACUUM (FREEZE) entry, on_call') },
	sub { $session->rows('SELECT pg_switch_wal()') },
	sub {
		$session->rows('CREATE DATABASE doomed');
		$node->safe_psql('doomed', 'CREATE TABLE work (n int)');
		my $load =
		  load($node, 'doomed', 2, doomed => 'INSERT INTO work VALUES (1);');
		eventually('its writers',
			sub { $node->safe_psql('doomed', 'SELECT count(*) FROM work') });
		$session->rows('DROP DATABASE doomed WITH (FORCE)');
		$load->{run}->finish;
	},
	sub {
		my $id = $session->text("SELECT nextval('t_id_seq')");
		$listener->rows('LISTEN added');
		$session->submit("INSERT INTO t VALUES ($id); NOTIFY added");

		# An idle session is sent nothing but the notification.
		Rig::Client::readable($listener);
		die 'a notification came before its row'
		  unless $listener->rows("SELECT FROM t WHERE id = $id");
		$session->await;
		$listener->rows('UNLISTEN added');
	},
	sub {
		for (1 .. 20)
		{
			my $id =
			  $session->text('INSERT INTO t DEFAULT VALUES RETURNING id');
			die 'another session misses an acknowledged commit'
			  unless $listener->rows("SELECT FROM t WHERE id = $id");
		}
	});
push @chores, sub {
	my ($status, undef, $error) = run_program(
		qw(pg_repack --table=repacked --no-kill-backend --dbname=postgres),
		'--host=' . $node->host,
		'--port=' . $node->port);
	die "pg_repack: $error" if $status;
	die 'pg_repack has lost a row'
	  unless $session->rows(
		"SELECT WHERE (SELECT count(*) FROM repacked) = (SELECT count(*) FROM t WHERE note = 'repacked')"
	  );
	tally('runs of pg_repack', 1);
  }
  if $has_repack;

# A cycle goes through all the chores for at least five seconds.
repeat(
	'chores beside paused commits',
	cycles(2, 120),
	sub {
		my $until = time + 5;
		while (time <= $until)
		{
			$_->() for @chores;
			tally('rounds', 1);
		}
		for my $load (@loads)
		{
			$load->{run}->pump_nb if $load->{run}->pumpable;
			is($load->{errors} =~ s/^pgbench \(.*\n//r,
				'', 'no reader has seen part of a transaction');
		}
	});
$_->{run}->kill_kill for @loads;
$node->until_true(
	"NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = 'pgbench' OR backend_xid IS NOT NULL)"
);

my ($in_ring, $fallbacks) = split /\|/,
  $node->counter('ring_commits, fallback_commits');
my $summary = "$in_ring commits went to the ring, and these did not: "
  . $node->take_fallbacks;
diag $summary if $ENV{NVWAL_TORTURE};
ok($in_ring > $fallbacks / 4 && $summary =~ /concurrent_ddl/, $summary);

my $digest =
  'SELECT count(*), sum(amount), md5(string_agg(entry::text, NULL ORDER BY id)) FROM entry';
$node->wait_for_catchup('entries');
$standby->catch_up($node);
for my $server ($node, $standby, $subscriber)
{
	$server->sql('CREATE EXTENSION amcheck') if $server == $subscriber;
	is($server->sql($digest),
		$node->sql($digest), $server->name . ' has the same rows');
	is( join(
			'',
			run_program(
				qw(pg_amcheck --heapallindexed),
				$server->connstr('postgres'))),
		0,
		'and pg_amcheck finds nothing');
}
$_->stop for $subscriber, $standby, $node;

done_testing();
