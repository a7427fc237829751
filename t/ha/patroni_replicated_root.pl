# With replicated rings under Patroni, no fault of one node loses an acknowledged
# commit.  An operator is needed only if the primary's power is cut while Patroni
# is changing its synchronous replica.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use Machines qw(all_are_equal await_whole_cluster has_no_leader lock_owner
  missing_from promote_most_wal start_machines synchronous_name);

use Daemon     qw(patiently);
use List::Util qw(shuffle tail);
use NvwalTest  qw(eventually);
use Rig::Client;
use Rig::Cycles qw(chance cycles pick repeat tally);
use Test::More;
use Time::HiRes qw(sleep);
use Writers     qw(acknowledged await_commits start_writers stop_writers);

my @nodes = start_machines();
my ($leader, $synchronous, $third) = await_whole_cluster();
my @all_acknowledged;

sub await_successor
{
	return patiently('a successor',
		sub { lock_owner() eq $synchronous->name });
}

# Start the nodes that are off.  If the lock is with one that has lost its ring,
# and Patroni lets no replica take over, do what the operator has to.
sub power_on
{
	my @off = grep { !$_->is_on } @nodes;
	my $is_stuck = synchronous_name() eq ''
	  && grep { $_->name eq lock_owner() && -e $_->marker } @off;
	$_->start_patroni for @off;
	return unless $is_stuck;
	has_no_leader();
	my (undef, undef, $steps) = promote_most_wal();
	tally("operator moments with $steps", 1);
	return;
}

sub cut
{
	my ($node) = @_;
	$node->cut_power;
	tally(
		'last commits that a node had only in its ring',
		scalar $node->only_in_lost_ring(tail 5, acknowledged()));
	return;
}

sub reboot
{
	my ($node) = @_;
	note 'reboot of ' . $node->name;
	cut($node);
	return power_on();
}

sub cut_replica
{
	cut(pick($synchronous, $synchronous, $third));
	sleep rand 3;
	return power_on();
}

sub cut_leader_until_lock_expires
{
	cut($leader);
	await_successor();
	sleep rand 3;
	return power_on();
}

# Some pauses outlast wal_sender_timeout.
sub pause_node
{
	my $node = pick(@nodes);
	$node->pause;
	sleep rand 7;
	return $node->resume;
}

sub pause_leader_until_lock_expires
{
	$leader->pause;
	await_successor();
	sleep rand 3;
	return $leader->resume;
}

sub switch_over
{
	note $leader->patronictl(
		'switchover',
		'--leader' => $leader->name,
		'--candidate' => $synchronous->name);
	return patiently('the switchover', sub { $synchronous->is_leader });
}

# The cut comes while commits wait, or after Patroni has released them.
sub cut_lone_leader
{
	my $how = pick(qw(cut_power cut_power pause));
	my $released = chance(0.7);
	$leader->mark_log;
	$_->$how for shuffle $synchronous, $third;
	$leader->await_news(qr/ring is not active/);
	if ($released)
	{
		patiently(
			'Patroni to go on alone',
			sub {
				$leader->sql('SHOW synchronous_standby_names') eq '';
			});
		await_commits(1 + int rand 20);
	}
	$leader->cut_power;
	ok(!-e $leader->marker, 'a primary that is alone needs no ring');
	$_->resume for $synchronous, $third;
	return power_on();
}

sub cut_twice
{
	my $first = pick($leader, $leader, $synchronous);
	my $second = pick(grep { $_ != $first } $leader,
		$synchronous, $synchronous, $leader, $third);
	reboot($first);
	patiently('the first node to heal', sub { $first->takes_connections });
	sleep rand 2;
	return reboot($second);
}

# The leader has first drained what only it and the lost replica had.
sub cut_leader_while_list_changes
{
	$leader->mark_log;
	$synchronous->cut_power;
	my $lsn = $leader->lsn('flush');
	$leader->until_true("drained_lsn >= '$lsn' FROM nvwal_status");
	$leader->await_news(qr/Assigning synchronous standby status/);
	sleep rand 3;
	return reboot($leader);
}

