# A block ring: what a commit writes, and what a start makes of damaged frames.
use strict;
use warnings FATAL => 'all';

use File::Copy qw(copy);
use NvwalTest  qw(HOOK eventually patch_file);
use NvwalUnit  qw(read_trace trace_environment);
use PostgreSQL::Test::Utils;
use Test::More;

my @STATES = (65536, 131072);
my $FIRST_FRAME = 196608;

plan skip_all => 'the test directory is not on a plain disk'
  if (
	run_command([ 'pg_nvwal', 'probe', PostgreSQL::Test::Utils::tempdir() ]))
  [0] !~ /^medium: +block/;
my $node = NvwalTest->create('main', medium => 'block');

sub message
{
	my ($bytes) = @_;
	return "SELECT pg_logical_emit_message(true, '', repeat('x', $bytes));";
}

# Without the hook, the watchdog records a checkpoint a moment later.
sub checkpoint
{
	my ($before) = glob $node->marker . '/reached-*';
	$node->sql('CHECKPOINT');
	return if HOOK;
	eventually('its record', sub { !-e $before });
	return $node->drain;
}

sub steps
{
	my ($pid) = @_;
	my @steps;
	for (grep { $pid ? $_->{pid} == $pid : $_->{caller} eq 'nvwal' }
		read_trace())
	{
		next if $_->{step} =~ /PROBE/;
		my $part =
			$_->{step} !~ /NONCE/ || !$_->{length} ? ''
		  : $_->{offset} >= $FIRST_FRAME           ? ' frame'
		  : $_->{offset} >= $STATES[0]             ? ' state'
		  :                                          '';
		push @steps, $_->{step} =~ s/_direct//r . $part;
	}
	return join ', ', @steps;
}

note 'the writes';
{
	my ($frame, $state) = map { "write_dsync NONCE.ring $_" } qw(frame state);
	my $stamp = HOOK ? '' : 'write NONCE.ring, sync NONCE.ring, ';
	local %ENV = trace_environment();
	$node->restart;
	like(
		steps(),
		qr/sync NONCE.ring, $frame, ${stamp}sync RING_DIR, .*$frame, $state, $state, mkdir MARKER.tmp/,
		'an activation writes a frame, then both states, then the marker');
	$node->pause_drain;
	my $session = $node->background_psql('postgres');
	my $pid = $session->query_safe(
			'INSERT INTO t DEFAULT VALUES; SELECT nvwal_drain() \gset'
		  . "\nSELECT pg_backend_pid()");
	read_trace();
	$session->query_safe(message(10) . message(100_000));
	is(steps($pid), "$frame, $frame", 'a commit is one durable write');
	$session->query_safe('SELECT nvwal_drain()');
	unlike(steps($pid), qr/NONCE/, 'a drain writes nothing to the ring');
	checkpoint();
	like(
		steps(),
		qr/^$state, rename reached-\w+, sync MARKER$/,
		'a checkpoint is recorded in the ring, and then in the marker');
	$session->quit;
	$node->stop;
	like(
		steps(),
		qr/^sync pg_replslot, unlink NVWAL-binding, .*unlink NONCE.ring, sync RING_DIR, remove NVWAL-spent/,
		'a stop notes the ring as spent, until it is durably gone');

	$node->start;
	$node->suspend_ring;
	read_trace();
	$node->resume_ring;
	$node->until_active(1);
	like(
		steps(),
		qr/^$state, $state, $frame, $state, $state, remove NVWAL-spent-\w+, sync pg_replslot, mkdir MARKER.tmp/,
		'a spent ring is sealed and renewed, and its note goes before the marker comes'
	);

	$node->reload_with('nvwal.enabled', 'off');
	$node->until_true('ring_file IS NULL FROM nvwal_status');
	like(
		steps(),
		qr/unlink NONCE.ring, sync RING_DIR, remove NVWAL-spent/,
		'when it is switched off, the note outlasts the ring');
	$node->reload_with('nvwal.enabled', 'on');
	$node->until_active(1);

	$node->suspend_ring;
	$node->sql('ALTER SYSTEM RESET full_page_writes');
	$node->crash;
	read_trace();
	$node->start;
	like(
		steps(),
		qr/unlink NONCE.ring, sync RING_DIR, remove NVWAL-spent/,
		'after a crash too, the note outlasts the ring');
	$node->crash_with_commits;
	read_trace();
	$node->pg_nvwal('drain');
	like(
		steps(),
		qr/sync SEGMENT, (write NONCE.ring state, sync NONCE.ring, ){2}unlink NVWAL-binding/,
		'a recovery seals the ring once pg_wal is synced');
}

note 'damage';
$node->start;
my ($ring, $note);

