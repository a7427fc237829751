# A standby's WAL ends with a segment, inside a record that its primary then loses.  The new
# timeline begins where that record did, in a segment that the standby has already read.
# Needs the hook, and the fixes that come with it.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(lsn_number);
use PostgreSQL::Test::Utils;
use Test::More;

my $SEGMENT = 1024 * 1024;

my $primary = NvwalTest->create(
	'primary',
	init => [ has_archiving => 1, extra => ['--wal-segsize=1'] ],
	mode => 'staged',
	conf => "wal_keep_size = 64MB\nwal_buffers = 64kB");
my $standby = $primary->standby('standby');

my %forks = (
	discard => sub {
		$primary->crash_losing_ring;
		$primary->pg_nvwal('discard');
		$primary->start;
	},
	promotion => sub {
		$primary->crash;
		$primary->set_standby_mode;
		$primary->start;
		$primary->promote;
	});

# Write a record that ends half a segment after this many boundaries.  Core flushes each
# segment that it fills, and the record's end stays in the WAL buffers.  Returns once the
# standby has all that is flushed.
sub send_part_of_record
{
	my ($boundaries) = @_;
	$primary->sql('SELECT pg_switch_wal(); CHECKPOINT');
	$standby->equals($primary, 'the standby is up to date');
	$standby->stop;
	$primary->pause_drain;
	my $start = lsn_number($primary->lsn('insert'));
	my $boundary = $start - $start % $SEGMENT + $boundaries * $SEGMENT;
	my $size = $boundary + $SEGMENT / 2 - $start;
	$primary->sql(
		"SELECT pg_logical_emit_message(false, 'long', repeat('x', $size))");
	$standby->start;
	$standby->until_true("pg_last_wal_receive_lsn() - '0/0' = $boundary");
	return;
}

# A discard fills the new timeline up to where the old WAL ended.  A promotion does not, so
# the standby must not wait for WAL at that place.
for my $case ([ promotion => 1 ], [ discard => 1 ], [ discard => 3 ])
{
	my ($fork, $boundaries) = @$case;
	send_part_of_record($boundaries);
	$forks{$fork}->();
	$standby->equals($primary,
		"the standby follows a $fork, with $boundaries segments of the record"
	);
}

note 'the standby starts with the history file, and without the new segment';
send_part_of_record(1);
$standby->stop;
$forks{promotion}->();
system_or_bail(
	'cp',
	glob($primary->data_dir . '/pg_wal/*.history'),
	$standby->data_dir . '/pg_wal');
$standby->start;
$standby->equals($primary, 'the standby follows');

note
  'the standby has only the archive, which has one segment of the timeline';
send_part_of_record(1);
$standby->stop;
$standby->enable_restoring($primary, 1);
$standby->append_conf('postgresql.auto.conf', "primary_conninfo = ''");
$standby->start;
$forks{promotion}->();
$primary->sql("INSERT INTO t (note) VALUES ('archived')");
$primary->sql('SELECT pg_switch_wal()');
$standby->until_true("count(*) = 1 FROM t WHERE note = 'archived'");
is($standby->rows_digest, $primary->rows_digest, 'the standby replays it');

$_->stop for $standby, $primary;

done_testing();
