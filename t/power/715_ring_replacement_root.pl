# Under load, a block ring is moved, resized, deleted, damaged, mounted over and switched off, and
# its device dies, hangs and comes late.  Each time the server gets a new ring with no restart.
# The power is cut after some of these faults and in the middle of others, and no acknowledged
# commit is lost.
#
# A start may be refused in one case: the power went after a ring was put out of reach, and before
# the server was seen to give it up.  That ring is then brought back.  A ring that is destroyed
# cannot be, so the power stays on until it is given up.
use strict;
use warnings FATAL => 'all';

use Rig::Node;

use File::Basename qw(dirname);
use File::Path     qw(remove_tree);
use List::Util     qw(min);
use NvwalTest      qw(eventually patch_file);
use Rig::Cycles    qw(chance cycles pick repeat tally);
use Rig::Ledger;
use Rig::RingDisks;
use Test::More;
use Time::HiRes qw(time);

my $disks = Rig::RingDisks->new;
my $node = Rig::Node->create('main', disk => Rig::Disk->new);
my ($ledger, $observer);

# What the settings name, and the path of the ring that the next fault will hit.
my ($disk, $megabytes, $ring);

# How to bring that ring back, while a start may rightly ask for it.
my $bring_back;

# This cycle's choices.  They are made first, since the load draws random numbers as time passes.
my %plan;

my $extra_rows = 0;
my $seconds_to_replace = 0.05;

sub choose
{
	($disk, $megabytes) = @_;
	$node->configure(
		medium => 'block',
		ring_disk => $disks,
		ring_dir => $disk->path . '/rings',
		size => "${megabytes}MB");
	return;
}

sub start
{
	my (%options) = @_;
	$node->start(%options) or return 0;
	$observer = $node->client;
	return 1;
}

# Keep the load up until the code returns true, and return that.
sub await
{
	my ($what, $code) = @_;
	return eventually(
		$what, $code,
		between => sub { $ledger->keep_busy($node, 0.005) for 1 .. 4 },
		detail => sub {
			'the status is ' . $observer->text('SELECT * FROM nvwal_status');
		});
}

sub await_status
{
	my ($condition) = @_;
	return await($condition,
		sub { $observer->rows("SELECT FROM nvwal_status WHERE $condition") });
}

sub await_given_up
{
	await_status("NOT active OR ring_file <> '$ring'");
	undef $bring_back;
	return;
}

# Wait for a ring that is as the settings say, and is not this one, and until it takes commits.
sub await_ring
{
	my ($old) = @_;
	my $path = await(
		'a new ring',
		sub {
			my $seen = $observer->text(
				"SELECT ring_file FROM nvwal_status WHERE active AND inactive_reason IS NULL AND size_bytes = $megabytes << 20"
			);
			return
				 $seen ne $old
			  && dirname($seen) eq $node->ring_dir
			  && -e $seen
			  && $seen;
		});
	undef $bring_back;

	# The ledger's clients may all be stuck at the old ring.
	my $before = $observer->text('SELECT ring_commits FROM pg_stat_nvwal');
	await(
		'a commit to the new ring',
		sub {
			$observer->rows("INSERT INTO t (note) VALUES ('extra')");
			$extra_rows++;
			$observer->rows(
				"SELECT FROM pg_stat_nvwal WHERE ring_commits > $before");
		});
	return $path;
}

# The steps of which the faults are made.

sub replaced
{
	my $began = time;
	$ring = await_ring($ring);
	$seconds_to_replace = min(0.2, time - $began);
	return;
}

# Most cycles spare themselves the wait for the watchdog's next try.
sub hurry
{
	$node->reload if $plan{hurries};
	return;
}

sub move
{
	choose($disks->other_than($disk), $megabytes);
	return $node->reload;
}

sub resize
{
	choose($disk, 1 + ($megabytes + $plan{growth}) % 4);
	return $node->reload;
}

sub switch_to
{
	$node->set('nvwal.enabled' => shift);
	return $node->reload;
}

sub plug
{
	$disks->plug;
	return hurry();
}

sub destroy
{
	my ($how) = @_;
	return (sub { $how->(); hurry(); await_given_up() },
		sub { hurry() }, \&replaced);
}

sub kill_device
{
	$disk->fail_device;
	$bring_back = sub { $disks->plug };
	$plan{dead} = $disk;
	return;
}

sub unplug_dead_device { return $disks->unplug(delete $plan{dead}) }

sub freeze
{
	$plan{frozen} = $disk;
	$disk->freeze;
	return await_status("inactive_reason LIKE '%stalled'")
	  if $plan{awaits_stall};
	return $ledger->keep_busy($node, 0.005, 'small');
}

sub thaw { return $plan{frozen}->thaw }

