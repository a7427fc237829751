# In Patroni's synchronous mode a node that loses its ring heals with no operator,
# and no commit that the synchronous replica had is lost.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use List::Util qw(first);
use PatroniCluster
  qw(await_leader heals leader replicas start_cluster synchronous_replica);
use Test::More;

my $REPAIRED =
  qr/under repair by streaming.*the repair of ring \w+ is complete/s;
my $REWOUND =
  qr/pg_rewind exit code=0\n.*\n.*\n.*rewinding from last common checkpoint/;
my $STOPPED = qr/stopping, because this server's WAL goes past the fork/;
my $RESIGNED =
  qr/removed leader key after trying and failing to start postgres/;

my @nodes = start_cluster();

# Commit without waiting for the synchronous replica.
sub commit_locally
{
	my ($sql) = @_;
	return leader->sql("SET synchronous_commit = local; $sql");
}

note 'the synchronous replica';
my $replica = synchronous_replica();
$replica->pause_drain;
my $note = leader->commit_in_ring;
leader->resume_drain;
$replica->crash_losing_ring;
ok(!$replica->pg_wal_has($note), 'it has lost commits that it acknowledged');
$replica->start_patroni;
heals($note => 10);
like($replica->news, $REPAIRED, 'it was repaired by streaming');

note 'the leader is back before its lock expires';
my ($old, $successor) = (leader, synchronous_replica());
$note = $old->commit_in_ring;
$old->crash_losing_ring;
$old->start_patroni;
is(await_leader(@nodes)->name,
	$successor->name, 'the synchronous replica takes over');
heals($note => 10);
like($old->news, qr/$RESIGNED.*$REPAIRED/s,
	'the old leader gave up its lock, and was repaired');
unlike($old->news, qr/running pg_rewind/, 'with no rewind');

note "the leader's server dies, and Patroni lives";
($old, $successor) = (leader, synchronous_replica());
$note = $old->commit_in_ring;
$old->lose_ring_under_patroni;
is(await_leader(@nodes)->name,
	$successor->name, 'the synchronous replica takes over');
heals($note => 10);
like(
	$old->news,
	qr/starting primary after failure.*$RESIGNED.*$REPAIRED/s,
	'the old leader was repaired');

for my $how ('SELECT nvwal_drain()', 'CHECKPOINT')
{
	note "the leader's pg_wal is past the fork, by $how";
	($old, $successor) = (leader, synchronous_replica());
	$note = $old->commit_in_ring;
	$old->cut_off($_) for replicas();
	commit_locally("INSERT INTO t (note) VALUES ('diverged'); $how");
	$old->crash_losing_ring;
	$old->start_patroni if $how ne 'CHECKPOINT';
	is(await_leader(@nodes)->name,
		$successor->name, 'the synchronous replica takes over');
	$old->start_patroni if $how eq 'CHECKPOINT';
	heals($note => 10, diverged => 0);
	like(
		$old->news,
		qr/(?:$STOPPED|single user mode).*$REWOUND/s,
		'the old leader was stopped cleanly, and rewound');
}

# Patroni judges a crashed replica by minRecoveryPoint, which a DROP TABLE raises.
for my $shows (0, 1)
{
	note 'a replica is past the fork, and pg_control '
	  . ($shows ? 'shows it' : 'does not show it');
	($old, $successor) = (leader, synchronous_replica());
	$replica = first { $_ != $successor } replicas();

	# pg_rewind begins at this checkpoint, and the replica's files lack these rows.
	$old->sql(
		"CREATE TABLE early_$shows AS SELECT generate_series(1, 1000); CHECKPOINT"
	);
	$note = $old->commit_in_ring;
	$old->cut_off($successor);
	commit_locally("INSERT INTO t (note) VALUES ('diverged')");
	commit_locally('CREATE TABLE dropped (); DROP TABLE dropped') if $shows;
	$replica->catch_up($old);
	$replica->sql('SELECT nvwal_drain()');
	$_->crash_losing_ring for $replica, $old;
	$old->start_patroni;
	is(await_leader(@nodes)->name,
		$successor->name, 'the synchronous replica takes over');

	# Patroni compares timelines only once the leader has published its role.
	$successor->mark_log;
	$successor->await_news(qr/(?:the leader with the lock.*){2}/s);
	$replica->start_patroni;
	heals($note => 10, diverged => 0);
	like(
		$replica->news,
		$shows ? qr/single user mode.*$REWOUND/s : qr/$STOPPED.*$REWOUND/s,
		'the replica was rewound');
	is($replica->sql("SELECT count(*) FROM early_$shows"),
		1000, 'and has the rows from before the checkpoint');
}

$_->crash for @nodes;
done_testing();
