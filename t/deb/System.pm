# The cluster "main" of a throwaway Debian, for tests that run in it as root.
package System;

use strict;
use warnings FATAL => 'all';

use Carp     qw(croak);
use Exporter qw(import);
use Test::More;

our @EXPORT_OK = qw(crash_with_commits restart run sql try);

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

sub in_pg_wal { return (try('grep', '-rqF', shift, "$data/pg_wal"))[0] }

# Commit 100 rows that only the ring holds, and kill every process.
sub crash_with_commits
{
	my ($note) = @_;
	my $writer =
	  sql(
		"SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'");
	sql('CHECKPOINT');
	sleep 1;    # for the WAL writer to go idle, and hold no lock
	kill 'STOP', $writer;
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
