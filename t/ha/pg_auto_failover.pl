# pg_auto_failover switches over and fails over, and its keeper brings an old primary
# back, also if that has lost its ring.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use KeeperNode;
use Test::More;

for my $medium (qw(block replicated))
{
	KeeperNode->run_on(
		$medium,
		conf => "shared_preload_libraries = 'pg_stat_statements, nvwal'",
		repaired =>
		  qr/keeps the repair from ending.*no rewind required.*the repair of ring \w+ is complete/s,
		rewound =>
		  qr/goes past the fork.*rewinding from last common checkpoint/s);
	KeeperNode->stop_monitor;
}

done_testing();
