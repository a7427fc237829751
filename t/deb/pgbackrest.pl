# Debian's pgBackRest backs up, archives and restores a cluster with a ring.
use strict;
use warnings FATAL => 'all';

use File::Path qw(rmtree);
use NvwalTest  qw(run_program);
use PostgreSQL::Test::Utils;
use Test::More;

my $top = PostgreSQL::Test::Utils::tempdir();
my @pgbackrest = (
	"$ENV{NVWAL_DEBIAN}/bin/pgbackrest",
	"--config=$top/conf", '--stanza=main');
my $node =
  NvwalTest->create('main', init => [ extra => ['--wal-segsize=1'] ]);
my ($data, $host, $port) = ($node->data_dir, $node->host, $node->port);
append_to_file("$top/conf", <<"CONF");
[global]
repo1-path=$top/repository
repo1-retention-full=9
lock-path=$top/locks
spool-path=$top/spool
log-level-file=off
compress-type=lz4
start-fast=y

[main]
pg1-path=$data
pg1-socket-path=$host
pg1-port=$port
CONF

sub pgbackrest
{
	my (@arguments) = @_;
	my ($status, $out, $err) = run_program(@pgbackrest, @arguments);
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	is($status, 0, "pgbackrest @arguments") or BAIL_OUT("$out$err");
	return $out;
}

sub last_backup_has_marker
{
	return slurp_file("$top/repository/backup/main/latest/backup.manifest")
	  =~ m{pg_replslot/NVWAL};
}

sub counts_of
{
	my (@notes) = @_;
	$node->until_true('NOT pg_is_in_recovery()');
	return join '|', map { $node->count_of($_) } @notes;
}

pgbackrest('stanza-create');
$node->append_conf('postgresql.conf',
	"archive_mode = on\narchive_command = '@pgbackrest archive-push %p'");
$node->restart;

my $before_backup = $node->commit_in_ring;
pgbackrest('backup', '--type=full');
ok(!last_backup_has_marker(), 'the backup leaves out the marker');

note 'commits reach the archive across a crash';
sleep 1;    # it picks a backup by whole seconds
my $before_time = $node->commit_in_ring;
my $time = $node->sql('SELECT clock_timestamp()');
my ($after_time) = $node->crash_with_commits;
$node->start;
pgbackrest('check');
my @restore = (
	'restore', '--type=time',
	"--target=$time", '--target-action=promote',
	'--target-timeline=current');

note 'a point in time, by --delta over a crashed directory';
my ($unarchived, $ring) = $node->crash_with_commits;
pgbackrest(@restore, '--delta');
$node->starts_with(
	qr/did not apply ring \w+, because the data directory was restored/,
	'the old ring is not applied');
is(counts_of($before_backup, $before_time, $after_time, $unarchived),
	'10|10|0|0', 'the cluster is as of that time');
ok(-f ($ring =~ s/\.ring$/.orphan/r), 'the ring is kept as an orphan');
$node->expect_ring;
$node->stop;

note "the same into an empty directory, with Debian's server";
rmtree($data, { keep_root => 1 });
pgbackrest(@restore);
{
	local $node->{_install_path} = "$ENV{NVWAL_DEBIAN}/lib/postgresql/15";
	$node->append_conf('postgresql.conf', "shared_preload_libraries = ''");
	$node->start;
	like($node->sql('SELECT version()'), qr/Debian 15/, 'that server runs');
	is(counts_of($before_backup, $before_time, $after_time),
		'10|10|0', 'as of that time');
	$node->stop;
}

done_testing();
