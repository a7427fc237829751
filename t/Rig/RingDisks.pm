# Two disks for rings, of which either may be unplugged, or mounted over the other's ring
# directory.  A Rig::Node takes the pair as its "ring_disk", and so cuts the power of both.
package Rig::RingDisks;

use strict;
use warnings FATAL => 'all';

use Rig::Disk;

use Carp      qw(croak);
use Fcntl     qw(O_EXCL O_RDONLY);
use NvwalTest qw(eventually);
use Rig::Root qw(as_root root_run);

sub new
{
	my ($class) = @_;
	my @disks = (
		Rig::Disk->new(megabytes => 64, sector => 4096),
		Rig::Disk->new(type => 'xfs', megabytes => 300));
	for my $disk (@disks)
	{
		mkdir $disk->path . "/$_" or croak "mkdir: $!" for qw(rings cover);
		$disk->sync;
	}
	return bless { disks => \@disks, unplugged => {} }, $class;
}

sub all { return @{ shift->{disks} } }

sub other_than
{
	my ($self, $disk) = @_;
	return (grep { $_ != $disk } $self->all)[0];
}

sub _plugged
{
	my ($self) = @_;
	return grep { !$self->{unplugged}{$_} } $self->all;
}

# A filesystem outlives its mounts while a file is open through a lazily unmounted one.
# Mounting it again would then find all that was cached.
sub _is_released
{
	my ($disk) = @_;
	return as_root(
		sub { sysopen my $device, $disk->device, O_RDONLY | O_EXCL });
}

sub unplug
{
	my ($self, $disk) = @_;
	$disk->unplug;
	eventually('the filesystem to be released', sub { _is_released($disk) });
	$self->{unplugged}{$disk} = 1;
	return;
}

# Mount whichever disk is unplugged.
sub plug
{
	my ($self) = @_;
	$_->plug for grep { delete $self->{unplugged}{$_} } $self->all;
	return;
}

# Hide the ring directory of this disk under a directory of the other.
sub cover
{
	my ($self, $disk) = @_;
	root_run(
		qw(mount --bind),
		$self->other_than($disk)->path . '/cover',
		$disk->path . '/rings');
	$self->{covered} = $disk;
	return;
}

# Undo that, even if a ring on the cover is in use.  Returns the disk that was covered, if any.
sub uncover
{
	my ($self) = @_;
	my $disk = delete $self->{covered} or return;
	root_run(qw(umount --lazy), $disk->path . '/rings');
	return $disk;
}

sub sync
{
	my ($self) = @_;
	$_->sync for $self->_plugged;
	return;
}

sub cut_power
{
	my ($self) = @_;
	$_->cut_power for $self->_plugged;
	return;
}

# Bring back the mounts that there were at the cut.
sub power_on
{
	my ($self) = @_;
	my $covered = $self->uncover;
	for my $disk ($self->_plugged)
	{
		$self->unplug($disk);
		delete $self->{unplugged}{$disk};
		$disk->plug;
	}
	$self->cover($covered) if $covered;
	return;
}

1;
