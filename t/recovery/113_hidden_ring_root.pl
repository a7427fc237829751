# A missing ring counts as gone only with proof.  Otherwise neither nvwal.on_lost_ring
# nor a plain discard gives it up, and its commits are there once it is in sight again.
use strict;
use warnings FATAL => 'all';

use Rig::Disk;

use NvwalTest qw(eventually needs_hook patch_file);
use Rig::Root qw(root_run);
use Test::More;

my $scratch = Rig::Disk::directory();
my $mount = "$scratch/device";
my $rings = "$mount/rings";
mkdir $_ or die "mkdir: $!" for $mount, $rings;

sub new_disk
{
	my $disk = Rig::Disk->new(megabytes => 16, @_);
	rmdir $disk->path . '/lost+found';
	mkdir $disk->path . '/rings' or die "mkdir: $!";
	return $disk;
}
sub bind_mount { return root_run(qw(mount --bind), @_) }
sub unmount    { return root_run('umount', @_) }

my ($disk, $older) = (new_disk(), new_disk());
my $node = NvwalTest->create(
	'main',
	medium => 'block',
	size => '1MB',
	ring_dir => PostgreSQL::Test::Utils::tempdir(),
	conf => 'nvwal.on_lost_ring = discard');

sub is_hidden
{
	my ($finding, $name) = @_;
	$node->refuses(qr/is missing.*$finding/s, $name);
	like(join('|', $node->pg_nvwal('discard')),
		qr/^1\|.*$finding/s, "$name: a plain discard fails");
	return;
}

sub has_all
{
	my ($note) = @_;
	$node->start;
	return is($node->count_of($note), 10, 'no commit is lost');
}

# mkfs records whole seconds.
sub disk_made_later
{
	my $now = time;
	eventually('the next second', sub { time > $now });
	return new_disk(@_);
}

note
  'a boot missed the mount, and the next one mounts the device over the ring';
my $beneath = $node->ring_dir;
my ($note) = $node->crash_with_commits;
my $newer = disk_made_later();
bind_mount($newer->path, $beneath);
is_hidden(qr/mounted at "\Q$beneath\E", and that mount may hide it/,
	'mounted over');
unmount($beneath);
has_all($note);
$node->stop;

note 'the device is mounted just after the search for the ring';
$node->start;
($note, my $ring) = $node->crash_with_commits;
like(
	join(
		'|',
		NvwalTest::run_program(
			qw(strace --output=/dev/null --inject=openat:error=ENOENT),
			"--trace-path=$ring", qw(pg_nvwal discard -D),
			$node->data_dir)),
	qr/^1\|.*may be there again/s,
	'a plain discard fails');
has_all($note);
$node->stop;

note "systemd's ReadWritePaths binds the directory over itself";
bind_mount($disk->path, $mount);
bind_mount($rings, $rings);
$node->configure(ring_dir => $rings);
$node->start;
($note) = $node->crash_with_commits;
unmount($rings, $mount);
bind_mount($rings, $rings);
is_hidden(qr/filesystem at "\Q$rings\E" is not a new one/, 'a late device');
unmount($rings);

note 'a new directory on an old filesystem, as in a new container';
mkdir $older->path . '/new' or die "mkdir: $!";
bind_mount($older->path . '/new', $rings);
is_hidden(qr/is not a new one/, 'a new bind mount');
unmount($rings);
root_run(qw(mount -t tmpfs tmpfs), $rings);
is_hidden(qr/is not a new one/, 'a new tmpfs');
unmount($rings);
bind_mount($disk->path, $mount);
bind_mount($rings, $rings);
has_all($note);

SKIP:
{
	needs_hook('a repair');
	note
	  'the device comes late, once single-user mode has removed the marker';
	($note, my $ring) = $node->crash_with_commits;
	unmount($rings, $mount);
	$node->single_user;
	bind_mount($disk->path, $mount);
	bind_mount($rings, $rings);
	$node->configure(ring_dir => $beneath);
	$node->refuses(qr/under repair.*"\Q$ring\E" may be there again/s,
		'with nvwal.directory changed');
	$node->configure(ring_dir => $rings);
	has_all($note);
}

note 'a snapshot of the device, from before the ring was made';
$node->stop;
my $snapshot = $disk->snapshot;
$node->start;
($note) = $node->crash_with_commits;
unmount($rings, $mount);
bind_mount($snapshot->path, $mount);
is_hidden(qr/is a copy from before the ring was made/,
	'the same directory, earlier');

