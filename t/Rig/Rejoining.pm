# The methods of Rig::Cluster that find out what a standby needs to follow its primary.
package Rig::Rejoining;

use strict;
use warnings FATAL => 'all';

use Carp      qw(croak);
use Exporter  qw(import);
use NvwalTest qw(lsn_number);
use PostgreSQL::Test::Utils;
use Rig::Cycles qw(tally);
use Rig::Node;
use Test::More;

our @EXPORT_OK = qw(has_note timeline_of);

my $READY = Rig::Node->ready_message;

sub has_note
{
	my ($node, $kind) = @_;
	return -e $node->data_dir . "/pg_replslot/NVWAL-$kind";
}

sub timeline_of
{
	my ($primary) = @_;
	return
	  hex $primary->client->text(
		'SELECT left(pg_walfile_name(pg_current_wal_insert_lsn()), 8)');
}

# Has this standby replayed WAL that the primary's history lacks?
sub _is_past_fork
{
	my ($self, $node) = @_;
	my $primary = $self->primary;
	my %left_at = $primary->history(timeline_of($primary));
	my $connection = Rig::Client->new($node, replication => 'database');
	my $replayed = $connection->text('SELECT pg_last_wal_replay_lsn()');
	my $fork = $left_at{ ($connection->rows('IDENTIFY_SYSTEM'))[0][1] };
	return $fork && lsn_number($replayed) > $fork;
}

# A standby whose WAL ends in the first half of a record asks for the next segment,
# also on a new timeline, nvwal or not.  The runbook has the primary go there.
sub _pass_cut_off_record
{
	my ($self, $node, $log) = @_;
	my ($lsn) =
	  $log =~ /.*requested start(?:ing)? point (\S+) [^\n]*is ahead of/s;
	return if !$lsn || $node->{passed}{$lsn}++;
	$self->primary->client->rows(
		"SET synchronous_commit = local; SELECT pg_switch_wal(); SELECT pg_logical_emit_message(true, '', '')"
	);
	tally('segment switches for a waiting standby', 1);
	return;
}

# What a standby needs next: "nothing", a "rewind", a "rebuild" or a "copy"; or undef if
# that is not clear yet.  With "$is_new" it was started after the beat.
sub need
{
	my ($self, $node, $beat, $is_new) = @_;
	my $exited = $node->has_exited;
	my $log = $node->new_log;
	my $name = $node->name;
	my $repairing = $log =~ /is under repair by streaming/;

	if ($exited && $log =~ /WAL goes past the fork.*Run pg_rewind/s)
	{
		is( $node->control('Database cluster state'),
			'shut down in recovery',
			"$name is past the fork, and stops by itself");
		tally('stops past the fork', 1);
		return 'rewind';
	}

	# So does any standby that finds the new history file as it starts.
	return 'rewind'
	  if $exited
	  && !has_note($node, 'repair')
	  && !has_note($node, 'discard')
	  && $log =~
	  /FATAL:  requested timeline \d+ (is not a child|does not contain)/;

	# A defect of PostgreSQL's, with a prepared transaction just before the fork.
	return 'copy'
	  if $exited
	  && $log =~
	  /FATAL:  requested WAL segment pg_wal.*\n.*CHECKPOINT_SHUTDOWN/;
	croak "$name has stopped:\n$log" if $exited;
	return 'rebuild' if $log =~ /is not the timeline \d+ of this server/;
	$self->_pass_cut_off_record($node, $log);
	return if $log !~ $READY;
	croak "$name takes connections under repair:\n$log"
	  if $repairing && $log !~ /repair of ring \w+ is complete.*$READY/s;

	# A node that has discarded its ring may be stopping just now.
	my $rows = eval { scalar $node->client->rows($beat) } // return;
	tally('repairs', 1)
	  if $rows && $repairing && !$node->{repairs}{ $node->{log_offset} }++;
	return 'nothing' if $rows;
	croak "$name has ended its repair too early:\n$log"
	  if $repairing && $is_new;
	return if has_note($node, 'discard');
	return eval { $self->_is_past_fork($node) } ? 'rewind' : undef;
}

1;
