# A clone of a volume that holds both the data directory and the ring removes its copy of the
# ring, but only once that is of no more use.
#
# A snapshot keeps the data directory's inode.  So here its contents are put back into that very
# directory, and the volume is renamed to stand for another mount point.
use strict;
use warnings FATAL => 'all';

use File::Path qw(remove_tree);
use File::Temp ();
use NvwalTest  qw(eventually);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = NvwalTest->create(
	'main',
	size => '1MB',
	init => [ has_archiving => 1, extra => ['--wal-segsize=1'] ]);
my $snapshot = PostgreSQL::Test::Utils::tempdir();
my ($home, $rings) = ($node->data_dir, $node->ring_dir);

my $backup = $node->background_psql('postgres');
$backup->query_safe("SELECT pg_backup_start('snapshot', true)");
$node->sql("INSERT INTO t (note) VALUES ('drained'); SELECT nvwal_drain()");
my $note = $node->commit_in_ring;
my ($ring, $nonce) = split /\|/, $node->status('ring_file, nonce');
system_or_bail('cp', '-a', $home, "$snapshot/data");
system_or_bail('cp', $ring, $snapshot);
unlink "$snapshot/data/postmaster.pid";
$node->resume_drain;
my $label =
  $backup->query_safe('SELECT labelfile FROM pg_backup_stop(false)') . "\n";
$backup->quit;
my $last_segment = $node->sql(
	"INSERT INTO t (note) VALUES ('later'); SELECT pg_walfile_name(pg_switch_wal())"
);
$node->until_true(
	"last_archived_wal >= '$last_segment' FROM pg_stat_archiver");
$node->stop;

my ($count, $current) = (0, $home);

sub copies { return scalar(() = glob "$rings/*-$nonce.*") }

