# A standby that loses its ring with the power has no file that is ahead of its
# pg_wal.  Streaming repairs it with no discard, and until then it takes no query
# and cannot leave standby mode.
# Needs the hook, for a standby's ring.
use strict;
use warnings FATAL => 'all';

use Rig::Node;

use NvwalTest qw(lsn_number);
use PostgreSQL::Test::Utils;
use Rig::Cycles qw(cycles repeat tally);
use Rig::Ledger;
use Test::More;

my $primary =
  Rig::Node->create('primary', settings => { wal_keep_size => '64MB' });
$primary->start;
my $ledger = Rig::Ledger->new($primary);
$primary->sql('CREATE EXTENSION pg_buffercache');
$primary->set(synchronous_standby_names => '*');
$primary->restart;

my $standby = Rig::Node->new('standby');
$standby->configure;
$standby->use_disk(Rig::Disk->new);
$standby->follow($primary);
$standby->start;
my $signal = $standby->data_dir . '/standby.signal';

# Start the repair.  Returns how far the files had got, and how far pg_wal.
sub launch_repair
{
	my $files = $standby->newest_lsn_in_files;
	$standby->launch;
	$standby->await_log(qr/LOG:  starting PostgreSQL/);
	my ($end) =
	  $standby->new_log =~
	  /WARNING:  ring \w+ was lost, so this standby is under repair by streaming\n.*Its own WAL ended at (\S+) /
	  or die "no warning of the repair:\n" . $standby->new_log;
	cmp_ok($files, '<=', lsn_number($end), 'no file is ahead of pg_wal');
	return ($files, lsn_number($end));
}

sub check_rows
{
	my ($name) = @_;
	$ledger->finish;
	$primary->await_replay($standby);
	return $ledger->check_copy($standby, $name);
}

sub check_repaired
{
	$standby->await_ready or die $standby->new_log;
	like(
		$standby->new_log,
		qr/the repair of ring \w+ is complete.*ready to accept read-only/s,
		'the repair ends before the first connection');
	return check_rows('streaming has repaired the standby');
}

# Returns the position that the standby has then acknowledged and replayed.
sub commit_in_standby_ring
{
	$standby->pause_drain;
	$ledger->run($primary, 20, 'small');
	$ledger->finish;
	$primary->await_replay($standby);
	return lsn_number($standby->sql('SELECT pg_last_wal_replay_lsn()'));
}

# Have the standby write pages whose WAL is only in its ring, commit some more,
# and lose that ring.  Returns where each of the two batches ended.
sub write_pages_and_lose_ring
{
	my ($write_pages) = @_;
	$primary->await_synchronous_standby;
	$primary->sql("SELECT pg_switch_wal(); INSERT INTO t (note) VALUES ('')");
	my $written = commit_in_standby_ring();
	cmp_ok(lsn_number($standby->status('drained_lsn')),
		'<', $written, 'the standby has replayed WAL that is not drained');
	$primary->sql('CHECKPOINT') if $write_pages eq 'CHECKPOINT';
	$primary->await_replay($standby);
	$standby->expect_setup;
	$standby->sql($write_pages);
	my $acknowledged = commit_in_standby_ring();
	$standby->cut_power('lopsided');
	$standby->lose_ring;
	return ($written, $acknowledged);
}

my $EVICT = 'SELECT pg_buffercache_evict_all()';
for my $case ([ 'evicted pages' => $EVICT ],
	[ 'a restartpoint' => 'CHECKPOINT' ])
{
	my ($name, $write_pages) = @$case;
	note "a ring that is lost after $name";
	my ($written, $acknowledged) = write_pages_and_lose_ring($write_pages);
	$primary->stop;

	unlink $signal or die "unlink: $!";
	$standby->refuses(qr/FATAL:  ring file "[^"]*" is missing/,
		"$name, as a primary");
	append_to_file($signal, '');

	my ($files, $end) = launch_repair();
	cmp_ok($files, '>=', $written, 'the files have the first commits');
	cmp_ok($end, '<', $acknowledged, 'and the last went with the ring');
	$standby->await_log(qr/waiting for WAL to become available/)
	  or die $standby->new_log;
	system_or_bail(qw(pg_ctl promote --no-wait --pgdata), $standby->data_dir);
	ok( $standby->await_log(
			qr/WARNING:  ignoring a request to promote, because this standby is under repair/
		),
		'the standby cannot be promoted');
	like(
		($standby->try_sql('SELECT 1'))[2],
		qr/the database system is (not yet accepting connections|starting up)/,
		'no query sees the state without those commits');
	$standby->stop;

	unlink $signal or die "unlink: $!";
	$standby->refuses(
		qr/FATAL:  this node is under repair, and can only start as a streaming standby\n.*\n.*HINT:  Start it with standby.signal/,
		'without standby.signal');

	append_to_file($signal, '');
	$standby->sync;
	$primary->start;
	$standby->launch;
	check_repaired();
}

repeat(
	'standby ring lost',
	cycles(5, 50),
	sub {
		$primary->await_synchronous_standby;
		$ledger->run_until_cut($primary, $standby);
		$standby->cut_power;
		$standby->lose_ring;
		$standby->shuffle_settings;
		if ($standby->gave_up_ring)
		{
			tally('drains during the cut', 1);
			$standby->start;
			return check_rows('the standby needs no repair');
		}
		launch_repair();
		return check_repaired();
	});

$primary->crash;
ok($standby->try_promote, 'a repaired standby can be promoted');
$ledger->check_recovery($standby);

note 'a ring that is lost together with the primary';
($primary, $standby) = ($standby, $primary);
$standby->use_disk(Rig::Disk->new);
$standby->follow($primary);
$standby->set(shared_buffers => undef);
$primary->set(
	synchronous_standby_names => '*',
	shared_buffers => undef,
	wal_buffers => undef);
$primary->restart;
$standby->start;
write_pages_and_lose_ring($EVICT);
$primary->crash;
is(($standby->pg_nvwal('discard'))[0], 0, 'the ring is discarded');
$standby->launch;
ok($standby->try_promote, 'and then the standby can be promoted');
is($ledger->check_recovery($standby, may_lose => 1),
	20, 'it lacks just the commits that came after its pages');
$standby->stop;

done_testing();
