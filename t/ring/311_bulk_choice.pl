# Bulk WAL goes to the faster device, also if the first write to one of them was held up.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(run_program);
use NvwalUnit qw(compile);
use Test::More;

my $program = compile('cc', 'bulk', 'src/ring/block/pace.c');

sub taken
{
	my (%times) = @_;
	return (run_program($program, @{ $times{pg_wal} }, @{ $times{ring} }))[1];
}

is(taken(pg_wal => [ 10, 10 ], ring => [ $_, 1 ]),
	100, "a fast ring whose first write took $_ ms takes it all")
  for 1, 900;
like(taken(pg_wal => [ $_, 1 ], ring => [ 10, 10 ]),
	qr/^[3-9]$/,
	"a slow ring is only tried, after a first write to pg_wal of $_ ms")
  for 1, 900;

done_testing();
