# The methods of NvwalTest that stop its processes, and crash it with commits that are only in its ring.
package NvwalTest::Crashing;

use strict;
use warnings FATAL => 'all';

use Carp                    qw(croak);
use NvwalTest::Util         qw(eventually patch_file process_state);
use PostgreSQL::Test::Utils qw(slurp_dir slurp_file);
use Test::More;

my $notes = 0;

# The pids of the postmaster's children whose title matches.
sub children
{
	my ($self, $title) = @_;
	my @found;
	for my $pid (grep { /^\d+$/ } slurp_dir('/proc'))
	{
		my $stat = eval { slurp_file("/proc/$pid/stat") } // next;
		next unless $stat =~ /\) [^Z] $self->{_pid} /;
		push @found, $pid
		  if (eval { slurp_file("/proc/$pid/cmdline") } // '') =~
		  ($title // qr/^/);
	}
	return @found;
}

# Unlike a title, this can be had under QEMU too.
sub pid_of
{
	my ($self, $type) = @_;
	return $self->sql(
		"SELECT pid FROM pg_stat_activity WHERE backend_type = '$type'");
}

# The flags with which the watchdog, which drains for queries, has WAL segments open.
sub segment_flags
{
	my ($pid) = shift->children(qr/nvwal watchdog/);
	return map {
		oct((slurp_file("/proc/$pid/fdinfo/$_") =~ /^flags:\s+(\d+)/m)[0])
	  }
	  grep { (readlink "/proc/$pid/fd/$_" // '') =~ m{/[0-9A-F]{24}$} }
	  slurp_dir("/proc/$pid/fd");
}

# Send SQL at which a session stops its own process, and wait for that.  Returns its pid.
sub run_until_stopped
{
	my ($self, $client, $sql) = @_;
	my $pid = $client->text('SELECT pg_backend_pid()');
	$client->submit($sql);
	eventually('the session to stop', sub { process_state($pid) eq 'T' });
	return $pid;
}

# Stop whatever drains the ring, at a moment when it holds no lock: the WAL
# writer, or on a standby the watchdog.
sub pause_drain
{
	my ($self) = @_;
	return if $self->{paused};
	my $standby = $self->sql('SELECT pg_is_in_recovery()') eq 't';
	my $pid = eventually(
		'the draining process',
		sub {
			$standby
			  ? ($self->children(qr/nvwal watchdog/))[0]
			  : $self->pid_of('walwriter');
		});
	eventually(
		'it to be idle',
		sub {
			return 0 if process_state($pid) ne 'S';
			kill 'STOP', $pid;
			eventually('it to stop', sub { process_state($pid) eq 'T' });
			return 1
			  if $standby
			  || $self->sql(
				"SELECT wait_event FROM pg_stat_activity WHERE pid = $pid")
			  eq 'WalWriterMain';
			kill 'CONT', $pid;
			return 0;
		});
	$self->{paused} = $pid;
	return;
}

sub resume_drain
{
	my ($self) = @_;
	kill 'CONT', delete $self->{paused} if $self->{paused};
	return;
}

# Returns what nvwal_drain() does.  The watchdog does the work, so a standby's has to run meanwhile.
sub drain
{
	my ($self) = @_;
	my $was_paused = $self->{paused};
	$self->resume_drain;
	my $lsn = $self->sql('SELECT nvwal_drain()');
	$self->pause_drain if $was_paused;
	return $lsn;
}

# Kill every process of the server at once, with no chance to write anything.
sub crash
{
	my ($self) = @_;
	kill 'STOP', $self->{_pid};
	my @children = $self->children;
	kill 'STOP', @children;
	kill 'KILL', @children, $self->{_pid};
	eventually(
		'the server to die',
		sub {
			!grep { process_state($_) ne 'Z' } @children, $self->{_pid};
		});

	# Init may be slow to reap them, and the lock files would take them for alive.
	unlink $self->data_dir . '/postmaster.pid',
	  $self->host . '/.s.PGSQL.' . $self->port . '.lock';
	$self->{_pid} = $self->{paused} = undef;
	return;
}

# Is this text in any WAL segment?
sub pg_wal_has
{
	my ($self, $text) = @_;
	my $wal = $self->data_dir . '/pg_wal';
	return
	  scalar
	  grep { /^[0-9A-F]{24}$/ && index(slurp_file("$wal/$_"), $text) >= 0 }
	  slurp_dir($wal);
}

# Pause the drain, commit some rows one by one, and assert that they are not in
# pg_wal.  Returns their note, which is unique.
sub commit_in_ring
{
	my ($self, $rows) = @_;
	my $note = sprintf 'only-in-ring-%04d', ++$notes;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$self->pause_drain;
	$self->sql("INSERT INTO t (note) VALUES ('$note');\n" x ($rows // 10));
	ok(!$self->pg_wal_has($note) && $self->status('undrained_bytes') > 0,
		"commits $note are not in pg_wal");
	return $note;
}

# Commit ten rows that only the ring holds, and crash.  Returns their note, the
# ring's path and its nonce.
sub crash_with_commits
{
	my ($self) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $note = $self->commit_in_ring;
	my @ring = ($self->status('ring_file'), $self->status('nonce'));
	$self->crash;
	return ($note, @ring);
}

# Crash, and delete the ring.  Returns its nonce.
sub crash_losing_ring
{
	my ($self) = @_;
	my ($ring, $nonce) = split /\|/, $self->status('ring_file, nonce');
	$self->sql('SELECT pg_is_in_recovery()') eq 't'
	  ? $self->crash_losing_undrained
	  : $self->crash;
	unlink $ring or croak "could not delete $ring: $!";
	return $nonce;
}

# Crash a standby whose drain is paused.  Its walreceiver has written the
# undrained WAL without syncing it, so zero that, as a power cut may.
sub crash_losing_undrained
{
	my ($self) = @_;
	my ($from, $to, $timeline, $size) = split /\|/, $self->sql(<<'SQL');
SELECT drained_lsn - '0/0', persisted_lsn - '0/0', received_tli, bytes_per_wal_segment
FROM nvwal_status, pg_stat_wal_receiver, pg_control_init()
SQL
	$self->crash;
	my $segment = sprintf '%08X%08X%08X', $timeline, $from >> 32,
	  ($from & 0xFFFFFFFF) / $size;
	patch_file(
		$self->data_dir . "/pg_wal/$segment",
		$from % $size,
		"\0" x ($to - $from));
	return $to - $from;
}

1;
