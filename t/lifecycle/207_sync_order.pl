# Each sync that durability rests on is made, in its place, even with fsync off.
# No power cut shows them all: a journalling filesystem orders much by itself.
# Needs the hook, whose callbacks fix the order of the steps.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(SUMMARIZE eventually);
use NvwalUnit qw(our_files read_trace steps trace_environment);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = NvwalTest->create(
	'main',
	logical => 1,
	size => '3MB',
	conf => "archive_mode = on\nmax_prepared_transactions = 1",
	init => [ extra => ['--wal-segsize=1'] ]);
$node->stop;
local %ENV = trace_environment();

my $parent = (split m{/}, $node->ring_dir)[-2];
my $create = "write NONCE.ring, sync NONCE.ring, sync RING_DIR, sync $parent";
my $bind =
  'mkdir MARKER.tmp, write binding, sync binding, write written, sync written, sync MARKER.tmp, rename MARKER, sync pg_replslot, '
  . 'write xlogtemp.nvwal, sync xlogtemp.nvwal, rename NVWAL-binding, sync pg_wal';
my $unmark =
  'rename MARKER.tmp, sync pg_replslot, unlink binding, remove MARKER.tmp';
my $unbind = "unlink NVWAL-binding, sync pg_wal, $unmark";
my $scan = 'sync pg_wal, sync SEGMENT';

sub noted
{
	my ($kind) = @_;
	return
	  "write NVWAL-note.new, sync NVWAL-note.new, rename NVWAL-$kind, sync pg_replslot";
}

$node->start;
my $reset =
  'pmem_flush end, pmem_flush header, pmem_flush start, pmem_flush end';
like(
	steps(sub { $_->{caller} eq 'nvwal' }),
	qr/$create, .*$reset, $bind$/,
	'a start makes the ring durable, then the marker');
$node->stop;
is( our_files(),
	"$unbind, write SEGMENT, unlink NONCE.ring",
	'a stop durably removes the marker before the ring');

$node->start;
$node->pause_drain;
$node->sql(
	"SELECT pg_switch_wal(); CHECKPOINT; SELECT pg_logical_emit_message(true, '', repeat('x', 1200000))"
);
my $first = $node->sql('SELECT redo_wal_file FROM pg_control_checkpoint()');
$node->crash;
unlink grep { m{/(\w{24})$} && $1 gt $first }
  glob $node->data_dir . '/pg_wal/*';
read_trace();
$node->start;
is( our_files(),
	join(', ',
		$scan,
		$scan,
		'write SEGMENT, sync SEGMENT, sync archive_status',
		'write xlogtemp.nvwal, sync xlogtemp.nvwal, rename SEGMENT, sync pg_wal',
		'write SEGMENT, sync SEGMENT, write SEGMENT, sync SEGMENT',
		'write NONCE.ring, sync NONCE.ring',
		$unbind,
		'unlink NONCE.ring',
		$create,
		'write SEGMENT',
		$bind),
	'recovery syncs pg_wal, then empties the ring, then removes the marker');
ok( -e $node->data_dir . "/pg_wal/archive_status/$first.ready",
	'the segment that it completed is ready for the archive');

$node->sql("SELECT pg_create_logical_replication_slot('s', 'test_decoding')");
$node->commit_in_ring;
$node->crash;

# As after a crash of 1.1, the slot has to go.
unlink $node->marker . '/decodes-drained-wal' or die "unlink: $!";
append_to_file($node->data_dir . '/pg_logical/snapshots/1-0.snap', '');
read_trace();
$node->pg_nvwal('discard', '--force');
my $summaries = SUMMARIZE ? 'sync summaries, ' : '';
is( our_files(),
	"$scan, $scan, $scan, "
	  . noted('discard')
	  . ', mkdir NVWAL-DISCARD-DO-NOT-DELETE-run-pg_nvwal-status, sync pg_replslot, '
	  . noted('lost')
	  . ", ${summaries}unlink snap, sync snapshots, rename s.tmp, sync pg_replslot, rename NONCE.orphan, sync RING_DIR, $unmark",
	'a discard durably cleans up before it lets go of the ring');

$node->append_conf('postgresql.conf', "fsync = on\narchive_mode = off");
$node->start;
like(
	steps(sub { 1 }),
	qr/write SEGMENT, sync SEGMENT, (?:(?!write SEGMENT).)*remove NVWAL-lost/,
	'the start after it syncs its WAL before it forgets the loss');
$node->pause_drain;
my $session = $node->background_psql('postgres');
my $pid = $session->query_safe(
	'INSERT INTO t DEFAULT VALUES; SELECT pg_backend_pid()');
my ($drainer) = $node->children(qr/nvwal watchdog/);

# The watchdog drains for a query.  Its own work, once a second, does not count.
sub steps_of
{
	my ($sql) = @_;
	read_trace();
	$session->query_safe($sql);
	return steps(
		sub {
			$_->{pid} == $pid
			  || $_->{pid} == $drainer;
		});
}
my $drain = 'write SEGMENT, sync SEGMENT, pmem_flush start';
is( steps_of('INSERT INTO t DEFAULT VALUES'),
	'pmem_flush data, pmem_flush end',
	'a commit is two flushes, and no I/O');
is(steps_of('SELECT nvwal_drain()'),
	$drain, 'a drain syncs pg_wal before it moves start');
$session->query_safe(
	"SELECT pg_create_logical_replication_slot('poller', 'test_decoding')");
is( steps_of("BEGIN; INSERT INTO t DEFAULT VALUES; PREPARE TRANSACTION 'p'"),
	'pmem_flush data, pmem_flush end',
	'a prepared transaction goes to the ring');
