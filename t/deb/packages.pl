# A cluster of Debian's stock package takes the packages of "make deb", and goes
# back.  packages.sh runs this as root, in a throwaway Debian with no network.
use strict;
use warnings FATAL => 'all';

use Digest::SHA ();
use System      qw(crash_with_commits restart run sql try version_of);
use Test::More;

my $major = $ENV{PG_MAJOR};
my $server = "postgresql-$major";
my $bin = "/usr/lib/postgresql/$major/bin";
my $data = "/var/lib/postgresql/$major/main";
my $extension = "/usr/lib/postgresql/$major/lib/wal2json.so";

# The packages that are replaced together.
my @parts = ($server, "postgresql-client-$major");
push @parts, "$server-jit" if $major >= 18;

sub checksum { return Digest::SHA->new(256)->addfile(shift)->hexdigest }

note 'the stock package';
run(qw(apt-get install -y), @parts, "$server-wal2json");
my ($stock) = version_of($server) =~ / (.*)/;
my @stock_debs = map { glob "/var/cache/apt/archives/${_}_*.deb" } @parts;
my $extension_before = checksum($extension);
restart();
sql("CREATE TABLE t AS SELECT 'stock' AS note FROM generate_series(1, 100)");

my @server_debs = map { glob "/debs/${_}_*.deb" } @parts;
my ($nvwal_deb) = glob "/debs/$server-nvwal_*.deb";
like(
	(try(qw(apt-get install -y), $nvwal_deb))[1],
	qr/Depends: $server-wal-provider-\d+ but it is not installable/,
	'nvwal does not install on a server without the hook');

note 'the steps of docs/setup.md';
run(qw(apt-get install -y), @server_debs, $nvwal_deb);
run(qw(install -d -o postgres -m 700 /dev/shm/nvwal));
run('pg_conftool', $major, qw(main set), @$_)
  for [qw(shared_preload_libraries nvwal)],
  [qw(nvwal.directory /dev/shm/nvwal)], [qw(nvwal.medium emulated)],
  [qw(wal_level logical)], [qw(autovacuum off)],
  [qw(bgwriter_lru_maxpages 0)];

# Later minor releases load only the output plugins that they are told of.
run('pg_conftool', $major, qw(main set output_plugin_libraries wal2json))
  if sql("SELECT 1 FROM pg_settings WHERE name = 'output_plugin_libraries'");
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
run('pg_ctlcluster', $major, qw(main start));
is(sql("SELECT count(*) FROM t WHERE note = 'first crash'"),
	100, 'they survive a crash');
is( sql("SELECT count(*) FROM pg_logical_slot_get_changes('json', NULL, NULL) WHERE data ~ 'first crash'"
	),
	100,
	"Debian's wal2json decodes them");
is(checksum($extension), $extension_before, 'unchanged');

note 'a later stock release appears';
mkdir '/repository';
for my $deb (@stock_debs)
{
	run('dpkg-deb', '--raw-extract', $deb, '/later');
	run('sed', '-i', "s/\\(^Version: \\|(= \\)$stock/\\1$major.99-1/g",
		'/later/DEBIAN/control');
	run(qw(dpkg-deb -Znone --build /later /repository));
	run(qw(rm -r /later));
}
run('sh', '-ec', <<'SH');
cd /repository
for deb in *.deb; do
  dpkg-deb --field "$deb"
  echo "Filename: ./$deb"
  echo "Size: $(stat -c %s "$deb")"
  echo "SHA256: $(sha256sum <"$deb" | cut -c 1-64)"
  echo
done >Packages
echo 'deb [trusted=yes] file:/repository ./' >later.list
apt-get update -o Dir::Etc::sourcelist=/repository/later.list -o APT::Get::List-Cleanup=0
cp later.list /etc/apt/sources.list.d
SH
my $patched = version_of($server);
like(
	run(qw(apt-get upgrade -y)),
	qr/kept back:\s+$server\b/,
	'an upgrade keeps it back');
like(
	run(qw(apt-get --simulate install), $server),
	qr/^Remv $server-nvwal/m,
	'asking for it announces the removal of nvwal');
run(qw(apt-mark hold), "$server-nvwal");
try(qw(apt-get full-upgrade -y));
try(qw(apt-get install -y), $server);
is(version_of($server), $patched, 'a hold on nvwal stops both');
unlink '/etc/apt/sources.list.d/later.list';

note 'to the package for the stock server and back, each time from a crash';
my ($unpatched_deb) = glob "/debs/$server-nvwal-unpatched_*.deb";
run('pg_conftool', $major, qw(main set nvwal.allow_unpatched on));
run(qw(apt-mark unhold), "$server-nvwal");
for my $move (
	[
		'to stock', 'f',
		"$server-nvwal", (map { "$_=$stock" } @parts),
		$unpatched_deb
	],
	[ 'to hook', 't', "$server-nvwal-unpatched", @server_debs, $nvwal_deb ])
{
	my ($note, $core_hook, $replaced, @packages) = @$move;
	crash_with_commits($note);
	run(qw(apt-get install -y --allow-downgrades), @packages);
	unlike(version_of($replaced), qr/^installed/, "$note: $replaced is gone");
	restart();
	is(sql('SELECT active, core_hook FROM nvwal_status'),
		"t|$core_hook", 'the other kind of server uses a ring');
	is(sql("DELETE FROM t WHERE note = '$note' RETURNING 1") =~ tr/1//,
		100, 'and has recovered the commits');
	like(run(qw(pg_nvwal --version)), qr/^pg_nvwal/, 'the tool is on PATH');
}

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
run('pg_ctlcluster', $major, qw(main stop));
run('pg_conftool', $major, qw(main remove), $_)
  for
  qw(shared_preload_libraries nvwal.directory nvwal.medium nvwal.allow_unpatched);
run(qw(apt-mark unhold), "$server-nvwal");
run(qw(apt-get install -y --allow-downgrades),
	(map { "$_=$stock" } @parts),
	"$server-nvwal-");
restart();
is(version_of($_), "installed $stock", "the stock $_ is installed")
  for @parts;
unlike(sql('SELECT version()'), qr/nvwal/, 'and running');
is( sql('SELECT note, count(*) FROM t GROUP BY 1 ORDER BY 1'),
	"first crash|100\nsecond crash|100\nstock|100",
	'with all the data');
is_deeply([ grep { -e } glob "/dev/shm/nvwal/* $bin/pg_nvwal" ],
	[], 'and nothing of nvwal is left');
run('pg_ctlcluster', $major, qw(main stop));

done_testing();
