# A filesystem of the test's own, on a loop device whose power can be cut.
#
# The images are in memory, in a tmpfs that is also the test's own.  Loading
# this module skips the test where loop mounts are not possible.
package Rig::Disk;

use strict;
use warnings FATAL => 'all';

use Rig::Root qw(as_root root_run);

use Carp            qw(croak);
use Fcntl           qw(O_DIRECTORY O_RDONLY);
use File::Temp      qw(tempdir);
use NvwalTest::Util qw(eventually);
use Test::More;
use Time::HiRes qw(usleep);

my $FS_IOC_SHUTDOWN = 0x8004587D;
my $NO_LOG_FLUSH = 2;
my $FIFREEZE = 0xC0045877;
my $FITHAW = 0xC0045878;
my $BLKFLSBUF = 0x1261;
my $LOOP_SET_STATUS64 = 0x4C04;
my $LOOP_GET_STATUS64 = 0x4C05;
my $SIZE_LIMIT_OFFSET = 32;    # of lo_sizelimit in struct loop_info64

my %MKFS = (
	ext4 =>
	  [qw(mkfs.ext4 -q -b 4096 -m 0 -e remount-ro -E lazy_itable_init=0)],
	btrfs => [qw(mkfs.btrfs -q)],
	xfs => [qw(mkfs.xfs -q)]);

my $scratch;
my @disks;

# A new, empty directory in memory, which no power cut affects.
sub directory
{
	return tempdir('XXXXXX', DIR => $scratch);
}

# Mount a filesystem that needs no device.
sub in_memory
{
	my ($class, $type, @options) = @_;
	my $self = bless { type => $type, path => directory() }, $class;
	root_run('mount', '-t', $type, map({ ('-o', $_) } @options),
		$type, $self->path);
	$self->_give_to_user;
	return $self;
}

# Make and mount a filesystem.  Options:
#   type        ext4 (the default), xfs or btrfs
#   sector      the device's sector size (512)
#   megabytes   its size (512, and XFS needs 300)
#   options     for mount
sub new
{
	my ($class, %options) = @_;
	my $self = bless {
		type => 'ext4',
		sector => 512,
		megabytes => 512,
		options => 'defaults',
		%options,
		path => directory()
	}, $class;
	$self->_attach;
	push @disks, $self;
	root_run(@{ $MKFS{ $self->{type} } }, $self->{device});
	$self->_mount;
	$self->_give_to_user;
	$self->sync;
	return $self;
}

sub path { return shift->{path} }

sub describe
{
	my ($self) = @_;
	return "$self->{type} on $self->{sector}-byte sectors";
}

# The device is detached at once, which takes effect when our handle on it is
# closed: until then it cannot become anyone else's, and it cannot outlive us.
sub _attach
{
	my ($self) = @_;
	my $image = "$self->{path}.img";
	root_run('truncate', '--size', "$self->{megabytes}M", $image);
	my $device = $self->{device} =
	  root_run(qw(losetup --find --show --sector-size),
		$self->{sector}, $image);
	as_root(
		sub {
			open $self->{handle}, '<', $device
			  or croak "could not open $device: $!";
			unlink $image;
		});
	root_run('losetup', '--detach', $device);
	($self->{sysfs} = $device) =~ s{^/dev/}{/sys/block/};
	return;
}

sub _give_to_user
{
	my ($self) = @_;
	my $uid = $>;
	as_root(sub { chown $uid, -1, $self->path or croak "chown: $!" });
	return;
}

sub _mount
{
	my ($self) = @_;
	root_run('mount', '-t', $self->{type}, '-o', $self->{options},
		$self->{device}, $self->path);
	return;
}

# Killed processes take a moment to let go of their files.
sub _unmount
{
	my ($self) = @_;
	my $error;
	eventually(
		'the filesystem to be unmounted',
		sub {
			return 1 if eval { root_run('umount', $self->path); 1 };
			$error = $@;
			die $error if $error !~ /busy/;
			return 0;
		},
		timeout => 60,
		between => sub { usleep(5_000) },
		detail => sub { $error });
	return;
}

sub _ioctl
{
	my ($handle, $request, $argument) = @_;
	as_root(
		sub {
			ioctl $handle, $request, $argument
			  or croak sprintf 'ioctl %#x failed: %s', $request, $!;
		});
	return $argument;
}

sub sync
{
	my ($self) = @_;
	root_run('sync', '--file-system', $self->path);
	return;
}

# Aimed at any other filesystem, what we do with this would take the machine down.
sub _open_root
{
	my ($self) = @_;
	sysopen my $root, $self->path, O_RDONLY | O_DIRECTORY
	  or croak "could not open $self->{path}: $!";
	croak "$self->{path} is not on $self->{device}"
	  if (stat $root)[0] != (stat $self->{handle})[6];
	return $root;
}

