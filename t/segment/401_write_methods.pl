# The system calls of each write method.  A power cut of a filesystem
# cannot see a missing sync after O_DIRECT, so they are checked here.
# Needs the hook, for write methods.
use strict;
use warnings FATAL => 'all';

use List::Util qw(sum0);
use NvwalTest  qw(patch_file);
use NvwalUnit  qw(read_trace trace_environment);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = NvwalTest->create(
	'main',
	ring_dir => '',
	init => [ extra => ['--wal-segsize=1'] ],
	conf =>
	  "fsync = on\nwal_buffers = 128kB\nnvwal.assume_persistent_cache = on\narchive_mode = on\narchive_command = 'true'"
);
my $filesystem =
  (run_command([ 'stat', '-f', '-c', '%T', $node->data_dir ]))[0];
plan skip_all => "the write methods need ext4 or XFS, not $filesystem"
  if $filesystem !~ /^(ext|xfs)/;
local %ENV = trace_environment();

my ($session, $pid);

sub restart_with
{
	my (%options) = @_;
	$session->quit if $session;
	$node->stop;
	$node->configure(%options);
	$node->start;
	$node->pause_drain;
	$session = $node->background_psql('postgres');
	$pid = $session->query_safe(
		'INSERT INTO t DEFAULT VALUES; SELECT pg_backend_pid()');
	return;
}

# The watchdog drains for a query.
sub calls_of
{
	my ($sql) = @_;
	my %is_ours = map { $_ => 1 } $pid, $node->children(qr/nvwal watchdog/);
	read_trace();
	$session->query_safe($sql);
	return
	  grep { $is_ours{ $_->{pid} } && $_->{step} =~ /SEGMENT|pmem/ }
	  read_trace();
}

