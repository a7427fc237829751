# The server and the tool that run.sh has installed work, with no help in
# finding their libraries.

use strict;
use warnings FATAL => 'all';

use NvwalTest;
use Test::More;

delete @ENV{qw(LD_LIBRARY_PATH INITDB_TEMPLATE)};

my $node = NvwalTest->create('installed');
my ($note) = $node->crash_with_commits;
my ($status, undef, $errors) = $node->pg_nvwal('drain');
is($status, 0, 'pg_nvwal drains the ring') or diag $errors;
ok($node->pg_wal_has($note), 'into pg_wal');
$node->start;
is($node->count_of($note), 10, 'the server starts again, with the data');
$node->stop;

done_testing();
