# A ring counts as damaged once its persistent memory has had an unsafe shutdown.
#
# QEMU's NVDIMM has no such count, so this test has a stand-in: files laid out as in sysfs, over
# the entry of a loop device.  The ring is on emulated persistent memory.
use strict;
use warnings FATAL => 'all';

use Rig::Disk;

use File::Path qw(make_path);
use NvwalTest  qw(needs_hook);
use PostgreSQL::Test::Utils;
use Rig::Root qw(root_run);
use Test::More;

my $disk = Rig::Disk->new(megabytes => 16);
mkdir $disk->path . '/rings' or die "mkdir: $!";
my $number = root_run(qw(stat --format %Hr:%Lr), $disk->device);
my $bus = Rig::Disk::directory();
my $devices = Rig::Disk::directory();

# The region is interleaved over two modules.  A third is in another region.
my $pmem = "$bus/region0/namespace0.0/block/pmem0";
make_path($pmem, map { "$bus/nmem$_/nfit" } 0 .. 2);
symlink '../../../namespace0.0', "$pmem/device" or die "symlink: $!";
append_to_file("$bus/region0/mapping$_", "nmem$_,0,1073741824,$_\n") for 0, 1;
symlink $pmem, "$devices/$number" or die "symlink: $!";
root_run(qw(mount --bind), $devices, '/sys/dev/block');

sub set_count
{
	my ($module, $count) = @_;
	my $path = "$bus/nmem$module/nfit/dirty_shutdown";
	unlink $path;
	append_to_file($path, "$count\n") if defined $count;
	return;
}
set_count($_, 0) for 0 .. 2;

my $node = NvwalTest->create(
	'main',
	size => '1MB',
	ring_dir => $disk->path . '/rings',
	conf => 'nvwal.on_lost_ring = discard');
my $standby = $node->standby('standby');

note 'a shutdown that was safe for this region';
my ($note) = $node->crash_with_commits;
set_count(2, 1);
$node->start;
is($node->count_of($note), 10, 'the ring is applied');

note 'one that was not';
$standby->expect_standby_ring($node);
$node->sql('SELECT nvwal_drain()');
$standby->crash;
($note, my $ring) = $node->crash_with_commits;
set_count(1, 1);
my $unsafe = qr/is damaged.*unsafe shutdown: the count went from 0 to 1/s;
$node->refuses($unsafe, 'the count has changed');
like(join('|', $node->pg_nvwal('drain', @$_)),
	qr/^1\|.*$unsafe/s, "drain @$_ refuses too")
  for [], [ '--ring', $ring ];
set_count($_, undef) for 0, 1;
$node->refuses(qr/can no longer be read/, 'the count is out of sight');
set_count($_, $_) for 0, 1;
is(($node->pg_nvwal('discard'))[0], 0, 'a discard is the way on');
$node->start;
is($node->count_of($note), 0, 'without the commits of that ring');
SKIP:
{
	needs_hook("a standby's ring");
	$standby->starts_with(qr/repair of ring \w+ is complete/,
		'a standby is repaired');
	$standby->equals($node, 'to the same rows');
	$standby->stop;
}

note
  'the next ring goes by the new count, also on a volume made of that device';
$node->stop;
unlink "$devices/$number";
make_path("$devices/$number/slaves");
symlink $pmem, "$devices/$number/slaves/pmem0" or die "symlink: $!";
$node->start;
($note) = $node->crash_with_commits;
set_count(0, 2);
$node->refuses(qr/went from 1 to 3/, 'a device below has a new count');
set_count(0, 0);
$node->start;
is($node->count_of($note), 10, 'with the same count, the ring is applied');
$node->stop;

done_testing();