# From now on nothing reaches the device, and every call fails with EIO.
sub cut_power
{
	my ($self) = @_;

	# A filesystem that has met errors may have shut itself down.
	return $self->fail_device if $self->{has_failed};
	_ioctl($self->_open_root, $FS_IOC_SHUTDOWN, pack 'L', $NO_LOG_FLUSH);
	$self->thaw;
	return;
}

# Make every write hang.  It cannot even be killed until thaw(), which needs
# this handle: after a power cut, none can be opened.
sub freeze
{
	my ($self) = @_;
	$self->{frozen} = $self->_open_root;
	_ioctl($self->{frozen}, $FIFREEZE, 0);
	return;
}

sub thaw
{
	my ($self) = @_;
	my $root = delete $self->{frozen} or return;
	_ioctl($root, $FITHAW, 0);
	close $root;
	return;
}

sub _limit_size
{
	my ($self, $bytes) = @_;
	my $status = _ioctl($self->{handle}, $LOOP_GET_STATUS64, "\0" x 256);
	substr $status, $SIZE_LIMIT_OFFSET, 8, pack 'Q', $bytes;
	_ioctl($self->{handle}, $LOOP_SET_STATUS64, $status);
	return;
}

# Make the device fail all I/O, under a filesystem that does not know yet.
sub fail_device
{
	my ($self) = @_;
	$self->_limit_size($self->{sector});
	$self->{has_failed} = 1;
	return;
}

# Have a failed device answer again, under the same mount.
sub revive_device
{
	my ($self) = @_;
	$self->_limit_size(0);
	return;
}

sub device { return shift->{device} }

# Unmount it and forget what is cached.  Someone else may then mount it at this path.
sub unplug
{
	my ($self, $path) = @_;
	$self->_unmount;
	_ioctl($self->{handle}, $BLKFLSBUF, 0);
	$self->{path} = $path if $path;
	return;
}

# Mount it again after unplug(), in working order.
sub plug
{
	my ($self) = @_;
	$self->revive_device if delete $self->{has_failed};
	$self->_mount;
	return;
}

# Mount what had reached the device before cut_power() or fail_device(), perhaps elsewhere.
sub power_on
{
	my ($self, $path) = @_;
	$self->unplug($path);
	$self->plug;
	return;
}

# Returns a new disk with the same blocks.
sub snapshot
{
	my ($self) = @_;
	my $copy = Rig::Disk->new(%$self{qw(type sector megabytes)});
	$copy->unplug;
	$self->freeze;
	root_run(
		'dd', "if=$self->{device}",
		"of=$copy->{device}", qw(bs=1M iflag=direct conv=fsync));
	$self->thaw;
	$copy->_mount;
	return $copy;
}

# Take up all free space, and return the file that does.
sub fill
{
	my ($self) = @_;
	my $path = $self->path . '/ballast';
	open my $file, '>>:raw', $path or croak "could not open $path: $!";
	for my $size (1 << 20, 4096)
	{
		1 while syswrite $file, "\0" x $size;
		croak "could not write $path: $!" unless $!{ENOSPC};
		$self->sync;
	}
	close $file;
	return $path;
}

# Make the next writes to this file fail for lack of space, on XFS: they need new blocks
# once it has a clone.  Returns the files that take the space.
sub starve
{
	my ($self, $file) = @_;
	my $clone = $self->path . '/clone';
	root_run(qw(cp --reflink=always), $file, $clone);
	return ($clone, $self->fill);
}

# Have the device report "write through" or "write back".
sub set_write_cache
{
	my ($self, $kind) = @_;
	my $path = "$self->{sysfs}/queue/write_cache";
	as_root(
		sub {
			open my $file, '>', $path or croak "could not open $path: $!";
			print {$file} $kind;
			close $file or croak "could not write $path: $!";
		});
	$self->{write_through} = $kind eq 'write through';
	return;
}

# As counted by the kernel, in units of 512 bytes whatever the sector size.
sub bytes_written
{
	my ($self) = @_;
	open my $file, '<', "$self->{sysfs}/stat" or croak "no statistics: $!";
	my @fields = split ' ', <$file>;
	close $file;
	return 512 * $fields[6];
}

# Give the device and its memory back.
sub remove
{
	my ($self) = @_;
	@disks = grep { $_ != $self } @disks;
	$self->set_write_cache('write back') if $self->{write_through};
	$self->_unmount;
	close $self->{handle};
	return;
}

# The rest goes with the namespace, but a frozen filesystem and this setting would outlive it.
END
{
	local $? = $?;
	$_->thaw for @disks;
	$_->set_write_cache('write back') for grep { $_->{write_through} } @disks;
}

$scratch = tempdir('disks_XXXX', DIR => $ENV{TESTDATADIR});
eval {
	root_run(qw(mount -t tmpfs -o), "uid=$>,mode=700", 'tmpfs', $scratch);
	__PACKAGE__->new(megabytes => 16)->remove;
	1;
}
  or plan skip_all => 'loop mounts are not possible: ' . ($@ =~ s/\s+/ /gr);

1;
