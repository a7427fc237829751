# A node that has lost its ring rejoins as a standby, and passes for whole only
# once it is.
# Needs the hook, for a repair.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(eventually lsn_number run_program);
use PostgreSQL::Test::Utils;
use Test::More;

my $WAITING =
  qr/under repair by streaming.*waiting for WAL to become available/s;
my $COMPLETE =
  qr/the repair of ring \w+ is complete\n.*replayed up to \S+ on timeline \d+, from the/;

my $one = NvwalTest->create(
	'one',
	logical => 1,
	names_standbys => 1,
	conf => 'wal_keep_size = 256MB');
my $two =
  $one->standby('two', ring_dir => PostgreSQL::Test::Utils::tempdir());
my $three =
  $one->standby('three', ring_dir => PostgreSQL::Test::Utils::tempdir());
$_->expect_standby_ring($one) for $two, $three;

sub is_closed
{
	my ($node, $name) = @_;
	return like(
		($node->try_sql('SELECT 1'))[2],
		qr/not yet accepting connections|starting up/,
		"$name: no connection");
}

sub refuses_with
{
	my ($node, $conf, $pattern) = @_;
	my $auto = $node->data_dir . '/postgresql.auto.conf';
	append_to_file($auto, "$conf\n");
	my ($started, $log) = $node->try_start;
	like($started ? 'it started' : $log,
		$pattern, "under repair, it does not start with $conf");
	return truncate $auto, 0;
}

note "a standby's device is late";
{
	my $directory = $three->ring_dir;
	$three->pause_drain;
	my $late = $one->commit_in_ring;
	$one->resume_drain;
	$three->catch_up($one);
	$three->crash_losing_undrained;
	rename $directory, "$directory.device" or die "rename: $!";
	$three->refuses(qr/FATAL:  could not access ring directory.*Mount its/s,
		'no repair begins');
	like(
		join('|', $three->pg_nvwal('status')),
		qr/^3\|.*could not access ring directory/s,
		'status agrees');
	mkdir $directory or die "mkdir: $!";
	like(
		join('|', $three->pg_nvwal('status')),
		qr/^2\|state: +repairing/,
		'unless the directory is created');
	rename "$directory.device", $directory or die "rename: $!";
	$three->starts_with(qr/nvwal restored [1-9]/, 'the ring is applied');
	$three->catch_up($one);
	is($three->count_of($late), 10, 'with its commits');
	$three->expect_standby_ring($one);
}

note 'a standby';
my $can_decode = $two->pg_version >= 16;
$two->create_logical_slot_on_standby($one, 'kept', 'postgres')
  if $can_decode;
$two->drain;
$two->pause_drain;
my $note = $one->commit_in_ring;
$_->catch_up($one) for $two, $three;
my $nonce = $two->crash_losing_ring;
$one->stop;
ok(!$two->pg_wal_has($note), 'the standby has lost commits');
like(
	join('|', $two->pg_nvwal('status')),
	qr/^2\|state: +repairing/,
	'status foresees the repair');
$two->start_until($WAITING);
is_closed($two, 'with no upstream');
like(
	join('|', $two->pg_nvwal('status')),
	qr/^4\|state: +repairing/,
	'status shows it');
my $offset = -s $two->logfile;
run_program(qw(pg_ctl promote --no-wait --pgdata), $two->data_dir);
$two->wait_for_log(qr/ignoring a request to promote/, $offset);

# Later majors have no such setting.
if ($two->pg_version < 16)
{
	my $folder = PostgreSQL::Test::Utils::tempdir();
	$two->stop;
	$two->append_conf('postgresql.conf',
		"promote_trigger_file = '$folder/trigger'");
	append_to_file("$folder/trigger", '');
	chmod 0500, $folder or die "chmod: $!";
	like(
		$two->start_until_stopped,
		qr/FATAL:  could not remove .*trigger"/,
		'a trigger file that cannot be removed stops the server');
	chmod 0700, $folder or die "chmod: $!";
	unlink "$folder/trigger" or die "unlink: $!";

	$two->start_until($WAITING);
	$offset = -s $two->logfile;
	append_to_file("$folder/trigger", '');
	$two->wait_for_log(qr/ignoring a request to promote/, $offset);
	ok(!-e "$folder/trigger", 'any other is removed');
}

$two->stop;
append_to_file(
	$two->data_dir . '/postgresql.auto.conf',
	"recovery_min_apply_delay = 1\n");
like(
	$two->start_until($WAITING),
	qr/WARNING:  the repair also waits for "recovery_min_apply_delay"/,
	'a delay is announced');
