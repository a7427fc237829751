# A cloud instance for the recipes of docs/cloud.md: a network volume, an NVMe device and systemd.
#
# All of it is in the test's own mount namespace, where layers in memory cover the directories
# that a recipe writes to.  systemd runs as a user's manager, in a cgroup of the test's own,
# and knows no unit but the recipe's.
package Instance;

use strict;
use warnings FATAL => 'all';

use Rig::Disk;

use Carp      qw(croak);
use NvwalTest qw(eventually run_program);
use POSIX     qw(_exit);
use PostgreSQL::Test::Utils;
use Rig::Root qw(as_root root_run);

my $VOLUME = '/var/lib/postgresql';
my $UNITS = '/etc/systemd/system';

sub _shell
{
	my ($commands, @arguments) = @_;
	return root_run('bash', '-ec', $commands, 'bash', @arguments);
}

sub new
{
	my ($class) = @_;
	my $scratch = Rig::Disk::directory();
	my (undef, $bindir) = run_program(qw(pg_config --bindir));
	my $self = bless {
		link => "$scratch/nvme",
		cgroup => "/sys/fs/cgroup/nvwal-test-$$",
		nvme => Rig::Disk->new(megabytes => 200),
		other_nvme => Rig::Disk->new(megabytes => 200),
		volume => Rig::Disk->new(megabytes => 200)
	}, $class;

	_shell(<<"SH", $scratch, $bindir =~ s{/bin\s*$}{}r, $>);
for top in /etc /mnt /opt /usr/local /var/lib; do
	mkdir -p "\$1/upper\$top" "\$1/work\$top"
	mount -t overlay -o "lowerdir=\$top,upperdir=\$1/upper\$top,workdir=\$1/work\$top" overlay \$top
done
for empty in /run $UNITS /opt/nvwal; do mount --mkdir -t tmpfs tmpfs \$empty; done
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mkdir -p /run/systemd/system /run/config/systemd /mnt/copy $VOLUME $self->{cgroup}
ln -s $UNITS /run/config/systemd/user
ln -s "\$2/bin" /opt/nvwal/bin
for target in basic multi-user; do echo '[Unit]' >$UNITS/\$target.target; done
sed -i -e '/^postgres:/d' -e "1i postgres:x:\$3:\$(id -g \$3)::/:/bin/sh" /etc/passwd
printf '#!/bin/sh\\nexec /bin/systemctl --user "\$@"\\n' >/usr/local/bin/systemctl
chmod +x /usr/local/bin/systemctl
SH
	## no critic (RequireLocalizedPunctuationVars)
	@ENV{
		qw(XDG_RUNTIME_DIR XDG_CONFIG_HOME SYSTEMD_UNIT_PATH SYSTEMD_GENERATOR_PATH)
	} = ('/run', '/run/config', $UNITS, '/run/none');
	$self->{volume}->power_on($VOLUME);
	$self->{nvme}->unplug('/mnt/nvme');
	$self->{other_nvme}->unplug('/mnt/nvme');
	$self->wipe_nvme;
	$self->attach_nvme;
	return $self;
}

sub volume { return shift->{volume} }
sub nvme   { return shift->{nvme} }

# Run the commands under a heading of the page.  Only the device's name is filled in.
sub follow
{
	my ($self, $heading) = @_;
	my %section =
	  slurp_file('docs/cloud.md') =~ /^#+ (.*)\n((?:(?!#+ ).*\n)*)/mg;
	my $commands = '';
	while ($section{$heading} =~ /^( *)```sh\n(.*?)^\1```/msg)
	{
		my ($indent, $block) = ($1, $2);
		$commands .= $block =~ s/^$indent//mgr;
	}
	croak "there are no commands under \"$heading\"" if $commands eq '';
	return _shell("cd /\n" . $commands =~
		  s{/dev/disk/by-id/INSTANCE-NVME}{$self->{link}}r);
}

sub systemctl
{
	my ($self, @arguments) = @_;
	return eval { root_run('/usr/local/bin/systemctl', @arguments) } // '';
}

# While the power is off, move to a host whose NVMe was formatted long ago.
sub move_to_other_host
{
	my ($self) = @_;
	@$self{qw(nvme other_nvme)} = @$self{qw(other_nvme nvme)};
	return;
}

# mkfs records whole seconds, and no real instance is replaced within one.
sub wipe_nvme
{
	my ($self) = @_;
	my $now = time;
	eventually('the next second', sub { time > $now });
	return root_run(qw(blkdiscard --force), $self->{nvme}->device);
}

sub attach_nvme
{
	my ($self) = @_;
	symlink $self->{nvme}->device, $self->{link} or croak "symlink: $!";
	return;
}

sub boot
{
	my ($self) = @_;
	$self->{pid} = fork // croak "could not fork: $!";
	if ($self->{pid} == 0)
	{
		as_root(
			sub {
				append_to_file("$self->{cgroup}/cgroup.procs", $$);
				exec
				  qw(/lib/systemd/systemd --user --unit=multi-user.target --log-target=console --default-standard-output=inherit)
				  or _exit(1);
			});
	}
	eventually('systemd',
		sub { $self->systemctl(qw(show --property=Version)) });
	return;
}

sub _kill_all
{
	my ($self) = @_;
	my @pids = split ' ',
	  _shell('find "$1" -name cgroup.procs -exec cat {} +', $self->{cgroup});
	as_root(sub { append_to_file("$self->{cgroup}/cgroup.kill", 1) });
	waitpid delete $self->{pid}, 0 if $self->{pid};

	# After a real reboot, no zombie has the number in postmaster.pid.
	eventually(
		'all processes to end',
		sub {
			slurp_file("$self->{cgroup}/cgroup.events") =~ /populated 0/
			  && !grep { -e "/proc/$_" } @pids;
		});
	_shell(
		'find "$1" -mindepth 1 -depth -type d -delete; rm -rf /run/systemd/[!s]*',
		$self->{cgroup});
	return;
}

# The NVMe device is detached afterwards.  The volume may be replaced with another.
sub cut_power
{
	my ($self, $new_volume) = @_;
	$_->cut_power for @$self{qw(volume nvme)};
	$self->_kill_all;
	$self->{nvme}->unplug;
	unlink $self->{link};
	$self->{volume}->power_on;
	$self->replace_volume($new_volume) if $new_volume;
	return;
}

sub replace_volume
{
	my ($self, $volume) = @_;
	$self->{volume}->remove;
	$volume->power_on($VOLUME);
	$self->{volume} = $volume;
	return;
}

# The cgroup would outlive the namespace.
sub destroy
{
	my ($self) = @_;
	$self->_kill_all;
	as_root(sub { rmdir $self->{cgroup} });
	return;
}

1;
