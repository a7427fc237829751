# A QEMU guest with a disk at /disk, and a DAX filesystem on an emulated NVDIMM
# at /pmem.  Killing it loses its page cache, but no store to the NVDIMM.
package Machine;

use strict;
use warnings FATAL => 'all';

use Carp           qw(croak);
use File::Basename qw(basename);
use IPC::Run;
use MIME::Base64    qw(decode_base64 encode_base64);
use NvwalTest::Util qw(eventually);
use Time::HiRes     qw(sleep);

my $TIMEOUT = $ENV{PG_TEST_TIMEOUT_DEFAULT} // 600;

# However a test ends, its guests end too.  DESTROY would come too late.
use sigtrap qw(die normal-signals);
my @machines;

END
{
	local $? = 0;
	$_->kill9 for @machines;
}

sub _host
{
	my (@command) = @_;
	IPC::Run::run(\@command, '>&', \my $output) and return;
	croak "\"@command\" failed";
}

# The disk gets a new data directory of each name.
sub new
{
	my ($class, @clusters) = @_;
	my $name = basename($0, '.pl');
	my $work = "$ENV{NVWAL_STAGE}/work/$name";
	_host('mkdir', '-p', "$work/disk");
	_host('cp', '-a', "$ENV{NVWAL_STAGE}/work/template", "$work/disk/$_")
	  for @clusters;
	_host(qw(mkfs.ext4 -q -b 4096 -d), "$work/disk", "$work/disk.img", '2G');
	_host(qw(truncate --size 512M), "$work/nvdimm.img");
	push @machines,
	  bless { work => $work, logs => "$ENV{NVWAL_STAGE}/logs/$name" }, $class;
	return $machines[-1];
}

sub _share
{
	my ($tag, $path) = @_;
	return (-virtfs =>
		  "local,mount_tag=$tag,path=$path,security_model=none,readonly=on");
}

# The disk reports a write-through cache, which open_direct asks for.
sub _command_line
{
	my ($self) = @_;
	my $work = $self->{work};
	return (
		qw(qemu-system-x86_64 -nodefaults -no-user-config -no-reboot),
		qw(-display none -nic none -accel tcg -cpu max),
		-machine => 'pc,nvdimm=on',
		-m => '1G,slots=2,maxmem=4G',
		-object =>
		  "memory-backend-file,id=pmem,share=on,size=512M,mem-path=$work/nvdimm.img",
		-device => 'nvdimm,memdev=pmem',
		-drive =>
		  "id=disk,if=none,format=raw,cache.no-flush=on,file=$work/disk.img",
		-device => 'virtio-blk-pci,drive=disk,write-cache=off',
		_share(usr => '/usr'),
		_share(postgres => "$ENV{NVWAL_STAGE}/postgres"),
		-kernel => "$ENV{NVWAL_STAGE}/work/vmlinuz",
		-initrd => "$ENV{NVWAL_STAGE}/work/initrd",
		-append =>
		  'console=ttyS0 quiet panic=-1 mitigations=off no_timer_check',
		-serial => "file:$self->{console}",
		-serial => 'stdio',
		-serial => "file:$self->{record}");
}

sub _read_line
{
	my ($self, $what) = @_;
	$self->{timer}->start($TIMEOUT);
	until ($self->{out} =~ /\n/)
	{
		croak "timed out waiting for $what" if $self->{timer}->is_expired;
		croak
		  "the guest ended before $what; see $self->{console}\n$self->{err}"
		  unless $self->{qemu}->pumpable;
		$self->{qemu}->pump;
	}
	return substr $self->{out}, 0, index($self->{out}, "\n") + 1, '';
}

sub boot
{
	my ($self) = @_;
	my $prefix = "$self->{logs}-boot" . ++$self->{boots};
	@$self{qw(console record in out err timer)} = (
		"$prefix-console.log", "$prefix-record.log", '', '', '',
		IPC::Run::timer($TIMEOUT));
	$self->{qemu} = IPC::Run::start([ $self->_command_line ],
		\$self->{in}, \$self->{out}, \$self->{err}, $self->{timer});
	$self->_read_line('the end of the boot');
	return;
}

sub kill9
{
	my ($self) = @_;
	my $qemu = delete $self->{qemu} or return;
	$qemu->signal('KILL');
	$qemu->finish;
	return;
}

# Run a shell script in the guest as root.  Returns its status and output.
sub try_run
{
	my ($self, $script) = @_;
	$self->{in} .= encode_base64($script, '') . "\n";
	my ($status, $encoded) = split ' ', $self->_read_line("\"$script\"");
	my $output = decode_base64($encoded // '');
	open my $log, '>>', "$self->{logs}-commands.log"
	  or croak "could not write to $ENV{NVWAL_STAGE}/logs: $!";
	print {$log} '[', time - $^T, " s, status $status] $script\n$output\n";
	close $log;
	chomp $output;
	return ($status, $output);
}

sub run
{
	my ($self, $script) = @_;
	my ($status, $output) = $self->try_run($script);
	croak "\"$script\" failed in the guest:\n$output" if $status != 0;
	return $output;
}

# The whole lines that the guest has written to /dev/ttyS2 in its last boot.
sub recorded
{
	my ($self) = @_;
	open my $file, '<', $self->{record}
	  or croak "could not open $self->{record}: $!";
	my @lines = map { /^(.*)\n/ } <$file>;
	close $file;
	return @lines;
}

# The guest is slow, so ask it seldom and wait for longer.
sub wait_for
{
	my ($self, $what, $code) = @_;
	eventually(
		$what, $code,
		timeout => $TIMEOUT,
		between => sub { sleep 0.5 });
	return;
}

# Have the kernel take the 4 kB at this offset of a file on /pmem for bad.
sub spoil_block
{
	my ($self, $path, $offset) = @_;
	my $block = int($offset / 4096);
	my $extents = $self->run("filefrag -e -b4096 $path");
	while ($extents =~ /^ *\d+: *(\d+)\.\. *(\d+): *(\d+)\.\./mg)
	{
		next if $block < $1 || $block > $2;
		my $sector = ($3 + $block - $1) * 8;
		$self->run("echo $sector 8 >/sys/block/pmem0/badblocks");
		return;
	}
	croak "$path has no block at offset $offset:\n$extents";
}

1;
