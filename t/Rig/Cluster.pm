# Three nodes on disks of their own, their WAL archive, their logical consumers, and an operator who does
# what the messages say.
#
# The operator's steps can be cut short by more power cuts.  Whatever a node does
# that no message prepares the operator for ends the test.
package Rig::Cluster;

use strict;
use warnings FATAL => 'all';

use Rig::Node;

use parent 'Rig::Rejoining';

use Carp qw(croak);
use IPC::Run;
use List::Util qw(shuffle);
use NvwalTest  qw(eventually lsn_number);
use PostgreSQL::Test::Utils;
use Rig::Archive;
use Rig::Consumers;
use Rig::Cycles qw(chance pick tally);
use Rig::Ledger;
use Rig::Rejoining qw(has_note timeline_of);
use Test::More;
use Time::HiRes qw(sleep);

my $READY = Rig::Node->ready_message;
my $WRITABLE = qr/ready to accept connections/;

# What is logged on the way, for a cut to come just after.
my @PROMOTION_STEPS =
  ('redo done', 'selected new timeline', 'archive recovery complete');
my @START_STEPS = ('WARNING', 'starting PostgreSQL', 'redo starts');
my @STREAM_STEPS = ('repair will end', 'started streaming');

sub new
{
	my ($class) = @_;
	my $archive = Rig::Archive->new;
	my %settings = (
		archive_mode => 'on',
		archive_command => $archive->archive_command,
		wal_level => 'logical',
		wal_keep_size => '32MB',
		wal_retrieve_retry_interval => '50ms');
	my $primary = Rig::Node->create(
		'one',
		disk => Rig::Disk->new,
		settings => \%settings,
		rewindable => 1);
	$primary->keep_settings_in_file;
	$primary->start;
	$primary->sql('CREATE EXTENSION pg_buffercache');
	my $self = bless {
		archive => $archive,
		ledger => Rig::Ledger->new($primary),
		nodes => [$primary],
		primary => $primary,
		beats => 0,
		timeline => 1
	}, $class;
	$self->{consumers} = Rig::Consumers->new($primary, $self->ledger);

	for my $standby ([ two => 'xfs' ], [ three => 'ext4' ])
	{
		my $node = Rig::Node->new($standby->[0]);
		$node->configure;
		$node->set(%settings);
		$node->use_disk(Rig::Disk->new(type => $standby->[1]));
		$node->keep_settings_in_file;
		$node->follow($primary);
		$node->start;
		$node->{upstream} = $primary;
		push @{ $self->{nodes} }, $node;
	}
	$archive->take_backup($primary);
	return $self;
}

sub primary   { return shift->{primary} }
sub archive   { return shift->{archive} }
sub consumers { return shift->{consumers} }
sub ledger    { return shift->{ledger} }

sub standbys
{
	my ($self) = @_;
	return grep { $_ != $self->primary } @{ $self->{nodes} };
}

