# Whoever is told of a commit or a WAL position gets it from a volatile ring at once,
# and drained.  The WAL writer is paused throughout, so nothing can wait for it.
use strict;
use warnings FATAL => 'all';

use File::Path qw(rmtree);
use File::Temp;
use IPC::Run;
use NvwalTest qw(eventually needs_hook);
use PostgreSQL::Test::Utils;
use Test::More;

sub create
{
	my ($name, @options) = @_;
	return NvwalTest->create(
		$name,
		logical => 1,
		@options,
		medium => 'volatile',
		ring_dir => File::Temp::tempdir(
			'nvwal.XXXXXX',
			DIR => '/dev/shm',
			CLEANUP => 1));
}

sub reboot
{
	my ($node) = @_;
	$node->crash;
	rmtree($node->ring_dir);
	$node->start;
	return;
}

my $publisher = create('publisher');
$publisher->sql(
	"SELECT pg_create_logical_replication_slot('poller', 'test_decoding')");

note 'positions';
for my $question (
	'SELECT pg_current_wal_flush_lsn()',
	'SELECT pg_current_wal_lsn()',
	"SELECT end_lsn FROM pg_replication_slot_advance('poller', 'FF/0')")
{
	my $note = $publisher->commit_in_ring;
	my $committed = $publisher->status('persisted_lsn');
	my $answer = $publisher->sql($question);
	is($publisher->sql("SELECT '$answer'::pg_lsn >= '$committed'"),
		't', "$question covers every commit");
	reboot($publisher);
	is($publisher->count_of($note), 10, 'and a reboot keeps what it covers');
}

note 'a poller that advances its slot when it finds no changes';
$publisher->sql(
	"SELECT count(*) FROM pg_logical_slot_get_changes('poller', NULL, NULL)");
my $arrived = 0;
for (1 .. 5)
{
	my $note = $publisher->commit_in_ring;
	my $lsn = $publisher->sql('SELECT pg_current_wal_lsn()');
	$arrived += $publisher->sql(
		"SELECT count(*) FROM pg_logical_slot_get_changes('poller', '$lsn', NULL) WHERE data ~ '$note'"
	);
	$publisher->sql(
		"SELECT nvwal_drain(); SELECT pg_replication_slot_advance('poller', greatest('$lsn', confirmed_flush_lsn)) FROM pg_replication_slots"
	);
}
is($arrived, 50, 'it gets every change');

SKIP:
{
	needs_hook('walsenders that drain');
	note 'a synchronous subscriber, with volatile rings on both sides';
	my $subscriber = create('subscriber');
	$publisher->resume_drain;
	$publisher->sql('CREATE PUBLICATION everything FOR TABLE t');
	$subscriber->sql(
		"CREATE SUBSCRIPTION everything CONNECTION '@{[ $publisher->connstr ]} dbname=postgres' PUBLICATION everything WITH (synchronous_commit = local)"
	);
	$subscriber->wait_for_subscription_sync($publisher, 'everything');
	$_->pause_drain for $publisher, $subscriber;
	$publisher->sql("INSERT INTO t (note) VALUES ('not waited for')");
	$subscriber->until_true(
		"count(*) = 1 FROM t WHERE note = 'not waited for'");
	ok($publisher->pg_wal_has('not waited for'),
		'what is sent has been drained');

	$publisher->wait_for_standbys('everything');
	$publisher->psql(
		'postgres',
		"INSERT INTO t (note) VALUES ('confirmed');\n" x 20,
		timeout => $PostgreSQL::Test::Utils::timeout_default);
	reboot($_) for $publisher, $subscriber;
	is($subscriber->count_of('confirmed'),
		20, 'what is confirmed survives a reboot');
	$publisher->wait_for_standbys('everything');
	$publisher->sql("INSERT INTO t (note) VALUES ('afterwards')");
	is($subscriber->rows_digest, $publisher->rows_digest,
		'replication goes on, to the same rows');
	$subscriber->stop;
	$publisher->wait_for_standbys('');
}

note 'a stop that something holds up, and that is cut short';
for my $culprit (qw(pg_recvlogical backend))
{
	my @program =
	  $culprit eq 'backend'
	  ? qw(psql -X -c)
	  : qw(pg_recvlogical --start --no-loop --slot=poller --file=/dev/null);
	push @program, 'SELECT pg_sleep(1000)' if $culprit eq 'backend';
	my $client = IPC::Run::start(
		[ @program, '--dbname' => $publisher->connstr('postgres') ],
		'2>', \my $messages);
	my $pid = eventually(
		'its process',
		sub {
			$publisher->sql(
				"SELECT pid FROM pg_stat_activity WHERE wait_event IN ('PgSleep', 'WalSenderWaitForWal', 'WalSenderWaitForWAL')"
			);
		});

	kill 'STOP', $pid;
	my $note = $publisher->commit_in_ring(100);
	kill 'INT', $publisher->{_pid};
	kill 'CONT', $publisher->{paused} if $culprit ne 'backend';
	eventually(
		'the drain',
		sub {
			$publisher->pg_wal_has($note)
			  && ($culprit eq 'backend' || !-e $publisher->marker);
		});
	eventually('the watchdog to exit',
		sub { !$publisher->children(qr/nvwal watchdog/) });
	reboot($publisher);
	$client->kill_kill;
	is($publisher->count_of($note), 100,
		"a stalled $culprit costs no commit");
}
$publisher->stop;

done_testing();
