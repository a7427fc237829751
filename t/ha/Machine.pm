# A PatroniNode with a disk of its own and a replicated ring, whose power can be cut.
package Machine;

use strict;
use warnings FATAL => 'all';

use Rig::Disk;

use parent 'PatroniNode';

use Daemon qw(kill_daemon);
use JSON::PP;
use NvwalTest qw(eventually lsn_number run_program);
use PostgreSQL::Test::Utils;

my @machines;

END
{
	local $? = 0;
	$_->_kill              for @machines;
	$_->_remove_lock_files for @machines;
}

sub make_storage
{
	my ($self) = @_;
	push @machines, $self;
	$self->{disk} = Rig::Disk->new;
	$self->{nvwal} =
	  { medium => 'replicated', ring_dir => Rig::Disk::directory() };
	return (
		'nvwal.medium' => 'replicated',
		recovery_init_sync_method => 'syncfs',
		dynamic_shared_memory_type => 'sysv',
		shared_buffers => '8MB',
		min_wal_size => '4MB',
		wal_sender_timeout => '5s',
		# A cut is to find many commits that are only in the ring.
		wal_writer_delay => '2s');
}

# As docs/replication.md advises.
sub local_settings
{
	return (
		pg_ctl_timeout => 10,
		remove_data_directory_on_rewind_failure => JSON::PP::true);
}

sub initdb_options
{
	my ($self) = @_;
	return ($self->SUPER::initdb_options, { 'wal-segsize' => '1' });
}

sub data_dir
{
	my ($self) = @_;
	return $self->{disk}
	  ? $self->{disk}->path . '/pgdata'
	  : $self->SUPER::data_dir;
}

sub sync { return shift->{disk}->sync }

# Patroni and all that it has started.  Nothing else works in these directories.
sub _processes
{
	my ($self) = @_;
	my %ours = map { $_ => 1 } $self->basedir, $self->data_dir;
	return
	  grep { /^\d+$/ && $ours{ readlink("/proc/$_/cwd") // '' } }
	  slurp_dir('/proc');
}

sub pause
{
	my ($self) = @_;
	my %stopped;
	while (my @running = grep { !$stopped{$_}++ } $self->_processes)
	{
		kill 'STOP', @running;
	}
	return;
}

sub resume { return kill 'CONT', shift->_processes }

sub _kill
{
	my ($self) = @_;
	eventually($self->name . ' to die',
		sub { !kill 'KILL', $self->_processes });
	return;
}

sub _remove_lock_files
{
	my ($self) = @_;

	# Init may be slow to reap the dead, and these would take them for alive.
	unlink $self->data_dir . '/postmaster.pid',
	  $self->host . '/.s.PGSQL.' . $self->port . '.lock';
	return;
}

# Lose all that is in memory.  The disk is then mounted again, but nothing runs.
sub cut_power
{
	my ($self) = @_;
	$self->pause;
	$self->{disk}->cut_power;
	$self->_kill;
	kill_daemon(delete $self->{patroni});
	my @rings = map { $self->ring_dir . "/$_" } $self->ring_files;
	$self->{lost_ring} = join '', map { slurp_file($_) } @rings;
	unlink @rings;
	$self->{disk}->power_on;
	$self->_remove_lock_files;
	return;
}

# Those of these notes that the last cut took away with the ring.
sub only_in_lost_ring
{
	my ($self, @notes) = @_;
	return
	  grep { index($self->{lost_ring}, $_) >= 0 && !$self->pg_wal_has($_) }
	  @notes;
}

sub is_on { return defined shift->{patroni} }

# Patroni stops the server as it exits.
sub stop_patroni
{
	my ($self) = @_;
	$self->{patroni}->signal('TERM');
	eventually($self->name . ' to stop', sub { !$self->_processes });
	kill_daemon(delete $self->{patroni});
	return;
}

sub takes_connections { return (shift->try_sql('SELECT'))[0] == 0 }

# Has a pg_rewind failed here, with no start completed since?
sub is_half_rewound
{
	my ($self) = @_;
	my ($status) = slurp_file($self->logfile) =~
	  /.*(?:pg_rewind exit code=(\S+)|ready to accept)/s;
	return $status;
}

# What "pg_nvwal status" says.
sub verdict
{
	my ($self) = @_;
	my (undef, $out, $err) = $self->pg_nvwal('status', '--json');
	return eval { decode_json($out) } // die "pg_nvwal status: $out$err";
}

# The timeline and the LSN at which this node's WAL ends, as the operator finds them.
sub end_of_wal
{
	my ($self) = @_;
	if ($self->takes_connections)
	{
		my $report = $self->report;
		my ($lsn) = sort { $b <=> $a }
		  map { $report->{xlog}{"${_}_location"} // 0 } qw(received replayed);
		return ($report->{timeline}, $lsn);
	}
	my $verdict = $self->verdict;
	die $self->name
	  . ' does not say where its WAL ends: '
	  . encode_json($verdict)
	  unless $verdict->{wal_end_lsn};
	return ($verdict->{timeline}, lsn_number($verdict->{wal_end_lsn}));
}

sub pg_wal_has_commit
{
	my ($self, $xid, $timeline, $after) = @_;
	my (undef, $records) = run_program(
		'pg_waldump',
		'--path' => $self->data_dir . '/pg_wal',
		'--timeline' => $timeline,
		'--start' => $after,
		'--xid' => $xid);
	return scalar $records =~ /desc: COMMIT/;
}

1;
