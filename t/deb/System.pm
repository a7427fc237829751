# The cluster "main" of a throwaway Debian, for tests that run in it as root.
package System;

use strict;
use warnings FATAL => 'all';

use Carp     qw(croak);
use Exporter qw(import);
use Test::More;

our @EXPORT_OK =
  qw(crash_with_commits follow_steps restart run running_program sql try version_of);

BAIL_OUT('this replaces the system\'s PostgreSQL; run "make test-deb"')
  if !-e '/throwaway' || -e '/usr/lib/postgresql';

my $MAJOR = $ENV{PG_MAJOR};
my $data = "/var/lib/postgresql/$MAJOR/main";
chdir '/' or die "chdir: $!";

# Returns whether a command succeeded, and all that it printed.
sub try
{
	my (@command) = @_;
	open my $pipe, '-|', 'sh', '-c', 'exec "$@" </dev/null 2>&1', '-',
	  @command
	  or croak "could not run $command[0]: $!";
	my $output = do { local $/ = undef; <$pipe> };
	chomp $output;
	return (scalar close($pipe), $output =~ s/\n\z//r);
}

sub run
{
	my (@command) = @_;
	my ($succeeded, $output) = try(@command);
	croak "\"@command\" failed: $output" unless $succeeded;
	return $output;
}

sub sql { return run(qw(runuser -u postgres -- psql -XAtqc), shift) }

sub restart
{
	try('pg_ctlcluster', $MAJOR, qw(main stop));
	return run('pg_ctlcluster', $MAJOR, qw(main start));
}

# Run the commands under a heading of a page, as a user would, and return what they printed.
sub follow_steps
{
	my ($page, $heading) = @_;
	my %section =
	  (run('cat', "/nvwal/$page") . "\n") =~ /^#+ (.*)\n((?:(?!#+ ).*\n)*)/mg;
	my @blocks = ($section{$heading} // '') =~ /^ *```sh\n(.*?)^ *```/msg;
	ok(@blocks > 0, "$page has commands for \"$heading\"");

	# "set -e" by itself would pass over a failure on the left of "&&".
	my $script = join('', @blocks) =~ s/ && /\n/gr;
	return run(qw(env -u PG_MAJOR bash -ec), "cd /nvwal\n$script");
}

# The state and the version of a package, such as "installed 15.18-0+deb12u1".
sub version_of
{
	return (try('dpkg-query', '-Wf', '${db:Status-Status} ${Version}', shift))
	  [1];
}

sub running_program
{
	return
	  readlink '/proc/' . run('head', '-n1', "$data/postmaster.pid") . '/exe';
}

# Stop the WAL writer while it sleeps, when it holds no lock.
sub pause_wal_writer
{
	my $from = "FROM pg_stat_activity WHERE backend_type = 'walwriter'";
	my $writer = sql("SELECT pid $from");
	for (1 .. 1000)
	{
		kill 'STOP', $writer;
		return if sql("SELECT lower(wait_event) $from") eq 'walwritermain';
		kill 'CONT', $writer;
	}
	croak 'the WAL writer never went to sleep';
}

sub in_pg_wal { return (try('grep', '-rqF', shift, "$data/pg_wal"))[0] }

# Commit 100 rows that only the ring holds, and kill every process.
sub crash_with_commits
{
	my ($note) = @_;
	sql('CHECKPOINT');
	pause_wal_writer();
	sql("BEGIN; INSERT INTO t VALUES ('$note'); COMMIT;" x 100);
	ok(!in_pg_wal($note), "the commits \"$note\" are not in pg_wal");
	my $postmaster = run('head', '-n1', "$data/postmaster.pid");
	kill 'STOP', $postmaster;
	my @processes = ($postmaster, split ' ', run('pgrep', '-P', $postmaster));
	kill 'KILL', @processes;
	sleep 1 while kill 0, @processes;
	return;
}

1;
