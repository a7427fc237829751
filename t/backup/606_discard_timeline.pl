# The first WAL after a discard is on a new timeline, so whoever holds WAL of the
# lost ring ends equal to the primary, or fails loudly and has a way out.
# Needs the hook, for a new timeline after a discard.
use strict;
use warnings FATAL => 'all';

use IPC::Run;
use NvwalTest qw(SUMMARIZE eventually run_program);
use PostgreSQL::Test::Utils;
use Test::More;

my %SMALL = (
	conf => 'wal_keep_size = 64MB',
	init => [ has_archiving => 1, extra => ['--wal-segsize=1'] ]);

sub timeline_of { return shift->control("Latest checkpoint's TimeLineID") }

note 'the primary goes on';
my $primary = NvwalTest->create('primary', %SMALL);
$primary->backup('base');
my $ahead = $primary->standby('ahead', init => []);
my $behind = $primary->standby('behind', init => []);
$behind->stop;

my $received = PostgreSQL::Test::Utils::tempdir();
my @receive = (
	qw(pg_receivewal --no-loop --synchronous --directory),
	$received,
	'--dbname' => $primary->connstr . ' application_name=pg_receivewal');

# Run the code, with pg_receivewal getting all its WAL.
sub receive
{
	my ($code) = @_;
	my $receiver = IPC::Run::start(\@receive);
	$primary->until_true(
		"count(*) = 1 FROM pg_stat_replication WHERE application_name = 'pg_receivewal'"
	);
	$code->();
	my $lsn = $primary->lsn('flush');
	$primary->until_true(
		"flush_lsn >= '$lsn' FROM pg_stat_replication WHERE application_name = 'pg_receivewal'"
	);
	$receiver->kill_kill;
	return;
}

sub restored_from
{
	my ($name, $command) = @_;
	my $restored = NvwalTest->new($name);
	$restored->init_from_backup(
		$primary, 'base',
		has_restoring => 1,
		standby => 0);
	$restored->append_conf('postgresql.conf',
		"archive_mode = off\n"
		  . ($command ? "restore_command = '$command'" : ''));
	$restored->start;
	$restored->until_true('NOT pg_is_in_recovery()');
	my $digest = $restored->rows_digest;
	$restored->stop;
	return $digest;
}

$primary->sql("INSERT INTO t (note) VALUES ('kept'); SELECT nvwal_drain()");
my $lost;
receive(sub { $lost = $primary->commit_in_ring });
$ahead->catch_up($primary);
my $nonce = $primary->crash_losing_ring;
$primary->append_conf('postgresql.conf', "nvwal.discard_ring = '$nonce'");
my $offset = -s $ahead->logfile;
$primary->starts_with(qr/no other primary.*selected new timeline ID: 2/s,
	'a discard takes the next timeline');
like(slurp_file($primary->data_dir . '/pg_wal/00000002.history'),
	qr/^1\t\S+\t.*$nonce$/, 'whose history names the ring');
$primary->expect_ring;
receive(sub { $primary->sql("INSERT INTO t (note) VALUES ('new');\n" x 30) });

$behind->start;
$behind->equals($primary, 'a standby that was behind follows');
$behind->stop;
$ahead->wait_for_log(
	qr/new timeline 2 forked off current database system timeline 1 before/,
	$offset);
is($ahead->count_of('new'),
	0, 'one that was ahead says so, and takes no new WAL');
$ahead->stop;

# An archive that has the lost WAL and the new history, but no new segment yet.
my $stale = PostgreSQL::Test::Utils::tempdir();
system_or_bail('cp', glob($_->data_dir . '/pg_wal/0000000{1*,2.history}'),
	$stale)
  for $primary, $ahead;

like(
	join('|', $ahead->rewind_from($primary)),
	qr/^0\|.*rewinding from/s,
	'pg_rewind mends it');
$ahead->point_at($primary);
$ahead->start;
$ahead->equals($primary, 'to the same rows');
$ahead->stop;

note 'restores that would stay on the old timeline';

