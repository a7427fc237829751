# Patroni and repmgr bring an old primary back with stock programs, with its ring or without.
# Needs an unpatched server.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use Daemon qw(patiently);
use JSON::PP;
use PatroniCluster qw(await_leader heals leader replicas start_cluster);
use RepmgrNode;
use Test::More;

# Crash with commits that the standbys have, some that only pg_wal has, and some that only the
# ring has.  Returns how many of each note the cluster should have after a failover.
sub crash_ahead_of
{
	my ($standbys, $primary, $loses_ring) = @_;
	$primary->sql(
		"DELETE FROM t; INSERT INTO t (note) VALUES ('sent'); SELECT nvwal_drain()"
	);
	$_->catch_up($primary) for @$standbys;
	kill 'STOP', $primary->children(qr/walsender/);
	$primary->sql(
		"INSERT INTO t (note) VALUES ('diverged'); SELECT nvwal_drain()");
	my $note = $primary->commit_in_ring;
	$loses_ring ? $primary->crash_losing_ring : $primary->crash;
	return (sent => 1, diverged => 0, $note => 0);
}

note 'Patroni';
my @nodes = start_cluster(
	synchronous_mode => JSON::PP::false,
	synchronous_mode_strict => JSON::PP::false);
is(leader()->status('core_hook'), 'f', 'the server has no hook');
for my $loses_ring (0, 1)
{
	my $old = leader();
	$old->sql('ALTER SYSTEM SET nvwal.on_lost_ring = discard');
	my %counts = crash_ahead_of([ replicas() ], $old, $loses_ring);
	await_leader(replicas());
	$old->start_patroni;
	heals(%counts);
	like($old->news, qr/pg_rewind exit code=0/, 'the old leader was rewound');
}
$_->crash for @nodes;

note 'repmgr';
my $primary = RepmgrNode->create(
	'first',
	medium => 'block',
	conf =>
	  "wal_keep_size = 256MB\nshared_preload_libraries = 'nvwal, repmgr'\nnvwal.on_lost_ring = discard"
);
my $standby = RepmgrNode->new('second');
$standby->{nvwal} = $primary->{nvwal};
$primary->found_cluster;
$primary->reload_with(synchronous_standby_names => '');
$standby->join_cluster($primary);

for my $loses_ring (0, 1)
{
	$primary->await_roles($standby);
	$primary->sql('CHECKPOINT');
	$primary->until_active(1);
	my %counts = crash_ahead_of([$standby], $primary, $loses_ring);
	my $offset = -s $primary->logfile;
	patiently('a promotion',
		sub { $standby->sql('SELECT pg_is_in_recovery()') eq 'f' });
	($primary, $standby) = ($standby, $primary);
	$standby->boot($primary, diverged => 1);
	$standby->equals($primary, 'the old primary has the rows of the new one');
	is_deeply({ map { $_ => $primary->count_of($_) } keys %counts },
		\%counts, 'with the commits that are due');
	ok( $standby->log_contains(
			$loses_ring ? qr/discarded ring/ : qr/nvwal restored [1-9]/,
			$offset),
		'pg_rewind settled its ring');
}
$_->crash for $standby, $primary;

done_testing();
