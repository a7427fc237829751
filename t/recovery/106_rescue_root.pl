# A ring that can be read can be rescued, whatever its filesystem allows.
use strict;
use warnings FATAL => 'all';

use Rig::Disk;

use NvwalTest;
use PostgreSQL::Test::Utils;
use Rig::Root qw(root_run);
use Test::More;

my $disk = Rig::Disk->new(megabytes => 32);
my $spare = Rig::Disk::directory();
my $node = NvwalTest->create(
	'main',
	logical => 1,
	ring_dir => $disk->path,
	size => '1MB',
	init => [ extra => ['--wal-segsize=1'] ]);

sub remount
{
	return root_run('mount', '-o', 'remount,' . shift, $disk->path);
}

for my $how ('the tool', 'a server', 'a forced discard')
{
	note "a read-only filesystem, and $how";
	my ($note, $ring) = $node->crash_with_commits;
	my $kept = $how =~ /discard/ ? 0 : 10;
	remount('ro');
	like(
		join('|', $node->pg_nvwal($kept ? 'drain' : ('discard', '--force'))),
		qr/^0\|.*could not retire ring file.*Read-only/s,
		"$how warns, and works") if $how ne 'a server';
	$node->configure(ring_dir => $spare);
	$node->start;
	is($node->count_of($note), $kept, "$how: $kept commits are there");
	$node->stop;

	remount('rw');
	$node->configure(
		ring_dir => $disk->path,
		conf => "shared_preload_libraries = ''");
	$node->start;
	$node->crash;
	$node->append_conf('postgresql.conf', 'shared_preload_libraries = nvwal');
	$node->start;
	ok(!-e $ring, 'once it can be written, the old ring stops no start');
	is( unlink($ring =~ s/ring$/orphan/r),
		$kept ? 0 : 1,
		'and is kept only if it has commits that pg_wal lacks');
}

note "a copy that root made";
my ($note, $ring) = $node->crash_with_commits;
root_run('install', '--mode=444', $ring, "$spare/rescued");
unlink $ring;
is(($node->pg_nvwal('drain', '--ring', "$spare/rescued"))[0], 0, 'drains');
$node->start;
is($node->count_of($note), 10, 'with the commits');

for my $kept (10, 0)
{
	note
	  "a cluster that crashed in the lower layer of an overlay, with $kept commits to be had";
	$node->sql(
		"SELECT pg_create_logical_replication_slot('slot$kept', 'test_decoding')"
	);
	($note, $ring, my $nonce) = $node->crash_with_commits;
	unlink $ring unless $kept;
	my ($upper, $work) = map { Rig::Disk::directory() } 1, 2;
	my $data = $node->data_dir;
	root_run(
		qw(mount -t overlay -o),
		"lowerdir=$data,upperdir=$upper,workdir=$work,redirect_dir=off",
		'overlay', $data);
	ok(!rename($node->marker, $node->marker . '.x') && $!{EXDEV},
		'the marker cannot be renamed');
	$node->append_conf('postgresql.conf', "nvwal.discard_ring = '$nonce'")
	  unless $kept;
	$node->start;
	is($node->count_of($note), $kept, 'the cluster starts, with them');
	$node->expect_ring;
	$node->stop;
	ok(!-e $node->marker, 'and stops clean');
	system_or_bail('cp', '-a', $data, "$spare/flat");
	root_run('umount', $data);
	system_or_bail('rm', '-r', $data);
	system_or_bail('mv', "$spare/flat", $data);
	$node->start;
}

note 'a crash while such a marker is taken apart';
$node->sql('SELECT nvwal_drain()');
$node->crash;
mkdir $node->marker . '.tmp';
unlink $node->marker . '/binding';
$node->start;
$node->expect_ring;
$node->stop;

done_testing();
