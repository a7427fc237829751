# An NvwalTest whose files can be on a Rig::Disk, and whose power can be cut.
#
# The postmaster is started without pg_ctl, so that a cut can come at any moment
# of its start, and its settings are on its command line, where none is lost.
package Rig::Node;

use strict;
use warnings FATAL => 'all';

use Rig::Disk;

use parent qw(Rig::NodeFiles NvwalTest);

use Carp       qw(croak);
use File::Path qw(remove_tree);
use IO::Handle;
use List::Util qw(max min);
use NvwalTest  qw(HOOK MODES eventually lsn_number run_program);
use POSIX      qw(WNOHANG _exit);
use PostgreSQL::Test::Utils;
use Rig::Client;
use Rig::Cycles qw(chance pick tally);
use Test::More;
use Time::HiRes qw(sleep time);

my %SETTINGS = (
	fsync => 'on',
	restart_after_crash => 'off',
	recovery_init_sync_method => 'syncfs',
	# These segments go with the IPC namespace; files in /dev/shm would stay.
	dynamic_shared_memory_type => 'sysv',
	shared_buffers => '8MB',
	max_connections => 24,
	max_prepared_transactions => 8,
	min_wal_size => '16MB',
	max_wal_size => '64MB',
	log_checkpoints => 'off',
	log_min_error_statement => 'panic');

