# A PostgreSQL::Test::Cluster that runs nvwal, and the means to crash it with
# commits that are only in its ring.
package NvwalTest;

use strict;
use warnings FATAL => 'all';
use feature 'state';

use parent 'PostgreSQL::Test::Cluster';

use Carp qw(croak);
use Digest::SHA;
use Exporter   qw(import);
use Fcntl      qw(:flock);
use File::Find qw(find);
use File::Path qw(remove_tree);
use IPC::Run;
use PostgreSQL::Test::Utils qw(slurp_dir slurp_file);
use Test::More;
use Time::HiRes qw(usleep);

our @EXPORT_OK =
  qw(MARKER SUMMARIZE eventually lsn_number patch_file read_binary run_program);

sub MARKER { return 'pg_replslot/NVWAL-DO-NOT-DELETE-run-pg_nvwal-status' }

# The setting that turns on the WAL summarizer, or nothing on PostgreSQL 15.
sub SUMMARIZE { return $ENV{PG_MAJOR} >= 17 ? 'summarize_wal = on' : '' }

# Nothing may flush WAL behind a test's back.
my $QUIET = <<'CONF';
shared_buffers = 32MB
bgwriter_lru_maxpages = 0
autovacuum = off
checkpoint_timeout = 1h
max_wal_size = 1GB
restart_after_crash = on
wal_retrieve_retry_interval = 100ms
log_statement = none
CONF

# A mutant is caught by the first failure.
Test2::API::test2_add_callback_context_release(
	sub {
		state $has_failed;
		croak 'a test has failed'
		  if !shift->hub->is_passing && !$has_failed++;
	}) if $ENV{NVWAL_FAIL_FAST};

# Wait until the code returns true, and return that; die after the timeout.
sub eventually
{
	my ($what, $code) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;
	while (time < $deadline)
	{
		my $result = $code->();
		return $result if $result;
		usleep(10_000);
	}
	croak "timed out waiting for $what";
}

sub lsn_number
{
	my ($high, $low) = split m{/}, shift;
	return hex($high) << 32 | hex($low);
}

sub read_binary
{
	my ($path) = @_;
	open my $file, '<:raw', $path or croak "could not open $path: $!";
	my $bytes = do { local $/ = undef; <$file> };
	close $file;
	return $bytes;
}

sub patch_file
{
	my ($path, $offset, $bytes) = @_;
	open my $file, '+<:raw', $path or croak "could not open $path: $!";
	seek $file, $offset, 0;
	print {$file} $bytes;
	close $file or croak "could not write $path: $!";
	return;
}

# Returns the exit status, standard output and standard error.
sub run_program
{
	my (@command) = @_;
	my ($out, $err) = ('', '');
	IPC::Run::run(\@command, '<', \undef, '>', \$out, '2>', \$err);
	return (($? & 127) ? 128 + ($? & 127) : $? >> 8, $out, $err);
}

