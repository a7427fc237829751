# A block ring's device dies, hangs, fills and comes back under load, between power cuts.
# No acknowledged commit is lost.  If the power goes before a dead ring is drained,
# the start is refused until the ring is back.
use strict;
use warnings FATAL => 'all';

use Rig::Node;

use File::Path qw(remove_tree);
use IO::Select;
use NvwalTest   qw(eventually needs_hook);
use Rig::Cycles qw(chance cycles pick repeat tally);
use Rig::Ledger;
use Test::More;
use Time::HiRes qw(usleep);

my %settings = (wal_keep_size => '16MB');
my $primary =
  Rig::Node->create('first', disk => Rig::Disk->new, settings => \%settings);
my $standby = Rig::Node->new('second');
$standby->set(%settings);
$standby->use_disk(Rig::Disk->new(type => 'xfs'));

# XFS has a least size, most of which is taken so that filling it is quick.
my %disks;
for my $node ($primary, $standby)
{
	my $xfs = Rig::Disk->new(type => 'xfs', megabytes => 300);
	system(qw(fallocate --length 200M), $xfs->path . '/taken') == 0
	  or die 'could not run fallocate';
	$disks{$node} = { xfs => $xfs, ext4 => Rig::Disk->new(megabytes => 64) };
}

sub choose_disk
{
	my ($node, $type) = @_;
	$node->configure(
		medium => 'block',
		ring_disk => $disks{$node}{$type},
		ring_dir => undef);
	$node->shuffle_settings;
	return $disks{$node}{$type};
}

$primary->start;
my $ledger = Rig::Ledger->new($primary);

sub await_status
{
	my ($node, $condition, $meanwhile) = @_;
	my $connection = $node->client;
	return eventually(
		$condition,
		sub {
			$meanwhile->() if $meanwhile;
			$connection->rows("SELECT FROM nvwal_status WHERE $condition");
		});
}

sub switch
{
	my ($node, $value) = @_;
	$node->client->rows("ALTER SYSTEM SET nvwal.enabled = $value");
	$node->reload;
	return;
}

sub load { return $ledger->run($primary, 4 + int rand 30) }

sub await_failure
{
	my ($node) = @_;
	await_status($node, "NOT active AND inactive_reason LIKE '%failed%'",
		\&load);
	ok(!-e $node->marker, 'a failed ring is given up');
	return;
}

# Each fault returns whether the ring's contents are gone for good.
sub dies
{
	my ($node, $disk) = @_;
	$disk->fail_device;
	if (chance(0.3))
	{
		usleep(rand 3000);
		return 1;
	}
	await_failure($node);
	$disk->revive_device if chance(0.5);
	load();
	return 1;
}

sub fills
{
	my ($node, $disk) = @_;
	my @ballast =
	  $disk->starve(
		$node->client->text('SELECT ring_file FROM nvwal_status'));

	# It may get by on the blocks that the filesystem has set aside.
	load() for 1 .. 3;
	unlink @ballast;
	$disk->sync;
	load();
	my $failed = $node->new_log =~ /failed: No space/;
	tally('writes that found no room', $failed ? 1 : 0);
	return $failed;
}

# The ledger's clients may all be stuck, or none, so others commit meanwhile.
my $extra_rows = 0;

sub hangs
{
	my ($node, $disk) = @_;
	my $poker = $primary->client;
	my $poke = "SELECT pg_logical_emit_message(true, '', '')";
	$disk->freeze;
	$poker->submit($poke);
	await_status(
		$node,
		"inactive_reason LIKE '%stalled'",
		sub {
			$poker->submit($poke)
			  if IO::Select->new($poker->{socket})->can_read(0)
			  && $poker->receive;
		});
	if ($node == $primary)
	{
		$primary->client->rows("INSERT INTO t (note) VALUES ('extra')");
		$extra_rows++;
	}
	my $is_off = chance(0.4);
	if ($is_off)
	{
		switch ($node, 'off');
		await_status($node, 'NOT active');
		switch ($node, 'on');
	}
	return $is_off if chance(0.3);

	$disk->thaw;
	$poker->await;
	await_status($node, 'active AND inactive_reason IS NULL', \&load);
	load();
	return 0;
}

my %faults = (deaths => \&dies, hangs => \&hangs, fills => \&fills);

sub plan_fault
{
	my ($node, $cycle) = @_;
	my $fault = (qw(deaths hangs deaths fills hangs))[ $cycle % 5 ];
	tally($fault, 1);
	return ($faults{$fault},
		choose_disk($node, $fault eq 'fills' ? 'xfs' : pick(qw(ext4 xfs))));
}

# A marker stays only if the power went before the drain was done.
sub withhold_ring
{
	my ($node) = @_;
	return $node->lose_ring if !-e $node->marker;
	return if $node != $primary;
	my $directory = $node->ring_dir;
	rename $directory, "$directory.away" or die "rename: $!";
	mkdir $directory or die "mkdir: $!";
	if ($node->start(fail_ok => 1))
	{
		tally('cuts as the marker was going', 1);
		$node->stop;
		remove_tree("$directory.away");
		return;
	}
	like(
		$node->new_log,
		qr/ring file "[^"]+" is missing/,
		'the start is refused');
	tally('refusals', 1);
	rename "$directory.away", $directory or die "rename: $!";
	return;
}

repeat(
	'device faults on a primary',
	cycles(10, 200),
	sub {
		my ($fault, $disk) = plan_fault($primary, shift);
		$primary->restart;
		$ledger->run_until_cut($primary);
		my $is_gone = $fault->($primary, $disk);
		$primary->cut_power;
		withhold_ring($primary) if $is_gone;
		$primary->start;
		$ledger->check_recovery($primary);
		is($primary->count_of('extra'),
			$extra_rows, 'and the commits from the hangs');
	});

SKIP:
{
	needs_hook("a standby's ring");
	$_->set(synchronous_standby_names => '*') for $primary, $standby;
	$primary->restart;

	# The primary is destroyed, so the two nodes swap roles in each cycle.
	repeat(
		'device faults on a standby',
		cycles(5, 100),
		sub {
			my ($fault, $disk) = plan_fault($standby, shift);
			$standby->follow($primary);
			$standby->start;
			$primary->await_synchronous_standby;
			$ledger->run_until_cut($primary, $standby);
			my $is_gone = $fault->($standby, $disk);
			$standby->cut_power;
			$primary->crash;
			$primary->lose_ring;
			withhold_ring($standby) if $is_gone;
			$standby->launch;
			$standby->try_promote or die $standby->new_log;
			$ledger->check_recovery($standby);
			($primary, $standby) = ($standby, $primary);
		});
}
$ledger->check_copy($primary, 'the whole database is intact');
$primary->stop;

done_testing();
