# A restore does not take an empty mount point for a ring directory without a ring.
use strict;
use warnings FATAL => 'all';

use Rig::Disk;

use NvwalTest;
use PostgreSQL::Test::Utils;
use Rig::Root qw(root_run);
use Test::More;

my $disk = Rig::Disk->new(megabytes => 16);
my $scratch = Rig::Disk::directory();
my $mount = "$scratch/my device";
mkdir $_
  or die "mkdir: $!"
  for $mount, "$mount/rings", "$mount-2", "$scratch/other";
symlink "$scratch/other", "$scratch/other-link" or die "symlink: $!";
symlink $mount, "$scratch/link" or die "symlink: $!";

# This mount is in the test's own namespace, so the machine's file is not touched.
append_to_file("$scratch/fstab", <<"FSTAB");
LABEL=root / ext4 defaults 0 1
LABEL=swap none swap sw 0 0
stray
LABEL=other $scratch/other-link ext4 nofail 0 2
LABEL=inner $scratch/my\\040device/inner ext4 noauto 0 2
LABEL=ring $scratch/my\\040device/ ext4 nofail 0 2
FSTAB
root_run(qw(mount --bind), "$scratch/fstab", '/etc/fstab');

root_run(qw(mount --bind), $disk->path, $mount);
my %ring = (medium => 'block', size => '1MB');
my $node = NvwalTest->create(
	'main', %ring,
	ring_dir => $mount,
	init => [ has_archiving => 1, extra => ['--wal-segsize=1'] ]);
$node->backup('base');
$node->sql("INSERT INTO t (note) VALUES ('drained'); SELECT nvwal_drain()");
my ($note) = $node->crash_with_commits;
root_run('umount', $mount);
my $count = 0;

sub restore
{
	my ($directory) = @_;
	my $copy = NvwalTest->new('copy' . ++$count);
	system_or_bail('cp', '-a', $node->backup_dir . '/base', $copy->data_dir);
	system_or_bail(
		'cp',
		glob($node->data_dir . '/pg_wal/0*'),
		$copy->data_dir . '/pg_wal');
	$copy->configure(
		%ring,
		ring_dir => $directory,
		conf => 'port = ' . $copy->port . "\narchive_mode = off");
	$copy->enable_restoring($node, 0);
	return $copy;
}

sub rows_after_start
{
	my ($copy) = @_;
	$copy->start;
	$copy->until_true('NOT pg_is_in_recovery()');
	my $rows = $copy->count_of($note);
	$copy->stop;
	return $rows;
}

my $unmounted =
  qr/may hold the last commits.*Nothing is mounted at "\Q$mount\E"/s;
my $late = restore($mount);
$late->refuses($unmounted, 'an empty mount point');
like(join('|', $late->pg_nvwal('status')),
	qr/^3\|.*$unmounted/s, 'pg_nvwal status agrees');
restore("$mount/rings")
  ->refuses($unmounted, 'a directory that the mount would cover');
root_run(qw(mount --bind), $mount, $mount);
restore($mount)
  ->refuses($unmounted,
	'a mount point that is bound over itself, as by systemd');
root_run('umount', $mount);
system_or_bail('cp', glob($disk->path . '/*.ring'), "$mount/rings");
restore("$mount/rings")
  ->refuses($unmounted,
	'a ring there does not show that the device has no later one');
restore("$scratch/link")->refuses($unmounted, 'a link to the mount point');
restore("$scratch/other-link")
  ->refuses(qr/Nothing is mounted at "\S+other-link"/, 'a link in fstab');
is(rows_after_start(restore("$mount-2")),
	0, 'a directory with a similar name is no obstacle');

root_run(qw(mount --bind), $disk->path, $mount);
restore("$mount/inner")->refuses(
	qr/Nothing is mounted at "\Q$mount\E\/inner"/,
	'a mount point that does not exist yet');
is(rows_after_start($late), 10, 'once it is mounted, every commit is there');
root_run('umount', $mount);

my $new_disk = Rig::Disk->new(megabytes => 16);
root_run(qw(mount --bind), $new_disk->path, $mount);
is(rows_after_start(restore($mount)),
	0, "a new host's empty device is no obstacle");
root_run('umount', $mount);

done_testing();