# Each fault is a list of steps, after any of which the power may be cut.
my @FAULTS = (
	[ 'moves', \&move, \&replaced ],
	[ 'resizes', \&resize, \&replaced ],
	[ 'deleted files', destroy(sub { unlink $ring or die "unlink: $!" }) ],
	[ 'deleted directories', destroy(sub { remove_tree($node->ring_dir) }) ],
	[ 'damaged files', destroy(sub { patch_file($ring, 0, 'damage' x 20) }) ],
	[
		'renamed files',
		sub {
			my ($from, $to) = ($ring, $disk->path . '/away');
			rename $from, $to or die "rename: $!";
			$bring_back = sub { rename $to, $from or die "rename: $!" };
			hurry();
		},
		sub { await_given_up(); hurry() },
		\&replaced
	],
	[
		'mounts over the ring',
		sub {
			$disks->cover($disk);
			$bring_back = sub { $disks->uncover };
			hurry();
		},
		sub { await_given_up(); hurry() },
		\&replaced,
		sub {
			$disks->uncover;
			$bring_back = sub { $disks->cover($disk) };
			hurry();
		},
		sub { await_given_up(); hurry() },
		\&replaced
	],
	[
		'unmounts while switched off',
		sub { switch_to('off') },
		sub { await_given_up(); $disks->unplug($disk) },
		sub { $disks->plug; switch_to('on') },
		\&replaced
	],
	[
		'dead devices that come back',
		\&kill_device,
		sub { await_given_up(); unplug_dead_device() },
		\&plug,
		\&replaced
	],
	[
		'moves from a dead device',
		\&kill_device,
		\&move,
		\&replaced,
		\&unplug_dead_device
	],
	[ 'moves from a frozen device', \&freeze, \&move, \&replaced, \&thaw ],
	[
		'resizes on a frozen device',
		\&freeze,
		\&resize,
		\&await_given_up,
		sub { thaw(); hurry() },
		\&replaced
	],
	[
		'devices that are late for a reload',
		sub { $disks->unplug($disks->other_than($disk)); move() },
		\&await_given_up,
		\&plug,
		\&replaced
	],
	[
		'devices that are late for a start',
		sub {
			$ledger->finish;
			$node->stop;
			$disks->unplug($disk);
			start();
			$ledger->run($node, 12);
			is($observer->text('SELECT active FROM nvwal_status'),
				'f', 'the server runs without its device');
		},
		\&plug,
		\&replaced
	]);

sub load_for
{
	my $end = time + shift;
	$ledger->keep_busy($node, 0.001, 'small') while time < $end;
	return;
}

# Whatever the fault has put out of reach stays so, unless the start is refused.
sub cut_power_and_recover
{
	$node->cut_power($plan{kind_of_cut});
	unplug_dead_device() if $plan{dead};
	tally('cuts with no ring active', -e $node->marker ? 0 : 1);
	$node->shuffle_settings;
	$node->set('nvwal.max_undrained_age' => pick(0, '5s', '100ms'));
	if (!start(fail_ok => 1))
	{
		die "the start was refused:\n" . $node->new_log
		  unless $bring_back
		  && $node->new_log =~ /FATAL:  ring file "\Q$ring\E" is missing/;
		tally('refusals until the ring was back', 1);
		$bring_back->();
		start();
	}
	undef $bring_back;
	tally('starts that restored WAL', $node->restored_bytes > 0);
	$ledger->check_recovery($node);
	is($observer->text("SELECT count(*) FROM t WHERE note = 'extra'"),
		$extra_rows, 'and the first commits to each ring');
	return;
}

# Finish what a cut has interrupted, with the server running.
sub put_in_order
{
	$disks->plug;
	$disks->uncover;
	unlink map { $_->path . '/away' } $disks->all;
	switch_to('on');
	$ring = await_ring('');
	await('the old rings to be removed', sub { $node->ring_files == 1 });
	return;
}

choose(($disks->all)[0], 1);
$node->keep_settings_in_file;
$node->shuffle_settings;
start();
$ledger = Rig::Ledger->new($node);
put_in_order();

repeat(
	'ring replacements',
	cycles(scalar @FAULTS, 300),
	sub {
		my ($name, @steps) = @{ $FAULTS[ shift() % @FAULTS ] };
		%plan = (
			cut => pick(qw(never after after during during early)),
			last_step => int rand $#steps,
			delay => rand(),
			kind_of_cut => pick('abrupt', 'lopsided'),
			hurries => chance(0.85),
			awaits_stall => chance(0.5),
			growth => int rand 3);

		# Under load, a commit meets a fault at once.  An early cut finds the server idle and unaware.
		@plan{qw(last_step delay hurries)} = (0, 0, 0)
		  if $plan{cut} eq 'early';
		note "$name: ", join ', ', map { "$_ $plan{$_}" } sort keys %plan;
		tally($name, 1);

		$ledger->run($node, 4 + int rand 30);
		$ledger->run($node, 8, 'small');
		$ledger->finish if $plan{cut} eq 'early';
		splice @steps, $plan{last_step} + 1 if $plan{cut} =~ /during|early/;
		$_->() for @steps;
		if ($plan{cut} eq 'never')
		{
			$ledger->finish;
			$ledger->check_copy($node,
				'the server goes on, with every commit',
				quick => 1);
		}
		else
		{
			load_for($plan{delay} * $seconds_to_replace);
			tally(
				$plan{cut} eq 'after'
				? 'cuts after a fault'
				: 'cuts during a fault',
				1);
			cut_power_and_recover();
		}
		put_in_order();
	});

$ledger->finish;
$ledger->check_copy($node, 'the whole database is intact');
$node->stop;

done_testing();
