# The ring's invariant holds in every crash image, when only cache lines that
# were flushed and fenced are sure to survive.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(run_program);
use NvwalUnit qw(compile);
use Test::More;

my $seed = $ENV{NVWAL_SEED} // 1;
my $images = 100_000;
my $simulator = compile('cc', 'simulator',
	map { "src/ring/$_.c" }
	  qw(fill header flat/persist flat/cache_flush flat/mapped flat/staged));

for my $variant ('mapped dax', 'staged dax', 'staged msync')
{
	my ($status, $out) =
	  run_program($simulator, split(' ', $variant), $seed, $images);
	is($status, 0, "$variant, seed $seed: the invariant holds") or diag $out;
	note $out;
	my ($checked, $with_wal, $streams) =
	  $out =~ /(\d+) images, (\d+) with WAL, (\d+) streams/;
	ok( $checked
		  && $checked >= $images
		  && $with_wal > $images / 4
		  && $streams > 10,
		"$variant: in $images images of many streams, and not just empty ones"
	);
}

done_testing();
