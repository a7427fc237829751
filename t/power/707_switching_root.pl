# nvwal.enabled is switched under load on a primary and its standby, between power cuts.
use strict;
use warnings FATAL => 'all';

use Rig::Node;

use Rig::Cycles qw(chance cycles pick repeat tally);
use Rig::Ledger;
use Test::More;

my @setups =
  grep { $_->[0] eq 'block' || ($ENV{NVWAL_MEDIUM} // '') ne 'block' }
  [qw(emulated mapped)], [qw(emulated staged)], [qw(block staged)];
my @nodes =
  map { Rig::Node->create($_, disk => Rig::Disk->new) } qw(primary standby);
my ($primary, $standby) = @nodes;
my %rings =
  map { $_ => [ Rig::Disk::directory(), Rig::Disk->new(megabytes => 64) ] }
  @nodes;
$primary->keep_settings_in_file;
$primary->set(wal_keep_size => '128MB');
$primary->start;
my $ledger = Rig::Ledger->new($primary);
$standby->follow($primary);
$standby->keep_settings_in_file;
$standby->start;

sub switch
{
	my ($node) = @_;
	$node->set('nvwal.enabled' => ($node->{is_off} ^= 1) ? 'off' : 'on');
	$node->reload;
	tally('switches', 1);
	return;
}

# Whatever has no marker must do without its ring.
sub cut
{
	my ($node) = @_;
	$node->cut_power;
	tally(-e $node->marker ? 'cuts with a marker' : 'cuts without', 1);
	$node->lose_ring if !-e $node->marker && chance(0.5);
	my ($medium, $mode) = @{ pick(@setups) };
	my ($memory, $disk) = @{ $rings{$node} };
	$node->configure(
		medium => $medium,
		mode => $mode,
		ring_disk => $disk,
		ring_dir => $medium eq 'block' ? $disk->path : $memory);
	$node->shuffle_settings;
	$node->start;
	return;
}

$_->{is_off} = 0 for @nodes;

# The drain is prompt, so a random cut seldom leaves commits that are only in the ring.
sub cut_with_commits_in_ring
{
	for my $is_on (0, 1)
	{
		switch ($primary);
		$primary->until_active($is_on);
	}
	my $note = $primary->commit_in_ring;
	cut($primary);
	tally('starts that restored WAL', $primary->restored_bytes > 0);
	return is($primary->count_of($note),
		10, 'a ring that was switched off and on keeps its commits');
}

repeat(
	'switching',
	cycles(15, 100),
	sub {
		cut_with_commits_in_ring() if !tally('switches');
		for (1 .. 8 + int rand 4)
		{
			switch (pick($primary, $primary, $standby));
			$ledger->run($primary, int rand 20);
		}
		cut($standby) if chance(0.3);
		cut($primary);
		tally('starts that restored WAL', $primary->restored_bytes > 0);
		$ledger->check_recovery($primary);
	});
ok( tally('cuts with a marker') && tally('cuts without'),
	'the power went both with the ring on and off');
ok(tally('starts that restored WAL'), 'some commits were only in the ring');
$primary->await_replay($standby);
$ledger->check_copy($_, $_->name . ' is intact') for @nodes;
$_->stop for reverse @nodes;

done_testing();