like(
	steps_of("COMMIT PREPARED 'p'; SELECT pg_switch_wal()"),
	qr/^pmem_flush data, pmem_flush end, .*$drain$/,
	'so does its commit, even beside a logical slot, but the end of a segment goes to pg_wal'
);
$session->query_safe("SELECT pg_drop_replication_slot('poller')");
$session->query_safe('SET nvwal.use_ring = off');
is(steps_of($_), $drain, "what the ring does not take goes to pg_wal: $_")
  for "BEGIN; INSERT INTO t DEFAULT VALUES; PREPARE TRANSACTION 'p'",
  "COMMIT PREPARED 'p'";
$session->query_safe('RESET nvwal.use_ring');

sub first_use_of_state_file
{
	my ($sql) = @_;
	read_trace();
	$session->query_safe($sql);
	return steps(
		sub {
			$_->{step} eq 'sync SEGMENT'
			  || ($_->{path} // '') =~ m{pg_twophase/};
		}) =~ s/ [\dA-F]{8,}.*//r;
}

# Writing a dirty page would drain anyway, so leave none.
$session->query_safe(
	"CHECKPOINT; BEGIN; SELECT pg_logical_emit_message(true, '', ''); PREPARE TRANSACTION 'p'"
);
is( first_use_of_state_file('CHECKPOINT'),
	'sync SEGMENT, sync',
	'a state file is written only after a drain');
is( first_use_of_state_file("COMMIT PREPARED 'p'"),
	'sync SEGMENT, unlink',
	'and removed only after one');

is( steps_of(
		"INSERT INTO t DEFAULT VALUES; SELECT count(*) FROM pg_ls_dir('pg_wal')"
	),
	"pmem_flush data, pmem_flush end, $drain",
	'a look at the files drains first');
is( steps_of(
		"INSERT INTO t DEFAULT VALUES; SELECT length(pg_read_binary_file('PG_VERSION'))"
	),
	"pmem_flush data, pmem_flush end, $drain",
	'and so does a read');
$session->query_safe(
	'CREATE ROLE limited; INSERT INTO t DEFAULT VALUES; SET ROLE limited');
is( steps_of(
		"DO 'BEGIN PERFORM $_(''/''); EXCEPTION WHEN insufficient_privilege THEN END'"
	),
	'',
	"a refused $_ causes no drain") for qw(pg_ls_dir pg_read_binary_file);
$session->quit;

note 'pages that the WAL writer has written, but not synced';
$node->configure(
	size => '1MB',
	conf => "wal_writer_flush_after = 1GB\nwal_writer_delay = 10s");
$node->restart;
my $fill = "SELECT pg_logical_emit_message(true, '', repeat('x', 450000))";
for my $text ('the first write is synced', 'the second is not')
{
	$node->sql(
		"SELECT pg_switch_wal(); SELECT pg_logical_emit_message(true, '$text', ''); $fill"
	);
	eventually('the WAL writer',
		sub { $node->reload; $node->pg_wal_has($text) });
}
$node->pause_drain;
is( $node->sql(
		"BEGIN; $fill \\gset\n$fill \\gset\nSELECT pg_current_wal_insert_lsn() - drained_lsn <= size_bytes FROM nvwal_status"
	),
	't',
	'are not reused');
$node->resume_drain;

note 'a standby';
my $standby = $node->standby('standby');
$standby->expect_standby_ring($node);
$standby->pause_drain;
my ($receiver) = $standby->children(qr/walreceiver/);

sub received
{
	my ($sql) = @_;
	read_trace();
	$node->sql($sql);
	$standby->catch_up($node);
	return steps(sub { $_->{pid} == $receiver });
}
like(
	received('INSERT INTO t DEFAULT VALUES'),
	qr/^(write SEGMENT, pmem_flush end(, |$))+$/,
	'the walreceiver acknowledges with no sync');
read_trace();
$standby->drain;
like(
	steps(
		sub {
			($_->{path} // '') =~ m{standby.*/pg_wal/|^-$}
			  && $_->{step} !~ /^write|end/;
		}),
	qr/sync SEGMENT, pmem_flush start/,
	'a drain syncs the segment');
like(
	received('INSERT INTO t DEFAULT VALUES; SELECT pg_switch_wal()'),
	qr/write SEGMENT, sync SEGMENT, pmem_flush start/,
	'a segment is synced before it is closed');
received('INSERT INTO t DEFAULT VALUES');
$standby->sql("ALTER SYSTEM SET primary_conninfo = ''");
$standby->reload;
eventually('the walreceiver to exit',
	sub { !$standby->children(qr/walreceiver/) });
like(
	steps(sub { $_->{pid} == $receiver }),
	qr/sync SEGMENT, pmem_flush start, $unbind$/,
	'and before the marker goes, when the stream ends');

$standby->sql('ALTER SYSTEM RESET primary_conninfo');
$standby->reload;
$standby->expect_standby_ring($node);
my $watchdog = $standby->{paused};
received('INSERT INTO t DEFAULT VALUES');
unlink $standby->status('ring_file');
$standby->resume_drain;
$standby->wait_for_log(qr/was deleted under the running server/);
is( steps(sub { $_->{pid} == $watchdog }),
	"sync SEGMENT, pmem_flush start, $unbind",
	'and before the marker goes, when the ring is deleted');
($receiver) = $standby->children(qr/walreceiver/);
like(
	received('INSERT INTO t DEFAULT VALUES'),
	qr/write SEGMENT, sync SEGMENT/,
	'from then on the walreceiver syncs before it acknowledges');
$standby->stop;
$node->stop;

done_testing();
