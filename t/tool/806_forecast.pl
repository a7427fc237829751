# The arithmetic of pg_nvwal advise, on workloads whose gain can be worked out by hand.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(run_program);
use NvwalUnit qw(compile);
use Test::More;

my $program = compile('cc', 'forecast', 'src/pg_nvwal/forecast.c');

# Each row: sessions that are active, committing, blocked and with their clients; commits a
# second; busy CPUs; the share of pg_wal's bandwidth; and the gains in throughput and response.
for (
	[ 'no commit waits', qw(4 0 0 0 100 3 0), 1, 1 ],
	[
		'one session waits for 4% of its time', qw(1 .04 0 0 40 .96 0),
		1.04, 1.04
	],
	[ 'and for half of it', qw(1 .5 0 0 500 .5 0), 1.9, 1.9 ],
	[
		'its client takes most of the time', qw(.2 .1 0 .8 100 .9 0), 1.1,
		1.9
	],
	[
		'it runs for only half of the time',
		qw(.5 .25 0 0 250 .25 0),
		1.9, 1.9
	],
	[ 'nine more wait for its locks', qw(10 .5 9 0 500 .5 0), 3.2, 3.4 ],
	[ 'many wait, but the CPUs are full', qw(40 8 0 0 4000 4 0), 0.96, 1.24 ],
	[
		'many wait, and the CPUs are half full',
		qw(18 16 0 0 8000 2 0),
		1.7, 7
	],
	[ 'thousands wait', qw(3000 2998 0 0 8000 2 0), 1.7, 1150 ],
	[
		'pg_wal could take only a quarter more',
		qw(1 .5 0 0 500 .5 .8),
		1.25, 1.9
	])
{
	my ($name, @row) = @$_;
	my @expected = splice @row, -2;
	my @gains = split ' ', (run_program($program, @row))[1];
	cmp_ok(abs($gains[$_] / $expected[$_] - 1),
		'<', 0.06, "$name: $gains[$_] is about $expected[$_]")
	  for 0, 1;
}

done_testing();
