# Every ring, write method and sector size keeps its promise under a power cut,
# with and without partial page writes, as its segments are recycled.
use strict;
use warnings FATAL => 'all';

# This test chooses its media.
BEGIN { delete $ENV{NVWAL_MEDIUM} }

use Rig::Node;

use Rig::Cycles qw(chance repeat tally);
use Rig::Ledger;
use NvwalTest qw(HOOK);
use Test::More;

# Medium pmem needs DAX; medium emulated runs the same code.
my @RINGS = (
	['none'], [qw(emulated mapped)],
	[qw(emulated staged)], [qw(block staged)],
	[qw(volatile mapped)], [qw(volatile staged)]);

my @setups;
for my $ring (@RINGS)
{
	for my $method (HOOK ? qw(stock direct open_direct mmap) : 'stock')
	{
		push @setups, map { [ $method, $_, @$ring ] } 'off', HOOK ? 'on' : ();
	}
}

my @layouts = ([ ext4 => 512 ], [ xfs => 4096 ]);
push @layouts, [ ext4 => 4096 ], [ xfs => 512 ] if $ENV{NVWAL_TORTURE};

my $node = Rig::Node->create('main');
my $memory = $node->ring_dir;
$node->start;
my $ledger = Rig::Ledger->new($node);
$node->stop;

sub set_up
{
	my ($ring_disk, $method, $partial, $medium, $mode) = @_;
	$node->configure(
		medium => $medium eq 'none' ? 'emulated' : $medium,
		mode => $mode,
		ring_disk => $ring_disk,
		ring_dir => { none => '', block => $ring_disk->path }->{$medium}
		  // $memory);
	$node->set(
		'nvwal.write_method' => $method,
		'nvwal.partial_page_writes' => $partial);
	$node->shuffle_settings;
	return;
}

my (@old_disks, %only_in_ring);
for my $layout (@layouts)
{
	my ($disk, $ring_disk) =
	  map { Rig::Disk->new(type => $layout->[0], sector => $layout->[1]) } 1,
	  2;
	$disk->set_write_cache('write through');
	$node->move_to($disk);
	$_->remove for splice @old_disks, 0, 2, $disk, $ring_disk;

	repeat(
		'every set-up, ' . $disk->describe,
		scalar @setups,
		sub {
			my ($cycle) = @_;
			if ($cycle == 0)
			{
				set_up($ring_disk, @{ $setups[0] });
				$node->start;
			}
			my $medium = $setups[$cycle][2];
			$ledger->run_until_cut($node);

			# A set-up gets one cut, so end on commits that force no drain.
			$ledger->run($node, 8, 'small');
			$node->cut_power;
			$node->lose_ring if $medium eq 'volatile';

			# The start that recovers is also the next cycle's.
			set_up($ring_disk, @{ $setups[ ($cycle + 1) % @setups ] });
			$node->cut_power_in_recovery if chance(0.1);
			$node->start;
			my $restored = $node->restored_bytes > 0;
			my $lost =
			  $ledger->check_recovery($node,
				may_lose => $medium eq 'volatile');
			tally('starts that restored WAL', $restored);
			tally('volatile commits lost', $lost);
			$only_in_ring{$medium} = 1 if $restored || $lost;
		});
	$ledger->check_copy($node, 'the whole database is intact');
	$node->stop;
}
is( join(' ', sort keys %only_in_ring),
	'block emulated volatile',
	'on each medium, some commits were only in the ring');

done_testing();
