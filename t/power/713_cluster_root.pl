# Three nodes, their archive, a subscriber and a poller of changes go through power cuts,
# wiped rings, discards, promotions, rewinds, snapshots and restores.  After each fault every
# copy has the rows of the primary and is intact.  No acknowledged commit is missing unless a
# discard gave it up.
# Needs the hook, for repairs and new timelines.
use strict;
use warnings FATAL => 'all';

use Rig::Cluster;

use File::Path qw(remove_tree);
use JSON::PP;
use List::Util qw(shuffle);
use NvwalTest  qw(patch_file);
use PostgreSQL::Test::Utils;
use Rig::Cycles   qw(chance cycles pick repeat tally);
use Rig::Snapshot qw(snapshot);
use Test::More;

my @ANYHOW = qw(none one either both);

my $cluster = Rig::Cluster->new;
my $ledger = $cluster->ledger;

sub load
{
	my (@choices) = @_;
	my $whom = pick(@choices);
	$cluster->wait_for($whom);
	$cluster->consumers->pause if chance(0.5);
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
	  $cluster->primary->client->text(
		'SELECT greatest(persisted_lsn, drained_lsn) FROM nvwal_status');
	$heir->until_true("pg_last_wal_receive_lsn() >= '$lsn'");
	return $heir;
}

# A rewind may come first, once a node has been seen to ask for one by itself.
sub bring_back
{
	my ($old) = @_;
	$cluster->check_primary;
	$cluster->rewind($old)
	  if $old->has_exited && chance(0.5) && tally('stops past the fork');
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
	bring_back($old);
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
	bring_back($old);
	return;
}

# The standbys go first: one that outlives its upstream drains its ring.
sub blackout
{
	my ($share_wiped) = @_;
	my @nodes = (shuffle($cluster->standbys), $cluster->primary);
	load(@ANYHOW);
	$cluster->consumers->cut_subscriber(chance($share_wiped));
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

sub subscriber_fails
{
	my ($wipe) = @_;
	$cluster->wait_for(pick(@ANYHOW));
	$cluster->load;
	$cluster->consumers->cut_subscriber($wipe);
	$ledger->finish;
	$cluster->check_primary;
	return;
}

sub rows_of_copy
{
	my ($copy) = @_;
	$copy->await_ready or die "the copy has stopped:\n" . $copy->new_log;
	my $digest = $copy->digest;
	$copy->stop('immediate');
	return $digest;
}

# It has the ring beside it, or finds it where the marker says.  It has no slots.
sub offline_backup
{
	my ($crashed) = @_;
	my $copy = $cluster->archive->spare_node;
	snapshot($crashed, $copy, with_ring => chance(0.5));
	remove_tree($copy->data_dir . '/pg_replslot', { keep_root => 1 });
	$copy->launch;
	my $digest = rows_of_copy($copy);
	tally('offline backups that needed the ring', 1) if $copy->restored_bytes;
	return $digest;
}

# A flat ring can hold a commit past its stored end, if the power went before that commit was
# persisted and acknowledged.  A start takes such a commit, but a restore has no marker to vouch
# for it, and stops at the end.  So that the two must agree, lose those unflushed bytes.
sub lose_unpersisted_wal
{
	my ($crashed) = @_;
	my $status = decode_json(($crashed->pg_nvwal('status', '--json'))[1]);
	return if !$status->{medium} || $status->{medium} eq 'block';

	my $ring = slurp_file($status->{ring_file});
	my ($start, $end) = unpack '@4096 Q @4224 Q', $ring;
	my $size = length($ring) - 8192;
	$end = $start if $end < $start;
	patch_file($status->{ring_file}, 8192 + $_ % $size, "\0")
	  for grep { $_ < $start + $size } $end .. $end + 63;
	return;
}

# The archive must then be enough to restore the same backup again.
sub restore_to_the_end
{
	my ($crashed) = @_;
	lose_unpersisted_wal($crashed);
	my $first = $cluster->archive->restore_and_archive($crashed);
	my $needed_ring = $first->restored_bytes;
	my $digest = rows_of_copy($first);
	is(rows_of_copy($cluster->archive->restore_again),
		$digest, 'a second restore has the rows of the first');
	tally('restores that needed the ring', 1) if $needed_ring;
	return $digest;
}

sub copy_after_crash
{
	my ($read_copy) = @_;
	my $primary = $cluster->primary;
	load(@ANYHOW);
	cut($primary, 'kept');
	my $digest = $read_copy->($primary);
	$cluster->lead($primary);
	is($digest, $primary->digest,
		'the copy has the rows that the primary recovers');
	$cluster->check_primary;
	$cluster->rejoin;
	return;
}

# It takes luck for a cut to leave commits that only the ring has.
sub copies_until
{
	my ($path, $read_copy) = @_;
	for (1 .. 20)
	{
		copy_after_crash($read_copy);
		last if tally($path);
	}
	return;
}

sub snapshot_beside_source
{
	my ($primary, $copy) = ($cluster->primary, $cluster->archive->spare_node);
	load(@ANYHOW);
	$ledger->finish;
	snapshot($primary, $copy, with_ring => 1);
	$copy->launch;
	is(rows_of_copy($copy), $primary->digest,
		'the snapshot has the rows of its source');
	$cluster->check_primary;
	return;
}

sub snapshot_as_standby
{
	my $standby = pick($cluster->standbys);
	load(@ANYHOW);
	$standby->stop;
	snapshot($cluster->primary, $standby, with_ring => chance(0.3));
	$cluster->rejoin;
	$ledger->finish;
	$cluster->check_primary;
	return;
}

my %FAULTS = (
	'cut of the subscriber with its ring kept' => sub { subscriber_fails(0) },
	'cut of the subscriber with its ring wiped' =>
	  sub { subscriber_fails(1) },
	'offline backup after a crash' => sub {
		copies_until('offline backups that needed the ring',
			\&offline_backup);
	},
	'restore to the end after a crash' => sub {
		copies_until('restores that needed the ring', \&restore_to_the_end);
	},
	'snapshot beside its source' => \&snapshot_beside_source,
	'snapshot as a standby' => \&snapshot_as_standby,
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
	'repairs',
	'stops past the fork',
	'rewinds',
	'rebuilds',
	'discards that kept the logical slots',
	'offline backups that needed the ring',
	'restores that needed the ring',
	'promotions',
	'discards by setting',
	'discards by tool',
	map { "x $_" } sort keys %FAULTS);
push @paths, 'commits given up', 'needless rewinds',
  'repairs begun before the promotion',
  map({ "cuts in the middle of $_" } 'a repair', 'a discard', 'the tool'),
  map { "faults with commits waiting for $_" } @ANYHOW
  if $faults >= 300;
ok(tally($_), "the run had: $_") for $faults >= keys %FAULTS ? @paths : ();

done_testing();
