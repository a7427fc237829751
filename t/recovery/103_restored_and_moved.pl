# The rows of the start-up table that let a cluster start without its ring, or
# with another directory's.
use strict;
use warnings FATAL => 'all';

use File::Path qw(rmtree);
use File::Temp ();
use NvwalTest;
use PostgreSQL::Test::Utils;
use Test::More;

# The ring is on another filesystem.  t/backup/610_clones.pl has it beside the data.
my $node = NvwalTest->create(
	'main',
	ring_dir =>
	  File::Temp::tempdir('nvwal-XXXXXX', DIR => '/dev/shm', CLEANUP => 1),
	size => '1MB',
	init => [ extra => ['--wal-segsize=1'] ]);
my $data = $node->data_dir;
my $spare = PostgreSQL::Test::Utils::tempdir();

sub orphan_of { return shift =~ s/\.ring$/.orphan/r }

# Replace the contents of the data directory, which keeps its identity.
sub restore_in_place
{
	my ($source) = @_;
	rmtree($data, { keep_root => 1 });
	system_or_bail('cp', '-a', "$source/.", $data);
	return;
}

note 'a copy of a crashed cluster borrows the ring';
my ($note, $ring) = $node->crash_with_commits;
$node->backup_fs_cold('crashed');
my $copy = NvwalTest->new('copy');
$copy->init_from_backup($node, 'crashed');
my $intact = slurp_file($ring);
$copy->starts_with(
	qr/nvwal restored.*The file stays, because it belongs to data directory "\Q$data\E"/s,
	'the copy applies it');
is($copy->count_of($note), 10, 'the copy has the commits');
ok(slurp_file($ring) eq $intact, 'the ring is untouched');
$copy->stop;
$node->start;
is($node->count_of($note), 10, 'so has the owner');

note 'a moved cluster';
($note, $ring) = $node->crash_with_commits;
my $moved = NvwalTest->new('moved');
rename $data, $moved->data_dir or die "rename: $!";
$moved->append_conf('postgresql.conf', 'port = ' . $moved->port);
$moved->starts_with(
	qr/nvwal restored.*holds 1 ring file that no server is using/s,
	'it applies the ring, and warns of the file');
is($moved->count_of($note), 10, 'it has the commits');
$moved->stop;
rename $moved->data_dir, $data or die "rename: $!";
$node->append_conf('postgresql.conf', 'port = ' . $node->port);
$node->starts_with(qr/did not apply ring.*clean stop/s,
	'moved back, it does not apply the old ring again');
ok(unlink(orphan_of($ring)), 'which is now an orphan');

note 'a base backup restored over a crashed cluster, and then a crash';
$node->backup('base');
$node->sql("INSERT INTO t (note) VALUES ('later'); SELECT nvwal_drain()");
($note, $ring) = $node->crash_with_commits;
restore_in_place($node->backup_dir . '/base');
$node->starts_with(qr/WARNING:  nvwal did not apply ring.*backup_label/s,
	'the restore is recognised');
is($node->count_of($note), 0, 'the ring was not replayed');
ok(-e orphan_of($ring) && !-e $ring, 'it became an orphan');
($note) = $node->crash_with_commits;
$node->starts_with(qr/holds 1 ring file that no server is using/,
	'the orphan is pointed out');
is($node->count_of($note), 10, 'a crash after the restore loses nothing');
unlink orphan_of($ring);

note 'a cold backup restored over a crashed cluster';
$node->stop;
system_or_bail('cp', '-a', $data, "$spare/cold");
$node->start;
($note, $ring) = $node->crash_with_commits;
restore_in_place("$spare/cold");
$node->starts_with(qr/did not apply ring.*clean stop/s,
	'the restore is recognised');
ok($node->count_of($note) == 0 && unlink(orphan_of($ring)),
	'the ring became an orphan');

note 'a backup that copied the marker';
$node->backup('marked');
$node->sql("INSERT INTO t (note) VALUES ('later'); SELECT nvwal_drain()");
($note, $ring) = $node->crash_with_commits;
system_or_bail('cp', '-a', $node->marker,
	$node->backup_dir . '/marked/pg_replslot/');
restore_in_place($node->backup_dir . '/marked');
$node->starts_with(qr/did not apply ring.*backup_label/s,
	'the marker is dropped');
ok($node->count_of($note) == 0 && unlink(orphan_of($ring)),
	'the ring became an orphan');

note 'the same, with the marker of an earlier run';
$node->backup('older');
system_or_bail('cp', '-a', $node->marker,
	$node->backup_dir . '/older/pg_replslot/');
$node->restart;
($note, $ring) = $node->crash_with_commits;
restore_in_place($node->backup_dir . '/older');
$node->start;
ok( $node->count_of($note) == 0 && unlink(orphan_of($ring)),
	'the ring that the marker does not name became an orphan too');

note 'pg_resetwal';
($note, $ring) = $node->crash_with_commits;
command_ok([ 'pg_resetwal', '-f', $data ], 'pg_resetwal -f works');
$node->starts_with(qr/did not apply ring.*clean stop/s,
	'the marker is dropped');
ok(unlink(orphan_of($ring)), 'the ring became an orphan');
$node->expect_ring;

note 'an empty ring that lost its marker';
$node->sql('SELECT nvwal_drain()');
$ring = $node->status('ring_file');
$node->crash;
$node->lose_marker;
unlike(
	($node->try_start)[1],
	qr/no server is using|FATAL/,
	'the start has nothing to say');
is_deeply(
	[ map { $node->ring_dir . "/$_" } $node->ring_files ],
	[ $node->status('ring_file') ],
	'the leftover is removed');
$node->stop;

done_testing();
