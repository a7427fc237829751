# A cluster in the guest, with its data in /disk/NAME and by default a 1MB ring
# in /pmem/NAME, on medium pmem.  The methods that are named as NvwalTest's
# do their work through the guest's shell, since the host can reach neither the
# server nor its files.
package Server;

use strict;
use warnings FATAL => 'all';

use parent 'NvwalTest::StartChecks';

use Carp qw(croak);

my $AS_POSTGRES =
  '/usr/bin/setpriv --reuid postgres --regid postgres --clear-groups';

# Little may drain the ring but its being full.
my %DEFAULTS = (
	shared_preload_libraries => 'nvwal',
	'nvwal.medium' => 'pmem',
	'nvwal.size' => '1MB',
	listen_addresses => '',
	shared_buffers => '32MB',
	max_connections => 10,
	autovacuum => 'off',
	bgwriter_lru_maxpages => 0,
	checkpoint_timeout => '1h',
	max_wal_size => '1GB',
	wal_writer_delay => '10s',
	wal_writer_flush_after => '1GB',
	recovery_init_sync_method => 'syncfs');

my $last_port = 5000;

# Configure the cluster of this name.  Besides settings, there is wal_on_dax.
sub new
{
	my ($class, $machine, $name, %settings) = @_;
	my $self = bless {
		machine => $machine,
		name => $name,
		data => "/disk/$name",
		log => "/tmp/$name.log",
		port => ++$last_port
	}, $class;
	$machine->run(<<"SH") if delete $settings{wal_on_dax};
mv $self->{data}/pg_wal /pmem/$name-wal
ln -s /pmem/$name-wal $self->{data}/pg_wal
SH
	$machine->run("$AS_POSTGRES mkdir /pmem/$name");
	$self->configure(
		%DEFAULTS,
		port => $self->{port},
		'nvwal.directory' => "/pmem/$name",
		%settings);
	return $self;
}

sub name { return shift->{name} }

sub configure
{
	my ($self, %settings) = @_;
	my $lines = join '', map { "$_ = '$settings{$_}'\n" } sort keys %settings;
	$self->{machine}
	  ->run("cat >>$self->{data}/postgresql.conf <<'END'\n${lines}END\nsync");
	return;
}

sub logged
{
	my ($self) = @_;
	return $self->{machine}->run("cat $self->{log}");
}

# Returns whether the server started, and what it logged.
sub try_start
{
	my ($self) = @_;
	my ($status) =
	  $self->{machine}->try_run("rm -f $self->{log}\n"
		  . "$AS_POSTGRES pg_ctl start -t 600 -D $self->{data} -l $self->{log}"
	  );
	return ($status == 0, $self->logged);
}

sub start
{
	my ($self) = @_;
	my ($started, $log) = $self->try_start;
	croak "$self->{name} did not start:\n$log" unless $started;
	return $log;
}

sub stop
{
	my ($self, $mode) = @_;
	$self->{machine}
	  ->run("$AS_POSTGRES pg_ctl stop -t 600 -m $mode -D $self->{data}");
	return;
}

# After a reboot, another process can have the pid in the lock file.
sub forget_pid
{
	my ($self) = @_;
	$self->{machine}->run("rm -f $self->{data}/postmaster.pid");
	return;
}

sub psql_command
{
	my ($self) = @_;
	return
	  "psql -XAtq -v ON_ERROR_STOP=1 -h /tmp -p $self->{port} -U postgres";
}

sub try_sql
{
	my ($self, $sql) = @_;
	return $self->{machine}
	  ->try_run($self->psql_command . " <<'END'\n$sql\nEND");
}

sub sql
{
	my ($self, $sql) = @_;
	my ($status, $output) = $self->try_sql($sql);
	croak "$self->{name}: \"$sql\" failed:\n$output" if $status != 0;
	return $output;
}

# Returns the exit status and output.
sub pg_nvwal
{
	my ($self, $arguments) = @_;
	return $self->{machine}
	  ->try_run("PGDATA=$self->{data} $AS_POSTGRES pg_nvwal $arguments");
}

# A digest of all that a refusal has to leave alone, but for the ring.
sub fingerprint
{
	my ($self) = @_;
	return $self->{machine}->run(<<"SH");
cd $self->{data}
find global/pg_control pg_wal/ pg_xact pg_replslot -type f | sort | xargs md5sum | md5sum
ls /pmem/$self->{name}
SH
}

1;