# A new cluster, started, with the extension and table t(id, note).  Options:
#   medium, mode, size   the settings (emulated, mapped, 4MB)
#   ring_dir             nvwal.directory; '' for none
#   conf                 more lines for postgresql.conf
#   init                 more arguments for init()
#   version              of the extension
sub create
{
	my ($class, $name, %options) = @_;
	my $self = $class->new($name);
	$self->init(allows_streaming => 'logical', @{ $options{init} // [] });
	$self->append_conf('postgresql.conf',
		$QUIET . "shared_preload_libraries = 'nvwal'");
	$self->configure(%options);
	$self->start;
	$self->safe_psql('postgres',
			'CREATE EXTENSION nvwal'
		  . ($options{version} ? " VERSION '$options{version}'" : '')
		  . '; CREATE TABLE t (id serial PRIMARY KEY, note text)');

	# Only 18 looks along the path for the extension's library.
	$self->sql(
		"UPDATE pg_proc SET probin = 'nvwal' WHERE probin = '\$libdir/nvwal'")
	  if ($options{conf} // '') =~ /dynamic_library_path/;
	$self->sql(<<"SQL") if $self->pg_version < 16;
CREATE FUNCTION pg_log_standby_snapshot() RETURNS pg_lsn LANGUAGE C AS '$ENV{NVWAL_BACKPORTS}';
SQL
	$self->sql(<<"SQL") if $self->pg_version < 18;
CREATE FUNCTION pg_buffercache_evict_all() RETURNS void LANGUAGE C AS '$ENV{NVWAL_BACKPORTS}';
SQL
	$self->expect_ring
	  if $self->ring_dir && $self->{nvwal}{medium} ne 'replicated';
	return $self;
}

# A streaming standby of this node with the same configuration, and so the same
# ring directory.  Takes the options of create().
sub standby
{
	my ($self, $name, %options) = @_;
	my $standby = ref($self)->new($name);
	$self->backup($name);
	$standby->init_from_backup(
		$self, $name,
		has_streaming => 1,
		@{ $options{init} // [] });
	$standby->{nvwal} = { %{ $self->{nvwal} } };
	$standby->configure(%options);
	$standby->start;
	return $standby;
}

# Change settings, for the next start.
sub configure
{
	my ($self, %options) = @_;
	my $set = $self->{nvwal} = {
		medium => 'emulated',
		size => '4MB',
		%{ $self->{nvwal} // {} }, %options
	};
	$set->{ring_dir} //= PostgreSQL::Test::Utils::tempdir('ring');
	(my $quoted = $set->{ring_dir}) =~ s/(['\\])/$1$1/g;
	$self->append_conf(
		'postgresql.conf',
		join "\n",
		"nvwal.directory = '$quoted'",
		"nvwal.medium = $set->{medium}",
		'nvwal.mode = ' . ($set->{mode} // 'auto'),
		"nvwal.size = '$set->{size}'",
		$options{conf} // '');
	return;
}

sub sql { my ($self, $sql) = @_; return $self->safe_psql('postgres', $sql) }

# As run_program, for a server that may refuse the connection: psql() then dies
# of a broken pipe if the program exits before it has been fed.
sub try_sql
{
	my ($self, $sql) = @_;
	return run_program(
		$self->installed_command('psql'),
		'-XAtq', '-d', $self->connstr('postgres'),
		'-c', $sql);
}

sub status
{
	my ($self, $expr) = @_;
	return $self->sql("SELECT $expr FROM nvwal_status");
}

sub counter
{
	my ($self, $expr) = @_;
	return $self->sql("SELECT $expr FROM pg_stat_nvwal");
}

# The commits that have waited for pg_wal since the last call, as "reason=count ...".
sub take_fallbacks
{
	my ($self) = @_;
	return $self->sql(<<'SQL');
SELECT string_agg(reason || '=' || commits, ' ' ORDER BY reason) FROM pg_stat_nvwal_fallbacks WHERE commits > 0;
SELECT pg_stat_nvwal_reset() \gset
SQL
}

# Change a setting by a reload, and wait until new sessions have it.
sub reload_with
{
	my ($self, $name, $value) = @_;
	$self->sql("ALTER SYSTEM SET $name = '$value'");
	$self->reload;
	return $self->until_true("current_setting('$name') = '$value'");
}

sub until_active
{
	my ($self, $wanted) = @_;
	return $self->until_true('(SELECT active FROM nvwal_status) = '
		  . ($wanted ? 'true' : 'false'));
}

sub ring_dir { return shift->{nvwal}{ring_dir} }
sub marker   { return shift->data_dir . '/' . MARKER }

sub marker_copy { return shift->data_dir . '/pg_wal/NVWAL-binding' }

# Delete the marker, and its copy in pg_wal.
sub lose_marker
{
	my ($self) = @_;
	remove_tree($self->marker, $self->marker_copy);
	return;
}

# The names in the ring directory.
sub ring_files
{
	my ($self) = @_;
	my @names = sort grep { !/^\.\.?$/ } slurp_dir($self->ring_dir);
	return @names;
}

# Assert that the ring under test is the one that takes this primary's commits.
sub expect_ring
{
	my ($self) = @_;
	my $medium = $self->{nvwal}{medium};
	my $mode = $self->{nvwal}{mode}
	  // ($medium eq 'block' ? 'staged' : 'mapped');
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $seen = $self->sql(<<'SQL');
SET synchronous_commit = local;
SELECT ring_commits AS before FROM pg_stat_nvwal \gset
SELECT pg_logical_emit_message(true, 'nvwal', '') AS lsn \gset
SELECT active, medium, mode, ring_commits > :before FROM nvwal_status, pg_stat_nvwal;
SQL
	return is($seen, "t|$medium|$mode|t",
		$self->name . " commits to a ring on medium $medium in mode $mode");
}

# The pids of the postmaster's children whose title matches.
sub children
{
	my ($self, $title) = @_;
	my @found;
	for my $pid (grep { /^\d+$/ } slurp_dir('/proc'))
	{
		my $stat = eval { read_binary("/proc/$pid/stat") } // next;
		next unless $stat =~ /\) [^Z] $self->{_pid} /;
		push @found, $pid
		  if (eval { read_binary("/proc/$pid/cmdline") } // '') =~
		  ($title // qr/^/);
	}
	return @found;
}

# The flags with which a process has WAL segments open.
sub segment_flags
{
	my (undef, $pid) = @_;
	return map {
		oct((read_binary("/proc/$pid/fdinfo/$_") =~ /^flags:\s+(\d+)/m)[0])
	  }
	  grep { (readlink "/proc/$pid/fd/$_" // '') =~ m{/[0-9A-F]{24}$} }
	  slurp_dir("/proc/$pid/fd");
}

sub _process_state
{
	my ($pid) = @_;
	return ((eval { read_binary("/proc/$pid/stat") } // '') =~ /\) (\w) /)[0]
	  // 'gone';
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
			($self->children($standby ? qr/nvwal watchdog/ : qr/walwriter/))
			  [0];
		});
	eventually(
		'it to be idle',
		sub {
			return 0 if _process_state($pid) ne 'S';
			kill 'STOP', $pid;
			eventually('it to stop', sub { _process_state($pid) eq 'T' });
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

# A stopped process would hold up the shutdown.
sub stop
{
	my ($self, @arguments) = @_;
	$self->resume_drain;
	return $self->SUPER::stop(@arguments);
}

sub restart
{
	my ($self, @arguments) = @_;
	$self->resume_drain;
	return $self->SUPER::restart(@arguments);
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
			!grep { _process_state($_) !~ /^(gone|Z)$/ } @children,
			  $self->{_pid};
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
	  grep { /^[0-9A-F]{24}$/ && index(read_binary("$wal/$_"), $text) >= 0 }
	  slurp_dir($wal);
}

# Pause the drain, commit some rows one by one, and assert that they are not in
# pg_wal.  Returns their note, which is unique.
my $notes = 0;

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

sub count_of
{
	my ($self, $note) = @_;
	return $self->sql("SELECT count(*) FROM t WHERE note = '$note'");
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

# A digest of table t, to compare nodes by.
sub rows_digest
{
	return
	  shift->sql(
		"SELECT count(*), md5(string_agg(t::text, ',' ORDER BY id)) FROM t");
}

# A line of pg_controldata.
sub control
{
	my ($self, $label) = @_;
	return ((run_program('pg_controldata', $self->data_dir))[1] =~
		  /^\Q$label\E: +(.*)/m)[0];
}

# Start a server that may never take connections, and wait until it logs this.
# Returns what it has logged.
sub start_until
{
	my ($self, $pattern) = @_;
	my $offset = -s $self->logfile;
	my $launched = system(
		'pg_ctl', 'start', '--no-wait', '--silent',
		'--pgdata' => $self->data_dir,
		'--log' => $self->logfile,
		'--options' => '--cluster-name=' . $self->name);
	croak 'could not run pg_ctl' if $launched != 0;
	$self->wait_for_log($pattern, $offset);
	$self->{_pid} = eval {
		0 + (split /\n/, read_binary($self->data_dir . '/postmaster.pid'))[0];
	};
	return slurp_file($self->logfile, $offset);
}

# As start_until, for a server that then stops by itself.
sub start_until_stopped
{
	my ($self) = @_;
	my $log = $self->start_until(qr/database system is shut down/);
	eventually('the server to exit',
		sub { !-e $self->data_dir . '/postmaster.pid' });
	$self->{_pid} = undef;
	return $log;
}

# Configure this stopped node as a standby.  pg_rewind copies the source's port.
sub point_at
{
	my ($self, $upstream) = @_;
	$self->append_conf('postgresql.conf', 'port = ' . $self->port);
	return $self->enable_streaming($upstream);
}

# Returns pg_rewind's exit status and messages.
sub rewind_from
{
	my ($self, $source) = @_;
	$source->sql('CHECKPOINT');
	my ($status, undef, $messages) = run_program(
		'pg_rewind', '--no-sync',
		'--target-pgdata' => $self->data_dir,
		'--source-server' => $source->connstr('postgres'));
	return ($status, $messages);
}

# Assert that this standby gets a new commit of the primary, and has the same rows.
sub equals
{
	my ($self, $primary, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$primary->sql(
		"INSERT INTO t (note) VALUES ('latest'); SELECT nvwal_drain()");
	$self->catch_up($primary);
	return is($self->rows_digest, $primary->rows_digest, $name);
}

# Returns the exit status and messages of a session in single-user mode.
sub single_user
{
	my ($self) = @_;
	return (
		run_program(
			'postgres', '--single', '-D', $self->data_dir, 'postgres')
	)[ 0, 2 ];
}

# Another node's ring, in a directory that the two share.
sub _is_in_use
{
	my ($path) = @_;
	open my $file, '<', $path or return 0;
	my $is_free = flock $file, LOCK_SH | LOCK_NB;
	close $file;
	return !$is_free;
}

# A digest of all that a refusal has to leave alone.
sub fingerprint
{
	my ($self) = @_;
	my $digest = Digest::SHA->new(1);
	my @roots =
	  grep { -d }
	  map({ $self->data_dir . "/$_" }
		qw(global pg_wal pg_xact pg_replslot base/5)), $self->ring_dir;
	find(
		{
			no_chdir => 1,
			preprocess => sub { return (sort @_) },
			wanted =>
			  sub { $digest->add($_); $digest->addfile($_, 'b') if -f && -r && !_is_in_use($_) }
		},
		@roots);
	return $digest->hexdigest;
}

# Try to start, and return whether it worked and what was logged.
sub try_start
{
	my ($self) = @_;
	my $offset = -s $self->logfile // 0;
	local $self->{may_exit} = 1;
	my $started = $self->start(fail_ok => 1) && $self->{_pid} ? 1 : 0;
	return ($started, slurp_file($self->logfile, $offset));
}

# pg_ctl reports success if a standby that had stopped cleanly refuses to start.
sub _update_pid
{
	my ($self, $is_running) = @_;
	return $self->SUPER::_update_pid($self->{may_exit} ? -1 : $is_running);
}

# Assert that the server starts and logs this.
sub starts_with
{
	my ($self, $pattern, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($started, $log) = $self->try_start;
	croak "$name: the server did not start:\n$log" unless $started;
	like($log, $pattern, $name);
	return $log;
}

# Assert that the server refuses to start, logs this, and changes nothing.
sub refuses
{
	my ($self, $pattern, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $before = $self->fingerprint;
	my ($started, $log) = $self->try_start;
	croak "$name: the server started:\n$log" if $started;
	like($log, $pattern, "$name: refused");
	is($self->fingerprint, $before, "$name: no file changed");
	return $log;
}

# Make this primary's commits wait for these standbys, or with '' for none.
sub wait_for_standbys
{
	my ($self, $names) = @_;
	$self->sql("ALTER SYSTEM SET synchronous_standby_names = '$names'");
	$self->reload;
	return $self->until_true(($names ? '' : 'NOT ')
		. "EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync')"
	);
}

# Wait until an SQL expression is true; die after the timeout.
sub until_true
{
	my ($self, $expr) = @_;
	eventually("$expr on " . $self->name,
		sub { join('|', $self->try_sql("SELECT $expr")) eq "0|t\n|" });
	return;
}

# Wait until this standby has replayed all that the primary has committed.
sub catch_up
{
	my ($self, $primary) = @_;
	my $lsn = $primary->lsn('flush');
	return $self->until_true("pg_last_wal_replay_lsn() >= '$lsn'");
}

# Assert that the ring under test is the one that this standby acknowledges from.
sub expect_standby_ring
{
	my ($self, $primary) = @_;
	my $medium = $self->{nvwal}{medium};
	my $mode = $self->{nvwal}{mode}
	  // ($medium eq 'block' ? 'staged' : 'mapped');
	my $commit = sub {
		$primary->sql(
			"SET synchronous_commit = local; SELECT pg_logical_emit_message(true, 'nvwal', '')"
		);
		$self->catch_up($primary);
	};
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	# It takes an fsync of streamed WAL to activate the ring.
	eventually('an active ring',
		sub { $commit->(); $self->status('active') eq 't' });
	my $before = $self->counter('ring_commits');
	$commit->();
	return is(
		$self->sql(
			"SELECT active, medium, mode, ring_commits > $before FROM nvwal_status, pg_stat_nvwal"
		),
		"t|$medium|$mode|t",
		$self->name
		  . " acknowledges from a ring on medium $medium in mode $mode");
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

sub pg_nvwal
{
	my ($self, $command, @arguments) = @_;
	return run_program('pg_nvwal', $command, '-D', $self->data_dir,
		@arguments);
}

# Load pgTAP.  Test::More does the counting, so that pgTAP's own, which writes
# to a temporary table, can be taken out and its assertions run on a standby.
sub load_pgtap
{
	my ($self) = @_;
	$self->sql(<<"SQL");
\\i '$ENV{PGTAP_SQL}'
CREATE OR REPLACE FUNCTION add_result(bool, bool, text, text, text) RETURNS integer RETURN 1;
CREATE OR REPLACE FUNCTION _get(text) RETURNS integer RETURN 0;
CREATE OR REPLACE FUNCTION _set(text, integer) RETURNS integer RETURN \$2;
CREATE OR REPLACE FUNCTION _todo() RETURNS text RETURN NULL::text;
SQL
	return;
}

# Run pgTAP assertions, given as calls, and report each as a test.
sub pgtap
{
	my ($self, @calls) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	for my $call (@calls)
	{
		my $result = $self->sql("SELECT $call");
		ok(scalar($result =~ /^ok /),
			$self->name . ': ' . (($result =~ / - (.*)/)[0] // $call))
		  or diag($result);
	}
	return;
}

1;
