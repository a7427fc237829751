# After a restore has applied a ring, every segment reaches the archive.  A restore that ends
# in the wrong place says so.
use strict;
use warnings FATAL => 'all';

use File::Path qw(remove_tree);
use NvwalTest  qw(eventually);
use PostgreSQL::Test::Utils;
use Test::More;

my $count = 0;

sub new_primary
{
	my $node = NvwalTest->create(
		'main' . ++$count,
		conf => 'wal_keep_size = 64MB',
		init => [ has_archiving => 1, extra => ['--wal-segsize=1'] ]);
	$node->backup('base');
	archive_all($node);
	return $node;
}

sub archive_all
{
	my ($node) = @_;
	my $last = $node->sql(
		'INSERT INTO t DEFAULT VALUES; SELECT pg_walfile_name(pg_switch_wal())'
	);
	return $node->until_true(
		"last_archived_wal >= '$last' FROM pg_stat_archiver");
}

# 1,500 rows, which take more than a segment.
sub commit_rows
{
	my ($node, $note) = @_;
	return $node->sql(
		"INSERT INTO t (note) SELECT rpad('$note', 800, '.') FROM generate_series(1, 100);\n"
		  x 15);
}

sub rows_of
{
	my ($node) = @_;
	return $node->sql('SELECT count(note) FROM t');
}

# It archives to the same place as its source.
sub restore
{
	my ($source, @segments) = @_;
	my $copy = NvwalTest->new('restored' . ++$count);
	$copy->init_from_backup(
		$source, 'base',
		has_restoring => 1,
		standby => 0);
	$copy->configure(
		ring_dir => $source->ring_dir,
		conf => 'wal_keep_size = 0');
	remove_tree($copy->data_dir . '/pg_wal', { keep_root => 1 });
	system_or_bail('cp', $_, $copy->data_dir . '/pg_wal') for @segments;
	return $copy;
}

sub finish
{
	my ($copy) = @_;
	$copy->start;
	$copy->until_true('NOT pg_is_in_recovery()');
	return rows_of($copy);
}

# Core runs this command once the restore cannot be repeated, and before it takes connections.
sub crash_as_restore_ends
{
	my ($copy) = @_;
	my $ended = $copy->basedir . '/ended';
	$copy->append_conf('postgresql.conf',
		"recovery_end_command = 'touch $ended; kill -STOP \$PPID'");
	$copy->start_until(qr/selected new timeline/);
	eventually('the end of the restore', sub { -e $ended });
	$copy->crash;
	$copy->append_conf('postgresql.conf', "recovery_end_command = ''");
	return;
}

for my $case (
	[ 'the archiver is caught up', 1500 ],
	[ 'pg_nvwal applies the ring', 1500, 'tool' ],
	[ 'that, and a recovery target', 1500, 'tool target' ],
	[ 'a server without nvwal follows', 1500, 'tool stock' ],
	[ 'the archiver is behind', 3000, 'behind' ],
	[ 'a crash as the restore ends', 3000, 'behind crash' ],
	[ 'pg_nvwal, and an archiver that is behind', 3000, 'tool behind' ])
{
	my ($name, $rows, $how) = (@$case, '');
	my $node = new_primary();
	if ($how =~ /behind/)
	{
		kill 'STOP', $node->children(qr/archiver/);
		commit_rows($node, 'drained');
		$node->sql('SELECT nvwal_drain()');
	}

	# A commit that has to make room in the WAL buffers would drain.
	$node->pause_drain;
	commit_rows($node, 'only-in-ring');
	ok( !$node->pg_wal_has('only-in-ring'),
		"$name: the rows are not in pg_wal");
	my $last_xid = $node->sql('SELECT xmin FROM t ORDER BY id DESC LIMIT 1');
	$node->crash;

	my $first = restore($node, glob $node->data_dir . '/pg_wal/0*');
	$first->pg_nvwal('drain') if $how =~ /tool/;
	$first->append_conf('postgresql.conf',
		"recovery_target_xid = $last_xid\nrecovery_target_action = promote")
	  if $how =~ /target/;

	# As docs/runbook.md says for a server without nvwal.
	$first->append_conf('postgresql.conf',
		"shared_preload_libraries = ''\nwal_keep_size = 64MB")
	  if $how =~ /stock/;
	crash_as_restore_ends($first) if $how =~ /crash/;
	is(finish($first), $rows, "$name: the restore has every row");
	archive_all($first);
	$first->until_true(
		"NOT EXISTS (SELECT FROM pg_ls_archive_statusdir() WHERE name ~ 'ready')"
	);
	$first->sql('CHECKPOINT');
	is( $first->sql(
			"SELECT count(*) FROM pg_ls_waldir() WHERE name ~ '^00000001.{16}\$' AND right(name, 16) < right(pg_walfile_name(pg_current_wal_lsn()), 16)"
		),
		0,
		"$name: its WAL is kept only until it is archived"
	) unless $how =~ /stock|crash/;
	$first->stop;

	my $second = restore($node);
	$second->configure(
		ring_dir => PostgreSQL::Test::Utils::tempdir(),
		conf => 'archive_mode = off');
	is(finish($second), $rows,
		"$name: so has the next, from the archive alone");
	$second->stop;
}