# A snapshot also keeps the identity of the marker, which a file's name records.
sub keep_marker_original
{
	my ($marker) = @_;
	my ($identity) = run_command([ qw(stat -c %i-%.9W), "$marker/binding" ]);
	my ($origin) = glob "$marker/origin-*";
	rename $origin, "$marker/origin-" . ($identity =~ s/\.//r =~ s/-0+$/-0/r)
	  or die "rename: $!";
	return;
}

# In a snapshot, the marker was created after its ring.
sub create_anew
{
	my ($path) = @_;
	system_or_bail('cp', $path, "$path.new");
	rename "$path.new", $path or die "rename: $!";
	return;
}

# Put the snapshot back, as a crashed primary or with a label and this signal file.
sub clone
{
	my ($place, $signal, $conf) = @_;
	my $clone =
	  $place eq 'same path' ? $node : NvwalTest->new('clone' . ++$count);
	my $data = $clone->data_dir;
	rename $current, $data or die "rename: $!";
	$current = $data;
	remove_tree($data, $rings, { keep_root => 1 });
	system_or_bail('cp', '-a', "$snapshot/data/.", $data);
	keep_marker_original($clone->marker);
	system_or_bail('cp', glob("$snapshot/*.ring"), $rings);
	create_anew($clone->marker_copy);
	$clone->configure(
		size => '1MB',
		ring_dir => $rings,
		conf => 'port = '
		  . $clone->port
		  . "\narchive_mode = off\n"
		  . ($conf // ''));
	return $clone if !$signal;

	# As a Kubernetes operator does.  Only the marker's copy in pg_wal is then left.
	remove_tree("$data/pg_replslot", { keep_root => 1 }) if $clone == $node;
	append_to_file("$data/backup_label", $label);
	$clone->enable_restoring($node, $signal eq 'standby');
	return $clone;
}

sub rows
{
	my ($clone) = @_;
	return $clone->count_of($note) . ' ' . $clone->count_of('later');
}

for my $place ('same path', 'elsewhere')
{
	my $clone = clone($place);
	$clone->start;
	is(rows($clone), '10 0',
		"$place: a crashed primary has the ring's commits");
	is(copies(), 0, "$place: and no copy of the ring");
	$clone->stop;

	for my $case (
		[ 'a standby', 'standby' ],
		[ 'a restore to the end', 'recovery' ],
		[
			'a restore to a target',
			'recovery',
			"recovery_target = immediate\nrecovery_target_action = promote"
		])
	{
		my ($name, $signal, $conf) = @$case;
		$clone = clone($place, $signal, $conf);
		$clone->start;
		$clone->until_true(
			$signal eq 'standby'
			? "count(*) = 1 FROM t WHERE note = 'later'"
			: 'NOT pg_is_in_recovery()');
		eventually('the copy to go', sub { copies() == 0 });
		is( rows($clone),
			$conf ? '10 0' : '10 1',
			"$place: $name removes the copy, and has its commits");
		$clone->stop;
	}
}

note 'a ring that may still be needed stays';
my $clone = clone('elsewhere', 'recovery',
	"recovery_target = immediate\nrecovery_target_action = pause");
$clone->start;
$clone->until_true("pg_get_wal_replay_pause_state() = 'paused'");
$clone->stop;
is(copies(), 1, 'while a restore has not ended');

$clone = clone('same path', 'recovery');
eventually(
	'the ring to be newer than the marker',
	sub {
		create_anew($ring);
		my ($times) =
		  run_command([ qw(stat -c %.9W), $ring, $clone->marker_copy ]);
		my ($of_ring, $of_marker) = split ' ', $times;
		return $of_ring gt $of_marker;
	});
$clone->start;
$clone->until_true('NOT pg_is_in_recovery()');
$clone->stop;
is(copies(), 1, 'if it was put beside the restore afterwards');

my $device =
  File::Temp::tempdir('nvwal-XXXXXX', DIR => '/dev/shm', CLEANUP => 1);
$clone = clone('same path', 'recovery', "nvwal.directory = '$device'");
system_or_bail('mv', $ring, $device);
$clone->starts_with(qr/nvwal restored/,
	'a restore applies a ring on another filesystem');
$clone->until_true('NOT pg_is_in_recovery()');
$clone->stop;
is(scalar(() = glob "$device/*-$nonce.*"),
	1, "and leaves it, as it may be the source's");

# A restore in place, to a point before the commits that only the ring has.
$node = NvwalTest->create('early', init => [ has_archiving => 1 ]);
$node->backup('base');
($note, $ring) = $node->crash_with_commits;
remove_tree($node->data_dir, { keep_root => 1 });
system_or_bail('cp', '-a', $node->backup_dir . '/base/.', $node->data_dir);
$node->append_conf('postgresql.conf',
	"archive_mode = off\nrecovery_target = immediate\nrecovery_target_action = promote"
);
$node->enable_restoring($node, 0);
$node->start;
$node->until_true('NOT pg_is_in_recovery()');
is($node->count_of($note), 0, "a restore ends before the ring's commits");
$node->sql(
	'INSERT INTO t DEFAULT VALUES; SELECT pg_switch_wal(); CHECKPOINT');
$node->restart;
$node->stop;
ok(-e ($ring =~ s/\.ring$/.orphan/r),
	'so the ring stays, even once new WAL has passed its end');

note 'a clone beside its crashed source, whose ring has gone further';
$node = NvwalTest->create('source', ring_dir => $device);
$rings = PostgreSQL::Test::Utils::tempdir();
$node->commit_in_ring;
system_or_bail('cp', $node->status('ring_file'), $rings);
($note, $ring, $nonce) = $node->crash_with_commits;
my $intact = slurp_file($ring);
$clone = NvwalTest->new('beside');
rename $node->data_dir, $clone->data_dir or die "rename: $!";
create_anew($clone->marker_copy);
$clone->configure(ring_dir => $rings, conf => 'port = ' . $clone->port);
$clone->starts_with(qr/The file stays/, "it applies the source's ring");
eventually('the copy to go', sub { copies() == 0 });
is($clone->count_of($note), 10, 'and removes its own shorter copy');
$clone->stop;
ok(slurp_file($ring) eq $intact, "the source's ring is untouched");

done_testing();
