# The methods of NvwalTest for physical replication.
package NvwalTest::Standbys;

use strict;
use warnings FATAL => 'all';

use NvwalTest::Util qw(eventually run_program);
use Test::More;

# A streaming standby of this node with the same configuration, and so the same
# ring directory.  Takes the options of create().
sub standby
{
	my ($self, $name, %options) = @_;
	my $standby = ref($self)->new($name);
	$self->backup($name);
	$standby->init_from_backup(
		$self, $name,
		has_streaming => 1,
		@{ $options{init} // [] });
	$standby->{nvwal} = { %{ $self->{nvwal} } };
	$standby->configure(%options);
	$standby->start;
	return $standby;
}

# Configure this stopped node as a standby.  pg_rewind copies the source's port.
sub point_at
{
	my ($self, $upstream) = @_;
	$self->append_conf('postgresql.conf', 'port = ' . $self->port);
	return $self->enable_streaming($upstream);
}

# Returns pg_rewind's exit status and messages.
sub rewind_from
{
	my ($self, $source) = @_;
	$source->sql('CHECKPOINT');
	my ($status, undef, $messages) = run_program(
		'pg_rewind', '--no-sync',
		'--target-pgdata' => $self->data_dir,
		'--source-server' => $source->connstr('postgres'));
	return ($status, $messages);
}

# Assert that this standby gets a new commit of the primary, and has the same rows.
sub equals
{
	my ($self, $primary, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$primary->sql(
		"INSERT INTO t (note) VALUES ('latest'); SELECT nvwal_drain()");
	$self->catch_up($primary);
	return is($self->rows_digest, $primary->rows_digest, $name);
}

# Make this primary's commits wait for these standbys, or with '' for none.
sub wait_for_standbys
{
	my ($self, $names) = @_;
	$self->sql("ALTER SYSTEM SET synchronous_standby_names = '$names'");
	$self->reload;
	return $self->until_true(($names ? '' : 'NOT ')
		. "EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync')"
	);
}

# Wait until this standby has replayed all that the primary has committed.
sub catch_up
{
	my ($self, $primary) = @_;
	my $lsn = $primary->lsn('flush');
	return $self->until_true("pg_last_wal_replay_lsn() >= '$lsn'");
}

# Assert that the ring under test is the one that this standby acknowledges from.
# Without the hook, that it streams with none.
sub expect_standby_ring
{
	my ($self, $primary) = @_;
	my $medium = $self->{nvwal}{medium};
	my $mode = $self->{nvwal}{mode}
	  // ($medium eq 'block' ? 'staged' : 'mapped');
	my $commit = sub {
		$primary->sql(
			"SET synchronous_commit = local; SELECT pg_logical_emit_message(true, 'nvwal', '')"
		);
		$self->catch_up($primary);
	};
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	if (!NvwalTest::HOOK())
	{
		$commit->();
		return is(
			$self->status('active, inactive_reason'),
			"f|a standby's ring needs the core hook",
			$self->name . ' streams without a ring');
	}

	# It takes an fsync of streamed WAL to activate the ring.
	eventually(
		'an active ring',
		sub { $commit->(); $self->status('inactive_reason IS NULL') eq 't' });
	my $before = $self->counter('ring_commits');
	$commit->();
	return is(
		$self->sql(
			"SELECT active, medium, mode, ring_commits > $before FROM nvwal_status, pg_stat_nvwal"
		),
		"t|$medium|$mode|t",
		$self->name
		  . " acknowledges from a ring on medium $medium in mode $mode");
}

1;
