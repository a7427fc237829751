# repmgr switches over and fails over, and an old primary rejoins with one command, also
# if it has lost its ring.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use RepmgrNode;
use Test::More;

RepmgrNode->run_on(
	$_,
	conf => "shared_preload_libraries = 'nvwal, repmgr'",
	repaired => qr/no rewind required.*the repair of ring \w+ is complete/s,
	rewound => qr/rewinding from last common checkpoint/
) for qw(block replicated);

done_testing();