# No standby has this commit, so a failover may drop it.  The disk must not.
sub cut_leader_after_cancelled_wait
{
	my ($client, $other) = map { Rig::Client->new($leader) } 1, 2;
	my $pid = $client->text('SELECT pg_backend_pid()');
	my $timeline = $leader->report->{timeline};
	$synchronous->pause;
	my ($xid, $lsn) = split /\|/,
	  $client->text(
		"BEGIN; INSERT INTO t (note) VALUES ('cancelled') RETURNING xmin, pg_current_wal_insert_lsn()"
	  );
	$client->submit('COMMIT');
	eventually(
		'the wait',
		sub {
			$other->rows(
				"SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE pid = $pid AND wait_event = 'SyncRep'"
			);
		});
	like(
		$client->await->{notice},
		qr/canceling wait/,
		'a commit returns with a warning');
	$leader->cut_power;
	ok($leader->pg_wal_has_commit($xid, $timeline, $lsn),
		'and is in pg_wal after a cut');
	$synchronous->resume;
	return power_on();
}

# A pg_rewind that loses its source can leave its target broken, as on stock.
sub cut_successor_during_rewind
{
	$leader->cut_off($synchronous);
	$leader->sql(
		"SET synchronous_commit = local; INSERT INTO t (note) VALUES ('diverged')"
	);
	$third->catch_up($leader);
	$third->mark_log;
	$leader->cut_power;
	$leader->start_patroni;
	eventually(
		'pg_rewind to copy files',
		sub {
			-z $third->data_dir . '/global/pg_filenode.map'
			  || $third->news =~ /pg_rewind exit code/;
		});
	return reboot($synchronous);
}

# Each round has every fault, so many times.
my @FAULTS = (
	[ 'quick reboots of the leader', 4, sub { reboot($leader) } ],
	[ 'cuts during a rewind', 1, \&cut_successor_during_rewind ],
	[ 'cuts of a lone leader', 3, \&cut_lone_leader ],
	[ 'cuts after a cancelled wait', 1, \&cut_leader_after_cancelled_wait ],
	[ 'cuts of a replica', 5, \&cut_replica ],
	[ 'switchovers', 2, \&switch_over ],
	[ 'pauses', 4, \&pause_node ],
	[ 'double cuts', 3, \&cut_twice ],
	[ 'cuts while the list changes', 1, \&cut_leader_while_list_changes ],
	[ 'long cuts of the leader', 1, \&cut_leader_until_lock_expires ],
	[ 'long pauses of the leader', 1, \&pause_leader_until_lock_expires ]);

# The first round has each once, in order.
my @due = @FAULTS;

repeat(
	'faults',
	cycles(scalar @FAULTS, 200),
	sub {
		@due = shuffle map { ($_) x $_->[1] } @FAULTS unless @due;
		my ($kind, undef, $fault) = @{ shift @due };
		note "$kind: " . join ' ', map { $_->name } $leader, $synchronous,
		  $third;
		start_writers(@nodes);
		await_commits(10 + int rand 100);
		$fault->();
		await_whole_cluster();
		await_commits(5);
		stop_writers();

		($leader, $synchronous, $third) = await_whole_cluster();
		my @notes = acknowledged();
		is(join(' ', missing_from($leader, @notes)),
			'', "$kind: no acknowledged commit is lost");
		all_are_equal($leader, $synchronous, $third);
		push @all_acknowledged, @notes;
		tally($kind, 1);
		tally('acknowledged commits', scalar @notes);
	});

ok( tally('last commits that a node had only in its ring'),
	'some acknowledged commits were only in a ring');
is(join(' ', missing_from($_, @all_acknowledged)),
	'', $_->name . ' ends with every acknowledged commit')
  for @nodes;
done_testing();
