# Logical replication depends on no undrained WAL, so it goes on after a discard
# on either side, with no gap and no phantom.
# Needs the hook, without which nobody sees undrained WAL.
use strict;
use warnings FATAL => 'all';

use File::Temp ();
use NvwalTest  qw(lsn_number);
use PostgreSQL::Test::Utils;
use Test::More;

my $publisher = NvwalTest->create(
	'publisher',
	logical => 1,
	conf => 'max_prepared_transactions = 1');
my $subscriber =
  NvwalTest->create('subscriber', conf => 'max_prepared_transactions = 1');

sub discard
{
	my ($node) = @_;
	$node->crash_losing_ring;
	$node->pg_nvwal('discard');
	return ($node->try_start)[1];
}

sub slots
{
	return
	  shift->sql(
		"SELECT string_agg(slot_name, ' ' ORDER BY slot_name) FROM pg_replication_slots"
	  );
}

note 'positions';
my $volatile = NvwalTest->create(
	'volatile',
	medium => 'volatile',
	ring_dir =>
	  File::Temp::tempdir('nvwal-XXXXXX', DIR => '/dev/shm', CLEANUP => 1));
my $unsafe = $volatile->commit_in_ring;
$volatile->sql('SELECT pg_current_wal_lsn()');
ok($volatile->pg_wal_has($unsafe),
	'on a volatile ring, asking drains even with no slot');
$volatile->stop;

my $note = $publisher->commit_in_ring;
$publisher->sql('SELECT pg_current_wal_lsn(), pg_current_wal_flush_lsn()');
ok(!$publisher->pg_wal_has($note),
	'with no logical slot, asking drains nothing');
$publisher->sql(
	"SELECT pg_create_logical_replication_slot('poller', 'test_decoding')");
for my $question (qw(pg_current_wal_lsn pg_current_wal_flush_lsn))
{
	$note = $publisher->commit_in_ring;
	$publisher->sql("SELECT $question()");
	ok($publisher->pg_wal_has($note), "with one, $question() does");
}

note 'drained WAL that ends inside a record';
$publisher->sql(
	"SELECT FROM pg_logical_slot_get_changes('poller', NULL, NULL)");
$note = $publisher->commit_in_ring;
$publisher->sql(
	"BEGIN; SELECT pg_logical_emit_message(false, '', repeat('x', 6000000)); ROLLBACK"
);
my $handed_out = $publisher->status('drained_lsn');
my $log = discard($publisher);
my ($fork) =
  $publisher->sql("SELECT pg_read_file('pg_wal/00000002.history')") =~
  /^1\t(\S+)/;
cmp_ok(lsn_number($fork), '<', lsn_number($handed_out),
	'the fork is before that position');
like($log, qr/was discarded/, 'the start reports the discard');
$publisher->sql(<<"SQL");
INSERT INTO t (note) VALUES ('after the fork');
SELECT pg_replication_slot_advance('poller', '$handed_out');
SQL
is( $publisher->sql(
		"SELECT count(*) FROM pg_logical_slot_get_changes('poller', NULL, NULL) WHERE data ~ 'after the fork'"
	),
	1,
	'a poller that goes on from there skips no commit');

note 'a subscriber that loses its ring';
$publisher->sql('CREATE PUBLICATION everything FOR TABLE t');
$subscriber->sql(<<"SQL");
CREATE TABLE own (i int);
CREATE SUBSCRIPTION everything CONNECTION '@{[ $publisher->connstr ]} dbname=postgres' PUBLICATION everything
  WITH (two_phase)
SQL
$subscriber->wait_for_subscription_sync($publisher, 'everything');
$subscriber->until_true("subtwophasestate = 'e' FROM pg_subscription");
$subscriber->pause_drain;
my $first = $publisher->sql(
	"INSERT INTO t (note) VALUES ('first worker'); SELECT pg_current_wal_lsn()"
);
$subscriber->until_true("count(*) = 1 FROM t WHERE note = 'first worker'");
my $worker = $subscriber->sql('SELECT pid FROM pg_stat_subscription');
$subscriber->sql("SELECT pg_terminate_backend($worker)");
$subscriber->until_true("pid <> $worker FROM pg_stat_subscription");
$publisher->until_true("flush_lsn >= '$first' FROM pg_stat_replication");
ok($subscriber->pg_wal_has('first worker'),
	'a new worker drains what the last one applied before it confirms that');
$publisher->sql("INSERT INTO t (note) VALUES ('applied-row');\n" x 100);
$subscriber->until_true("count(*) = 100 FROM t WHERE note = 'applied-row'");
$subscriber->sql('INSERT INTO own VALUES (1)');

