# Three Machines under Patroni in synchronous mode, and what their operator does.
#
# The mode is not strict, so a primary that is alone goes on acknowledging commits.
package Machines;

use strict;
use warnings FATAL => 'all';

use Machine;

use Daemon   qw(patiently);
use Exporter qw(import);
use HTTP::Tiny;
use JSON::PP;
use List::Util     qw(all first);
use MIME::Base64   qw(decode_base64 encode_base64);
use PatroniCluster qw(start_etcd);
use Test::More;

our @EXPORT_OK = qw(all_are_equal await_whole_cluster has_no_leader lock_owner
  missing_from promote_most_wal start_machines synchronous_name);

my $etcd;
my @nodes;

sub _key
{
	my ($name) = @_;
	my $key = encode_base64("/service/nvwal/$name", '');
	my $answer = HTTP::Tiny->new->post(
		"http://$etcd->{address}/v3/kv/range",
		{ content => encode_json({ key => $key }) });
	die "etcd: $answer->{content}" unless $answer->{success};
	return decode_base64(decode_json($answer->{content})->{kvs}[0]{value}
		  // '');
}

sub lock_owner { return _key('leader') }

# The replica that Patroni would let take over, or ''.
sub synchronous_name
{
	return decode_json(_key('sync') || '{}')->{sync_standby} // '';
}

sub _named
{
	my ($name) = @_;
	return first { $_->name eq $name } @nodes;
}

sub _roles_if_whole
{
	my $leader = _named(lock_owner()) // return;
	my $synchronous = _named(synchronous_name()) // return;
	my @replicas = grep { $_ != $leader } @nodes;
	return if $synchronous == $leader || !$leader->is_leader;
	my $timeline = $leader->report->{timeline};
	return
	  unless (all { ($_->report->{timeline} // 0) == $timeline } @replicas)
	  && $leader->sql(
		"SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming'")
	  == 2;

	# It takes streamed WAL to activate a standby's ring.
	$leader->sql(
		"SET synchronous_commit = local; SELECT pg_logical_emit_message(true, '', '')"
	);
	return unless all { $_->status('active') eq 't' } @nodes;
	return [ $leader, $synchronous, grep { $_ != $synchronous } @replicas ];
}

# Wait until all three use their rings.  Returns the leader, its synchronous
# replica, and the other.
sub await_whole_cluster
{
	return @{ patiently('a whole cluster', \&_roles_if_whole) };
}

# Returns the nodes, with table t(id, note).
sub start_machines
{
	$etcd = start_etcd();
	@nodes = map {
		Machine->member(
			$_, $etcd,
			loop_wait => 1,
			synchronous_mode_strict => JSON::PP::false)
	} qw(one two three);
	my ($first, @others) = @nodes;
	$first->start_patroni;
	patiently('a leader', sub { $first->is_leader });
	$first->sql(
		'CREATE EXTENSION nvwal; CREATE TABLE t (id serial PRIMARY KEY, note text)'
	);
	$_->start_patroni for @others;
	await_whole_cluster();
	$_->sync for @nodes;
	return @nodes;
}

# Assert that the lock is given up, and that nobody takes it in some rounds.
sub has_no_leader
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $leads = sub {
		grep { $_->is_leader } @nodes;
	};
	patiently('the lock to go', sub { !lock_owner() || $leads->() });
	$_->mark_log for @nodes;
	patiently(
		'some rounds',
		sub {
			$leads->()
			  || all
			{
				$_->news =~
				  /(?:(?:Lock owner: None|not the healthiest node).*){3}/s
			} @nodes;
		});
	return is(join(' ', map { $_->name } $leads->()), '', 'no node leads');
}

# The steps of "When no node leads" in docs/runbook.md.  Returns the chosen
# node, the LSN at which its WAL ended, and what had to be done.
sub promote_most_wal
{
	my %is_broken = map { $_ => $_->is_half_rewound } @nodes;
	my ($best) = sort { $b->[1] <=> $a->[1] || $b->[2] <=> $a->[2] }
	  map { [ $_, $_->end_of_wal ] } grep { !$is_broken{$_} } @nodes;
	my ($node, $timeline, $lsn) = @$best;
	my @steps;
	note $node->name . " has the most WAL: $lsn on timeline $timeline";
	if (!$node->takes_connections)
	{
		$node->stop_patroni;
		my ($status, @output) = $node->pg_nvwal('discard', '--accept-loss');
		die "pg_nvwal discard: @output" if $status != 0;
		$node->start_patroni;
		patiently('the server to start', sub { $node->takes_connections });
		$node->mark_log;
		patiently(
			'a leader race',
			sub {
				$node->is_leader
				  || $node->news =~ /(?:not the healthiest node.*){2}/s;
			});
		push @steps, 'discard';
	}
	if (lock_owner() ne $node->name)
	{
		note $node->patronictl('failover', '--candidate' => $node->name);
		push @steps, 'failover';
	}
	patiently($node->name . ' to lead', sub { $node->is_leader });
	for my $broken (grep { $is_broken{$_} } @nodes)
	{
		note $node->patronictl('reinit', $broken->name);
		push @steps, 'reinit';
	}
	return ($node, $lsn, join ' and ', @steps);
}

# Those of these notes that no row has.
sub missing_from
{
	my ($node, @notes) = @_;
	return split /\n/,
	  $node->sql(
		"SELECT unnest('{@{[ join ',', @notes ]}}'::text[]) EXCEPT SELECT note FROM t"
	  );
}

# Assert that all have the same rows, once the writers are stopped.
sub all_are_equal
{
	my ($leader, @replicas) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$leader->until_true(
		"NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = 'writer')"
	);
	$_->catch_up($leader) for @replicas;
	return is_deeply(
		[ map { $_->rows_digest } @replicas ],
		[ ($leader->rows_digest) x @replicas ],
		'all nodes have the same rows');
}

1;
