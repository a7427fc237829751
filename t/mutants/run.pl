# Take out each flush, fence and sync in turn, and see a test fail.
#
# Usage: perl t/mutants/run.pl [PATTERN]
#
# The calls are found by name, so a new one gets a mutant by itself.  PATTERN
# picks mutants by their label, such as "drain.c" or "patches".  With SAMPLE=n in
# the environment, NVWAL_SEED picks that many of those.
use strict;
use warnings FATAL => 'all';

use File::Find    qw(find);
use File::Slurper qw(read_binary);
use File::Temp    qw(tempdir);
use IPC::Run      qw(run);
use List::Util    qw(sample);

my $calls = join '|', qw(
  fsync fdatasync pg_fdatasync issue_xlog_fsync sync_file sync_directory sync_segment
  pmem_flush pmem_drain pmem_msync cache_flush_range cache_flush_fence flush_data persist_word
  persist_advance_start nvwal_ring.writer->drained drain_record_position drain_received drain_received_upto drain_standby drain_request_wait
  XLogFlush XLogSyncOpenFile WalProvider->flushed WalProvider->sync_received
  WalProvider->flush_received);

my $major = $ENV{PG_MAJOR} || 18;
my @series = glob "patches/{,*$major*/}[0-9]-*.patch";

# The tests that should notice, cheapest first.
my %tests_for = (
	'src/ring/flat/persist.c' => [ '304', '208' ],
	'src/ring/flat/cache_flush.c' => ['304'],
	'src/segment/segwrite.c' => ['401'],
	'src/ring/flat/staged.c' => ['304'],
	'src/commit/commit.c' => [ '514', '512', '511', '309' ],
	'src/commit/visibility.c' => [ '514', '512' ],
	'src/startup/repair.c' => [ '208', '509', '207' ],
	'src/standby/replay.c' => ['507'],
	'src/ring/filesystem.c' => ['310'],
	'src/recovery/note.c' => [ '207', '208' ],
	'src/recovery/marker.c' => [ '207', '208', '114', '306' ],
	'src/recovery/copy_wal.c' => [ '207', '208' ],
	'src/running/drain_request.c' => ['518'],
	'src/running/stuck_receiver.c' => ['714'],
	'src/unpatched/callbacks.c' => ['003'],
	'src/views/functions.c' => ['207'],
	'src/startup/replay_end.c' => ['609'],
	'src/pg_nvwal/measure.c' => ['208'],
	map({ $_ => [ '207', '507', '301' ] } @series),
	'patches/4-standby.patch' => [ '907', '207', '507' ],
	'patches/6-two-phase.patch' => [ '907', '207' ],
	'src/running/drain.c' => [ '207', '206' ],
	'src/running/lifecycle.c' => [ '207', '206' ]);
my @default_tests = ('207');

# Fewer than this means that the search has lost sight of some code.
my $at_least = 100;

