# A ring and marker of format 1 open whole, and damaged ones harm nothing.
use strict;
use warnings FATAL => 'all';

use Cwd qw(getcwd);
use File::Temp;
use NvwalTest qw(MARKER read_binary run_program);
use NvwalUnit qw(compile format_1_cluster);
use PostgreSQL::Test::Utils;
use Test::More;

my ($data, $ring) = format_1_cluster();
my ($segment) = glob "$data/pg_wal/0*";
unlike(
	read_binary($segment),
	qr/format 1 commit/,
	'the stored commits are not in pg_wal');
like(
	(run_program('pg_nvwal', 'status', '-D', $data, '--ring', $ring))[1],
	qr/state: +in_ring.*medium: +emulated/s,
	'format 1 is understood');
is((run_program('pg_nvwal', 'drain', '-D', $data, '--ring', $ring))[0],
	0, 'and drains');
ok(!-e "$data/${\ MARKER}", 'which clears the marker');
is_deeply(
	[ read_binary($segment) =~ /format 1 commit (\d+)/g ],
	[ 1 .. 100 ],
	'every stored commit is in pg_wal');
is( scalar(() = (run_program('pg_waldump', $segment))[1] =~ /desc: COMMIT/g),
	100,
	'where pg_waldump reads it');

SKIP:
{
	skip 'fuzzing needs clang', 2
	  unless grep { -x "$_/clang" } split /:/, $ENV{PATH};
	my $fuzzer =
	  compile('clang', 'fuzz', '-fsanitize=fuzzer,address,undefined',
		'-fno-sanitize-recover=all', glob('src/{recovery,ring,port}/*.c'),
		'-lpmem');
	my $runs = $ENV{NVWAL_FUZZ_RUNS} // 5000;

	# In memory, as each run rewrites the files.
	my $scratch =
	  File::Temp::tempdir('nvwal-XXXXXX', DIR => '/dev/shm', CLEANUP => 1);
	system_or_bail('cp', '-a', format_1_cluster(), $scratch);
	my $before = read_binary(glob "$scratch/data/pg_wal/0*");
	my $source = getcwd();
	chdir "$scratch/data" or die "chdir: $!";
	my ($status, undef, $log) =
	  run_program($fuzzer, '-seed=' . ($ENV{NVWAL_SEED} // 1),
		"-runs=$runs", '-max_len=41', '-len_control=0', '-timeout=60');
	chdir $source or die "chdir: $!";
	ok($status == 0 && $log =~ /Done $runs runs/,
		"$runs damaged rings and markers pass under ASan and UBSan")
	  or diag $log;
	ok(read_binary(glob "$scratch/data/pg_wal/0*") eq $before,
		'and pg_wal is untouched');
}

done_testing();