for my $command (['check'], [ 'probe', $rings ])
{
	$node->pg_nvwal(@$command);
	is_hidden(qr/is a copy from before the ring was made/,
		"after pg_nvwal $command->[0]");
}
chmod 0750, $rings or die "chmod: $!";
is_hidden(qr/is a copy from before the ring was made/, 'after a chmod');
unmount($mount);

note 'a new filesystem further up';
my $parent = disk_made_later();
bind_mount($parent->path, $scratch);
mkdir $_ or die "mkdir: $!" for $mount, $rings;
bind_mount($rings, $rings);
is_hidden(qr/is not a new one/, 'a new parent');
unmount($rings, $scratch);
bind_mount($disk->path, $mount);
bind_mount($rings, $rings);
has_all($note);

SKIP:
{
	needs_hook('a repair');
	note 'a snapshot has an earlier ring, which single-user mode sets aside';
	($note) = $node->crash_with_commits;
	my $with_ring = $disk->snapshot;
	has_all($note);
	($note) = $node->crash_with_commits;
	unmount($rings, $mount);
	bind_mount($with_ring->path, $mount);
	$node->single_user;
	is(scalar(() = glob "$rings/*.orphan"), 1, 'its directory has changed');
	$node->refuses(
		qr/under repair.*may be a copy from before the ring was made/s,
		'but not so that the ring counts as gone');
	like(
		join('|', $node->pg_nvwal('discard')),
		qr/^1\|.*may be a copy/s,
		'nor for a plain discard');
	unmount($mount);
	bind_mount($disk->path, $mount);
	bind_mount($rings, $rings);
	has_all($note);

	note "the device is late, and the repair's note is damaged";
	($note) = $node->crash_with_commits;
	unmount($rings, $mount);
	$node->single_user;
	patch_file($node->data_dir . '/pg_replslot/NVWAL-repair', 0, 'XXXX');
	like(
		join('|', $node->pg_nvwal('discard')),
		qr/^1\|.*Mount the device/s,
		'a plain discard still fails');
	bind_mount($disk->path, $mount);
	bind_mount($rings, $rings);
	has_all($note);
}

note 'the device is wiped, under that bind mount';
($note, undef, my $nonce) = $node->crash_with_commits;
unmount($rings, $mount);
bind_mount(disk_made_later(type => 'xfs', megabytes => 300)->path, $mount);
bind_mount($rings, $rings);
$node->starts_with(qr/discarded ring $nonce/, 'a new XFS is proof');
$node->stop;
unmount($rings);

note 'another device, and then a wiped one';
$node->start;
($note, undef, $nonce) = $node->crash_with_commits;
unmount($mount);
bind_mount($older->path, $mount);
is_hidden(qr/filesystem at "\Q$mount\E" is not a new one/, 'an older device');
unmount($mount);
is_hidden(qr/Nothing is mounted at "\Q$mount\E"/, 'no device');

SKIP:
{
	needs_hook('a repair');
	note 'a start script runs single-user mode first, and twice';
	is(($node->single_user)[0], 0, 'single-user mode ends well') for 1, 2;
	$node->refuses(qr/under repair.*Mount the device/s,
		'with no device still');
}
bind_mount(disk_made_later()->path, $mount);
$node->starts_with(qr/discarded ring $nonce/, 'a new ext4 is proof');
is($node->count_of($note) . ' ' . $node->status('discarded_nonce'),
	"0 $nonce", 'and the loss is reported');

SKIP:
{
	needs_hook("a repair, and a standby's ring");
	note 'single-user mode, and then a start as a standby';
	my $standby = $node->standby('standby');
	$standby->expect_standby_ring($node);
	$standby->crash;
	$nonce = $node->crash_losing_ring;
	$node->single_user;
	$node->point_at($standby);
	$node->start_until(qr/waiting for WAL to become available/);
	$node->stop;
	unlink $node->data_dir . '/standby.signal';
	$node->refuses(qr/under repair/, 'the setting no longer applies');

	note "a standby's ring";
	unmount($mount);
	like(
		join('|', $standby->pg_nvwal('discard')),
		qr/^1\|.*Nothing is mounted/s,
		'it needs proof too');
	is(($standby->pg_nvwal('discard', '--accept-loss'))[0],
		0, 'unless the loss is accepted');
}

done_testing();