# Two more rounds of feedback come after that local commit.
for (1 .. 2)
{
	my $lsn = $publisher->sql(
		"INSERT INTO t (note) VALUES ('later'); SELECT pg_current_wal_lsn()");
	$publisher->until_true("write_lsn >= '$lsn' FROM pg_stat_replication");
}
ok( !$subscriber->pg_wal_has('applied-row'),
	'what it has applied is not drained');
discard($subscriber);
$subscriber->until_true("count(*) = 2 FROM t WHERE note = 'later'");
is($subscriber->rows_digest, $publisher->rows_digest,
	'it gets every row again');

note 'a trigger that asks for the position in an apply worker';
$subscriber->sql(<<'SQL');
CREATE TABLE asked (lsn pg_lsn);
CREATE FUNCTION ask() RETURNS trigger LANGUAGE plpgsql AS
  'BEGIN INSERT INTO public.asked VALUES (pg_current_wal_lsn()); RETURN NULL; END';
CREATE TRIGGER ask AFTER INSERT ON t FOR EACH ROW WHEN (new.note = 'asks') EXECUTE FUNCTION ask();
ALTER TABLE t ENABLE REPLICA TRIGGER ask;
SQL
$subscriber->pause_drain;
my $local =
  $subscriber->sql('INSERT INTO own VALUES (2); SELECT pg_current_wal_lsn()');
$publisher->sql("INSERT INTO t (note) VALUES ('asks')");
$subscriber->until_true('EXISTS (SELECT FROM asked)');
is($subscriber->sql("SELECT lsn >= '$local' FROM asked"),
	't', 'the answer covers a local commit in the ring');

note 'a prepared transaction, which is confirmed without a look at the WAL';
$subscriber->until_true("subtwophasestate = 'e' FROM pg_subscription");
$subscriber->take_fallbacks;
$publisher->sql(
	"BEGIN; INSERT INTO t (note) VALUES ('prepared'); PREPARE TRANSACTION 'p'"
);
$subscriber->until_true('EXISTS (SELECT FROM pg_prepared_xacts)');
is($subscriber->take_fallbacks,
	'two_phase=1', 'the subscriber has it in pg_wal');
discard($subscriber);
$publisher->sql("COMMIT PREPARED 'p'");
$subscriber->until_true("count(*) = 1 FROM t WHERE note = 'prepared'");

note 'a publisher that loses its ring';
$subscriber->sql('ALTER SUBSCRIPTION everything DISABLE');
$publisher->until_true('NOT EXISTS (SELECT FROM pg_stat_replication)');
$note = $publisher->commit_in_ring;
discard($publisher);
is( $publisher->count_of($note) . ' ' . slots($publisher),
	'0 everything poller',
	'it loses commits, and keeps its slots');
$subscriber->sql('ALTER SUBSCRIPTION everything ENABLE');
$publisher->pause_drain;
$publisher->sql("INSERT INTO t (note) VALUES ('sent')");
$subscriber->until_true("count(*) = 1 FROM t WHERE note = 'sent'");
discard($publisher);
$publisher->sql("INSERT INTO t (note) VALUES ('last')");
$subscriber->until_true("count(*) = 1 FROM t WHERE note = 'last'");
is($subscriber->rows_digest, $publisher->rows_digest,
	'the subscriber has no gap and no phantom');

note 'block rings, with a subscriber that confirms each commit';
for my $node ($subscriber, $publisher)
{
	$node->configure(medium => 'block');
	$node->restart;
	$node->pause_drain;
}
$subscriber->sql(
	'ALTER SUBSCRIPTION everything SET (synchronous_commit = local)');
$publisher->wait_for_standbys('everything');
$publisher->sql("INSERT INTO t (note) VALUES ('one by one');\n" x 5);
like($subscriber->take_fallbacks,
	qr/waits_for_standby=/, 'it goes straight to pg_wal');
$publisher->wait_for_standbys('');
$publisher->take_fallbacks;
$publisher->sql("INSERT INTO t (note) VALUES ('decoded');\n" x 5);
$subscriber->until_true("count(*) = 5 FROM t WHERE note = 'decoded'");
is($publisher->take_fallbacks, '', 'the publisher commits to its ring');
discard($_) for $publisher, $subscriber;
$subscriber->until_true("count(*) = 5 FROM t WHERE note = 'decoded'");
is($subscriber->rows_digest, $publisher->rows_digest,
	'and both can lose theirs');
$subscriber->stop;

note 'a copy, whose consumers may have gone on with its source';
$publisher->crash_losing_ring;
my $copy = NvwalTest->new('copy');
system_or_bail('cp', '-a', $publisher->data_dir, $copy->data_dir);
$copy->configure(conf => 'port = ' . $copy->port);
$copy->pg_nvwal('discard');
$copy->start;
is(slots($copy), '', 'its discard drops the logical slots');
$copy->stop;

done_testing();
