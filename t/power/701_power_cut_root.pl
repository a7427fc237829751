# No acknowledged commit is lost when the power goes and the ring survives, not
# even if it goes again during recovery.
use strict;
use warnings FATAL => 'all';

use Rig::Node;

use Rig::Cycles qw(chance cycles pick repeat tally);
use Rig::Ledger;
use Test::More;

my $node = Rig::Node->create('main');
$node->start;
my $ledger = Rig::Ledger->new($node);

# Redo begins by syncing everything, so a random cut is seldom early enough to
# show that applying the ring does so itself.  This start ends in between.
sub apply_by_starting
{
	$node->set(hba_file => $node->data_dir . '/missing');
	my $started = $node->start(fail_ok => 1);
	$node->set(hba_file => undef);
	return !$started && $node->restored_bytes;
}

sub apply_by_draining { return ($node->pg_nvwal('drain'))[0] == 0 }

sub cut_after
{
	my ($name, $apply) = @_;
	$node->pause_drain;
	$ledger->run($node, 20, 'small');
	$ledger->finish;
	$node->expect_setup;
	$node->cut_power;
	ok($apply->(), "$name applies the ring");
	$node->cut_power;
	$node->start;
	is($node->restored_bytes, 0, 'for good');
	$ledger->check_recovery($node);
	return;
}

for my $type (qw(ext4 xfs))
{
	$node->stop;
	$node->move_to(Rig::Disk->new(type => $type));
	$node->set(shared_buffers => '8MB', wal_buffers => undef);
	$node->start;
	cut_after('a start', \&apply_by_starting);
	cut_after('pg_nvwal drain', \&apply_by_draining);
	repeat(
		"ring kept, $type",
		cycles(25, 500),
		sub {
			$ledger->run_until_cut($node);
			$node->cut_power;
			$node->shuffle_settings;
			$node->configure(mode => pick(qw(mapped mapped staged)));
			$node->cut_power_in_recovery while chance(0.3);
			$node->start;
			tally('starts that restored WAL', $node->restored_bytes > 0);
			$ledger->check_recovery($node);
		});
	ok( tally('starts that restored WAL'),
		'some commits were only in the ring');
	$ledger->check_copy($node, "the whole database is intact on $type");
}
$node->stop;

done_testing();
