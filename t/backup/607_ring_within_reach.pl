# A copy of pg_wal knows that a ring continues it.  Restores, offline backups,
# snapshots and pg_rewind use a ring that is within reach, and say so if it is not.
use strict;
use warnings FATAL => 'all';

use File::Path qw(remove_tree);
use File::Temp ();
use NvwalTest  qw(needs_hook patch_file);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = NvwalTest->create(
	'main',
	size => '1MB',
	init => [ has_archiving => 1, extra => ['--wal-segsize=1'] ]);
my $data = $node->data_dir;
my $count = 0;

sub copy_of
{
	my ($directory, %options) = @_;
	my $copy = NvwalTest->new('copy' . ++$count);
	system_or_bail('cp', '-a', $directory, $copy->data_dir);
	unlink $copy->data_dir . '/postmaster.pid';
	$copy->configure(
		size => '1MB',
		ring_dir => $options{ring_dir} // $node->ring_dir,
		conf => 'port = '
		  . $copy->port
		  . "\narchive_mode = off\n"
		  . ($options{conf} // ''));
	return $copy;
}

# As in PostgreSQL's manual: the backup, the archive, and the segments that it lacks.
sub restore
{
	my (%options) = @_;
	my $copy = copy_of($node->backup_dir . '/base', %options);
	remove_tree($copy->data_dir . '/pg_wal', { keep_root => 1 });
	system_or_bail(
		'cp',
		glob("$data/pg_wal/" . ($options{files} // '0*')),
		$copy->data_dir . '/pg_wal') if $options{files} // 1;
	$copy->enable_restoring($node, 0);
	return $copy;
}

sub rows_after_restore
{
	my ($copy, $note) = @_;
	$copy->start;
	$copy->until_true('NOT pg_is_in_recovery()');
	my $rows = $copy->count_of('archived') . ' ' . $copy->count_of($note);
	$copy->stop;
	return $rows;
}

note 'a restore to the end of the WAL';
$node->backup('base');
my $archived = $node->sql(
	"INSERT INTO t (note) VALUES ('archived'); SELECT pg_create_restore_point('early') \\gset\nSELECT pg_walfile_name(pg_switch_wal())"
);
$node->until_true("last_archived_wal >= '$archived' FROM pg_stat_archiver");
$node->sql("INSERT INTO t (note) VALUES ('drained'); SELECT nvwal_drain()");
my ($note, $ring, $nonce) = $node->crash_with_commits;
my $intact = slurp_file($ring);
is(rows_after_restore(restore(), $note), '1 10', "it has the ring's commits");
is( rows_after_restore(
		restore(
			conf =>
			  "recovery_target_name = early\nrecovery_target_action = promote"
		),
		$note),
	'1 0',
	'one with a target has not');
chmod 0, $ring;
restore()->refuses(qr/\Q$ring\E" may continue this restore/,
	'a ring that it cannot read');
chmod oct 600, $ring;

note "the same, while the ring's directory is out of reach";
{
	my $mount = PostgreSQL::Test::Utils::tempdir();
	my $directory = "$mount/disk/rings";
	my $out_of_reach =
	  qr/\Q$directory\E" may hold the last commits of this restore/;
	my %on_disk = (ring_dir => $directory, conf => 'nvwal.medium = block');
	my $late = restore(%on_disk);
	$late->refuses(
		qr/$out_of_reach.*Mount its device.*create the directory.*recovery target/s,
		'a missing directory');
	like(
		join('|', $late->pg_nvwal($_)),
		qr/^[13]\|.*may hold the last commits/s,
		"pg_nvwal $_ agrees") for qw(status drain);

	my $targeted = restore(%on_disk);
	$targeted->append_conf('postgresql.conf',
		"recovery_target_name = early\nrecovery_target_action = promote");
	is(($targeted->pg_nvwal('status'))[0],
		0, 'with a target, the tool has no objection');
	is(rows_after_restore($targeted, $note), '1 0', 'nor has the server');

	mkdir $_ or die "mkdir: $!" for "$mount/disk", $directory;
	is(rows_after_restore(restore(%on_disk), $note),
		'1 0', 'on a new host, an empty directory is enough');

	system_or_bail('cp', $ring, $directory);
	chmod 0, $directory;
	my ($started, $log) = $late->try_start;
	chmod oct 700, $directory;
	like(
		"$started $log",
		qr/^0 .*$out_of_reach.*Permission denied/s,
		'a directory that cannot be listed is refused');
	is(rows_after_restore($late, $note),
		'1 10', 'once it is there, the restore has every commit');

	my $memory =
	  File::Temp::tempdir('nvwal-XXXXXX', DIR => '/dev/shm', CLEANUP => 1);
	symlink "$mount/absent", "$memory/link" or die "symlink: $!";
	restore(ring_dir => "$memory/link", conf => 'nvwal.medium = volatile')
	  ->refuses(qr/may hold the last commits/, 'a link to an absent device');
	is( rows_after_restore(
			restore(
				ring_dir => "$memory/new",
				conf => 'nvwal.medium = volatile'),
			$note),
		'1 0',
		'a directory that the start creates is no obstacle');
}

my $far = PostgreSQL::Test::Utils::tempdir();
my $copy = restore(ring_dir => $far);
is(($copy->pg_nvwal('drain', '--ring', $ring))[0],
	0, 'the tool takes a ring from elsewhere');
is(rows_after_restore($copy, $note), '1 10', 'with its commits');
like(
	join('|', restore(files => '')->pg_nvwal('drain', '--ring', $ring)),
	qr/^1\|.*cannot apply ring file/s,
	'and fails if there is a gap before it');
is(rows_after_restore(restore(ring_dir => $far, files => '[0N]*'), $note),
	'1 10', 'a whole copy of pg_wal says where the ring is');
ok(slurp_file($ring) eq $intact, "another directory's ring is only read");

note 'a restore in place, at the second attempt';
{
	my $other = NvwalTest->create('other', init => [ has_archiving => 1 ]);
	my $kept = PostgreSQL::Test::Utils::tempdir();
	$other->backup('base');
	$other->sql(
		"INSERT INTO t (note) VALUES ('drained'); SELECT nvwal_drain()");
	my ($its_note) = $other->crash_with_commits;
	system_or_bail('cp', glob($other->data_dir . '/pg_wal/0*'), $kept);
	for my $segments ([], [ glob "$kept/*" ])
	{
		remove_tree($other->data_dir, { keep_root => 1 });
		system_or_bail('cp', '-a', $other->backup_dir . '/base/.',
			$other->data_dir);
		system_or_bail('cp', $_, $other->data_dir . '/pg_wal') for @$segments;
		$other->append_conf('postgresql.conf', "archive_mode = off");
		$other->enable_restoring($other, 0) if @$segments;
		$other->start;
		$other->until_true('NOT pg_is_in_recovery()');
		is( $other->count_of($its_note),
			@$segments ? 10 : 0,
			@$segments
			? 'the ring that the first set aside is applied'
			: 'the first lacks recovery.signal, and the WAL before the ring');
		$other->stop;
	}
}

note "a restore from a standby's cold backup";
{
	my $source = NvwalTest->create('source', init => [ has_archiving => 1 ]);
	my $cold = $source->standby('cold');
	$cold->stop;
	my $segment = $source->sql(
		"INSERT INTO t (note) VALUES ('archived'); SELECT pg_switch_wal() \\gset\nINSERT INTO t DEFAULT VALUES; SELECT pg_walfile_name(pg_switch_wal())"
	);
	$source->until_true(
		"last_archived_wal >= '$segment' FROM pg_stat_archiver");
	$source->sql('CHECKPOINT');
	my ($its_note) = $source->crash_with_commits;
	system_or_bail(
		'cp',
		grep({ m{/([0N][^/]*)$} && $1 gt $segment }
			glob $source->data_dir . '/pg_wal/*'),
		$cold->data_dir . '/pg_wal');
	unlink $cold->data_dir . '/standby.signal';
	$cold->append_conf('postgresql.conf', 'archive_mode = off');
	$cold->enable_restoring($source, 0);
	is(rows_after_restore($cold, $its_note),
		'1 10', "it has the ring's commits");
}

note 'an offline backup, which leaves pg_replslot out';
$copy = copy_of($data, ring_dir => $far);
remove_tree($copy->data_dir . '/pg_replslot', { keep_root => 1 });
rename $ring, "$ring.away" or die "rename: $!";
$copy->refuses(qr/ring file "\Q$ring\E" is missing/, 'away from its ring');
is(($copy->pg_nvwal('status'))[0], 3, 'the tool does not call it clean');
SKIP:
{
	needs_hook('a discard or a repair that takes more than one step');
	for my $giving_up (sub { shift->pg_nvwal('discard') },
		sub { shift->single_user })
	{
		my $lost = copy_of($data, ring_dir => $far);
		$giving_up->($lost);
		remove_tree($lost->data_dir . '/pg_replslot', { keep_root => 1 });
		$lost->refuses(qr/is missing/,
			'one from before a discard or a repair is complete');
	}
}
rename "$ring.away", $ring or die "rename: $!";
$copy->start;
is($copy->count_of($note), 10, 'beside it, it has every commit');
$copy->stop;

$copy = copy_of($data, conf => "shared_preload_libraries = ''");
remove_tree($copy->data_dir . '/pg_replslot', { keep_root => 1 });
$copy->start;
$copy->sql("INSERT INTO t (note) VALUES ('other')");
$copy->crash;
$copy->append_conf('postgresql.conf', 'shared_preload_libraries = nvwal');
$copy->starts_with(
	qr/did not apply ring $nonce.*without nvwal has written/s,
	'after a server without nvwal, the tie is stale');
is($copy->count_of('other'), 1, "and that server's commits stay");
$copy->stop;

note 'a flat ring whose end is lowered';
patch_file($ring, 4224, substr $intact, 4096, 8);
$node->start;
is($node->count_of($note),
	10, 'it is read for as long as its records are valid');

note 'a snapshot beside its running source';
$note = $node->commit_in_ring;
my $rings = PostgreSQL::Test::Utils::tempdir();
system_or_bail('cp', $node->status('ring_file'), $rings);
my ($with_ring, $without, $as_standby) = (
	copy_of($data, ring_dir => $rings),
	copy_of($data, ring_dir => $far, conf => 'nvwal.on_lost_ring = discard'),
	copy_of($data, ring_dir => $far));
$with_ring->start;
is($with_ring->count_of($note), 10, 'it uses its own copy of the ring');
$with_ring->stop;
$without->starts_with(qr/discarded ring/,
	'without one, on_lost_ring lets it start');
$without->stop;
SKIP:
{
	needs_hook('a repair');
	$as_standby->point_at($node);
	$as_standby->start;
	$as_standby->equals($node,
		"as its source's standby, it is repaired and serves reads");

	note 'pg_rewind on a primary that has lost its ring';
	$node->sql('CHECKPOINT');
	$as_standby->catch_up($node);
	$as_standby->promote;
	$node->sql(
		"INSERT INTO t (note) VALUES ('past the fork'); SELECT nvwal_drain()"
	);
	$node->commit_in_ring;
	$node->crash_losing_ring;
	my ($status, $messages) = $node->rewind_from($as_standby);
	is($status, 0, 'it works with no start in between') or diag $messages;
	$node->point_at($as_standby);
	$node->start;
	$node->equals($as_standby, 'and the node rejoins');

	note
	  'pg_rewind on a promoted node that has lost its ring before its first checkpoint';
	my $heir = $as_standby->standby('heir');
	$as_standby->stop;
	$heir->stop;
	$heir->point_at($node);
	$heir->start;
	kill 'STOP', $node->pid_of('checkpointer');
	$node->promote;
	$node->sql("INSERT INTO t (note) VALUES ('before the fork')");
	$heir->catch_up($node);
	$heir->promote;
	$node->sql(
		"INSERT INTO t (note) VALUES ('past the fork'); SELECT nvwal_drain()"
	);
	$node->crash_losing_ring;
	$node->point_at($heir);
	like(
		$node->start_until_stopped,
		qr/goes past the fork/,
		'its repair stops it');
	($status, $messages) = $node->rewind_from($heir);
	is($status, 0, 'pg_rewind finds the fork') or diag $messages;
	$node->point_at($heir);
	$node->start;
	$node->equals($heir, 'and the node rejoins');
	$_->stop for $node, $heir;
}

done_testing();
