# The changes of primary that a cluster manager must see two nodes through, with no operator.
#
# A subclass drives one manager.  It supplies these methods:
#   found_cluster         put this running primary under the manager
#   join_cluster(PRIMARY) make this new node its synchronous standby
#   take_over(PRIMARY)    ask for a switchover to this standby
#   kill_manager          kill the manager's processes on this node
#   boot(PRIMARY, HOW)    do what this node's machine does when it comes back from that failover
#   await_roles(STANDBY)  wait until the manager has this node as the primary, and that as its standby
package ManagedPair;

use strict;
use warnings FATAL => 'all';

use parent 'NvwalTest';

use Daemon     qw(patiently);
use File::Temp qw(tempdir);
use PostgreSQL::Test::Utils;
use Test::More;

my ($primary, $standby);

# A directory for rings.  As on separate machines, both nodes have the same path.
sub _ring_directory
{
	my ($medium) = @_;
	return $medium eq 'replicated'
	  ? tempdir('nvwal-XXXXXX', DIR => '/dev/shm', CLEANUP => 1)
	  : PostgreSQL::Test::Utils::tempdir('ring');
}

# The manager starts and stops the server without telling us.
sub children
{
	my ($self, @arguments) = @_;
	$self->_update_pid(1);
	return $self->SUPER::children(@arguments);
}

# Kill the manager and the server, as the loss of their machine would.
sub crash
{
	my ($self) = @_;
	$self->kill_manager;
	$self->_update_pid(1);
	return $self->SUPER::crash;
}

# Wait for a whole cluster, and assert that both nodes use their rings.
sub _settle
{
	$primary->await_roles($standby);
	$primary->until_true(
		"EXISTS (SELECT FROM pg_stat_replication WHERE state = 'streaming' AND sync_state IN ('sync', 'quorum'))"
	);

	# The checkpoint that follows a promotion would drain the ring.
	$primary->sql('CHECKPOINT');
	$primary->until_active(1);
	$standby->expect_standby_ring($primary);
	return;
}

sub _await_promotion
{
	patiently('a promotion',
		sub { $standby->sql('SELECT pg_is_in_recovery()') eq 'f' });
	($primary, $standby) = ($standby, $primary);
	return;
}

sub _expect_rows
{
	my ($note) = @_;
	_settle();
	$standby->equals($primary, 'the old primary has the rows of the new one');
	is(join('|', map { $primary->count_of($_) } $note, 'diverged'),
		'10|0', 'with the commits that are due');
	return;
}

sub _switchover
{
	note 'a switchover';
	my $note = $primary->commit_in_ring;
	$primary->resume_drain;
	$standby->take_over($primary);
	_await_promotion();
	return _expect_rows($note);
}

# Get a commit into the primary's pg_wal that the standby never sees.
sub _diverge
{
	$standby->catch_up($primary);
	kill 'STOP', $primary->sql('SELECT pid FROM pg_stat_replication')
	  or die "kill: $!";
	$primary->sql(
		"SET synchronous_commit = local; INSERT INTO t (note) VALUES ('diverged'); SELECT nvwal_drain()"
	);
	return;
}

# Takes "ring_lost" and "diverged".  Returns what the old primary has logged since its crash.
sub _failover
{
	my (%how) = @_;
	my $old = $primary;
	my $note = $old->commit_in_ring;
	_diverge() if $how{diverged};
	$how{ring_lost} ? $old->crash_losing_ring : $old->crash;
	ok(!$old->pg_wal_has($note), 'its pg_wal lacks the last commits')
	  unless $how{diverged};
	my $offset = -s $old->logfile;
	_await_promotion();
	$old->boot($primary, %how);
	_expect_rows($note);
	return slurp_file($old->logfile, $offset);
}

# Run it all on a new cluster.  Options:
#   conf      more lines for postgresql.conf
#   repaired  what the old primary logs if it has lost its ring, and is behind the fork
#   rewound   and what if it is past the fork
sub run_on
{
	my ($class, $medium, %options) = @_;
	note "medium $medium";
	$primary = $class->create(
		"${medium}_one",
		medium => $medium,
		ring_dir => _ring_directory($medium),
		conf => "wal_keep_size = 256MB\n$options{conf}");
	$standby = $class->new("${medium}_two");
	$standby->{nvwal} = $primary->{nvwal};
	$primary->found_cluster;
	$standby->join_cluster($primary);
	_settle();

	_switchover();

	note 'a failover, and the old primary has its ring';
	like(_failover(), qr/nvwal restored [1-9]/, 'it applied the ring');

	note 'a failover, and the old primary has lost its ring';
	like(_failover(ring_lost => 1), $options{repaired}, 'it was repaired');

	note 'the same, and its pg_wal is past the fork';
	like(_failover(ring_lost => 1, diverged => 1),
		$options{rewound}, 'it was rewound');

	$_->crash for $standby, $primary;
	return;
}

1;