sub stale_restore
{
	my ($name) = @_;
	my $node = NvwalTest->new($name);
	$node->init_from_backup($primary, 'base');
	$node->configure(
		conf => "archive_mode = off\nrestore_command = 'cp $stale/%f %p'");
	append_to_file($node->logfile, '');
	return $node;
}

my $restore = stale_restore('stale');
system_or_bail('cp', "$stale/00000002.history",
	$restore->data_dir . '/pg_wal');
$restore->refuses(
	qr/this restore would stay on timeline 1.*with recovery.signal/s,
	'with no signal file');
$restore->set_recovery_mode;
like(
	$restore->start_until_stopped,
	qr/FATAL:  recovery has replayed WAL that is not in the history of timeline 2.*recovery_target_timeline = 1/s,
	"without the fork's segment, it fails");
$restore->append_conf('postgresql.conf', 'recovery_target_timeline = 1');
$restore->start;
$restore->until_true('NOT pg_is_in_recovery()');
is($restore->count_of($lost), 10, 'unless it asks for the lost commits');
$restore->stop;

$restore = stale_restore('stale_standby');
$restore->point_at($primary);
like(
	$restore->start_until_stopped,
	qr/goes past the fork of timeline 2.*Run pg_rewind/s,
	'as a standby, it stops');
like(
	join('|', $restore->rewind_from($primary)),
	qr/^0\|.*rewinding from/s,
	'pg_rewind mends that too');
$restore->point_at($primary);
$restore->start;
$restore->equals($primary, 'to the same rows');
$restore->stop;

note 'restores that follow the new timeline';
my $last;
receive(
	sub { $last = $primary->sql('SELECT pg_walfile_name(pg_switch_wal())') });
$primary->until_true("last_archived_wal >= '$last' FROM pg_stat_archiver");
is(restored_from('from_archive'),
	$primary->rows_digest, 'a restore from the archive equals the primary');
is( restored_from(
		'from_stream',
		"cp $received/%f %p || cp " . $primary->archive_dir . '/%f %p'),
	$primary->rows_digest,
	"so does one from pg_receivewal's WAL");

