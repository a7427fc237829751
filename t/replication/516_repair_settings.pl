# A node under repair that its own settings keep from finishing names the setting.  If
# only a restart can change that, the node stops, in a state that is right for pg_rewind.
# Needs the hook, for a repair.
use strict;
use warnings FATAL => 'all';

use File::Path qw(remove_tree);
use NvwalTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $PINNED =
  qr/stopping, because "recovery_target_timeline" keeps the repair from ending/;
my $COMPLETE = qr/the repair of ring \w+ is complete/;

# What pg_auto_failover sets for a crashed primary, before it runs pg_rewind.
my $REPLAY_AND_PAUSE = <<'CONF';
recovery_target_timeline = current
recovery_target = immediate
recovery_target_action = pause
CONF

my $old = NvwalTest->create('one', conf => 'wal_keep_size = 256MB');
my $new = $old->standby('two');

# Give the node these settings, in place of the last ones.
sub use_settings
{
	my ($node, $conf) = @_;
	my $file = $node->data_dir . '/postgresql.auto.conf';
	unlink $file;
	return append_to_file($file, "$conf\n");
}

sub is_closed
{
	my ($node) = @_;
	return like(
		($node->try_sql('SELECT 1'))[2],
		qr/not yet accepting connections|starting up|shutting down|No such file/,
		'it takes no connection');
}

sub is_stopped_cleanly
{
	my ($node) = @_;
	return is(
		$node->control('Database cluster state'),
		'shut down in recovery',
		'it has stopped cleanly');
}

# Fail over from a primary that loses its ring, and has run this SQL past the fork.
sub fail_over
{
	my ($past_fork) = @_;
	$old->sql('CHECKPOINT');
	my $note = $old->commit_in_ring;
	$new->catch_up($old);
	$new->promote;
	$old->sql($past_fork) if $past_fork;
	$old->crash_losing_ring;
	$old->point_at($new);
	return $note;
}

# Rewind the old primary and start it with no special settings.  Then swap the roles.
sub rejoins
{
	my ($note, $rewind) = @_;
	like(join('|', $old->rewind_from($new)),
		qr/^0\|.*$rewind/s, "pg_rewind says: $rewind");
	use_settings($old, '');
	$old->point_at($new);
	$old->start;
	$old->equals($new, 'the node rejoins');
	is($old->count_of($note) . '|' . $old->count_of('diverged'),
		'10|0', 'with the commits that are due');
	($old, $new) = ($new, $old);
	return;
}

note 'a timeline that the upstream has left';
my $note = fail_over();
for my $timeline (qw(current 1))
{
	use_settings($old, "recovery_target_timeline = $timeline");
	like($old->start_until_stopped, $PINNED, "with $timeline, it stops");
	is_stopped_cleanly($old);
}

note 'a target that replay is to pause at';
use_settings($old, $REPLAY_AND_PAUSE);
like(
	$old->start_until_stopped,
	qr/$PINNED.*reporting the start as complete/s,
	'it stops even if nobody asks it to');
is_stopped_cleanly($old);
rejoins($note, 'no rewind required');

note 'the same, past the fork';
$note =
  fail_over("INSERT INTO t (note) VALUES ('diverged'); SELECT nvwal_drain()");
use_settings($old, $REPLAY_AND_PAUSE);
$old->starts_with(qr/goes past the fork/, 'the wait for its start ends');
is_closed($old);
$old->stop('smart', fail_ok => 1);
is_stopped_cleanly($old);
rejoins($note, 'rewinding from');

note 'targets that come before the end of the repair';
$note = fail_over();
my %targets = (
	name => 'early',
	lsn => $new->sql("SELECT pg_create_restore_point('early')"),
	time => $new->sql('SELECT now()'),
	xid => $new->sql('SELECT pg_current_xact_id()'));
$new->sql("INSERT INTO t (note) VALUES ('later')");

for my $kind (sort keys %targets)
{
	use_settings($old,
		"recovery_target_$kind = '$targets{$kind}'\nrecovery_target_action = promote"
	);
	like(
		$old->start_until_stopped,
		qr/the repair fails if it reaches "recovery_target_$kind".*stop point is before consistent/s,
		"with recovery_target_$kind, it stops");
}

# It may have received all the WAL by now, and would then end the repair without its slot.
$new->sql("INSERT INTO t (note) VALUES ('never streamed')");
use_settings($old,
	"recovery_target = immediate\nrecovery_target_action = promote\nprimary_slot_name = absent"
);
like(
	$old->start_until(qr/slot "absent" does not exist/),
	qr/WARNING:  "recovery_target_action" will promote this node/,
	'a target that would make a second primary is named');
$old->stop;
unlink $old->data_dir . '/standby.signal';
rejoins($note, 'no rewind required');

note 'settings that a reload can mend';
$note = fail_over();
use_settings($old, 'primary_slot_name = absent');

# "repmgr node rejoin --force-rewind" removes these even if nothing was rewound.
$old->start_until(qr/slot "absent" does not exist/);
$old->stop;
cmp_ok(remove_tree(grep { -d } glob $old->data_dir . '/pg_replslot/*'),
	'>', 0, 'the directories in pg_replslot are removed');
like(
	$old->start_until(qr/(?:slot "absent" does not exist.*){2}/s),
	qr/does not exist\n.*CONTEXT: .* "primary_slot_name" set to "absent"/,
	'a missing slot is traced to its setting');
my $offset = -s $old->logfile;
use_settings($old, "primary_conninfo = ''");
$old->reload;
$old->wait_for_log(qr/the repair waits for "primary_conninfo" to be set/,
	$offset);
is_closed($old);
use_settings($old, '');
$old->reload;
$old->wait_for_log(qr/$COMPLETE.*ready to accept read-only/s, $offset);
is($old->count_of($note), 10, 'the repair ends with no restart');

note 'a timeline and a target that let the repair end';
$new->sql('CHECKPOINT');
$old->expect_standby_ring($new);
$old->sql('CHECKPOINT');
$old->pause_drain;
$note = $new->commit_in_ring;
$old->catch_up($new);
$old->crash_losing_ring;
use_settings($old, $REPLAY_AND_PAUSE);
$old->starts_with($COMPLETE, 'a standby is repaired');
is($old->count_of($note), 10, 'and pauses no sooner');

done_testing();
