# With Patroni's quorum list, a node that has lost its ring neither votes nor leads.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PatroniCluster
  qw(await_leader has_no_leader heals leader replicas start_cluster);
use Test::More;

my $REPAIRED =
  qr/under repair by streaming.*the repair of ring \w+ is complete/s;

my @nodes = start_cluster(synchronous_mode => 'quorum');

# Commit ten rows that the leader and this replica hold in their rings, and no other.
sub commit_with_only
{
	my ($replica) = @_;
	leader->until_true(
		"count(*) = 2 FROM pg_stat_replication WHERE sync_state = 'quorum'");
	leader->cut_off($_) for grep { $_ != $replica } replicas();
	$replica->pause_drain;
	return leader->commit_in_ring;
}

note 'the leader loses its ring, and one replica has the last commits';
my ($old, $ahead, $behind) = (leader, replicas());
my $note = commit_with_only($ahead);
$ahead->resume_drain;
$old->crash_losing_ring;
$old->start_patroni;
is(await_leader(@nodes)->name, $ahead->name, 'that replica takes over');
heals($note => 10);
like($old->news, $REPAIRED, 'the old leader was repaired');

note 'that replica loses its ring while the leader is down';
($old, $ahead, $behind) = (leader, replicas());
$note = commit_with_only($ahead);
$ahead->crash_losing_ring;
$old->crash;
$ahead->start_patroni;
$ahead->await_news(qr/under repair by streaming/);
has_no_leader('the other replica gets no vote from it', $behind);
is($behind->count_of($note), 0, 'and lacks the commits');
$old->start_patroni;
is(await_leader(@nodes)->name, $old->name, 'the leader comes back');
heals($note => 10);
like($ahead->news, $REPAIRED, 'and repairs the replica');

$_->crash for @nodes;
done_testing();
