# Real snapshots of a volume that holds both the data directory and the ring.  A clone has the
# inode and time of birth of its source's data directory, and neither may take the other's ring.
use strict;
use warnings FATAL => 'all';

use Rig::Disk;

use File::Path qw(remove_tree);
use NvwalTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $volume = Rig::Disk->new(megabytes => 96);
my $home = $volume->path;
my $rings = "$home/rings";
mkdir $rings or die "mkdir: $!";

my $source = NvwalTest->create(
	'source',
	medium => 'block',
	size => '1MB',
	ring_dir => $rings,
	init => [ extra => ['--wal-segsize=1'] ]);
$source->stop;
system_or_bail('cp', '-a', $source->data_dir, "$home/data");
remove_tree($source->data_dir);
symlink "$home/data", $source->data_dir or die "symlink: $!";
$source->start;

$source->commit_in_ring;
my ($ring, $nonce) = split /\|/, $source->status('ring_file, nonce');
my $rows = $source->rows_digest;
my ($beside, $in_place) = ($volume->snapshot, $volume->snapshot);

sub clone_on
{
	my ($name, $disk) = @_;
	my $clone = NvwalTest->new($name);
	symlink $disk->path . '/data', $clone->data_dir or die "symlink: $!";
	unlink $clone->data_dir . '/postmaster.pid';
	$clone->configure(
		medium => 'block',
		size => '1MB',
		ring_dir => $disk->path . '/rings',
		conf => 'port = ' . $clone->port);
	return $clone;
}

sub copies_on { return scalar(() = glob shift->path . "/rings/*-$nonce.*") }

note 'a clone beside its running source';
my $clone = clone_on('beside', $beside);
$clone->start;
is($clone->rows_digest, $rows, "it has the source's rows");
is(copies_on($beside), 0, 'and no copy of the ring');
ok(-e $ring, 'the source keeps its ring');
$clone->stop;

note "the clone makes its rings on its source's volume";
$clone->configure(ring_dir => $rings, medium => 'emulated');
$clone->start;
$clone->sql('CHECKPOINT; SELECT nvwal_drain()');
my $its_ring = $clone->status('ring_file');
$clone->crash;
$source->restart;
ok(-e $its_ring, "the source leaves the crashed clone's empty ring");
my ($started) = $clone->try_start;
ok($started, 'so the clone starts');

(my $its_note, $its_ring) = $clone->crash_with_commits;
my $intact = slurp_file($its_ring);
$beside->unplug;
$source->restart;
ok(-e $its_ring && slurp_file($its_ring) eq $intact,
	"and one with commits, even while the clone's volume is away");
is($source->rows_digest, $rows, "the source has none of the clone's rows");
$beside->plug;
$clone->start;
is($clone->count_of($its_note), 10, 'the clone has them all');
$clone->stop;
$source->stop;

note "a clone at its source's path";
$volume->unplug;
$in_place->unplug($home);
$in_place->plug;
$clone = clone_on('in_place', $in_place);
$clone->start;
is($clone->rows_digest, $rows, "it has the source's rows");
is(copies_on($in_place), 0, 'and no copy of the ring');
$clone->stop;

done_testing();