# Put each ring that would be emulated on a disk of its own, whose power is cut too.
my $ON_BLOCK = ($ENV{NVWAL_MEDIUM} // '') eq 'block';

# What the log says as a start passes its two stages, settling the ring and redo.
my $RING_SETTLED = qr/LOG:  starting PostgreSQL/;
my $READY = qr/ready to accept (?:read-only )?connections/;

sub ready_message { return $READY }

# As NvwalTest's, with "disk" for the data directory, "wal_disk" for pg_wal and
# "settings" for set().  A "rewindable" node keeps template1, for pg_rewind.
# A ring of 1MB wraps in the middle of these segments.
sub create
{
	my ($class, $name, %options) = @_;
	my ($disk, $wal_disk, $settings, $rewindable) =
	  delete @options{qw(disk wal_disk settings rewindable)};
	my $self = $class->SUPER::create(
		$name, %options,
		init => [
			extra =>
			  [ '--wal-segsize=' . (Rig::NodeFiles->segment_size >> 20) ]
		]);

	# Two databases fewer to copy, sync and check.
	$self->sql(<<'SQL');
CREATE EXTENSION amcheck;
UPDATE pg_database SET datistemplate = false;
DROP DATABASE template0;
SQL
	$self->sql('DROP DATABASE template1') unless $rewindable;
	$self->stop;
	$self->move_to($disk) if $disk;
	$self->move_wal_to($wal_disk) if $wal_disk;
	$self->set(%{ $settings // {} });
	return $self;
}

sub data_dir
{
	my ($self) = @_;
	return $self->{disk}
	  ? $self->{disk}->path . '/pgdata'
	  : $self->SUPER::data_dir;
}

# Give a node that has no files yet the disk for them.
sub use_disk
{
	my ($self, $disk) = @_;
	$self->{disk} = $disk;
	return;
}

# Move the stopped cluster.
sub move_to
{
	my ($self, $disk) = @_;
	system_or_bail('mv', $self->data_dir, $disk->path . '/pgdata');
	$self->{disk} = $disk;
	$disk->sync;
	return;
}

sub move_wal_to
{
	my ($self, $disk) = @_;
	my ($link, $target) =
	  ($self->data_dir . '/pg_wal', $disk->path . '/pg_wal');
	system_or_bail('mv', readlink($link) // $link, $target);
	unlink $link;
	symlink $target, $link or croak "could not create $link: $!";
	$self->{wal_disk} = $disk;
	$self->sync;
	return;
}

# Make the test's own changes to the files safe from a cut.
sub sync
{
	my ($self) = @_;
	$_->sync for $self->_disks;
	return;
}

sub _disks
{
	my ($self) = @_;
	return grep { defined } @$self{qw(disk wal_disk)},
	  $self->{nvwal}{ring_disk};
}

# Replace this stopped node's files with a standby of the primary.
sub follow
{
	my ($self, $primary) = @_;
	remove_tree($self->data_dir);
	$self->lose_ring;
	system_or_bail(
		qw(pg_basebackup --no-sync --no-manifest --checkpoint=fast --wal-method=fetch),
		'--dbname' => $primary->connstr,
		'--pgdata' => $self->data_dir);
	append_to_file($self->data_dir . '/standby.signal', '');
	$self->sync;
	$self->set(primary_conninfo => $primary->connstr);
	return;
}

sub _ring_directory_on
{
	my ($disk) = @_;
	mkdir $disk->path . '/rings';
	$disk->sync;
	return $disk->path . '/rings';
}

# As NvwalTest's, with "ring_disk" for a ring whose power is cut too.
sub configure
{
	my ($self, %options) = @_;
	my $ring = $self->{nvwal} = {
		medium => 'emulated',
		size => '1MB',
		%{ $self->{nvwal} // {} }, %options
	};
	@$ring{qw(medium mode ring_disk)} = (
		'block', undef, $ring->{ring_disk} // Rig::Disk->new(megabytes => 64))
	  if $ON_BLOCK
	  && ($ring->{medium} eq 'emulated' || $ring->{medium} eq 'block');
	$ring->{mode} &&= 'staged' unless HOOK;
	$ring->{ring_dir} //=
	  $ring->{ring_disk}
	  ? _ring_directory_on($ring->{ring_disk})
	  : Rig::Disk::directory();
	$self->set(
		'nvwal.directory' => $ring->{ring_dir},
		'nvwal.medium' => $ring->{medium},
		'nvwal.mode' => $ring->{mode},
		'nvwal.size' => $ring->{size});
	return;
}

# Change any settings, for the next start; undef means the default.
sub set
{
	my ($self, %settings) = @_;
	@{ $self->{settings} }{ keys %settings } = values %settings;
	$self->_write_settings if $self->{settings_file};
	return;
}

sub _all_settings
{
	my ($self) = @_;
	my %settings = (
		%SETTINGS, %{ $self->{settings} },
		port => $self->port,
		cluster_name => $self->name);
	return map { [ $_, $settings{$_} ] }
	  grep { defined $settings{$_} } sort keys %settings;
}

sub _write_settings
{
	my ($self) = @_;
	my $path = $self->{settings_file};
	append_to_file("$path.new",
		join '', map { "$_->[0] = '$_->[1]'\n" } $self->_all_settings);
	rename "$path.new", $path or croak "could not write $path: $!";
	return;
}

# Have a reload, and the tools, see the settings.  The file is in memory, with a
# link beside the data directory, so no cut loses it and no copy takes it along.
sub keep_settings_in_file
{
	my ($self) = @_;
	$self->{settings_file} = Rig::Disk::directory() . '/settings.conf';
	$self->_write_settings;
	symlink $self->{settings_file}, $self->{disk}->path . '/settings.conf'
	  or croak "symlink: $!";
	$self->append_conf('postgresql.conf',
		"include_if_exists '../settings.conf'")
	  if -d $self->data_dir;
	$self->sync;
	return;
}

sub reload
{
	my ($self) = @_;
	kill 'HUP', $self->{_pid} unless $self->has_exited;
	return;
}

# Vary how far pg_wal lags behind the ring, and how often data pages are written.
sub shuffle_settings
{
	my ($self) = @_;
	$self->set(
		wal_writer_delay => pick('5ms', '200ms', '10s', '10s'),
		wal_writer_flush_after => pick('64kB', '1MB', '16MB'),
		wal_buffers => pick('256kB', '4MB', '4MB'),
		'nvwal.max_writes_in_flight' => pick(0, 1, 16),
		shared_buffers => pick('1MB', '8MB', '8MB'));
	return;
}

sub client { return Rig::Client->new(shift) }

# Start the postmaster, and do not wait for it.
sub launch
{
	my ($self) = @_;
	croak $self->name . ' is already running' if $self->{_pid};
	my @options = map { "--$_->[0]=$_->[1]" } $self->_all_settings;
	note 'starting ' . $self->name . " with @options";
	@options = () if $self->{settings_file};
	append_to_file($self->logfile, '');
	$self->{log_offset} = -s $self->logfile;

	my $pid = fork // croak "could not fork: $!";
	if ($pid == 0)
	{
		delete $ENV{PGAPPNAME};
		open STDOUT, '>>', $self->logfile or _exit(1);
		open STDERR, '>&', \*STDOUT or _exit(1);
		exec 'postgres', '-D', $self->data_dir, @options or _exit(1);
	}
	$self->{_pid} = $pid;
	return;
}

# What has been logged since the last launch.
sub new_log
{
	my ($self) = @_;
	return slurp_file($self->logfile, $self->{log_offset});
}

sub has_exited
{
	my ($self) = @_;
	$self->{_pid} = $self->{paused} = undef
	  if $self->{_pid} && waitpid($self->{_pid}, WNOHANG) != 0;
	return !$self->{_pid};
}

# Wait for the code to return true, or return false if the postmaster exits.
sub _await
{
	my ($self, $what, $code) = @_;
	my $began = time;

	# The first tries come quickly, since callers time a power cut by them.
	my $outcome = eventually(
		$what,
		sub { $code->() ? 'done' : $self->has_exited && 'exited' },
		between => sub { sleep min(0.01, 0.0005 + (time - $began) / 10) },
		detail => sub { $self->new_log });
	return $outcome eq 'done' ? 1 : $code->();
}

sub await_log
{
	my ($self, $pattern) = @_;
	return $self->_await($pattern,
		sub { scalar($self->new_log =~ $pattern) });
}

# Returns false if the server exits instead.
sub await_ready { return shift->await_log($READY) }

sub await_exit
{
	my ($self) = @_;
	$self->_await('the server to exit', sub { 0 });
	return $self->new_log;
}

# The ring is settled right after this file is made.
sub _await_lock_file
{
	my ($self) = @_;
	return $self->_await('postmaster.pid',
		sub { -e $self->data_dir . '/postmaster.pid' });
}

sub start
{
	my ($self, %params) = @_;
	$self->launch;
	$self->_await_lock_file;
	for my $stage ($RING_SETTLED, $READY)
	{
		my $began = time;
		if (!$self->await_log($stage))
		{
			return 0 if $params{fail_ok};
			croak $self->name . " did not start:\n" . $self->new_log;
		}
		$self->{duration}{$stage} = time - $began;
	}
	$self->until_watchdog_has_started;
	return 1;
}

sub stop
{
	my ($self, $mode) = @_;
	return 1 if $self->has_exited;
	$self->resume_drain;
	kill(($mode // 'fast') eq 'fast' ? 'INT' : 'QUIT', $self->{_pid});
	$self->await_exit;
	return 1;
}

sub restart
{
	my ($self) = @_;
	$self->stop;
	return $self->start;
}

# As pg_ctl does, but whatever state pg_control is in.  It needs no connection.
sub request_promotion
{
	my ($self) = @_;
	$self->await_log(qr/LOG:  database system was /) or return;
	append_to_file($self->data_dir . '/promote', '');
	kill 'USR1', $self->{_pid};
	return;
}

# Returns whether it happened.
sub try_promote
{
	my ($self) = @_;
	$self->request_promotion;
	return $self->await_log(qr/ready to accept connections/);
}

sub await_synchronous_standby
{
	my ($self) = @_;
	my $connection = $self->client;
	eventually(
		'a synchronous standby',
		sub {
			$connection->rows(
				"SELECT FROM pg_stat_replication WHERE sync_state = 'sync' AND state = 'streaming'"
			);
		});
	return;
}

# Wait until the standby has replayed all that this primary has done.
sub await_replay
{
	my ($self, $standby) = @_;
	my $lsn = $self->client->text('SELECT nvwal_drain()');
	my $connection = $standby->client;
	eventually(
		"the replay of $lsn",
		sub {
			$connection->rows(
				"SELECT WHERE pg_last_wal_replay_lsn() >= '$lsn'");
		});
	return;
}

sub crash
{
	my ($self) = @_;
	return if $self->has_exited;
	my $pid = $self->{_pid};
	$self->SUPER::crash;
	waitpid $pid, 0;
	return;
}

# Searching /proc would give the server time to finish what it is doing.
sub _freeze
{
	my ($self) = @_;
	my $pid = $self->{_pid};
	my $list = "/proc/$pid/task/$pid/children";
	kill 'STOP', $pid;
	kill 'STOP', -e $list ? split ' ', slurp_file($list) : $self->children;
	return;
}

# Do what the kernel may do at any time: write out data pages, but no WAL.
sub _write_back_data
{
	my ($self) = @_;
	my $data = $self->data_dir;
	for my $directory ("$data/base/5", "$data/pg_xact")
	{
		for my $name (grep { /^[\dA-F]/ } slurp_dir($directory))
		{
			open my $file, '<', "$directory/$name" or next;
			$file->sync if (stat $file)[9] > time - 10;
			close $file;
		}
	}
	return;
}

# Lose all that is not synced, and the server with it; then mount the disks
# again.  An "abrupt" cut comes in the middle of system calls, and the server
# sees EIO before it dies.  A "lopsided" one spares the unsynced data pages.
sub cut_power
{
	my ($self, $kind) = @_;
	$kind //= pick('abrupt', 'lopsided');
	my @disks = chance(0.5) ? $self->_disks : reverse $self->_disks;
	note "$kind power cut of " . $self->name;
	if ($kind eq 'lopsided' && !$self->has_exited)
	{
		$self->_freeze;
		$self->_write_back_data;
	}
	$_->cut_power for @disks;
	$self->crash;
	$_->power_on for @disks;

	# A half-written one would stop any PostgreSQL.
	unlink $self->data_dir . '/postmaster.pid';
	$self->_finish_removing_segments if $self->{settings}{summarize_wal};
	return;
}

# A cut can stop the removal of old segments, which goes in no order, or of an old
# timeline's spare ones.  The WAL summarizer then begins at one that is left, and
# never passes the gap after it, nvwal or not.
sub _finish_removing_segments
{
	my ($self) = @_;
	my $wal = $self->data_dir . '/pg_wal';
	my $redo = $self->control("Latest checkpoint's REDO WAL file");
	my %left_at = $self->history(hex substr $redo, 0, 8);
	my ($gap) = grep { !-e "$wal/$_" } reverse $self->segments_up_to($redo);
	for my $name (grep { /^[\dA-F]{24}$/ } slurp_dir($wal))
	{
		my $timeline = hex substr $name, 0, 8;
		my $fork = $left_at{$timeline};
		unlink "$wal/$name"
		  if ($gap && substr($name, 8) le substr($gap, 8))
		  || ( $fork
			&& $name gt Rig::NodeFiles::segment_name($timeline, $fork));
	}
	return;
}

# Start, and cut the power at a random moment of one of the two stages, going by
# how long they took the last time.
sub cut_power_in_recovery
{
	my ($self) = @_;
	my $stage = pick($RING_SETTLED, $READY);
	my $delay = rand() * ($self->{duration}{$stage} // 0);
	$self->launch;
	$stage eq $READY
	  ? $self->await_log($RING_SETTLED)
	  : $self->_await_lock_file;
	sleep $delay;
	my $log = $self->new_log;
	croak $self->name . " did not start:\n$log" if $self->has_exited;
	$self->cut_power;
	tally(
		  $log =~ $READY        ? 'more cuts just after recovery'
		: $log =~ $RING_SETTLED ? 'more cuts during redo'
		: 'more cuts before redo',
		1);
	return;
}

sub lose_ring
{
	my ($self) = @_;
	unlink map { $self->ring_dir . "/$_" } $self->ring_files;
	$_->sync for $self->{nvwal}{ring_disk} // ();
	return;
}

# A cut may reach the ring's disk first, and leave the server time to drain.  Has
# that happened to this stopped node?  It must then lose nothing with its ring.
sub gave_up_ring
{
	my ($self) = @_;
	return 0 unless $self->{nvwal}{ring_disk};
	my (undef, $answer) =
	  $self->pg_nvwal(qw(discard --accept-loss --dry-run));
	return scalar $answer =~ /^No commits are in a ring that this cluster/;
}

# Try to start, and if that is refused for a missing ring, consent to
# its loss.  Returns whether it was.
sub accept_loss
{
	my ($self) = @_;
	return 0 if $self->start(fail_ok => 1);
	my ($nonce) =
	  $self->new_log =~ /FATAL:  ring file "[^"]*-(\w+)\.ring" is missing/
	  or croak $self->name . " did not start:\n" . $self->new_log;
	$self->set('nvwal.discard_ring' => $nonce);
	return 1;
}

# How much WAL the last start took from a ring.
sub restored_bytes
{
	my ($self) = @_;
	return ($self->new_log =~ /nvwal restored (\d+) bytes/)[0] // 0;
}

# Assert that the settings under test are in force, and that the ring, if there
# is one, has been taking commits or, on a standby, streamed WAL.
sub expect_setup
{
	my ($self) = @_;
	my ($medium, $mode) = @{ $self->{nvwal} }{qw(medium mode)};
	$mode //= $medium eq 'block' ? 'staged' : (MODES)[0];
	my $expected = join '|',
	  $self->{settings}{'nvwal.write_method'}        // 'stock',
	  $self->{settings}{'nvwal.partial_page_writes'} // 'off',
	  $self->ring_dir ? "t $medium $mode t" : 'f f';
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(
		$self->client->text(
			<<'SQL'), $expected, $self->name . " runs as $expected");
SELECT current_setting('nvwal.write_method'), current_setting('nvwal.partial_page_writes'),
       concat_ws(' ', active, CASE WHEN active THEN medium || ' ' || mode END, ring_commits > 0)
FROM nvwal_status, pg_stat_nvwal
SQL
}

1;
