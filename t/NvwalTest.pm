# A PostgreSQL::Test::Cluster that runs nvwal.  More of its methods are in NvwalTest/.
package NvwalTest;

use strict;
use warnings FATAL => 'all';
use feature 'state';

use parent
  qw(NvwalTest::Crashing NvwalTest::Standbys NvwalTest::Starting PostgreSQL::Test::Cluster);

use Carp       qw(croak);
use Exporter   qw(import);
use File::Path qw(remove_tree);
use NvwalTest::Util
  qw(eventually lsn_number patch_file process_state run_program);
use PostgreSQL::Test::Utils qw(slurp_dir slurp_file);
use Test::More;

our @EXPORT_OK =
  qw(HOOK MARKER MODES SUMMARIZE needs_hook eventually lsn_number patch_file process_state run_program);

sub MARKER { return 'pg_replslot/NVWAL-DO-NOT-DELETE-run-pg_nvwal-status' }

# Does the server have the core hook?
sub HOOK { return $ENV{HOOK} eq 'yes' }

# The modes of a flat ring on this server, the default first.
sub MODES { return HOOK ? qw(mapped staged) : qw(staged) }

# In a block named SKIP: leave it, unless the server has the hook.
sub needs_hook
{
	my ($feature) = @_;
	skip("needs the hook for $feature", 1) unless HOOK;
	return;
}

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
nvwal.allow_unpatched = on
nvwal.max_undrained_age = 0
max_connections = 24
CONF

# A mutant is caught by the first failure.
Test2::API::test2_add_callback_context_release(
	sub {
		state $has_failed;
		croak 'a test has failed'
		  if !shift->hub->is_passing && !$has_failed++;
	}) if $ENV{NVWAL_FAIL_FAST};