sub steps_of
{
	return join ', ',
	  map { $_->{step} =~ s/ SEGMENT//r =~ s/msync \w+/msync/r }
	  calls_of(shift);
}

my $commit = "SELECT pg_logical_emit_message(true, '', '')";
my $io = 'SELECT pg_stat_force_next_flush(); '
  . (
	$node->pg_version < 18
	? 'SELECT wal_write, wal_sync FROM pg_stat_wal'
	: "SELECT writes, fsyncs FROM pg_stat_get_backend_io(pg_backend_pid()) WHERE object = 'wal' AND context = 'normal'"
  );

for my $case (
	[ stock => 'fdatasync', 'write, sync' ],
	[ direct => 'fdatasync', 'write_direct, sync' ],
	[ direct => 'open_datasync', 'write_direct, sync' ],
	[ open_direct => 'fdatasync', 'write_direct' ],
	[ mmap => 'fdatasync', 'pmem_msync' ])
{
	my ($method, $sync, $steps) = @$case;
	restart_with(
		conf => "nvwal.write_method = $method\nwal_sync_method = $sync");
	$session->query_safe("SELECT pg_switch_wal(); $commit");
	my @before = $session->query_safe($io) =~ /(\d+)\|(\d+)/;
	is(steps_of($commit), $steps,
		"$method with $sync: a commit is \"$steps\"");
	my @after = $session->query_safe($io) =~ /(\d+)\|(\d+)/;
	is( ($after[0] - $before[0]) . '|' . ($after[1] - $before[1]),
		'1|' . ($steps =~ /, sync/ ? 1 : 0),
		"$method: the I/O statistics say the same");

	# Each of these is 80kB, so every other one crosses the end of the buffers.
	my @writes =
	  grep { $_->{step} !~ /^sync/ }
	  calls_of(
		"SELECT pg_logical_emit_message(true, '', repeat('x', 80000));\n" x
		  8);
	cmp_ok(
		scalar @writes,
		$method eq 'stock' ? '>' : '==',
		8, "$method: calls for 8 large commits");

	$session->query_safe(
		"INSERT INTO t (note) SELECT '$method $sync' FROM generate_series(1, 20000)"
	);
	$session->quit;
	undef $session;
	$node->crash;
	$node->start;
	is($node->count_of("$method $sync"),
		20000, "$method: what it wrote is recovered");
}

note 'a segment that a sparse copy left with holes';
$node->sql("SELECT pg_switch_wal(); $commit");
$node->stop;
system_or_bail(
	'fallocate',
	'--punch-hole',
	'--offset',
	2**19,
	'--length',
	2**19,
	$node->data_dir
	  . '/pg_wal/'
	  . (
		(run_command([ 'pg_controldata', $node->data_dir ]))[0] =~
		  /REDO WAL file: +(\w+)/)[0]);
restart_with(conf => "nvwal.write_method = open_direct\narchive_mode = off");
is(steps_of($commit), 'write_direct, sync', 'open_direct syncs it');

note 'partial page writes';
for my $method (qw(stock direct))
{
	restart_with(conf =>
		  "nvwal.write_method = $method\nnvwal.partial_page_writes = on");

	# Leave old, valid records where the new ones will go.
	$session->query_safe(
		"INSERT INTO t (note) SELECT 'old' FROM generate_series(1, 5000); SELECT pg_switch_wal(); $commit"
	);
	my ($file, $offset) = split /\|/,
	  $node->sql(
		'SELECT * FROM pg_walfile_name_offset(pg_current_wal_lsn())');
	my $segment = $node->data_dir . "/pg_wal/$file";
	my $old = slurp_file(
			$node->data_dir
		  . '/pg_wal/'
		  . $node->sql(
			"SELECT pg_walfile_name(pg_current_wal_lsn() - 2^19::numeric)"));
	patch_file($segment, 8192, substr $old, 8192);
	my $rows = $node->count_of('old');

	my @writes = grep { $_->{call} =~ /^write/ } calls_of("$commit;\n" x 400);
	my %whole;
	my @torn = grep {
		my $page = int(($_->{offset} + $_->{length} - 1) / 8192);
		$page && !$whole{$page}++ && ($_->{offset} + $_->{length}) % 8192
	} @writes;
	is_deeply(\@torn, [], "$method: a page is written whole the first time");
	cmp_ok(
		sum0(map { $_->{length} } @writes) / @writes,
		'<',
		8192 * 0.55,
		"$method: and then in part");

	$session->quit;
	undef $session;
	($file, $offset) = split /\|/,
	  $node->sql(
		'SELECT * FROM pg_walfile_name_offset(pg_current_wal_lsn())');
	$node->crash;
	unlike(substr(slurp_file($segment), $offset, 8191 - ($offset - 1) % 8192),
		qr/old/, "$method: no old record follows the last new one");
	read_trace();
	$node->start;
	is( (grep { $_->{step} =~ /^write\w* SEGMENT/ } read_trace())[0]{length}
		  % 8192,
		0,
		"$method: the first write after a start is whole");
	is($node->count_of('old'),
		$rows, "$method: recovery replays none of them");
}

note 'with a ring';
restart_with(
	ring_dir => PostgreSQL::Test::Utils::tempdir(),
	conf => "nvwal.write_method = direct\nnvwal.partial_page_writes = off");
$node->expect_ring;
is( steps_of('SELECT nvwal_drain()'),
	'write_direct, sync, pmem_flush start',
	'the method serves the drain');

note 'the paths for DAX, which is emulated by granting MAP_SYNC';
local $ENV{TRACE_FAKE_DAX} = '/';
restart_with(medium => 'pmem', size => '1MB');
$node->expect_ring;
$session->query_safe(
	"SELECT pg_switch_wal(); INSERT INTO t (note) SELECT 'bounced' FROM generate_series(1, 4000)"
);
like(
	steps_of('SELECT nvwal_drain()'),
	qr/^(write_direct, )+sync/,
	'a large drain is written directly');

# With these settings, stock PostgreSQL 15 takes O_DIRECT by itself.
restart_with(conf =>
	  "nvwal.write_method = stock\nwal_sync_method = open_datasync\nwal_level = minimal\nmax_wal_senders = 0\narchive_mode = off"
);
is( steps_of($commit),
	'write, sync, pmem_flush start, pmem_fence CPU',
	'there is no direct write from the mapping, and the sync is made');
restart_with(ring_dir => '', conf => 'nvwal.write_method = mmap');
is( steps_of($commit),
	'pmem_fence CPU',
	'a commit into a mapped segment is a fence after a flushing copy');
$session->query_safe("INSERT INTO t (note) VALUES ('bounced')");
$session->quit;
$node->crash;
$node->start;
is($node->count_of('bounced'), 4001, 'and what they wrote is there');

# Only the scratch file, which has no name, is granted MAP_SYNC.
local $ENV{TRACE_FAKE_DAX} = ' (deleted)';
undef $session;
restart_with();
like(steps_of($commit), qr/^pmem_msync$/,
	'a segment without DAX in a DAX directory is synced as on a disk');
$session->quit;
$node->stop;

done_testing();
