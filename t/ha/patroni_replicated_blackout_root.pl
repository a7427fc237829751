# When every node with a replicated ring loses power at once, none leads unaided.
# The operator's steps give a whole cluster, which lacks only the last commits.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use Machines qw(all_are_equal await_whole_cluster has_no_leader missing_from
  promote_most_wal start_machines);

use List::Util qw(max shuffle tail);
use NvwalTest  qw(lsn_number);
use PostgreSQL::Test::Utils;
use Rig::Cycles qw(cycles pick repeat tally);
use Test::More;
use Writers qw(acknowledged await_commits start_writers stop_writers);

my @nodes = start_machines();
my ($leader, @replicas) = await_whole_cluster();
my @all_kept;

# Where the leader's timeline began.
sub fork_lsn
{
	my $history = sprintf '%s/pg_wal/%08X.history', $leader->data_dir,
	  $leader->report->{timeline};
	return lsn_number((slurp_file($history) =~ /^\d+\t(\S+)/gm)[-1]);
}

repeat(
	'blackouts',
	cycles(2, 20),
	sub {
		start_writers(@nodes);
		await_commits(10 + int rand 50);
		my @drained = acknowledged();
		$leader->sql('SELECT nvwal_drain()');
		await_commits(1 + int rand 150);

		# All stop before any sees that another has gone.
		$_->pause     for $leader, @replicas;
		$_->cut_power for @nodes;
		stop_writers();
		tally(
			'last commits that a node had only in its ring',
			scalar $_->only_in_lost_ring(tail 5, acknowledged())) for @nodes;
		my $most = max map { ($_->end_of_wal)[1] } @nodes;
		$_->start_patroni for shuffle @nodes;
		has_no_leader();

		my ($chosen, undef, $steps) = promote_most_wal();
		my $role = $chosen == $leader ? 'the leader' : 'a replica';
		($leader, @replicas) = await_whole_cluster();
		is($leader->name, $chosen->name, 'the chosen node leads');
		cmp_ok(fork_lsn(), '>=', $most,
			'with all the WAL that was on any disk');
		all_are_equal($leader, @replicas);
		is(join(' ', missing_from($leader, @drained, @all_kept)),
			'', 'no drained commit is lost');

		my @notes = acknowledged();
		my %lost = map { $_ => 1 } missing_from($leader, @notes);
		my %has_lost;
		my @after_a_gap =
		  grep { ($has_lost{s/-\d+$//r} ||= $lost{$_}) && !$lost{$_} } @notes;
		is("@after_a_gap", '', 'each client has lost only its last commits');

		push @all_kept, grep { !$lost{$_} } @notes;
		tally("by $steps on $role", 1);
		tally('acknowledged commits', scalar @notes);
		tally('lost commits', scalar keys %lost);
	});

ok( tally('last commits that a node had only in its ring'),
	'some acknowledged commits were only in a ring');

done_testing();