# Changes that are not the removal of a call: file, label, pattern, replacement,
# and perhaps a test of their own.
my @rewrites = (
	[
		'src/running/lifecycle.c', 'no drain before the marker goes',
		qr/(?<=\t)drain_inserted\(\)/, '(void) 0',
		'206'
	],
	[
		'src/recovery/walscan.c',
		"comparing from the ring's very start",
		qr/position < scan->ring->start/,
		'position <= scan->ring->start',
		'508'
	],
	[
		'src/ring/flat/cache_flush.c', 'a copy that does not flush',
		qr/pmem_memcpy_nodrain(?=\(dest)/, 'memcpy'
	],
	[
		'src/ring/flat/persist.c',
		'overwriting undrained WAL',
		qr/(?<=drained\) \+ ring->size)/,
		' + 64'
	],
	[
		'src/ring/block/device.c',
		'frames that are not synced',
		qr/ \| O_DSYNC/,
		'', '307'
	],
	[
		'src/ring/block/write.c',
		'reusing the place of a stalled write',
		qr/reserve_space_until\(log, slot, NEVER_REACHED\)/,
		'reserve_space_until(log, slot, slot->frame.to)',
		'307'
	],
	[
		'src/ring/block/write.c',
		'overwriting undrained frames',
		qr/needed_until\[plan->first_unit \+ i\] > drained/,
		'needed_until[plan->first_unit + i] == NEVER_REACHED',
		'307'
	],
	[
		'src/ring/block/write.c',
		'no frame at an activation',
		qr/write_frame\(&log->device, &log->newest.*unit_buffer\)/,
		'true', '307'
	],
	[
		'src/ring/block/write.c', 'no state at an activation',
		qr/write_both_states\(log\);/, 'true;',
		'307'
	],
	[
		'src/ring/block/write.c',
		'one copy of the state',
		qr/copy < 2; copy/,
		'copy < 1; copy',
		'306'
	],
	[
		'src/ring/block/write.c',
		'no state at a checkpoint',
		qr/return write_state\(log\)/,
		'return true',
		'307'
	],
	[
		'src/ring/block/write.c', 'no seal',
		qr/log->state.generation > 0/, 'false',
		'307'
	],
	[
		'src/ring/block/write.c',
		'a failed write that counts',
		qr/(?<=retire\(ring, slot, )written, error/,
		'is_read, 0', '307'
	],
	[
		'src/ring/block/write.c',
		'a commit that the reported position lacks',
		qr/pg_atomic_monotonic_advance_u64\(\S+persisted, upto\)/,
		'(void) 0',
		'307'
	],
	[
		'src/ring/block/write.c',
		'a late write that counts',
		qr/ \|\| !is_usable\(ring\)(?=\)\n\t\treserve)/,
		'', '711'
	],
	[
		'src/ring/block/write.c', 'a frame that ends inside a page',
		qr/limit - limit % XLOG_BLCKSZ/, 'limit',
		'307'
	],
	[
		'src/ring/block/write.c',
		'a commit that stops after its first frame',
		qr/while(?= \(ring_durable_upto\(ring\) < upto\))/,
		'if', '307'
	],
	[
		'src/commit/commit.c',
		'confirming a prepared transaction in the ring',
		qr/logical_may_be_applying\(\)/,
		'false', '514'
	],
	[
		'src/commit/logical.c', "confirming the last worker's commits unseen",
		qr/drain_inserted\(\)/, '0', '514'
	],
	[
		'src/running/health.c',
		'renewing with writes in flight',
		qr/health.stall_deadline\) != 0/,
		'health.stall_deadline) == 1',
		'308'
	],
	[
		'src/commit/commit.c',
		'no drain after a failed write',
		qr/lifecycle_handle_failed_write\(\)/,
		'(void) 0', '710'
	],
	[
		'src/standby/receive.c',
		"no drain after a standby's failed write",
		qr/lifecycle_handle_failed_write\(\)/,
		'(void) 0', '711'
	],
	[
		'src/running/lifecycle.c', 'no note that the ring is spent',
		qr/\bnote_mark_spent\(\S+\)/, '(void) 0',
		'306'
	],
	[
		'src/running/page_images.c',
		'no drain before page images stop',
		qr/lifecycle_images_off\(true\)/,
		'(void) 0',
		'111'
	],
	[
		'src/running/page_images.c',
		'a ring before a checkpoint with page images',
		qr/(?<=from = )pg_atomic_read_u64\(&images->from\)/,
		'PG_UINT64_MAX',
		'111'
	],
	[
		'src/running/watchdog.c',
		'a smart stop that keeps the ring',
		qr/watchdog_sees_stop\(\)(?=\))/,
		'false',
		'205'
	],
	[
		'src/recovery/walscan.c',
		'a ring that disagrees with pg_wal',
		qr/scan->differs = true/,
		'scan->differs = false',
		'205'
	],
	[
		'src/commit/visibility.c', 'decoding undrained WAL',
		qr/logical_slot_exists\(\)/, 'false',
		'514'
	],
	[
		'src/commit/logical.c',
		'confirming undrained WAL',
		qr/\(MyBackendType == B_BG_WORKER && .*;(?=\n}\n\nvoid\nlogical_remember)/s,
		'false;',
		'513'
	],
	[
		'src/startup/repair.c',
		'commits below a position that was handed out',
		qr/(?<=\t)fill_wal\(loss.end_of_wal\)/,
		'fill_wal(0)', '514'
	],
	[
		'src/running/lifecycle.c', 'no record that commits waited',
		qr/marker_add\(MARKER_WAITED\)/, 'true',
		'110'
	],
	[
		'src/commit/commit.c',
		'a commit that is accepted and not written',
		qr/(?<== )write_to_ring\(upto\)/,
		'write_to_ring(0)', '101'
	],
	[
		'src/commit/logical.c',
		'a replication origin that sees the ring',
		qr/replorigin_session_origin != InvalidRepOriginId/,
		'false', '518'
	],
	[
		'src/commit/visibility.c',
		'undrained WAL for a standby that may decode',
		qr/MyWalSnd->sync_standby_priority > 0/,
		'true', '518'
	],
	[
		'src/commit/visibility.c',
		'no record that a standby got undrained WAL',
		qr/lifecycle_record_standby_wait\(\)/,
		'true', '518'
	],
	[
		'src/running/watchdog.c',
		'no record of how far the ring is written',
		qr/lifecycle_record_written\(\)/,
		'(void) 0', '114'
	],
	[
		'src/recovery/search.c',
		'no check for unsafe shutdowns',
		qr/marker_find_unsafe_shutdown\(nonce\)/,
		'NULL', '115'
	],
	[
		'src/ring/filesystem.c',
		'a new directory that passes for a new filesystem',
		qr/(?<=if \()is_root_of_filesystem\(path\)/,
		'is_root_of_filesystem(path) || true',
		'113'
	],
	[
		'src/recovery/apply.c',
		"a ring's segments that are not archived",
		qr/(?<=copy_wal_from_ring\(ring, from, )true/,
		'false', '609'
	],
	[
		'src/startup/replay_end.c',
		'earlier segments that are not archived',
		qr/archive_replayed_wal\(end, timeline\)/,
		'if (0) archive_replayed_wal(end, timeline)',
		'609'
	],
	[
		'src/startup/replay_end.c',
		'segments that are removed before they are archived',
		qr/keep_wal_for_archiver\(first_waiting, end\)/,
		'if (0) keep_wal_for_archiver(first_waiting, end)',
		'609'
	],
	[
		'src/unpatched/callbacks.c', 'no guard for WaitForLockers()',
		qr/session_locks_conflict\(\)/, 'false',
		'006'
	],
	[
		'src/unpatched/callbacks.c', 'an empty placeholder',
		qr/placeholder_copy_xids\(\)/, '(void) 0',
		'003'
	],
	[
		'src/unpatched/callbacks.c', 'an empty placeholder, and a power cut',
		qr/placeholder_copy_xids\(\)/, '(void) 0', '007'
	],
	[
		'src/unpatched/callbacks.c',
		'a commit that is never made durable',
		qr/commit_persist\(upto, true\)/,
		'(void) 0',
		'001'
	],
	[
		'src/unpatched/callbacks.c',
		"our commit callback after another extension's",
		qr/UnregisterXactCallback\(after_commit, NULL\);/,
		'if (commit.lxid == 0)',
		'002'
	],
	[
		'src/recovery/search.c',
		'a restore that applies a discarded ring',
		qr/ring->is_unpatched(?= && state)/,
		'false', '005'
	],
	[
		'src/ring/block/write.c',
		'a late write to an old ring that counts',
		qr/(?<=log->abandoned--;\n\t\t)return 0;/,
		'', '716'
	],
	[
		'src/ring/block/device.c',
		'a write to a copy of the ring',
		qr/found.inode == device->identity.inode/,
		'true', '210'
	],
	[
		'src/running/ring_setup.c',
		'a new ring that is not locked',
		qr/ring_lock_hold\(file->fd\)/,
		'ring_lock_hold(fileno(fopen(file->path, "r")))',
		'210'
	],
	[
		'src/running/replacement.c',
		'a cancelled errand that removes the next ring',
		qr/(?<=\(void\) unlink\()file.path/,
		'shared->file.path',
		'210'
	],
	[
		'src/running/lifecycle.c',
		'a ring that is replaced undrained',
		qr/deactivate_locked\(STATE_NO_RING\)/,
		'set_state(STATE_NO_RING)',
		'715'
	],
	[
		'src/commit/commit.c',
		'no limit on the age of undrained commits',
		qr/drain_age_is_over_limit\(\)/,
		'false', '312'
	],
	[
		'src/recovery/marker.c',
		'an old ring beside an offline backup',
		qr/written = copy.written/,
		'(void) 0', '114'
	],
	map({ [
				$_->[0],
				"a ring's name that is not synced",
				qr/ringfile_sync_name\([^ ()]+\)/,
				'true', $_->[1]
		] } [ 'src/ring/create.c', '207' ],
		[ 'src/ring/ringfile.c', '207' ],
		[ 'src/recovery/unused_rings.c', '306' ],
		[ 'src/running/first_ring.c', '306' ],
		[ 'src/running/replacement.c', '306' ]),
	[
		'src/standby/receive.c',
		'closing a segment unsynced',
		qr/XLogSegmentOffset\(upto, wal_segment_size\) != 0/, 'true'
	],
	[
		'patches/1-buffers.patch',
		'reusing a page that is only written',
		qr/\(buffer_pages\) \? LogwrtResult.Flush/,
		'(buffer_pages) ? LogwrtResult.Write'
	]);
push @rewrites,
  [
	'patches/15/2-commit.patch',
	'zeroing a page that readers still trust',
	qr/pg_atomic_write_u64\(\S+nextidx\], InvalidXLogRecPtr\)/,
	'(void) 0',
	'303'
  ]
  if $major == 15;

sub mutant
{
	my ($file, $label, $from, $to, $replacement) = @_;
	my $text = read_binary($file);
	my $line = 1 + (substr($text, 0, $from) =~ tr/\n//);
	substr $text, $from, $to - $from, $replacement;
	return { file => $file, label => "$file:$line $label", text => $text };
}

# A call stands after an indent, unlike a definition; in a patch, on a new line.
sub removals
{
	my ($file) = @_;
	my $text = read_binary($file);
	my $line_start = $file =~ /\.patch$/ ? '\+\t' : '\t';
	my @mutants;
	while (
		$text =~ /^$line_start[^*\n]*?\b(($calls)(\((?:[^()]++|(?3))*\)))/gm)
	{
		my @site = ($file, "without $2", $-[1], $+[1], "({ if (0) $1; 0; })");
		push @mutants, mutant(@site);
	}
	return @mutants;
}

sub rewrite
{
	my ($file, $label, $pattern, $replacement, $test) = @_;
	read_binary($file) =~ $pattern
	  or die "mutant \"$label\" no longer matches $file\n";
	my @range = ($-[0], $+[0]);
	return { %{ mutant($file, $label, @range, $replacement) },
		test => $test };
}

# Whether a test fails on this source.  A build that fails proves nothing.
# Returns the test's output if it fails.
sub fails
{
	my ($source, $test) = @_;
	my $output;
	local $ENV{NVWAL_TMPDIR} = tempdir(
		'nvwal-mutant.XXXXXX',
		DIR => $ENV{NVWAL_TMPDIR} // '/var/tmp',
		CLEANUP => 1);
	local @ENV{qw(PG_TEST_TIMEOUT_DEFAULT NVWAL_FAIL_FAST)} = (60, 1);
	local $ENV{HOOK} = $test =~ /^0/ ? 'no' : 'yes';    # t/unpatched
	chmod oct 755, $ENV{NVWAL_TMPDIR};
	my $passed = run(
		[
			'scripts/stage.sh', '--source',
			$source, 'scripts/test.sh',
			glob "t/*/${test}_*.pl"
		],
		'&>',
		\$output);
	die "test $test did not run:\n$output\n"
	  if $output !~ /^Files=1, Tests=[1-9]/m;
	return $passed ? undef : $output;
}

sub tests_of
{
	my ($mutant) = @_;
	return $mutant->{test}
	  // @{ $tests_for{ $mutant->{file} } // \@default_tests };
}

sub killer
{
	my ($mutant) = @_;
	my $source = tempdir(CLEANUP => 1);
	run([ 'cp', '-a', grep({ !/^\.(\.?|git)$/ } glob '* .*'), $source ])
	  or die "could not copy the source\n";
	open my $file, '>', "$source/$mutant->{file}"
	  or die "could not write the mutant: $!\n";
	print {$file} $mutant->{text};
	close $file or die "could not write the mutant: $!\n";
	for my $test (tests_of($mutant))
	{
		return $test if fails($source, $test);
	}
	return;
}

STDOUT->autoflush(1);
my $wanted = $ARGV[0] // '';
my @sources = ('nvwal.c');
find(sub { push @sources, $File::Find::name if /\.[ch]$/ }, 'src');
my @all = (
	map({ removals($_) } sort(@sources), @series),
	map { rewrite(@$_) } @rewrites);
die 'found only ' . @all . " mutants, of at least $at_least\n"
  if @all < $at_least;
my @mutants =
  sort { $b->{file} cmp $a->{file} }
  grep { $_->{label} =~ /(?:$wanted)/ } @all;
srand($ENV{NVWAL_SEED} // time);
@mutants = sample($ENV{SAMPLE}, @mutants) if $ENV{SAMPLE};
die "no mutant matches \"$wanted\"\n" unless @mutants;

my %tests = map { $_ => 1 } map { tests_of($_) } @mutants;
for my $test (sort keys %tests)
{
	my $output = fails('.', $test);
	die "test $test fails without any mutant:\n$output\n" if $output;
}

my $survivors = 0;
for my $mutant (@mutants)
{
	my $test = killer($mutant);
	printf "%-13s %s\n", $test ? "caught by $test" : 'SURVIVED',
	  $mutant->{label};
	$survivors++ unless $test;
}
printf "%d passed, %d failed\n", @mutants - $survivors, $survivors;
exit($survivors ? 1 : 0);
