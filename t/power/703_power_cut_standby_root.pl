# What a synchronous standby has acknowledged from its ring survives a power cut:
# with the primary destroyed, the promoted standby has every commit.
# Needs the hook, for a standby's ring.
use strict;
use warnings FATAL => 'all';

use Rig::Node;

use Rig::Cycles qw(chance cycles pick repeat tally);
use Rig::Ledger;
use Test::More;

my %settings = (wal_keep_size => '16MB');
my $primary = Rig::Node->create(
	'first',
	disk => Rig::Disk->new(type => 'ext4'),
	settings => \%settings);
my $standby = Rig::Node->new('second');
$standby->configure;
$standby->set(%settings);
$standby->use_disk(Rig::Disk->new(type => 'xfs'));

$primary->start;
my $ledger = Rig::Ledger->new($primary);
$_->set(synchronous_standby_names => '*') for $primary, $standby;
$primary->restart;

# The two nodes swap roles in each cycle.
repeat(
	'standby cut',
	cycles(20, 200),
	sub {
		$standby->follow($primary);
		$standby->shuffle_settings;
		$standby->configure(mode => pick(qw(mapped staged)));
		$standby->start;
		$primary->await_synchronous_standby;
		if (chance(0.3))
		{
			$ledger->run($primary, 1, 'checkpoint');
			$ledger->run($primary, 20);
			$standby->client->rows('CHECKPOINT');
		}
		$ledger->run_until_cut($primary, $standby);

		# Few cycles are long enough for the watchdog to drain by itself.
		if (chance(0.3))
		{
			$standby->client->rows('SELECT nvwal_drain()');
			$ledger->run($primary, 8, 'small');
		}

		$standby->cut_power;
		$primary->crash;
		$standby->cut_power_in_recovery while chance(0.3);
		$standby->launch;
		$standby->try_promote or die $standby->new_log;
		tally('starts that restored WAL', $standby->restored_bytes > 0);
		$ledger->check_recovery($standby);
		($primary, $standby) = ($standby, $primary);
	});
ok(tally('starts that restored WAL'),
	"some commits were only in the standby's ring");
$ledger->check_copy($primary, 'the whole database is intact');
$primary->stop;

done_testing();
