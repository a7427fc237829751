# Three nodes and their archive go through power cuts, wiped rings, discards,
# promotions and rewinds.  After each fault every node, and a restore from the
# archive, has the rows of the primary and is intact.  No acknowledged commit is
# missing unless a discard gave it up.
use strict;
use warnings FATAL => 'all';

use Rig::Cluster;

use List::Util  qw(shuffle);
use Rig::Cycles qw(chance cycles pick repeat tally);
use Test::More;

my @ANYHOW = qw(none one either both);

my $cluster = Rig::Cluster->new;
my $ledger = $cluster->ledger;

sub load
{
	my (@choices) = @_;
	my $whom = pick(@choices);
	$cluster->wait_for($whom);
	$cluster->load;
	return $whom;
}

# The ring is "kept", "wiped", or wiped and "discarded".
sub cut
{
	my ($node, $ring, $how) = @_;
	$cluster->cut($node, $ring ne 'kept');
	$cluster->discard($node, $how)
	  if $ring eq 'discarded' && $cluster->has_lost_ring($node);
	return;
}

sub go_on_with
{
	my ($node) = @_;
	$cluster->lead($node);
	$cluster->check_primary;
	$cluster->rejoin;
	return;
}

sub standby_fails
{
	my ($ring) = @_;
	load(@ANYHOW);
	cut(pick($cluster->standbys), $ring);
	$cluster->rejoin(same_upstreams => 1);
	$ledger->finish;
	$cluster->check_primary;
	return;
}

sub primary_restarts
{
	my ($ring, $how) = @_;
	load(@ANYHOW);
	cut($cluster->primary, $ring, $how);
	go_on_with($cluster->primary);
	return;
}

# An asynchronous standby is promised the commits only once it is seen to have them.
sub await_heir
{
	my $heir = pick($cluster->standbys);
	$ledger->finish;
	my $lsn =
	  $cluster->primary->client->text('SELECT pg_current_wal_flush_lsn()');
	$heir->until_true("pg_last_wal_receive_lsn() >= '$lsn'");
	return $heir;
}

# pg_rewind refuses a node whose ring is lost, unless that is discarded.
sub bring_back
{
	my ($old, $ring) = @_;
	$cluster->check_primary;
	$cluster->rewind($old) if $ring ne 'wiped' && chance(0.5);
	$cluster->rejoin;
	return;
}

sub failover
{
	my ($ring) = @_;
	my $old = $cluster->primary;
	my $heir = load(@ANYHOW) eq 'none' ? await_heir() : undef;
	cut($old, $ring);
	$heir //= $cluster->heir;
	$cluster->repair_too_early($old, $heir)
	  if $ring eq 'wiped' && chance(0.5);
	$cluster->lead($heir);
	bring_back($old, $ring);
	return;
}

# The old primary outlives the promotion, and takes the other standby past the fork.
sub late_failover
{
	my ($ring) = @_;
	my $old = $cluster->primary;
	my $heir =
	  load(qw(none one both)) eq 'none' ? await_heir() : $cluster->heir;
	$cluster->lead($heir);
	my $connection = $old->client;
	$connection->rows($_)
	  for 'SET synchronous_commit = local',
	  "INSERT INTO t (note) VALUES ('diverged')",
	  pick('SELECT nvwal_drain()', 'SELECT pg_switch_wal()', 'CHECKPOINT'),
	  "INSERT INTO t (note) VALUES ('diverged')";
	cut($old, $ring);
	bring_back($old, $ring);
	return;
}

# The standbys go first: one that outlives its upstream drains its ring.
sub blackout
{
	my ($share_wiped) = @_;
	my @nodes = (shuffle($cluster->standbys), $cluster->primary);
	load(@ANYHOW);
	$cluster->cut($_, chance($share_wiped)) for @nodes;
	my $leader =
		$cluster->has_lost_ring($cluster->primary)
	  ? $cluster->heir
	  : $cluster->primary;
	if (!$leader)
	{
		$leader = pick(grep { $cluster->has_lost_ring($_) } @nodes);
		$cluster->discard($leader);
	}
	go_on_with($leader);
	return;
}

# The primary fails while a standby is under repair.
sub fault_during_repair
{
	my $standby = pick($cluster->standbys);
	load(@ANYHOW);
	cut($standby, 'wiped');
	$cluster->false_start($standby);
	cut($cluster->primary, pick(qw(kept discarded discarded)));
	go_on_with($cluster->primary);
	return;
}

# The old primary stays down while its heir takes yet another timeline.
sub long_absence
{
	my $old = $cluster->primary;
	load(qw(one either both));
	cut($old, pick(qw(kept wiped wiped discarded)));
	$cluster->lead($cluster->heir);
	$cluster->check_primary;
	$cluster->rejoin(except => $old);
	load(qw(none one));
	cut($cluster->primary, 'discarded');
	go_on_with($cluster->primary);
	return;
}

# Against the advice of the discard, two nodes take the same timeline.
sub two_primaries
{
	my $old = $cluster->primary;
	load(qw(one either both));
	cut($old, 'discarded');
	$cluster->lead($cluster->heir, undisturbed => 1);
	$cluster->check_primary;
	$cluster->lead_in_isolation($old);
	$cluster->rejoin;
	return;
}

my %FAULTS = (
	'discard on the primary by setting' =>
	  sub { primary_restarts(qw(discarded setting)) },
	'discard on the primary by tool' =>
	  sub { primary_restarts(qw(discarded tool)) },
	'restart of the primary' => sub { primary_restarts('kept') },
	'blackout with some rings wiped' => sub { blackout(0.5) },
	'blackout with all rings wiped' => sub { blackout(1) },
	'fault during a repair' => \&fault_during_repair,
	'long absence' => \&long_absence,
	'two primaries' => \&two_primaries);
for my $ring (qw(kept wiped discarded))
{
	$FAULTS{"cut of a standby with its ring $ring"} =
	  sub { standby_fails($ring) };
	$FAULTS{"failover with the ring $ring"} = sub { failover($ring) };
	$FAULTS{"late failover with the ring $ring"} =
	  sub { late_failover($ring) };
}

# Every kind of fault comes once before any comes again.
my @deck;
my $faults = cycles(scalar keys %FAULTS, 300);
repeat(
	'cluster',
	$faults,
	sub {
		my ($cycle) = @_;
		@deck = shuffle sort keys %FAULTS unless @deck;
		my $fault = shift @deck;
		note $fault;
		$FAULTS{$fault}->();
		$cluster->check_copies(quick => @deck && $cycle + 1 < $faults);
		tally("x $fault", 1);
	});
$cluster->stop;

# One round is sure to take these paths.  The others take luck.
my @paths = (
	'repairs', 'stops past the fork',
	'rewinds', 'rebuilds',
	'promotions', 'discards by setting',
	'discards by tool', map { "x $_" } sort keys %FAULTS);
push @paths, 'commits given up', 'needless rewinds',
  'repairs begun before the promotion',
  map({ "cuts in the middle of $_" } 'a repair', 'a discard', 'the tool'),
  map { "faults with commits waiting for $_" } @ANYHOW
  if $faults >= 300;
ok(tally($_), "the run had: $_") for $faults >= keys %FAULTS ? @paths : ();

done_testing();
