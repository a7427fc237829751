# A ring and marker of each format open whole, and damaged ones harm nothing.
use strict;
use warnings FATAL => 'all';

use Cwd        qw(getcwd);
use File::Path qw(remove_tree);
use File::Temp;
use NvwalTest qw(MARKER run_program);
use NvwalUnit qw(compile stored_cluster);
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'PostgreSQL 16 had no earlier release of nvwal'
  if $ENV{PG_MAJOR} == 16;

for my $case ([ 1, 'emulated' ], [ 2, 'block' ])
{
	my ($format, $medium) = @$case;
	my ($data, $ring) = stored_cluster($format);
	my ($segment) = glob "$data/pg_wal/0*";
	unlike(
		slurp_file($segment),
		qr/format $format commit/,
		'the stored commits are not in pg_wal');
	like(
		(run_program('pg_nvwal', 'status', '-D', $data, '--ring', $ring))[1],
		qr/state: +in_ring.*medium: +$medium/s,
		"format $format is understood");
	is((run_program('pg_nvwal', 'drain', '-D', $data, '--ring', $ring))[0],
		0, 'and drains');
	ok(!-e "$data/${\ MARKER}", 'which clears the marker');
	is_deeply(
		[
			join('', unpack '(x24 a8168)*', slurp_file($segment)) =~
			  /format $format commit (\d+)/g
		],
		[ 1 .. 100 ],
		'every stored commit is in pg_wal');
	is( scalar(
			() = (run_program('pg_waldump', $segment))[1] =~ /desc: COMMIT/g),
		100,
		'where pg_waldump reads it');
}

for my $case ([ discard => qr/^2\|state: +discarding/ ],
	[ repair => qr/^3\|state: +refused.*under repair/s ])
{
	my ($kind, $state) = @$case;
	my ($data) = stored_cluster(1, $kind);
	my $nonce = slurp_file("$data/../nonce") =~ s/\s//r;
	like(
		join(
			'|',
			run_program(
				'pg_nvwal', 'status', '-D', $data, '--directory', $data)),
		$state,
		"a stored $kind is still due");
	next if $kind eq 'discard';
	like(
		join(
			'|',
			run_program(
				'pg_nvwal', 'discard', '-D', $data, '--directory', $data)),
		qr/^0\|.*discarded ring $nonce/s,
		'and knows its ring');
}

note 'what release 1.2 left';

# Returns the data directory, the ring or its directory, and the nonce of one of its samples.
sub sample
{
	my ($name) = @_;
	my $into = PostgreSQL::Test::Utils::tempdir();
	system_or_bail('tar', '-x', '-f',
		"t/data/release-1.2-pg$ENV{PG_MAJOR}.tar.gz",
		'-C', $into, $name);
	return (
		"$into/$name/data",
		(glob "$into/$name/ring*")[0] // '',
		slurp_file("$into/$name/nonce") =~ s/\s//r);
}

sub tool
{
	my ($data, $command, @more) = @_;
	return join '|',
	  run_program('pg_nvwal', $command, '-D', $data, '--directory', $data,
		@more);
}

sub commits_in
{
	my ($segment) = glob shift . '/pg_wal/0*';
	return
	  scalar(() =
		  (run_program('pg_waldump', $segment))[1] =~ /desc: COMMIT/g);
}

for my $name (qw(flat block))
{
	for my $marker ('the marker', "the marker's copy alone")
	{
		my ($data, $ring) = sample($name);
		remove_tree("$data/pg_replslot", { keep_root => 1 })
		  if $marker =~ /copy/;
		like(
			tool($data, 'discard'),
			qr/^1\|.*is missing.*does not say enough/s,
			"$name: with $marker, a missing ring may only be hidden");
		is(commits_in($data), 0, "$name: its commits are not in pg_wal");
		like(tool($data, 'drain', '--ring', $ring),
			qr/^0\|/, "$name: it drains");
		is(commits_in($data), 100, "$name: with every commit");
	}
}
for my $marker ('the marker', "the marker's copy")
{
	my ($data) = sample('block');
	remove_tree("$data/pg_replslot", { keep_root => 1 }) if $marker =~ /copy/;
	tool($data, 'discard', '--accept-loss');
	ok( unpack('@32 L', slurp_file("$data/pg_replslot/NVWAL-discard")) & 1,
		"$marker tells the discard's note that commits waited");
}

my ($data, $rings, $nonce) = sample('orphan');
append_to_file("$data/recovery.signal", '');
run_program('pg_nvwal', 'drain', '-D', $data, '--directory', $rings);
is(commits_in($data), 100, "an orphan's stamp lets a restore take it");

($data, undef, $nonce) = sample('repair');
like(
	tool($data, 'status'),
	qr/^3\|.*under repair.*lost ring $nonce/s,
	'a repair is still due');

($data, undef, $nonce) = sample('discard');
like(tool($data, 'status'), qr/^2\|state: +discarding/, 'so is a discard');
my $node = NvwalTest->create('main');
$node->stop;
system_or_bail(
	'cp',
	"$data/pg_replslot/NVWAL-lost",
	$node->data_dir . '/pg_replslot');
$node->starts_with(qr/ring $nonce was discarded/, 'and its loss is reported');
$node->stop;

# Run a target on a copy in memory, as each run may rewrite the files.
sub fuzz
{
	my ($target, $format, $subdirectory, $folders) = @_;
	my $fuzzer =
	  compile('clang', $target, '-fsanitize=fuzzer,address,undefined',
		'-fno-sanitize-recover=all', glob("src/{$folders,ring/*}/*.c"),
		'-lpmem');
	my $runs = $ENV{NVWAL_FUZZ_RUNS} // 5000;
	my $scratch =
	  File::Temp::tempdir('nvwal-XXXXXX', DIR => '/dev/shm', CLEANUP => 1);
	system_or_bail('cp', '-a', stored_cluster($format), $scratch);
	my $before = slurp_file(glob "$scratch/data/pg_wal/0*");
	my $source = getcwd();
	chdir "$scratch/$subdirectory" or die "chdir: $!";
	my ($status, undef, $log) =
	  run_program($fuzzer, '-seed=' . ($ENV{NVWAL_SEED} // 1),
		"-runs=$runs", '-max_len=41', '-len_control=0', '-timeout=60');
	chdir $source or die "chdir: $!";
	ok($status == 0 && $log =~ /Done $runs runs/,
		"$runs damaged files of format $format pass under ASan and UBSan")
	  or diag $log;
	ok(slurp_file(glob "$scratch/data/pg_wal/0*") eq $before,
		'and pg_wal is untouched');
	return;
}

SKIP:
{
	skip 'fuzzing needs clang', 4
	  unless grep { -x "$_/clang" } split /:/, $ENV{PATH};
	fuzz('fuzz', 1, 'data', 'recovery,ring,port');
	fuzz('fuzz_frames', 2, '.', 'ring,port');
}

done_testing();
