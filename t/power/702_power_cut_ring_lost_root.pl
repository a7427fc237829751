# A ring that is lost with the power costs the last commits and nothing else: the
# server says so first, is consistent after a discard, and no logical slot or
# incremental backup skips the changes that reuse the lost WAL positions.
use strict;
use warnings FATAL => 'all';

use Rig::Node;

use File::Path qw(remove_tree);
use NvwalTest qw(HOOK SUMMARIZE eventually lsn_number needs_hook run_program);
use PostgreSQL::Test::Utils;
use Rig::Cycles qw(chance cycles pick repeat tally);
use Rig::Decoder;
use Rig::Ledger;
use Test::More;

my $CYCLES_PER_BACKUP = 10;

my $node = Rig::Node->create(
	'main',
	logical => 1,
	disk => Rig::Disk->new,
	settings => { SUMMARIZE ? (summarize_wal => 'on') : () });
$node->start;
my $ledger = Rig::Ledger->new($node);
my $decoder = Rig::Decoder->new($node, $ledger);
my $restored = Rig::Node->new('restored');
$restored->configure;
my $backup = SUMMARIZE && (take_backup())[0];

# Returns the directory, and the errors if it failed.
sub take_backup
{
	my (@options) = @_;
	my $path = Rig::Disk::directory();
	my ($status, undef, $errors) = run_program(
		qw(pg_basebackup --no-sync --checkpoint=fast), @options,
		'--dbname' => $node->connstr,
		'--pgdata' => $path);
	return ($path, $status ? $errors : ());
}

# PostgreSQL has no summary of the page header at which a timeline begins, nvwal or
# not.  It refuses an increment across that, and the way out is a full backup.
sub start_backups_afresh
{
	my ($errors) = @_;
	my ($fork) =
	  $errors =~
	  /required on timeline \d+ from (\S+) .*first unsummarized LSN in this range is \1\./s;
	die $errors unless $fork && lsn_number($fork) % 8192 == 0;
	remove_tree($backup);
	($backup, $errors) = take_backup();
	die $errors if $errors;
	tally('increments refused', 1);
	return;
}

# Add an increment to the last backup, and compare the sum with the ledger.
sub check_incremental_backup
{
	my ($increment, $errors) =
	  take_backup("--incremental=$backup/backup_manifest");
	return start_backups_afresh($errors) if $errors;
	my $sum = Rig::Disk::directory();
	system_or_bail(qw(pg_combinebackup --no-sync --output),
		$sum, $backup, $increment);
	remove_tree($backup, $increment, $restored->data_dir);
	$backup = $sum;
	system_or_bail('cp', '-a', $backup, $restored->data_dir);
	$restored->start;
	$ledger->check_copy($restored, 'an incremental backup has every change');
	$restored->stop;
	tally('incremental backups', 1);
	return;
}

# Cut the power, lose the ring, start without it, and check the commits.  Returns
# how many were lost.
sub cut_and_discard
{
	my ($cuts_in_recovery) = @_;
	$node->cut_power;
	$node->lose_ring;
	if ($node->gave_up_ring)
	{
		tally('drains during the cut', 1);
		$node->start;
		return $ledger->check_recovery($node);
	}
	ok($node->accept_loss, 'the server refuses to start without its ring');
	$node->cut_power_in_recovery for 1 .. $cuts_in_recovery;

	# A start that got far enough has made a new ring, which is lost as well.
	$node->lose_ring;
	$node->start if $node->accept_loss;
	return $ledger->check_recovery($node, may_lose => 1);
}

# New transactions take the lost positions, and the slot has to deliver them.
sub check_slot
{
	$ledger->run($node, 4, 'small');
	$ledger->finish;
	$decoder->check;
	return;
}

my $cycles = cycles(50, 1000);
repeat(
	'ring lost',
	$cycles,
	sub {
		my ($cycle) = @_;
		$ledger->run_until_cut($node);
		$node->shuffle_settings;
		$node->configure(mode => pick(qw(mapped mapped staged)));
		tally('commits lost', cut_and_discard(pick(0, 0, 0, 0, 1, 2)));
		check_slot();
		return unless SUMMARIZE;
		return if ($cycle + 1) % $CYCLES_PER_BACKUP && $cycle + 1 < $cycles;
		check_incremental_backup();
	});
ok(tally('commits lost'), 'some commits were only in the ring');

# While a logical slot exists, the summarizer too sees only drained WAL.
$node->sql("SELECT pg_drop_replication_slot('decoder')");
$node->set(shared_buffers => '32MB', wal_buffers => undef);
$node->restart;

unless (SUMMARIZE && HOOK)
{
	$node->stop;
  SKIP:
	{
		needs_hook('a summary of undrained WAL');
		skip 'PostgreSQL 15 has no incremental backups', 1;
	}
	done_testing();
	exit;
}

# A summary ends at a checkpoint's redo point.  So begin a slow checkpoint, whose
# first pages need no WAL, after WAL that stays in the ring.
note 'a WAL summary that ends at a position which only the ring holds';
$node->sql(<<'SQL');
CHECKPOINT;
CREATE TABLE slow_to_write AS SELECT repeat('x', 1000) FROM generate_series(1, 2000);
SQL
my $summarized = 'SELECT max(end_lsn) FROM pg_available_wal_summaries()';
my $observer = $node->client;
my $checkpointer = $node->pid_of('checkpointer');
my $session = $node->client;
$node->pause_drain;
kill 'STOP', $checkpointer;
$session->submit("SELECT pg_backup_start('slow', fast => false)");
eventually(
	'the request for a checkpoint',
	sub {
		$observer->rows(
			"SELECT FROM pg_stat_activity WHERE wait_event = 'CheckpointStart'"
		);
	});

# Small enough for one frame of a block ring.
my $filler = $observer->text(
	"SELECT pg_logical_emit_message(false, 'filler', repeat('x', 100000))");
kill 'CONT', $checkpointer;
eventually(
	'the checkpoint to pause',
	sub {
		$observer->rows(
			"SELECT FROM pg_stat_activity WHERE wait_event = 'CheckpointWriteDelay'"
		);
	});
$observer->rows("SELECT pg_logical_emit_message(true, 'commit', '')");
eventually(
	'the summary',
	sub {
		$observer->rows('SELECT pg_reload_conf()');    # wakes the summarizer
		lsn_number($observer->text($summarized)) >= lsn_number($filler);
	});
ok( $node->status("drained_lsn < '$filler'") eq 't',
	'a summary covers WAL that is not in pg_wal');

# The summarizer does not sync its files, but the kernel may write them.
my $summaries = $node->data_dir . '/pg_wal/summaries';
system_or_bail('sync', glob("$summaries/*"), $summaries);
cut_and_discard(0);
cmp_ok(lsn_number($node->sql($summarized)),
	'<', lsn_number($filler), 'that summary is gone');
$ledger->run($node, 8, 'small');
$ledger->finish;
check_incremental_backup();

# A short run may have had each of its increments refused.
for (1 .. 20)
{
	last if tally('incremental backups');

	# A backup ends by switching segments.  Drain some WAL past that, or the new
	# timeline would begin at a page header again.
	$node->sql('CHECKPOINT');
	$ledger->run($node, 8, 'small');
	cut_and_discard(0);
	$ledger->run($node, 8, 'small');
	$ledger->finish;
	check_incremental_backup();
}
ok(tally('incremental backups'), 'increments were taken across discards');
$node->expect_setup;
$node->stop;

done_testing();
