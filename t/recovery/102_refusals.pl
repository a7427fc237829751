# A crashed cluster whose ring is not right refuses to start, names the cause,
# and harms nothing: with the ring put back, every commit is there.
use strict;
use warnings FATAL => 'all';

use File::Copy qw(copy);
use Fcntl      qw(:flock);
use NvwalTest  qw(HOOK MARKER lsn_number patch_file);
use PostgreSQL::Test::Utils;
use Test::More;

my $spare = PostgreSQL::Test::Utils::tempdir();
my $other = NvwalTest->create('other', size => '1MB');
my (undef, $foreign_ring) = $other->crash_with_commits;

my $node = NvwalTest->create(
	'main',
	size => '1MB',
	init => [ extra => ['--wal-segsize=1'] ]);
copy($node->status('ring_file'), "$spare/earlier") or die "copy: $!";
$node->restart;
copy($node->status('ring_file'), "$spare/stale") or die "copy: $!";
$node->sql('CHECKPOINT');
$node->sql("INSERT INTO t (note) VALUES ('drained'); SELECT nvwal_drain()");
my $note = $node->commit_in_ring;
my ($ring, $nonce) = split /\|/, $node->status('ring_file, nonce');

# Without the hook, a ring may not have heard of the last checkpoint, so that tells nothing.
$node->until_recorded_as_written unless HOOK;
$node->crash;
my $binding = $node->marker . '/binding';
my ($start, $end) = unpack '@4096 Q @4224 Q', slurp_file($ring);
my $discard = qr/nvwal.discard_ring = '$nonce'/;

# Damage a file, see the refusal, and put the file back.
sub refused_after
{
	my ($name, $path, $damage, $pattern) = @_;
	my $intact = slurp_file($path);
	$damage->();
	my $log = $node->refuses($pattern, $name);
	unlink $path;
	append_to_file($path, $intact);
	return $log;
}
sub in_ring { return 8192 + shift() % 2**20 }

refused_after(
	'ring deleted',
	$ring,
	sub { unlink $ring },
	qr/ring file "\Q$ring\E" is missing.*deleted or moved.*Mount the device.*$discard/s
);
refused_after(
	'ring zeroed', $ring,
	sub { patch_file($ring, 0, "\0" x -s $ring) },
	qr/is damaged.*does not begin with a ring header.*$discard/s);
refused_after(
	'ring emptied', $ring,
	sub { truncate $ring, 0 },
	qr/is damaged.*truncated/s);
refused_after(
	'ring truncated',
	$ring,
	sub { truncate $ring, 500_000 },
	qr/is damaged.*has 500000 bytes/s);
refused_after(
	'header damaged',
	$ring,
	sub { patch_file($ring, 100, '?') },
	qr/is damaged.*checksum/s);
refused_after(
	'range zeroed', $ring,
	sub { patch_file($ring, 4096, "\0" x 4096) },
	qr/is damaged.*range is zeroed/s);
refused_after(
	'end far off', $ring,
	sub { patch_file($ring, 4224, pack 'Q', $end + 2**30) },
	qr/is damaged.*larger than the ring/s);
refused_after(
	'start far off',
	$ring,
	sub { patch_file($ring, 4096, pack 'Q', $start + 2**30) },
	qr/does not continue the WAL/);
refused_after(
	'record damaged',
	$ring,
	sub { patch_file($ring, in_ring($end - 16), '????') },
	qr/does not continue the WAL.*intact only up to.*$discard/s);
refused_after(
	'record length damaged',
	$ring,
	sub { patch_file($ring, in_ring($start), pack 'L', 100_000) },
	qr/does not continue the WAL/);
refused_after(
	'ring of an earlier run',
	$ring,
	sub { copy("$spare/earlier", $ring) },
	qr/is not the ring that this cluster needs.*another run/s);
refused_after(
	'old copy of the ring',
	$ring,
	sub { copy("$spare/stale", $ring) },
	HOOK
	? qr/does not continue the WAL.*older than the last checkpoint/s
	: qr/does not continue the WAL.*an old copy of it/s);
refused_after(
	'ring of another cluster',
	$ring,
	sub { copy($foreign_ring, $ring) },
	qr/is not the ring that this cluster needs.*system identifier/s);
unlike(
	refused_after(
		'newer ring', $ring,
		sub { patch_file($ring, 4, pack 'L', 99) },
		qr/written by a newer nvwal/),
	qr/discard/,
	'a newer ring is not offered for discard');
unlike(
	refused_after(
		'ring not readable',
		$ring,
		sub { chmod 0, $ring },
		qr/is not accessible.*Permission denied/s),
	qr/discard|missing/,
	'nor is one that is merely not readable');

my $segment = sprintf '%s/pg_wal/%08X%08X%08X', $node->data_dir, 1, 0,
  ($start - 16) >> 20;
refused_after(
	'pg_wal damaged below the ring',
	$segment,
	sub { patch_file($segment, ($start - 16) % 2**20, '????') },
	qr/does not continue the WAL/);

rename $node->marker_copy, "$spare/copy" or die "rename: $!";
refused_after(
	'marker damaged',
	$binding,
	sub { patch_file($binding, 70, '?') },
	qr/but the marker is damaged.*drain --ring/s);
refused_after(
	'marker file deleted',
	$binding,
	sub { unlink $binding },
	qr/but the marker is damaged/);
refused_after(
	'newer marker', $binding,
	sub { patch_file($binding, 4, pack 'L', 2) },
	qr/marker .* was written by a newer nvwal/);

rename $node->marker, "$spare/marker" or die "rename: $!";
$node->refuses(
	qr/holds WAL of this data directory, but the marker is missing.*$discard/s,
	'marker deleted');
rename "$spare/marker", $node->marker or die "rename: $!";

rename $node->ring_dir, "$spare/device" or die "rename: $!";
$node->refuses(qr/is missing.*probably not mounted/s, 'device not mounted');
rename "$spare/device", $node->ring_dir or die "rename: $!";

chmod 0, $node->ring_dir;
my ($started, $log) = $node->try_start;
chmod oct 700, $node->ring_dir;
ok( !$started && $log =~ /is not accessible/ && $log !~ /discard/,
	'a directory that cannot be entered is not a lost ring');

open my $lock, '<', $ring or die "open: $!";
flock $lock, LOCK_EX;
$node->refuses(qr/is in use/, 'ring locked');
close $lock;

$node->append_conf('postgresql.conf',
	"nvwal.discard_ring = '0123456789abcdef'");
refused_after(
	'discard of another ring',
	$ring, sub { unlink $ring },
	qr/is missing/);

$node->append_conf('postgresql.conf', "shared_preload_libraries = ''");
($started, $log) = $node->try_start;
ok( !$started
	  && $log =~ /could not open file "\Q${\ MARKER}\E/
	  && $log !~ /redo starts/,
	'a server without nvwal stops before redo, and names the marker');
$node->append_conf('postgresql.conf', "shared_preload_libraries = 'nvwal'");

$node->start;
is($node->count_of($note), 10, 'after all that, the commits are there');
is(lsn_number($node->status('recovered_to_lsn')),
	$end, 'and the whole ring was applied');
$node->stop;

done_testing();