# The offsets of the units that hold the rows of the last crash.
sub crash
{
	($note, $ring) = $node->crash_with_commits;
	my $bytes = slurp_file($ring);
	my %last_in_unit;

	# A WAL page's header, short or long, can fall inside a row.
	my $row = join '(?:.{24}|.{40})?', map { quotemeta } split //, $note;
	$last_in_unit{ $-[0] >> 12 } = $-[0] while $bytes =~ /$row/gs;
	my @offsets = sort { $a <=> $b } values %last_in_unit;
	is(scalar @offsets, 10, 'each commit is in one frame');
	return @offsets;
}

my @rows = crash();
like(
	($node->pg_nvwal('status'))[1],
	qr/state: +in_ring.*medium: +block/s,
	'pg_nvwal finds the commits');
like(
	($node->pg_nvwal('list'))[1],
	qr/state: +needed.*undrained_bytes: +[1-9]/s,
	'and lists the ring');
my $intact = slurp_file($ring);
for my $case (
	[
		'a row in the middle',
		qr/does not continue the WAL/,
		[ $rows[4], '?' ]
	],
	[
		'the header of a frame',
		qr/does not continue the WAL/,
		[ $rows[4] & ~4095, '?' ]
	],
	[
		'the first frame of the commits',
		qr/does not continue the WAL/,
		[ $rows[0], '?' ]
	],
	[
		'both states',
		qr/Both copies of its state are damaged/,
		map { [ $_ + 20, '?' ] } @STATES
	],
	[
		'the seed',
		qr/second part of the ring header is wrong/,
		[ 1088, 'seedless' ]
	],
	[
		'all frames',
		qr/has no valid frame/,
		[ $FIRST_FRAME, "\0" x (4 << 20) ]
	])
{
	my ($name, $message, @patches) = @$case;
	patch_file($ring, @$_) for @patches;
	$node->refuses($message, "damage to $name");
	patch_file($ring, 0, $intact);
}
patch_file($ring, $STATES[0] + 20, '?');
$node->start;
is($node->count_of($note), 10, 'one copy of the state is enough');

@rows = crash();
patch_file($ring, $STATES[1] + 20, '?');
patch_file($ring, $rows[-1], '?');
$node->forget_how_far_written;
$node->start;
is($node->count_of($note),
	9, 'so is the other, and a torn last frame is not refused');

($note, $ring) = $node->crash_with_commits;
$node->lose_marker;
$node->refuses(
	qr/holds WAL of this data directory, but the marker is missing/,
	'a lost marker');
$node->pg_nvwal('discard');
$node->start;
is($node->count_of($note),
	10, 'the ring is found, and drained instead of discarded');

# As a crash leaves it just before the marker of a drained ring goes.
$note = $node->commit_in_ring;
$node->sql('SELECT nvwal_drain()');
append_to_file(
	$node->data_dir . '/pg_replslot/NVWAL-spent-' . $node->crash_losing_ring,
	'');
$node->start;
is($node->count_of($note),
	10, 'a marker does not ask for a ring that is spent');

note 'gaps, laps and old copies';
my $before = $node->commit_in_ring;
$node->sql('SET nvwal.use_ring = off; ' . message(600_000));
($note) = $node->crash_with_commits;
$node->start;
is($node->count_of($before) + $node->count_of($note),
	20, 'a commit that went to pg_wal leaves a harmless gap');

$node->pause_drain;
$node->sql("INSERT INTO t (note) VALUES ('lap');\n" x 1500);
is($node->counter('ring_full'), 1, 'a full ring costs one fsync');
$node->crash;
$node->start;
is($node->count_of('lap'), 1500, 'and wraps without a loss');

my $copy = PostgreSQL::Test::Utils::tempdir() . '/copy';
$node->commit_in_ring;
copy($node->status('ring_file'), $copy) or die "copy: $!";
checkpoint();
($note, $ring) = $node->crash_with_commits;
$intact = slurp_file($ring);
patch_file($ring, 0, slurp_file($copy));
$node->refuses(qr/older than the last checkpoint/,
	'a ring from an old snapshot');
patch_file($ring, 0, $intact);
$node->start;
is($node->count_of($note), 10, 'the real ring is then applied');

note 'many clients';
my $script = PostgreSQL::Test::Utils::tempdir() . '/insert.sql';
append_to_file($script, "INSERT INTO t (note) VALUES ('limit ' || :limit)");
for my $limit (1, 3, 16, 0)
{
	$node->reload_with('nvwal.max_writes_in_flight', $limit);
	$node->pause_drain;
	$node->command_ok(
		[
			qw(pgbench -n -c 8 -t 200 -f), $script,
			"-Dlimit=$limit", 'postgres'
		],
		"limit $limit: pgbench");
	$node->crash;
	$node->start;
	is($node->count_of("limit $limit"),
		1600, "limit $limit: every commit is back");
}
$node->stop;

done_testing();
