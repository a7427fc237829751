# When the leader and its synchronous replica both lose their rings, Patroni elects
# nobody.  The operator's ways out all end with the same rows on every node.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use List::Util qw(first);
use PatroniCluster
  qw(await_leader has_no_leader heals leader replicas start_cluster synchronous_replica);
use Test::More;

my $REPAIRED = qr/the repair of ring \w+ is complete/;
my $REWOUND = qr/rewinding from last common checkpoint/;

my @nodes = start_cluster();

# The leader, its synchronous replica, and the other.
sub roles
{
	my $synchronous = synchronous_replica();
	return (leader, $synchronous, first { $_ != $synchronous } replicas());
}

sub fail_over_to
{
	my ($node) = @_;
	like(
		$node->patronictl('failover', '--candidate' => $node->name),
		qr/^0 .*Successfully failed over/s,
		'patronictl failover works');
	return await_leader($node);
}

note 'the third node has its ring';
my ($old, $synchronous, $third) = roles();
$synchronous->pause_drain;
my $note = $old->commit_in_ring;
$third->catch_up($old);
$_->crash_losing_ring for $synchronous, $old;
$_->start_patroni     for $synchronous, $old;
has_no_leader('no node leads', @nodes);
fail_over_to($third);
heals($note => 10);
like($_->news, $REPAIRED, $_->name . ' was repaired') for $old, $synchronous;

note 'every ring is lost, and the setting gives one up';
($old, $synchronous, $third) = roles();
$old->sql('SELECT nvwal_drain()');
$old->cut_off($third);
$note = $old->commit_in_ring;
$synchronous->sql('SELECT nvwal_drain()');
$_->crash_losing_ring for $synchronous, $third;
my $nonce = $old->crash_losing_ring;
$_->start_patroni for @nodes;
has_no_leader('no node leads', @nodes);
like(
	$old->news,
	qr/It lost ring $nonce/,
	"the old leader's log names its ring");
like(
	$old->patronictl('edit-config', '--pg' => "nvwal.discard_ring='$nonce'"),
	qr/^0 /,
	'the operator gives it up');
is(await_leader(@nodes)->name, $old->name, 'that node leads again');
heals($note => 0);
like($synchronous->news, $REWOUND, 'the replica that had more was rewound');
like($third->news, $REPAIRED, 'and the other repaired');

note 'the tool gives up more than maximum_lag_on_failover, on a replica';
($old, $synchronous, $third) = roles();
my $kept = $old->commit_in_ring;
$old->sql('SELECT nvwal_drain()');
$synchronous->sql('SELECT nvwal_drain()');
$old->cut_off($_) for replicas();
$old->sql(
	"SET synchronous_commit = local; INSERT INTO t (note) VALUES ('lost');"
	  . "SELECT pg_logical_emit_message(true, '', repeat('x', 2500000))");
$old->mark_log;
$old->await_news(qr/(?:the leader with the lock.*){2}/s);
$_->crash_losing_ring for $third, $synchronous, $old;
like(
	join('|', $synchronous->pg_nvwal('discard')),
	qr/^0\|.*discarded ring/s,
	'pg_nvwal discard works');
$_->start_patroni for @nodes;
$synchronous->await_news(qr/exceeds maximum replication lag/);
has_no_leader('no node leads', $synchronous);
fail_over_to($synchronous);
heals($kept => 10, lost => 0);

$_->crash for @nodes;
done_testing();
