# The syncs of the rarer paths are made too, in their place.
# Needs the hook, whose callbacks fix the order of the steps.
use strict;
use warnings FATAL => 'all';

use File::Path qw(remove_tree);
use NvwalTest;
use NvwalUnit qw(our_files read_trace steps trace_environment);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = NvwalTest->create('main');
my $standby =
  $node->standby('standby', ring_dir => PostgreSQL::Test::Utils::tempdir());
$standby->expect_standby_ring($node);
$standby->crash_losing_ring;
local %ENV = trace_environment();

note 'a repair';
$standby->start_until(qr/the repair of ring \w+ is complete/);
$standby->stop;
my $repair = our_files();
my $sign = qr/NVWAL-[\w-]+/;
like(
	$repair,
	qr/rename NVWAL-repair, sync pg_replslot, mkdir $sign, sync pg_replslot, .*rename MARKER.tmp/,
	'its note and its sign are durable before the marker goes');
like(
	$repair,
	qr/remove $sign, sync pg_replslot, remove NVWAL-repair, sync pg_replslot/,
	'the sign durably goes before the note');

note 'a commit that waits for a standby';
$node->restart;
$standby->start;
$node->wait_for_standbys('standby');
read_trace();
$node->sql('INSERT INTO t DEFAULT VALUES');
like(
	steps(sub { $_->{step} =~ /MARKER|NVWAL-binding/ }),
	qr/sync MARKER, write NVWAL-binding, sync NVWAL-binding/,
	'is durably noted in the marker, and in its copy');
$node->wait_for_standbys('');
$standby->stop;

note 'a staged ring that goes on to another timeline';
$standby->configure(mode => 'staged');
$standby->start;
$standby->expect_standby_ring($node);
read_trace();
$standby->promote;
like(
	steps(
		sub {
			$_->{step} =~ /^pmem_flush header/
			  || ($_->{length} // 0) == 4 << 20;
		}),
	qr/pmem_flush data, pmem_flush header/,
	'is durably zeroed before it names that');
$standby->stop;

note 'a discard where pg_wal ends inside a record';
$node->pause_drain;
$node->sql(
	"BEGIN; SELECT pg_logical_emit_message(false, '', repeat('x', 6000000)); ROLLBACK"
);
$node->crash_losing_ring;
$node->pg_nvwal('discard', '--accept-loss');
read_trace();
$node->start;
like(
	steps(
		sub {
			$_->{step} =~
			  /^write.* SEGMENT|^remove NVWAL-lost|^rename MARKER$/;
		}),
	qr/write SEGMENT, remove NVWAL-lost, rename MARKER/,
	'the new timeline is padded before the note of that goes');

note 'a ring that cannot be changed';
$node->crash_with_commits;
chmod oct 555, $node->ring_dir or die "chmod: $!";
$node->pg_nvwal('discard', '--force');
chmod oct 700, $node->ring_dir or die "chmod: $!";
my $spent = our_files();
like(
	$spent,
	qr/rename NONCE.orphan, sync pg_replslot, rename MARKER.tmp/,
	'is durably noted as spent before the marker goes');

note 'a pg_wal without archive_status';
$node->start;
$node->pause_drain;
$node->sql("SELECT pg_logical_emit_message(true, '', repeat('x', 1000000))")
  while $node->status(
	'pg_walfile_name(persisted_lsn) = pg_walfile_name(drained_lsn)') eq 't';
$node->crash;
remove_tree($node->data_dir . '/pg_wal/archive_status');
read_trace();
$node->pg_nvwal('drain');
like(
	our_files(),
	qr/mkdir archive_status, sync pg_wal, sync archive_status/,
	'gets one durably, for the segment that the ring completes');

note 'a marker that cannot be renamed';
$node->start;
$node->crash_with_commits;
{
	local $ENV{TRACE_EXDEV} = 'NVWAL-DO-NOT';
	read_trace();
	$node->pg_nvwal('drain');
}
like(
	our_files(),
	qr/mkdir MARKER.tmp, sync pg_replslot, remove MARKER, sync pg_replslot/,
	'is durably flagged before it is taken apart');

note 'a measurement';
$node->pg_nvwal('advise', '--seconds=1', $node->ring_dir);
my @calls = grep { $_->{step} =~ /PROBE/ } read_trace();
my ($first_sync) = grep { $calls[$_]{call} eq 'sync' } keys @calls;
cmp_ok($calls[ $first_sync - 1 ]{offset},
	'>', 0, 'syncs its new file before it times a commit');
is("$calls[$first_sync + 1]{call} $calls[$first_sync + 2]{call}",
	'write sync', 'and then each commit');

done_testing();
