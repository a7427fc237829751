# Three PatroniNodes and their etcd.  A test has one such cluster.
package PatroniCluster;

use strict;
use warnings FATAL => 'all';

use Daemon         qw(free_address json_get patiently start_daemon);
use Exporter       qw(import);
use File::Basename qw(basename);
use List::Util     qw(first);
use NvwalTest      qw(HOOK);
use PatroniNode;
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT_OK =
  qw(await_leader has_no_leader heals leader replicas settle start_cluster start_etcd synchronous_replica);

my @nodes;
my $leader;

sub start_etcd
{
	my $etcd = {
		address => free_address(),
		secret => join('', map { int rand 1e9 } 1 .. 3)
	};
	my $peer = 'http://' . free_address();
	start_daemon(
		"$PostgreSQL::Test::Utils::log_path/"
		  . basename($0, '.pl')
		  . '_etcd.log',
		'etcd',
		'--data-dir' => PostgreSQL::Test::Utils::tempdir('etcd'),
		'--listen-client-urls' => "http://$etcd->{address}",
		'--advertise-client-urls' => "http://$etcd->{address}",
		'--listen-peer-urls' => $peer,
		'--initial-advertise-peer-urls' => $peer,
		'--initial-cluster' => "default=$peer");
	patiently('etcd', sub { json_get("$etcd->{address}/health")->{health} });
	return $etcd;
}

# Returns the nodes, with table t(id, note).  Takes Patroni's dynamic settings.
sub start_cluster
{
	my (%settings) = @_;
	my $etcd = start_etcd();
	@nodes =
	  map { PatroniNode->member($_, $etcd, %settings) } qw(one two three);
	$nodes[0]->start_patroni;
	await_leader($nodes[0]);
	$_->start_patroni for replicas();
	$leader->sql(
		'CREATE EXTENSION nvwal; CREATE TABLE t (id serial PRIMARY KEY, note text)'
	);
	settle();
	return @nodes;
}

# The node that await_leader() found last.
sub leader { return $leader }

sub replicas
{
	return grep { $_ != $leader } @nodes;
}

sub synchronous_replica
{
	return patiently(
		'a synchronous replica',
		sub {
			first { $_->is_synchronous } replicas();
		});
}

sub await_leader
{
	my (@candidates) = @_;
	return $leader = patiently(
		'a leader',
		sub {
			first { $_->is_leader } @candidates;
		});
}

# Assert that these nodes go through some leader races, and that nobody wins.
sub has_no_leader
{
	my ($name, @racers) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$_->mark_log for @racers;
	my $race = qr/Lock owner: None|not the healthiest node/;
	$_->await_news(qr/(?:$race.*){5}|promoted self/s) for @racers;
	return is(scalar(grep { $_->is_leader } @nodes), 0, $name);
}

# Wait for a whole cluster, and assert that every node that can use its ring does.
sub settle
{
	$_->wait_until_streaming_from($leader) for replicas();
	synchronous_replica() if HOOK;

	# The checkpoint that follows a promotion would drain the ring.
	$leader->sql('CHECKPOINT');
	$leader->until_active(1) if !HOOK;
	$leader->expect_ring;
	return if !HOOK;
	$_->expect_standby_ring($leader) for replicas();
	return;
}

# Wait for a whole cluster, and assert that every node has the leader's rows, and
# so many with each of these notes.
sub heals
{
	my (%counts) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	settle();
	$_->equals($leader, $_->name . ' has the rows of ' . $leader->name)
	  for replicas();
	return is_deeply({ map { $_ => $leader->count_of($_) } keys %counts },
		\%counts, 'with the commits that are due');
}

1;
