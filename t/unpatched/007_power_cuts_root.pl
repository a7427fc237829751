# No power cut loses a commit that was acknowledged, or that another session has seen.  If the
# ring is lost too, the standby, the archive and the subscriber go on unaided.
# Needs an unpatched server.
use strict;
use warnings FATAL => 'all';

use Rig::Node;

use NvwalUnit qw(compile_module);
use Rig::Archive;
use Rig::Consumers;
use Rig::Cycles qw(chance cycles pick repeat tally);
use Rig::Ledger;
use Test::More;
use Time::HiRes qw(usleep);

my $archive = Rig::Archive->new;
my $node = Rig::Node->create(
	'primary',
	logical => 1,
	disk => Rig::Disk->new,
	settings =>
	  { shared_preload_libraries => 'nvwal, ' . compile_module('pauser') });
my ($memory, $disk) =
  (Rig::Disk::directory(), Rig::Disk->new(megabytes => 64));

sub shuffle
{
	my $medium = pick(qw(block emulated));
	$node->configure(
		medium => $medium,
		ring_disk => $disk,
		ring_dir => $medium eq 'block' ? $disk->path : $memory);
	return $node->shuffle_settings;
}

shuffle();
$node->start;
my $ledger = Rig::Ledger->new($node);

repeat(
	'ring kept, and commits seen',
	cycles(15, 300),
	sub {
		my $observer = $node->client;
		$ledger->run_until_cut($node);
		$ledger->finish;

		# The last commits pause for long enough that the cut finds some between their steps.
		$observer->rows('ALTER SYSTEM SET pauser.max_us = 30000');
		$node->reload;
		$ledger->run($node, 4 + int rand 8, 'small');
		usleep(rand 10_000);
		tally('commits seen before their answer was read',
			$ledger->observe($observer));
		$node->cut_power;

		truncate $node->data_dir . '/postgresql.auto.conf', 0;
		shuffle();
		$node->cut_power_in_recovery if chance(0.2);
		$node->start;
		tally('starts that restored WAL', $node->restored_bytes > 0);
		$ledger->check_recovery($node);
	});
ok( tally('starts that restored WAL')
	  && tally('commits seen before their answer was read'),
	'some commits were only in the ring, and some only seen');

$node->set(
	'nvwal.on_lost_ring' => 'discard',
	archive_mode => 'on',
	archive_command => $archive->archive_command,
	wal_keep_size => '32MB');
$node->restart;
$node->sql("SELECT pg_create_physical_replication_slot('standby', true)");
$archive->take_backup($node);
my $standby = Rig::Node->new('standby');
$standby->configure;
$standby->use_disk(Rig::Disk->new);
$standby->follow($node);
$standby->set(primary_slot_name => 'standby');
$standby->start;
my $consumers = Rig::Consumers->new($node, $ledger);

sub beat
{
	my $id = $node->client->text('INSERT INTO t DEFAULT VALUES RETURNING id');
	$node->client->rows('SELECT nvwal_drain()');
	return "SELECT FROM t WHERE id = $id";
}

my $cycles = cycles(6, 100);
repeat(
	'ring lost',
	$cycles,
	sub {
		my ($cycle) = @_;
		$ledger->run_until_cut($node);
		$ledger->run($node, 8, 'small');
		$node->cut_power;
		$node->lose_ring;
		shuffle();
		$node->start;
		unlike(
			$node->new_log,
			qr/new timeline|dropping replication slot/,
			'the timeline and the slots stay');
		tally('commits lost', $ledger->check_recovery($node, may_lose => 1));

		$ledger->run($node, 4, 'small');
		$ledger->finish;
		$consumers->check($node, \&beat);
		$node->await_replay($standby);
		$ledger->check_copy($standby, 'the standby follows', quick => 1);
		return if ($cycle + 1) % 10 && $cycle + 1 < $cycles;

		$archive->complete($node);
		my $restored = $archive->begin_restore;
		$restored->await_ready or die $restored->new_log;
		$ledger->check_copy($restored,
			'a restore from the archive has the same rows');
		$restored->stop;
		$archive->take_backup($node);
		tally('restores', 1);
	});
ok(tally('commits lost'), 'some commits were only in the ring');
$ledger->check_copy($_, $_->name . ' is intact') for $node, $standby;
$_->stop for $consumers, $standby, $node;

done_testing();
