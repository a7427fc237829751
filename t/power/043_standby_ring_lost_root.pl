# A standby that loses its ring with the power can have data pages ahead of its
# WAL.  It is refused, streaming repairs it after a discard, and until then it
# cannot leave standby mode.
use strict;
use warnings FATAL => 'all';

use Rig::Node;

use NvwalTest qw(lsn_number run_program);
use PostgreSQL::Test::Utils;
use Rig::Cycles qw(chance cycles repeat tally);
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

sub min_recovery_point
{
	my (undef, $control) = run_program('pg_controldata', $standby->data_dir);
	return ($control =~ /^Minimum recovery ending location: +(\S+)/m)[0];
}

# Returns whether the data files are ahead of the WAL that is left.
sub is_behind
{
	my ($log) = @_;
	my ($end, $needed) =
	  $log =~
	  /WARNING:  discarded ring \w+, and any WAL after (\S+) with it\n.*not consistent until it has replayed up to (\S+) again/
	  or die "no warning of the discard:\n$log";
	return lsn_number($end) < lsn_number($needed);
}

sub check_repaired
{
	$ledger->finish;
	$primary->await_replay($standby);
	$ledger->check_copy($standby, 'streaming has repaired the standby');
	return;
}

# After a restartpoint, even the checkpoint that redo starts from is lost.
for my $case ([ 'evicted pages' => 'SELECT pg_buffercache_evict_all()' ],
	[ 'a restartpoint' => 'CHECKPOINT' ])
{
	my ($name, $write_pages) = @$case;
	note "data files ahead of the WAL, after $name";
	$primary->await_synchronous_standby;
	$primary->sql("SELECT pg_switch_wal(); INSERT INTO t (note) VALUES ('')");
	$standby->pause_drain;
	$ledger->run($primary, 20, 'small');
	$ledger->finish;
	$primary->sql('CHECKPOINT') if $write_pages eq 'CHECKPOINT';
	$primary->await_replay($standby);
	$standby->expect_setup;
	$standby->sql($write_pages);
	$standby->cut_power('lopsided');
	$standby->lose_ring;
	$primary->stop;
	my $needed = min_recovery_point();

	$standby->refuses(qr/FATAL:  ring file "[^"]*" is missing/, $name);
	$standby->accept_loss;
	$standby->launch;
	$standby->await_log(qr/waiting for WAL to become available/)
	  or die $standby->new_log;
	ok(is_behind($standby->new_log), 'the discard warns of the WAL it lacks');
	like(
		($standby->try_sql('SELECT 1'))[2],
		qr/the database system is (not yet accepting connections|starting up)/,
		'no query sees the inconsistent state');

	ok(!$standby->try_promote, 'the standby cannot be promoted');
	like(
		$standby->new_log,
		qr/WAL ends before consistent recovery point|could not locate a valid checkpoint record/,
		'for lack of WAL');

	unlink $signal or die "unlink: $!";
	$standby->refuses(
		qr/FATAL:  this standby cannot leave standby mode before it has replayed up to $needed\n.*\n.*HINT:  Put standby.signal back/,
		'without standby.signal');

	append_to_file($signal, '');
	$standby->sync;
	$primary->start;
	$standby->start;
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
		ok($standby->accept_loss, 'the standby refuses to start');
		$standby->start;
		tally('cuts with data ahead of WAL', is_behind($standby->new_log));
		check_repaired();
	});

$primary->crash;
ok($standby->try_promote, 'a repaired standby can be promoted');
$ledger->check_recovery($standby);
$standby->stop;

done_testing();
