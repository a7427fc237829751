# Standbys that do not start with a stream, or do not start with any WAL.
# Needs the hook, for a standby's ring.
use strict;
use warnings FATAL => 'all';

use NvwalTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = NvwalTest->create(
	'primary',
	init => [ has_archiving => 1 ],
	conf => 'wal_keep_size = 64MB');
$primary->backup('no_wal', backup_options => ['--wal-method=none']);

sub restore
{
	my ($name, @init) = @_;
	my $standby = NvwalTest->new($name);
	$standby->init_from_backup($primary, 'no_wal', @init);
	$standby->configure(ring_dir => $primary->ring_dir);
	return $standby;
}

sub archive
{
	my $segment = $primary->sql('SELECT pg_walfile_name(pg_switch_wal())');
	$primary->until_true(
		"last_archived_wal >= '$segment' FROM pg_stat_archiver");
	return;
}

# Crash the standby, and start it with no stream to get the commits from.
sub survives
{
	my ($standby, $name) = @_;
	$standby->pause_drain;
	my $note = $primary->commit_in_ring;
	$standby->catch_up($primary);
	$standby->crash_losing_undrained;
	ok(!$standby->pg_wal_has($note), "$name: only the ring has the commits");
	$standby->append_conf('postgresql.conf', "primary_conninfo = ''");
	$standby->start;
	$standby->until_true(
		'pg_last_wal_replay_lsn() >= recovered_to_lsn FROM nvwal_status');
	is($standby->count_of($note), 10, "$name: they survive a crash");
	$primary->resume_drain;
	return;
}

# Streaming then begins before core has read pg_replslot, where a marker would
# stop it, and while backup_label would make the next start ignore the ring.
note 'a base backup that has to stream its own checkpoint';
my $streamer = restore('streamer', has_streaming => 1);
like(
	join(' ', $streamer->try_start),
	qr/^1 .*started streaming WAL.*redo starts/s,
	'the standby streams before it replays');
$streamer->expect_standby_ring($primary);
survives($streamer, 'without WAL');
$streamer->stop;

note 'restore_command alone';
my $note = $primary->commit_in_ring;
archive();
my $restorer = restore('restorer', has_restoring => 1);
$restorer->append_conf('postgresql.conf', 'archive_mode = off');
$restorer->start;
$restorer->catch_up($primary);
is($restorer->count_of($note), 10, 'the commits come through the archive');
is( $restorer->status('active, inactive_reason, undrained_bytes'),
	'f|in recovery, and no WAL is being streamed|0',
	'the ring is not used');
ok(!-e $restorer->marker, 'and there is no marker');

note 'from the archive to a stream, and back';
$primary->resume_drain;
$restorer->enable_streaming($primary);
$restorer->reload;
$restorer->expect_standby_ring($primary);
survives($restorer, 'after the archive');
$note = $primary->commit_in_ring;
archive();
$restorer->catch_up($primary);
is($restorer->count_of($note), 10, 'the archive continues the stream');

# The checkpoint that follows a promotion would drain the ring.
$restorer->promote;
$restorer->sql('CHECKPOINT');
$restorer->expect_ring;
($note) = $restorer->crash_with_commits;
$restorer->start;
is($restorer->count_of($note), 10, 'once promoted, it commits to its ring');

done_testing();