for my $case (
	[ 'whole segments before its end', qr/not in this server's history/ ],
	[ 'at the start of a segment', qr/START_REPLICATION/ ])
{
	my ($where, $error) = @$case;
	note "pg_receivewal, with the fork $where";
	my $timeline = timeline_of($primary);
	receive(
		sub {
			$primary->pause_drain;
			$primary->sql(
				$where =~ /start/
				? 'SELECT pg_switch_wal()'
				: 'INSERT INTO t DEFAULT VALUES; SELECT nvwal_drain()');
			$primary->sql(
					"SELECT pg_logical_emit_message(true, '', repeat('x', "
				  . ($where =~ /start/ ? 100 : 2500000)
				  . '))');
		});
	$primary->crash_losing_ring;
	like(
		($primary->pg_nvwal('discard'))[1],
		qr/Start this cluster with nvwal/,
		'the tool says what comes next');
	$primary->start;
	is( timeline_of($primary),
		$timeline + 1,
		"the tool's discard takes a new timeline too");
	like(join('|', run_program(@receive)),
		qr/^1\|.*$error/s, 'pg_receivewal fails loudly');

	my $history = sprintf '%s/pg_wal/%08X.history', $primary->data_dir,
	  $timeline + 1;
	my ($fork) = slurp_file($history) =~ /^$timeline\t(\S+)/m;
	my $segment =
	  $primary->sql("SELECT pg_walfile_name('$fork'::pg_lsn + 1)");
	unlink grep { m{/\w{8}(\w{16})} && $1 ge substr $segment, 8 }
	  glob "$received/*";
	append_to_file("$received/$segment.partial", '');
	receive(
		sub {
			$primary->sql(
				"INSERT INTO t (note) VALUES ('newer'); SELECT pg_switch_wal()"
			);
		});
	is( restored_from(
			"from_stream_$timeline",
			"cp $received/%f %p || cp " . $primary->archive_dir . '/%f %p'),
		$primary->rows_digest,
		"and goes on from an empty file for the fork's segment");
}

note 'a number that the archive shows to be taken';
$ahead->start;
$ahead->equals($primary, 'the standby follows');
$primary->commit_in_ring;
$primary->crash_losing_ring;
$ahead->promote;
$ahead->until_true("archived_count > 0 FROM pg_stat_archiver");
$ahead->stop;
$primary->pg_nvwal('discard');
$primary->append_conf('postgresql.conf',
	"restore_command = 'cp " . $primary->archive_dir . "/%f %p'");
$primary->start;
is(timeline_of($primary), 6, 'is passed over');
$primary->stop;

for my $where ('behind', 'past')
{
	note
	  "a standby is promoted instead, with the old primary $where the fork";
	my $old = NvwalTest->create("old_$where", conf => $SMALL{conf});
	my $new = $old->standby("new_$where");
	if ($where eq 'past')
	{
		$new->catch_up($old);
		$new->promote;
		$old->sql(
			"INSERT INTO t (note) VALUES ('diverged'); SELECT nvwal_drain()");
	}
	$old->commit_in_ring;
	$new->catch_up($old) if $where eq 'behind';
	$old->append_conf('postgresql.conf',
		"nvwal.discard_ring = '" . $old->crash_losing_ring . "'");
	$new->promote if $where eq 'behind';

	# Built with assertions, pg_rewind aborts on any target that is behind the fork.
	my ($status, $messages) = $old->rewind_from($new);
	like(
		$messages,
		qr/No WAL was written.*also if pg_rewind does nothing/s,
		'single-user mode writes no WAL');
	like(
		"$status|$messages",
		$where eq 'past'
		? qr/^0\|.*rewinding from/s
		: qr/^0\|.*no rewind required|target_wal_endrec == divergerec/s,
		'pg_rewind sees where the node is');
	$old->point_at($new);
	$old->start;
	$old->equals($new, 'it follows, with the same rows');
	$_->stop for $old, $new;
}

note 'a discard is no archive recovery';
my $lone = NvwalTest->create('lone', %SMALL,
	conf => SUMMARIZE() . "\nrecovery_end_command = 'touch ended'");
$lone->sql('SELECT nvwal_drain()');
$lone->commit_in_ring;
$lone->crash_losing_ring;
$lone->pg_nvwal('discard');
unlike(
	$lone->starts_with(
		qr/selected new timeline ID: 2/, 'it takes a timeline'),
	qr/waiting for WAL summarization/,
	'with no wait for the summarizer, which has yet to start');
ok(!-e $lone->data_dir . '/ended', 'and runs no recovery_end_command');
SKIP:
{
	skip 'PostgreSQL 15 has no WAL summarizer', 1 unless SUMMARIZE;
	$lone->sql('INSERT INTO t DEFAULT VALUES; CHECKPOINT');
	$lone->until_true(
		'EXISTS (SELECT FROM pg_available_wal_summaries() WHERE tli = 2)');
	my ($fork) =
	  slurp_file($lone->data_dir . '/pg_wal/00000002.history') =~ /\t(\S+)/;
	is( $lone->sql(
			'SELECT max(end_lsn) FROM pg_available_wal_summaries() WHERE tli = 1'
		),
		$fork,
		'the old timeline is summarized up to the fork');
}
$lone->stop;

note 'both take the same number';
my $old = NvwalTest->create('old', conf => $SMALL{conf});
my $new = $old->standby('new');
$old->commit_in_ring;
$new->catch_up($old);
$old->crash_losing_ring;
$new->promote;
$old->pg_nvwal('discard');
like(
	join('|', $old->single_user),
	qr/^0\|.*single-user mode ends here/s,
	'single-user mode only marks the cluster as stopped');
$old->start;
is(timeline_of($old), 2, 'which still takes its new timeline');
$old->stop;
like(
	join('|', $old->rewind_from($new)),
	qr/^0\|.*no rewind required/s,
	'pg_rewind cannot tell');
$old->point_at($new);
like(
	$old->start_until(
		qr/is not the timeline 2 of this server\n.*\n.*pg_basebackup/),
	qr/\A(?!.*started streaming)/s,
	'the server refuses to stream, and names the way out');
$old->stop;

done_testing();