# A new cluster, started, with the extension and table t(id, note).  Options:
#   medium, mode, size   the settings (emulated, mapped, 4MB)
#   ring_dir             nvwal.directory; '' for none
#   conf                 more lines for postgresql.conf
#   init                 more arguments for init()
#   logical              wal_level = logical, in place of replica
#   names_standbys       send undrained WAL to standbys even so, but do not wait for them
#   version              of the extension
sub create
{
	my ($class, $name, %options) = @_;
	my $self = $class->new($name);
	$self->init(
		allows_streaming => $options{logical} ? 'logical' : 1,
		@{ $options{init} // [] });
	$self->append_conf('postgresql.conf',
		$QUIET . "shared_preload_libraries = 'nvwal'");
	$self->append_conf('postgresql.conf',
		"synchronous_standby_names = '*'\nsynchronous_commit = local")
	  if $options{names_standbys};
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
	$self->until_watchdog_has_started;
	$self->expect_ring
	  if $self->ring_dir && $self->{nvwal}{medium} ne 'replicated';
	return $self;
}

# Change settings, for the next start.  Without the hook, staged stands in for mode mapped.
sub configure
{
	my ($self, %options) = @_;
	my $set = $self->{nvwal} = {
		medium => 'emulated',
		size => '4MB',
		%{ $self->{nvwal} // {} }, %options
	};
	$set->{mode} &&= 'staged' unless HOOK;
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

sub sql
{
	my ($self, $sql) = @_;
	return $self->safe_psql('postgres', $sql,
		timeout => $PostgreSQL::Test::Utils::timeout_default);
}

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

# Wait until the ring takes commits, or until a crash would need none.
sub until_active
{
	my ($self, $wanted) = @_;
	return $self->until_true(
		($wanted ? 'active AND inactive_reason IS NULL' : 'NOT active')
		. ' FROM nvwal_status');
}

# Have the ring given up and then taken into use again, with the same file.
sub suspend_ring
{
	my ($self) = @_;
	$self->reload_with('full_page_writes', 'off');
	return $self->until_active(0);
}

sub resume_ring
{
	my ($self) = @_;
	$self->reload_with('full_page_writes', 'on');
	return eventually(
		'a checkpoint with page images',
		sub {
			$self->sql('CHECKPOINT; SELECT inactive_reason FROM nvwal_status')
			  !~ /full_page_writes/;
		});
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

# For a test that tears the last write afterwards: a real tear is never recorded as written.
sub forget_how_far_written
{
	my ($self) = @_;
	truncate $self->marker . '/written', 0 or croak "truncate: $!";
	return;
}

# Wait until the marker says how far the ring is written, which tells it from any older copy.
sub until_recorded_as_written
{
	my ($self) = @_;
	my $persisted = lsn_number($self->status('persisted_lsn'));
	return eventually(
		'the marker to say how far the ring is written',
		sub {
			unpack('x8 Q', slurp_file($self->marker . '/written')) >=
			  $persisted;
		});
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
	  // ($medium eq 'block' ? 'staged' : (MODES)[0]);
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$self->until_watchdog_has_started;
	my $seen = $self->sql(<<'SQL');
SET synchronous_commit = local;
SELECT ring_commits AS before FROM pg_stat_nvwal \gset
SELECT pg_logical_emit_message(true, 'nvwal', '') AS lsn \gset
SELECT active, medium, mode, ring_commits > :before FROM nvwal_status, pg_stat_nvwal;
SQL
	return is($seen, "t|$medium|$mode|t",
		$self->name . " commits to a ring on medium $medium in mode $mode");
}

# A stopped process would hold up the shutdown.
sub stop
{
	my ($self, @arguments) = @_;
	$self->resume_drain;
	return $self->SUPER::stop(@arguments);
}

sub start
{
	my ($self, @arguments) = @_;
	my $started = $self->SUPER::start(@arguments);
	$self->until_watchdog_has_started if $started && $self->{_pid};
	return $started;
}

sub restart
{
	my ($self, @arguments) = @_;
	$self->resume_drain;
	my $started = $self->SUPER::restart(@arguments);
	$self->until_watchdog_has_started if $started;
	return $started;
}

sub promote
{
	my ($self, @arguments) = @_;
	$self->SUPER::promote(@arguments);
	return $self->until_watchdog_has_started;
}

# Without the hook, the watchdog activates the ring a moment after recovery has ended.
sub until_watchdog_has_started
{
	my ($self) = @_;
	return if HOOK;
	eventually(
		'the watchdog to start',
		sub {
			my (undef, $reason) =
			  $self->try_sql('SELECT inactive_reason FROM nvwal_status');
			return $reason !~ /watchdog has yet|being switched/;
		});
	return;
}

sub count_of
{
	my ($self, $note) = @_;
	return $self->sql("SELECT count(*) FROM t WHERE note = '$note'");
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

# pg_ctl reports success if a standby that had stopped cleanly refuses to start.
sub _update_pid
{
	my ($self, $is_running) = @_;
	return $self->SUPER::_update_pid($self->{may_exit} ? -1 : $is_running);
}

# Wait until an SQL expression is true; die after the timeout.
sub until_true
{
	my ($self, $expr) = @_;
	eventually("$expr on " . $self->name,
		sub { join('|', $self->try_sql("SELECT $expr")) eq "0|t\n|" });
	return;
}

sub pg_nvwal
{
	my ($self, $command, @arguments) = @_;
	return run_program('pg_nvwal', $command, '-D', $self->data_dir,
		@arguments);
}

sub load_pgtap
{
	return shift->sql("\\i '$ENV{PGTAP_SQL}'");
}

# Run a pgTAP file of sql/ with these variables, and compare each row with expected/.
sub pgtap
{
	my ($self, $name, %variables) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($status, $out, $err) = run_program(
		qw(psql -XAtq --set=ON_ERROR_STOP=1),
		map({ "--set=$_=$variables{$_}" } keys %variables),
		'-d',
		$self->connstr('postgres'),
		'-f',
		"sql/$name.sql");
	my @rows = grep { !/^#/ } split /\n/, $out;
	my @expected = split /\n/, slurp_file("expected/$name.out");
	is($rows[$_], $expected[$_], "$name: $expected[$_]")
	  or diag $out
	  for keys @expected;
	return is("$status$err " . @rows, '0 ' . @expected,
		"$name: and nothing else");
}

1;