{
	my $node = new_primary();
	$node->pause_drain;
	commit_rows($node, 'only-in-ring');
	$node->crash;
	my $copy = restore($node, glob $node->data_dir . '/pg_wal/0*');
	$copy->append_conf('postgresql.conf', 'max_slot_wal_keep_size = 0');
	finish($copy);
	like(
		slurp_file($copy->logfile),
		qr/WARNING:  some WAL of this restore may never be archived/,
		'a restore says so if a setting does not let it keep that WAL');
	$copy->stop;
}

{
	note 'two rings, and a gap before the second';
	my $node = new_primary();
	my $kept = PostgreSQL::Test::Utils::tempdir();
	$node->sql(
		"INSERT INTO t (note) VALUES ('drained'); SELECT nvwal_drain()");
	my (undef, $early) = $node->crash_with_commits;
	system_or_bail('cp', $early, $kept);
	$node->append_conf('postgresql.conf', 'archive_mode = off');
	$node->start;
	my $missing =
	  $node->sql(
		"SELECT pg_switch_wal() \\gset\nINSERT INTO t DEFAULT VALUES; SELECT pg_walfile_name(pg_switch_wal())"
	  );
	$node->sql(
		"INSERT INTO t (note) VALUES ('drained'); SELECT nvwal_drain()");
	my (undef, $late) = $node->crash_with_commits;

	# Rings are found in the order of their names.
	for my $nonce ('0' x 16, 'f' x 16)
	{
		my $other = $late =~ s/\w{16}\.ring$/$nonce.ring/r;
		system_or_bail('cp', glob("$kept/*"), $other);
		my $copy =
		  restore($node,
			grep { !/$missing/ } glob $node->data_dir . '/pg_wal/0*');
		$copy->append_conf('postgresql.conf', 'archive_mode = off');
		finish($copy);
		$copy->wait_for_log(qr/recovery ends at/);
		like(
			slurp_file($copy->logfile),
			qr/(nvwal restored.*){2}WARNING:  recovery ends at/s,
			'the restore warns, whichever ring it finds first');
		$copy->stop;
		unlink $other;
	}
}

{
	note
	  'an archive that has WAL past the fork of a discard, and none of the new timeline';
	my $node = new_primary();
	my $fork =
	  $node->sql('INSERT INTO t DEFAULT VALUES; SELECT nvwal_drain()');
	commit_rows($node, 'discarded');
	archive_all($node);
	$node->stop;
	append_to_file($node->archive_dir . '/00000002.history',
		"1\t$fork\tnvwal discarded ring a000000000000001\n");
	like(
		restore($node)->start_until_stopped,
		qr/FATAL:  recovery has replayed WAL that is not in the history of timeline 2/,
		'the restore is refused');
}

done_testing();
