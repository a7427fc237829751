# The package of "make deb-unpatched" holds back no update of Debian's server, and keeps working
# across one.  unpatched_package.sh runs this as root, in a throwaway Debian.
use strict;
use warnings FATAL => 'all';

use System qw(crash_with_commits restart run sql try version_of);
use Test::More;

my @parts = qw(postgresql-15 postgresql-client-15);
my $package = 'postgresql-15-nvwal-unpatched';
my @make = qw(env -u PG_MAJOR make --directory /nvwal deb-unpatched);

my ($new, $old) = run(qw(apt-cache madison postgresql-15)) =~ /\| +(\S+) \|/g;
plan skip_all => 'the repositories have only one release of PostgreSQL 15'
  if !defined $old || release_of($old) eq release_of($new);

sub release_of { return shift =~ s/-.*//r }

sub install_old_server
{
	return run(qw(apt-get install -y --allow-downgrades),
		map { "$_=$old" } @parts);
}

sub built_package { return join ' ', glob "/nvwal/debs/${package}_*.deb" }

sub ring_is_active_on
{
	my ($version) = @_;
	return is(
		sql("SELECT split_part(version(), ' ', 2), active, core_hook FROM nvwal_status"
		),
		release_of($version) . '|t|f',
		"the ring is active on $version");
}

sub has_commits
{
	my ($note) = @_;
	return is(sql("SELECT count(*) FROM t WHERE note = '$note'"),
		100, "the commits \"$note\" are there");
}

note "the package is built beside $old, while $new is on offer";
install_old_server();
like(
	(try(@make, 'PG_MAJOR=14'))[1],
	qr/PostgreSQL "14" is not supported/,
	'a major that is too old is refused');
like(
	(try(@make, 'PG_MAJOR=17'))[1],
	qr/no repository serves postgresql-server-dev-17/,
	'and so is one that the repositories lack');
unlike(run(@make), qr/WARNING/, 'the build has nothing to warn of');
run(qw(apt-get install -y), built_package());
is(version_of($_), "installed $old", "$_ is not upgraded") for @parts;
my $built_for = release_of($old);
like(
	run(qw(pg_nvwal --version)),
	qr/for PostgreSQL \Q$built_for\E\b/,
	'pg_nvwal is on PATH, and was built with the headers of that server');
my $nvwal = version_of($package);

run(qw(install -d -o postgres -m 700 /var/lib/postgresql/nvwal));
run(qw(pg_conftool 15 main set), @$_)
  for [qw(shared_preload_libraries nvwal)],
  [qw(nvwal.directory /var/lib/postgresql/nvwal)], [qw(nvwal.medium block)],
  [qw(nvwal.allow_unpatched on)], [qw(autovacuum off)],
  [qw(bgwriter_lru_maxpages 0)];
restart();
sql('CREATE EXTENSION nvwal; CREATE TABLE t (note text)');
ring_is_active_on($old);

note 'an upgrade of a running server';
sql("BEGIN; INSERT INTO t VALUES ('running'); COMMIT;" x 100);
unlike(run(qw(apt-get upgrade -y)), qr/kept back/, 'nothing is kept back');
is(version_of($_), "installed $new", "$_ is upgraded") for @parts;
is(version_of($package), $nvwal, 'and the same nvwal is still installed');

# With no init system here, the packages do not restart the server themselves.
restart();
ring_is_active_on($new);
has_commits('running');
crash_with_commits('new server');
restart();
has_commits('new server');

note 'an upgrade of a crashed server';
install_old_server();
restart();
ring_is_active_on($old);
crash_with_commits('old server');
run(qw(apt-get upgrade -y));
restart();
ring_is_active_on($new);
has_commits('old server');
like(
	run(qw(runuser -u postgres -- pg_nvwal check -D /var/lib/postgresql/15/main)
	),
	qr/can run this cluster/,
	'the old pg_nvwal works beside the new server');

note 'a build for a server whose headers are no longer served';
install_old_server();
run(qw(sed -i), '/ bookworm main$/d', '/etc/apt/sources.list');
like(
	run(@make),
	qr/WARNING: .*also upgrades the server/,
	'the build warns of the upgrade');
like(
	run(qw(apt-get --simulate install), built_package()),
	qr/^Inst postgresql-15 \[\Q$old\E\] \(\Q$new\E /m,
	'which apt would indeed make');
try(qw(pg_ctlcluster 15 main stop));

done_testing();
