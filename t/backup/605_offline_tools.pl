# pg_checksums, pg_upgrade and pg_resetwal on a cluster with commits in its ring.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(eventually run_program);
use PostgreSQL::Test::Utils;
use Test::More;

my @checksummed = (extra => ['--data-checksums']);
my $old = NvwalTest->create('old', init => \@checksummed);
my $new = NvwalTest->new('new');
$new->init(allows_streaming => 'logical', @checksummed);
$new->configure(
	ring_dir => $old->ring_dir,
	conf =>
	  "shared_preload_libraries = 'nvwal'\nbgwriter_lru_maxpages = 0\nshared_buffers = 32MB\nautovacuum = off\nnvwal.allow_unpatched = on\nmax_connections = 20"
);

# pg_upgrade writes scripts to the working directory.
chdir $new->basedir or die "chdir: $!";
my $bindir = $old->config_data('--bindir');
my @upgrade = (
	'pg_upgrade', '--no-sync',
	'--old-bindir' => $bindir,
	'--new-bindir' => $bindir,
	'--old-datadir' => $old->data_dir,
	'--new-datadir' => $new->data_dir,
	'--old-port' => $old->port,
	'--new-port' => $new->port,
	'--socketdir' => $new->host);
my @checksums = ('pg_checksums', '--no-sync', '--pgdata' => $old->data_dir);

sub is_refused
{
	my ($pattern, @command) = @_;
	my $before = $old->fingerprint;
	my ($status, $out, $err) = run_program(@command);
	like(
		"$status $out$err",
		qr/^1 .*$pattern/s,
		"$command[0] refuses a crashed cluster");
	return is($old->fingerprint, $before, 'and changes nothing');
}

my @notes = ($old->crash_with_commits)[0];
is_refused('cluster must be shut down', @checksums, '--disable');
is_refused('was not shut down cleanly', @upgrade);
is_refused('was not shut down cleanly', 'pg_resetwal', $old->data_dir);

note 'after a clean stop';
$old->start;
push @notes, $old->commit_in_ring;
$old->stop;
command_ok([ @checksums, "--$_" ], "pg_checksums --$_ works")
  for qw(disable enable check);

# It takes a stale lock file as a sign to start and stop the server first.
note 'pg_upgrade where the crash left postmaster.pid behind';
$old->start;
my $lock_file = slurp_file($old->data_dir . '/postmaster.pid');
my $pid = $old->{_pid};
push @notes, ($old->crash_with_commits)[0];
eventually('the postmaster to be reaped', sub { !kill 0, $pid });
append_to_file($old->data_dir . '/postmaster.pid', $lock_file);
command_ok([ @upgrade, '--check' ], 'pg_upgrade --check works');
ok($old->pg_wal_has($notes[-1]), 'by recovering the ring first');

command_ok(\@upgrade, 'pg_upgrade works after a clean stop');
is_deeply([ $old->ring_files ], [], 'and leaves no ring behind');
$new->start;
is($new->count_of($_), 10, "the new cluster has commits $_") for @notes;
$new->expect_ring;

note 'pg_resetwal --force';
$new->sql('CHECKPOINT');
my ($lost, $ring) = $new->crash_with_commits;
command_ok([ 'pg_resetwal', '--force', $new->data_dir ], 'pg_resetwal works');
$new->starts_with(
	qr/WARNING:  nvwal did not apply ring \w+, because the data directory was restored or reset/,
	'the ring is not applied over the new WAL');
is($new->count_of($notes[0]) . '|' . $new->count_of($lost),
	'10|0', 'the cluster is as of its last checkpoint');
ok(-f ($ring =~ s/\.ring$/.orphan/r), 'the ring is kept as an orphan');
$new->expect_ring;

chdir '/' or die "chdir: $!";
done_testing();