truncate $two->data_dir . '/postgresql.auto.conf', 0;

for my $stop (qw(crash stop))
{
	$two->$stop;
	$two->start_until($WAITING);
	is_closed($two, "after a $stop");
}
$two->stop;
my $refusal =
  qr/under repair, and can only start as a streaming standby.*discard_ring = '$nonce'/s;
refuses_with($two, "primary_conninfo = ''", $refusal);
refuses_with(
	$two,
	"shared_preload_libraries = ''",
	qr/could not open file "pg_replslot\/NVWAL-REPAIR/);
like(
	join('|', $two->single_user),
	qr/^1\|.*$refusal/s,
	'nor in single-user mode');
like(join('|', $two->pg_nvwal('drain')),
	qr/^1\|.*$refusal/s, 'and a drain does not end it');
unlink $two->data_dir . '/standby.signal';
$two->refuses($refusal, 'without standby.signal');

note 'a standby proves nothing';
$two->point_at($three);
$two->start_until(
	qr/the repair cannot end with this upstream server\n.*is a standby/);
eventually('the stream', sub { $two->pg_wal_has($note) });
is_closed($two, 'fed by a standby');
$two->stop;

$one->start;
$one->sql(
	"SELECT pg_create_restore_point('early'); INSERT INTO t (note) VALUES ('later')"
);
$two->point_at($one);
refuses_with(
	$two,
	"recovery_target_name = early\nrecovery_target_action = promote",
	qr/stop point is before consistent/);
$two->starts_with(qr/$COMPLETE primary/, 'the primary repairs it');
is($two->sql('SELECT pg_is_in_recovery()'),
	't', 'the request to promote was forgotten');
is($two->count_of($note), 10, 'it has the commits');
SKIP:
{
	skip 'PostgreSQL 15 cannot decode on a standby', 1 unless $can_decode;
	is( $two->sql(
			"SELECT count(*) FROM pg_logical_slot_get_changes('kept', NULL, NULL) WHERE data ~ '$note'"
		),
		10,
		'and its logical slot, which decodes them');
	$two->sql("SELECT pg_drop_replication_slot('kept')");
}
$two->expect_standby_ring($one);
is_deeply(
	[ glob $two->data_dir . '/pg_replslot/*' ],
	[ $two->marker ],
	'nothing of the repair is left');

note 'a cascading standby, with an idle upstream that has nothing new';
$three->stop;
$three->point_at($two);
$three->start;
$three->expect_standby_ring($one);
$three->drain;
$three->crash_losing_ring;
$three->starts_with(qr/$COMPLETE standby/, 'its own upstream repairs it');
$three->equals($one, 'to the same rows');

note 'a primary, behind the fork';
$one->sql(
	"SELECT pg_create_logical_replication_slot('logical', 'test_decoding')");
$note = $one->commit_in_ring;
$three->catch_up($one);
$nonce = $one->crash_losing_ring;
$one->set_standby_mode;
$one->refuses(qr/is missing.*primary_conninfo/s, 'with standby.signal alone');
$one->point_at($two);
$one->start_until(
	qr/cannot end with this upstream server\n.*still on its timeline/);
eventually('the stream', sub { $one->pg_wal_has($note) });
is_closed($one, 'before a promotion');
$offset = -s $one->logfile;
$two->promote;
$one->wait_for_log(qr/$COMPLETE primary.*ready to accept read-only/s,
	$offset);
like(
	slurp_file($one->logfile, $offset),
	qr/dropping replication slot "logical"/,
	'on a later timeline, its logical slots go');
is($one->count_of($note),
	10, 'after it, the old primary has its commits back');
$one->equals($two, 'and the same rows');

# The checkpoint that follows a promotion would drain the ring.
$two->sql('CHECKPOINT');
$three->stop;

for my $knows (0, 1)
{
	my ($old, $new) = $knows ? ($one, $two) : ($two, $one);
	note 'a primary, past the fork'
	  . (
		$knows ? ' with a checkpoint, and the new history file at hand' : '');
	$new->catch_up($old);
	$new->promote;
	$old->sql("INSERT INTO t (note) VALUES ('diverged'); "
		  . ($knows ? 'CHECKPOINT' : 'SELECT nvwal_drain()'));
	$old->commit_in_ring;
	$old->crash_losing_ring;
	system_or_bail(
		'cp',
		glob($new->data_dir . '/pg_wal/*.history'),
		$old->data_dir . '/pg_wal') if $knows;
	$old->point_at($new);
	like(
		$old->start_until_stopped,
		qr/goes past the fork.*Run pg_rewind/s,
		'the server stops by itself');
	is($old->control('Database cluster state'),
		'shut down in recovery', 'cleanly');
	like(
		join('|', $old->rewind_from($new)),
		qr/^0\|.*rewinding from/s,
		'pg_rewind works');
	$old->point_at($new);
	unlike(($old->try_start)[1], qr/repair/, 'which ends the repair');
	$old->equals($new, 'the rows are the same');
}

note 'a ring that turns up again ends the repair';
$one->stop;
($note, my $ring) = $two->crash_with_commits;
rename $ring, "$ring.away" or die "rename: $!";
$two->point_at($one);
$two->start_until($WAITING);
$two->stop;
rename "$ring.away", $ring or die "rename: $!";
unlink $two->data_dir . '/standby.signal';
$two->start;
is($two->count_of($note), 10, 'with its commits');

note 'so does a discard';
my $timeline = $two->control("Latest checkpoint's TimeLineID");
$two->commit_in_ring;
$nonce = $two->crash_losing_ring;
$two->set_standby_mode;
$two->start_until($WAITING);
$two->crash;
unlink $two->data_dir . '/standby.signal';
$two->append_conf('postgresql.conf', "nvwal.discard_ring = '$nonce'");
$two->starts_with(qr/discarded ring $nonce/, 'the server starts');
is( $two->control("Latest checkpoint's TimeLineID"),
	$timeline + 1,
	'on a new timeline');
$two->expect_ring;
$two->stop;

# Patroni removes standby.signal for this, and then tries pg_rewind only once.
for my $begun (0, 1)
{
	note 'single-user mode on a crashed standby that is past the fork, '
	  . ($begun ? 'during' : 'before')
	  . ' its repair';
	my $old =
	  NvwalTest->create("old_$begun", conf => 'wal_keep_size = 256MB');
	my ($new, $node) = map { $old->standby("${_}_$begun") } qw(new ahead);

	# pg_rewind begins at this checkpoint, and the standby's files lack these rows.
	$old->sql(
		'CREATE TABLE early AS SELECT generate_series(1, 1000); CHECKPOINT');
	$new->catch_up($old);
	$new->promote;
	$node->expect_standby_ring($old);
	$old->sql("INSERT INTO t (note) VALUES ('diverged')");
	$node->catch_up($old);
	$node->drain;
	$node->crash_losing_ring;
	$old->stop;

	if ($begun)
	{
		$node->start_until($WAITING);
		$node->crash;
	}
	unlink $node->data_dir . '/standby.signal';
	like(
		join('|', $node->single_user),
		qr/^0\|.*ends here, because this node is under repair.*No WAL was written/s,
		'it replays and stops');
	$node->refuses(qr/can only start as a streaming standby/,
		'still under repair');
	like(
		join('|', $node->rewind_from($new)),
		qr/^0\|.*rewinding from/s,
		'pg_rewind works');
	$node->point_at($new);
	$node->start;
	$node->equals($new, 'the rows are the same');
	is($node->sql('SELECT count(*) FROM early'),
		1000, 'also those from before the checkpoint');
	$_->stop for $node, $new;
}

note 'pg_control shows how far a repair has got, even if no page has changed';
my $source = NvwalTest->create('source', conf => 'wal_keep_size = 256MB');
my ($heir, $lagging) = map { $source->standby($_) } qw(heir lagging);
my $no_page =
  "SELECT pg_logical_emit_message(false, '', ''); SELECT nvwal_drain()";

sub records_progress
{
	my ($log, $name) = @_;
	my ($replayed) = $log =~ /has replayed up to (\S+)/;
	return cmp_ok(
		lsn_number($lagging->control('Minimum recovery ending location')),
		'>=', lsn_number($replayed), $name);
}

# Leave the standby nothing to replay but what comes after this.
sub settle_lagging
{
	$lagging->expect_standby_ring($source);
	for my $node ($source, $lagging)
	{
		$node->sql('CHECKPOINT');
		$lagging->catch_up($source);
	}
	return;
}

settle_lagging();
$lagging->crash_losing_ring;
$source->sql($no_page);
records_progress(($lagging->try_start)[1], 'when it is complete');

settle_lagging();
$source->sql('CHECKPOINT');
$heir->catch_up($source);
$heir->promote;
$source->sql($no_page);
$lagging->catch_up($source);
$lagging->drain;
$lagging->crash_losing_ring;
$lagging->point_at($heir);
records_progress($lagging->start_until_stopped,
	'and when it stops past the fork');
$_->stop for $source, $heir;

done_testing();
