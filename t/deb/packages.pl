# A cluster of Debian's stock package takes the packages of "make deb", and goes
# back.  in-root.sh runs this as root, in a throwaway Debian with no network.
use strict;
use warnings FATAL => 'all';

use Carp        qw(croak);
use Digest::SHA ();
use Test::More;

BAIL_OUT('this replaces the system\'s PostgreSQL; run "make test-deb"')
  if $0 ne '/packages.pl' || -e '/usr/lib/postgresql';

my $bin = '/usr/lib/postgresql/15/bin';
my $data = '/var/lib/postgresql/15/main';
my $extension = '/usr/lib/postgresql/15/lib/wal2json.so';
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

sub version_of
{
	return (try('dpkg-query', '-Wf', '${db:Status-Status} ${Version}', shift))
	  [1];
}

sub restart
{
	try(qw(pg_ctlcluster 15 main stop));
	return run(qw(pg_ctlcluster 15 main start));
}

sub checksum { return Digest::SHA->new(256)->addfile(shift)->hexdigest }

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

note 'the stock package';
run(qw(apt-get install -y postgresql-15 postgresql-15-wal2json));
my ($stock) = version_of('postgresql-15') =~ / (.*)/;
my ($stock_deb) = glob '/var/cache/apt/archives/postgresql-15_*.deb';
my $extension_before = checksum($extension);
restart();
sql("CREATE TABLE t AS SELECT 'stock' AS note FROM generate_series(1, 100)");

my ($server_deb) = glob '/debs/postgresql-15_*.deb';
my ($nvwal_deb) = glob '/debs/postgresql-15-nvwal_*.deb';
like(
	(try(qw(apt-get install -y), $nvwal_deb))[1],
	qr/Depends: postgresql-15-wal-provider-1 but it is not installable/,
	'nvwal does not install on a server without the hook');

note 'the steps of docs/setup.md';
run(qw(apt-get install -y), $server_deb, $nvwal_deb);
run(qw(install -d -o postgres -m 700 /dev/shm/nvwal));
run(qw(pg_conftool 15 main set), @$_)
  for [qw(shared_preload_libraries nvwal)],
  [qw(nvwal.directory /dev/shm/nvwal)], [qw(nvwal.medium emulated)],
  [qw(wal_level logical)], [qw(autovacuum off)],
  [qw(bgwriter_lru_maxpages 0)];
restart();
sql('CREATE EXTENSION nvwal');
is(sql('SELECT active, medium FROM nvwal_status'),
	't|emulated', 'the ring is on');
like(
	sql('SET jit_above_cost = 0; SET jit_inline_above_cost = 0; EXPLAIN ANALYZE SELECT count(*) FROM t'
	),
	qr/JIT:.*Inlining true/s,
	'the server still has its JIT');
sql("SELECT pg_create_logical_replication_slot('json', 'wal2json')");

crash_with_commits('first crash');
run(qw(pg_ctlcluster 15 main start));
is(sql("SELECT count(*) FROM t WHERE note = 'first crash'"),
	100, 'they survive a crash');
is( sql("SELECT count(*) FROM pg_logical_slot_get_changes('json', NULL, NULL) WHERE data ~ 'first crash'"
	),
	100,
	"Debian's wal2json decodes them");
is(checksum($extension), $extension_before, 'unchanged');

note 'a later stock package appears';
run('dpkg-deb', '--raw-extract', $stock_deb, '/later');
run('sed', '-i', 's/^Version: .*/Version: 15.99-1/', '/later/DEBIAN/control');
mkdir '/repository';
run(qw(dpkg-deb -Znone --build /later /repository/later.deb));
run('sh', '-ec', <<'SH');
cd /repository
{ dpkg-deb --field later.deb
  echo "Filename: ./later.deb"
  echo "Size: $(stat -c %s later.deb)"
  echo "SHA256: $(sha256sum <later.deb | cut -c 1-64)"; } >Packages
echo 'deb [trusted=yes] file:/repository ./' >later.list
apt-get update -o Dir::Etc::sourcelist=/repository/later.list -o APT::Get::List-Cleanup=0
cp later.list /etc/apt/sources.list.d
SH
my $patched = version_of('postgresql-15');
like(
	run(qw(apt-get upgrade -y)),
	qr/kept back:\s+postgresql-15\b/,
	'an upgrade keeps it back');
like(
	run(qw(apt-get --simulate install postgresql-15)),
	qr/^Remv postgresql-15-nvwal/m,
	'asking for it announces the removal of nvwal');
run(qw(apt-mark hold postgresql-15-nvwal));
try(qw(apt-get full-upgrade -y));
try(qw(apt-get install -y postgresql-15));
is(version_of('postgresql-15'), $patched, 'a hold on nvwal stops both');
unlink '/etc/apt/sources.list.d/later.list';

note 'back to stock, from a crash';
crash_with_commits('second crash');
like(
	(   try(qw(runuser -u postgres --),
			"$bin/pg_nvwal", 'status', '-D', $data))[1],
	qr/state: +in_ring/,
	'the packaged pg_nvwal sees them');
run(qw(runuser -u postgres --), "$bin/pg_nvwal", 'drain', '-D', $data);
restart();
sql('DROP EXTENSION nvwal');
run(qw(pg_ctlcluster 15 main stop));
run(qw(pg_conftool 15 main remove), $_)
  for qw(shared_preload_libraries nvwal.directory nvwal.medium);
run(qw(apt-mark unhold postgresql-15-nvwal));
run(qw(apt-get install -y --allow-downgrades),
	"postgresql-15=$stock", 'postgresql-15-nvwal-');
restart();
is(version_of('postgresql-15'), "installed $stock", 'stock is installed');
unlike(sql('SELECT version()'), qr/nvwal/, 'and running');
is( sql('SELECT note, count(*) FROM t GROUP BY 1 ORDER BY 1'),
	"first crash|100\nsecond crash|100\nstock|100",
	'with all the data');
is_deeply([ grep { -e } glob "/dev/shm/nvwal/* $bin/pg_nvwal" ],
	[], 'and nothing of nvwal is left');
run(qw(pg_ctlcluster 15 main stop));

done_testing();
