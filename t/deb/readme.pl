# The README's steps, word for word, on a cluster of Debian's packages.  readme.sh
# runs this as root, in a throwaway Debian.
use strict;
use warnings FATAL => 'all';

use System qw(crash_with_commits restart run sql try);
use Test::More;

my %section =
  run(qw(cat /nvwal/README.md)) =~ /^#+ (.*)\n((?:(?!#+ ).*\n)*)/mg;

# Run the commands under a heading, and return what they printed.
sub follow
{
	my ($heading) = @_;
	my @blocks = $section{$heading} =~ /^ *```sh\n(.*?)^ *```/msg;
	ok(@blocks > 0, "the README has commands for \"$heading\"");
	return run('bash', '-ec', join '', "cd /nvwal\n", @blocks);
}

sub program
{
	return
	  readlink '/proc/'
	  . run(qw(head -n1 /var/lib/postgresql/15/main/postmaster.pid)) . '/exe';
}

sub everything
{
	return sql(<<'SQL');
SELECT name, xpath('/a/text()', document), @@ network, uuid_generate_v5(uuid_nil(), name)
FROM needs ORDER BY name
SQL
}

note 'a cluster that needs what Debian\'s server has';
run(qw(apt-get install -y postgresql-15 postgresql-15-ip4r postgresql-15-wal2json)
);
run(qw(pg_dropcluster --stop 15 main));
run(qw(localedef -i de_DE -f UTF-8 de_DE.UTF-8));
run(qw(pg_createcluster 15 main -- --locale-provider=icu --icu-locale=de));
run(qw(pg_conftool 15 main set), @$_)
  for [qw(wal_level logical)], [qw(autovacuum off)],
  [qw(bgwriter_lru_maxpages 0)];
run('sh',
	'-c',
	'printf "host all %s 127.0.0.1/32 %s\n" a pam b gss c "ldap ldapserver=localhost ldapprefix=x" >>$0',
	'/etc/postgresql/15/main/pg_hba.conf');
restart();
sql(<<'SQL');
CREATE EXTENSION "uuid-ossp"; CREATE EXTENSION ip4r;
CREATE TABLE needs (name text PRIMARY KEY, document xml, network ip4r);
INSERT INTO needs VALUES ('Zebra', '<a>1</a>', '10.0.0.0/8'), ('Äpfel', '<a>2</a>', '192.0.2.0/24');
CREATE TABLE t AS SELECT 'stock' AS note FROM generate_series(1, 100);
SQL
my $before = everything();

follow('1. Build');
like(
	follow('2. Check'),
	qr/can run this cluster.*medium: +block/s,
	'check and advise answer');
like(follow('3. Switch over'), qr/^ t +\| block/m, 'the ring is active');
is(program(), '/opt/nvwal/bin/postgres', 'on the new server');
is(everything(), $before,
	'with ICU, XML, uuid-ossp and a packaged extension');
is(sql('SELECT count(error) FROM pg_hba_file_rules'),
	0, 'and PAM, GSSAPI and LDAP');
like(
	(   try(qw(runuser -u postgres -- psql -c),
			"SET lc_messages = 'de_DE.UTF-8'",
			'-c',
			'SELECT 1 / 0'))[1],
	qr/Division durch Null/,
	'and translations');
my $trust = 'SET output_plugin_libraries = wal2json';
sql("$trust; SELECT pg_create_logical_replication_slot('json', 'wal2json')");

run(qw(apt-get install -y postgresql-15-prefix));
follow('1. Build');
is(sql("CREATE EXTENSION prefix; SELECT prefix_range '12' @> '123'"),
	't', 'building again brings a new extension');

crash_with_commits('crash');
run(qw(pg_ctlcluster 15 main start));
is(sql("SELECT count(*) FROM t WHERE note = 'crash'"),
	100, 'they survive the crash');
is( sql("$trust; SELECT count(*) FROM pg_logical_slot_get_changes('json', NULL, NULL) WHERE data ~ 'crash'"
	),
	100,
	"and Debian's wal2json decodes them");

follow('Going back');
is( program(),
	'/usr/lib/postgresql/15/bin/postgres',
	'the stock server runs again');
is(sql('SELECT note, count(*) FROM t GROUP BY 1 ORDER BY 1'),
	"crash|100\nstock|100", 'with all the rows');
is(everything(), $before, 'and all that it needs');
is_deeply([ glob '/var/lib/postgresql/nvwal/*' ], [], 'no ring is left');
run(qw(pg_ctlcluster 15 main stop));

done_testing();