sub _point
{
	my ($node, $upstream) = @_;
	return if ($node->{upstream} // 0) == $upstream;
	$node->{upstream} = $upstream;
	$node->set(primary_conninfo => $upstream->connstr);
	$node->reload;
	return;
}

# Have commits wait for "none" of the standbys, for "one", for "either" or for
# "both".  A standby that none waits for may stream from the other.
sub wait_for
{
	my ($self, $whom) = @_;
	my $primary = $self->primary;
	my ($near, $far) =
	  sort { $a->has_exited <=> $b->has_exited } shuffle $self->standbys;
	my @listed =
	  $whom eq 'none' ? () : $whom eq 'one' ? $near : ($near, $far);
	my $names = sprintf '%s (%s)', $whom eq 'both' ? 'FIRST 2' : 'ANY 1',
	  join ', ', map { $_->name } @listed;
	$names = '' unless @listed;
	@$self{qw(waits_for listed)} = ($whom, \@listed);

	_point($near, $primary);
	_point($far, @listed < 2 && chance(0.3) ? $near : $primary);
	$primary->set(synchronous_standby_names => $names);
	$primary->reload;
	$primary->until_true(
		"current_setting('synchronous_standby_names') = '$names'");

	# It is the checkpointer that tells commits to wait.
	$primary->client->rows('CHECKPOINT');
	tally("faults with commits waiting for $whom", 1);
	return;
}

# Load the cluster up to a random moment, and leave transactions in flight.
sub load
{
	my ($self) = @_;
	my ($ledger, $primary) = ($self->ledger, $self->primary);
	$ledger->run_until_cut($primary);
	return if chance(0.25);

	# End on commits that force no drain, and have standbys write their pages.
	$ledger->run($primary, 12, 'small');
	$_->client->rows(pick('SELECT pg_buffercache_evict_all()', 'CHECKPOINT'))
	  for grep { chance(0.4) && !$_->has_exited } $self->standbys;
	$ledger->run($primary, 4 + int rand 12, 'small');
	return;
}

# Would this stopped node's next start miss a ring?
sub has_lost_ring
{
	my ($self, $node) = @_;

	# So says pg_control as recovery ends, when the new ring has no commit yet.
	return
		 -e $node->marker
	  && !$node->ring_files
	  && $node->control('Database cluster state') ne 'shut down'
	  && !$node->gave_up_ring;
}

# The nonce of the ring that a discard would give up, and what WAL would be left.
sub _preview_discard
{
	my ($node) = @_;
	my $answer = join '|',
	  $node->pg_nvwal(qw(discard --accept-loss --dry-run));
	my ($nonce, $end) =
	  $answer =~
	  /^0\|A discard would give up ring (\w+), and any commits after (\S+) /
	  or croak $node->name . " cannot discard its ring: $answer";
	return ($nonce, lsn_number($end));
}

sub _cut
{
	my ($self, $node, $wipe) = @_;
	$node->cut_power;
	$node->lose_ring if $wipe;
	tally('power cuts', 1);
	tally('rings wiped', $self->has_lost_ring($node) ? 1 : 0);
	return;
}

# Cut a node's power, and perhaps wipe its ring.  It comes back with other settings.
sub cut
{
	my ($self, $node, $wipe) = @_;
	$self->_cut($node, $wipe);
	$node->shuffle_settings;
	$node->configure(mode => pick(qw(mapped mapped staged)));
	$node->set(
		restore_command => pick(undef, $self->{archive}->restore_command));
	cmp_ok(
		$node->newest_lsn_in_files,
		'<=',
		(_preview_discard($node))[1],
		'no file of ' . $node->name . ' is ahead of its pg_wal'
	) if $self->has_lost_ring($node);
	return;
}

# Cut the power again, just after the node has logged one of these.
sub _interrupt
{
	my ($self, $node, $wipe, @steps) = @_;
	my $step = pick(@steps);
	my $end = $node == $self->primary ? $WRITABLE : $READY;
	$node->await_log(qr/$step|$end/);
	sleep pick(0, rand 0.002, rand 0.02);
	$self->_cut($node, $wipe);
	tally("cuts in the middle of a $_", 1)
	  for grep { has_note($node, $_) } qw(repair discard);
	return;
}

# Cut the power as soon as the tool has made its first change.
sub _interrupt_tool
{
	my ($self, $node) = @_;
	my $tool = IPC::Run::start(
		[ qw(pg_nvwal discard --accept-loss -D), $node->data_dir ],
		'>&', \my $ignored);
	eventually(
		"the tool's first change",
		sub { has_note($node, 'discard') || !$tool->pumpable },
		between => sub { $tool->pump_nb; sleep 0.0002 });
	$node->cut_power('abrupt');
	$tool->finish;
	tally('cuts in the middle of the tool', 1) if -e $node->marker;
	return;
}

# Accept the loss of a stopped node's ring, by the "tool" or by the "setting".
sub discard
{
	my ($self, $node, $how) = @_;
	my ($nonce, $end) = _preview_discard($node);
	$how //= pick(qw(tool setting));
	$node->{announced} //= $end;
	tally("discards by $how", 1);
	return $node->set('nvwal.discard_ring' => $nonce) if $how eq 'setting';

	$self->_interrupt_tool($node) if chance(0.3);
	like(
		join('|', $node->pg_nvwal(qw(discard --accept-loss))),
		qr/^0\|.*so that its new WAL is on a new timeline/s,
		'the tool discards the ring of ' . $node->name);
	return;
}

sub _set_signal
{
	my ($node, $wanted) = @_;
	my $path = $node->data_dir . '/standby.signal';
	$wanted ? append_to_file($path, '') : unlink $path;
	$node->sync;
	return;
}

# A node that was told to discard may also leave standby mode by a mere start.
sub _begin_to_lead
{
	my ($node) = @_;
	if ($node->has_exited)
	{
		my $promote =
		  $node->control('Database cluster state') =~
		  /archive|down in recovery/
		  && (!$node->{announced} || chance(0.7));
		_set_signal($node, $promote);
		$node->launch;
		return (@START_STEPS, @PROMOTION_STEPS) unless $promote;
	}
	$node->request_promotion;
	return @PROMOTION_STEPS;
}

# Start or promote this node as the primary.  If "undisturbed", no cut comes between.
sub lead
{
	my ($self, $node, %options) = @_;
	$self->{promoted} = $node != $self->primary;
	$self->{primary} = $node;
	tally('promotions', 1) if $self->{promoted};
	while (!$options{undisturbed} && chance(0.3))
	{
		$self->_interrupt($node, $node->{announced} && chance(0.3),
			_begin_to_lead($node));
		$self->{interrupted} = 1;
		$self->discard($node) if $self->has_lost_ring($node);
	}
	_begin_to_lead($node);
	$node->await_log($WRITABLE)
	  or croak $node->name
	  . " did not become the primary:\n"
	  . $node->new_log;
	$self->{may_lose} = $node->{announced} or return;

	my %left_at = $node->history(timeline_of($node));
	cmp_ok($left_at{ $self->{timeline} } // 0,
		'>=', $node->{announced},
		'a new timeline begins, with all the WAL that the discard left');
	return;
}

# How much WAL a standby has, once its primary is dead.
sub _reach
{
	my ($node) = @_;
	if ($node->has_exited)
	{
		$node->start;
		$node->await_log(qr/waiting for WAL to become available/);
	}
	return $node->client->text(
		"SELECT greatest(pg_last_wal_receive_lsn(), pg_last_wal_replay_lsn()) - '0/0'"
	);
}

# A standby that was promised to have every acknowledged commit, if one is left.
sub heir
{
	my ($self) = @_;
	my @whole = grep { !$self->has_lost_ring($_) } @{ $self->{listed} };
	return @whole ? pick(@whole) : undef if $self->{waits_for} ne 'either';
	return if @whole < 2;
	return _reach($whole[0]) >= _reach($whole[1]) ? $whole[0] : $whole[1];
}

# Have the old primary follow a standby that is not promoted yet, to no avail.
sub repair_too_early
{
	my ($self, $node, $standby) = @_;
	_point($node, $standby);
	_set_signal($node, 1);
	$node->launch;
	$node->await_log(qr/redo starts/) or croak $node->new_log;
	$node->request_promotion;
	ok($node->await_log(qr/ignoring a request to promote/),
		'a node under repair cannot be promoted');
	like(
		($node->try_sql('SELECT 1'))[2],
		qr/not yet accepting connections|starting up/,
		'and takes no connection');
	tally('repairs begun before the promotion', 1);
	return;
}

# Commit a row that tells who has caught up, and return the query that finds it.
sub _beat
{
	my ($self) = @_;
	my $note = 'beat ' . ++$self->{beats};
	$self->primary->client->rows(<<"SQL");
SET synchronous_commit = local;
SELECT pg_log_standby_snapshot();
INSERT INTO t (note) VALUES ('$note');
SQL
	return "SELECT FROM t WHERE note = '$note'";
}

sub rewind
{
	my ($self, $node) = @_;

	# With no restartpoint left to make, a stop records how far replay has got.
	# A node that has just seen the fork is stopping by itself, and needs none.
	my $is_done = $node->has_exited
	  || eval { $node->client->rows('CHECKPOINT'); 1 };
	croak $@ unless $is_done || $node->new_log =~ /WAL goes past the fork/;
	$node->stop;
	_set_signal($node, 0);
	my $outcome = join '|', $node->rewind_from($self->primary);
	$node->sync;
	note $outcome;

	# Built with assertions, pg_rewind aborts on a target that is behind the fork.
	like(
		$outcome,
		qr/^0\|.*(rewinding from|no rewind required)|target_wal_endrec == divergerec/s,
		'pg_rewind takes ' . $node->name);
	tally($outcome =~ /rewinding from/ ? 'rewinds' : 'needless rewinds', 1);
	return;
}

sub _rebuild
{
	my ($self, $node, $need) = @_;
	ok(delete $node->{is_twin}, $node->name . ' refuses the other timeline')
	  if $need eq 'rebuild';
	$node->stop;
	$node->follow($self->primary);
	$node->set(archive_mode => 'on');
	tally(
		$need eq 'rebuild' ? 'rebuilds' : 'copies for a defect of PostgreSQL',
		1);
	return;
}

# Let the old primary go on by itself, where it cannot see that its next timeline
# is taken.
sub lead_in_isolation
{
	my ($self, $node) = @_;
	_point($_, $self->primary) for grep { $_ != $node } $self->standbys;
	$node->set(archive_mode => 'off', restore_command => undef);
	$node->start;
	$node->client->rows(
		"SET synchronous_commit = local; INSERT INTO t (note) VALUES ('twin')"
	);
	$node->stop;
	$node->{is_twin} = 1;
	return;
}

# Start a standby, and cut its power before it gets far.
sub false_start
{
	my ($self, $node) = @_;
	_set_signal($node, 1);
	$node->launch;
	$self->_interrupt($node, chance(0.3), @START_STEPS, @STREAM_STEPS);
	return;
}

sub _launch_standby
{
	my ($self, $node) = @_;
	my $risk = $self->has_lost_ring($node) ? 0.4 : 0.2;
	$self->false_start($node) while chance($risk);
	_set_signal($node, 1);
	my $lost = $self->has_lost_ring($node) && !$node->{announced};
	$node->launch;
	return unless $lost;
	$node->await_log(qr/starting PostgreSQL/);
	like(
		$node->new_log,
		qr/was lost, so this standby is under repair/,
		$node->name . ' announces its repair');
	return;
}

sub _rejoin
{
	my ($self, $node) = @_;
	my $upstream = $node->{upstream};
	for (1 .. 2)
	{
		my $beat = $self->_beat;
		eventually('the upstream', sub { $upstream->client->rows($beat) });
		my $is_new = $node->has_exited;
		$self->_launch_standby($node) if $is_new;

		my $need = eventually($node->name . ' to follow',
			sub { $self->need($node, $beat, $is_new) });
		return if $need eq 'nothing';
		$need eq 'rewind'
		  ? $self->rewind($node)
		  : $self->_rebuild($node, $need);
	}
	croak $node->name . " still does not follow:\n" . $node->new_log;
}

# Make the other two nodes, "except" perhaps one, standbys that have caught up.
# They follow the primary, or the "same_upstreams" as before.
sub rejoin
{
	my ($self, %options) = @_;
	my $primary = $self->primary;
	my @nodes = grep { $_ != ($options{except} // 0) } $self->standbys;
	_point($_, $primary) for $options{same_upstreams} ? () : @nodes;
	$self->_rejoin($_)
	  for
	  sort { ($b->{upstream} == $primary) <=> ($a->{upstream} == $primary) }
	  @nodes;
	return;
}

# Assert that the primary has every acknowledged commit, short of those that a
# discard gave up.
sub check_primary
{
	my ($self) = @_;
	my $lost = $self->ledger->check_recovery(
		$self->primary,
		may_lose => delete $self->{may_lose},
		was_standby => delete $self->{promoted});
	tally('commits given up', $lost);
	$self->{timeline} = timeline_of($self->primary);
	$self->consumers->check($self->primary, sub { $self->_beat });
	delete $self->primary->{announced};
	return;
}

# Assert that the standbys, and a restore from the archive, equal the primary.
sub check_copies
{
	my ($self, %options) = @_;
	my ($primary, $archive) = ($self->primary, $self->{archive});
	my $beat = $self->_beat;
	$archive->complete($primary, delete $self->{interrupted});
	my $restored = $archive->begin_restore;
	for my $node ($self->standbys, $restored)
	{
		my $name = $node->name;
		$node->await_ready or croak "$name has stopped:\n" . $node->new_log;
		eventually("$name to catch up", sub { $node->client->rows($beat) })
		  if $node != $restored;
		is($node->digest, $primary->digest,
			"$name has the history of the primary");
		$self->ledger->check_copy($node,
			"$name is intact, with the same rows", %options);
	}
	$restored->stop('immediate');
	Rig::Consumers::drop_slots($_) for $self->standbys;
	$self->ledger->check_copy($primary, 'so is the primary')
	  unless $options{quick};
	$archive->take_backup($primary) if chance(0.2);

	# From here on, no loss of a ring can excuse the loss of what has been checked.
	for my $node (@{ $self->{nodes} })
	{
		eventually(
			$node->name . ' to be done with its lost ring',
			sub {
				!has_note($node, 'repair') && !has_note($node, 'discard');
			});
		$node->client->rows('SELECT nvwal_drain()');
		delete $node->{announced};
	}

	return;
}

sub stop
{
	my ($self) = @_;
	$_->stop for $self->consumers, $self->standbys, $self->primary;
	return;
}

1;
