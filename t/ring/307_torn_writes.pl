# No acknowledged commit is lost, and no bad byte applied, when a simulated disk
# tears and reorders the frames that are in flight.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(run_program);
use NvwalUnit qw(compile);
use PostgreSQL::Test::Utils;
use Test::More;

my $seed = $ENV{NVWAL_SEED} // 1;
my $images = 10_000;
my $simulator =
  compile('cc', 'torn', glob('src/{ring,ring/*,port}/*.c'), '-lpmem');
my ($status, $out, $err) =
  run_program($simulator, PostgreSQL::Test::Utils::tempdir(), $seed, $images);
is($status, 0, "seed $seed: every crash image recovers") or diag $out, $err;
note $out;
my ($checked, $with_wal, $with_several, $laps, $stalls, $failures, $cut) =
  $out =~ /(\d+)/g;
cmp_ok($checked  // 0, '>=', $images, "there were $images images");
cmp_ok($with_wal // 0, '>', $images / 2, 'most had WAL that pg_wal lacked');
cmp_ok(
	$with_several // 0,
	'>',
	$images / 4,
	'many had several writes in flight');
cmp_ok($laps     // 0, '>', 20, 'the ring wrapped often');
cmp_ok($stalls   // 0, '>', 20, 'writes stalled');
cmp_ok($failures // 0, '>', 5, 'and writes failed');
cmp_ok($cut      // 0, '>', 50,
	'some images were from between the frames of a commit');

done_testing();
