# The steps of docs/setup.md for a second server with the hook, word for word, on a cluster
# of Debian's packages.  hook_steps.sh runs this as root, in a throwaway Debian.
use strict;
use warnings FATAL => 'all';

use System
  qw(crash_with_commits follow_steps restart run running_program sql try);
use Test::More;

sub follow { return follow_steps('docs/setup.md', shift) }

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
	qr/can run this cluster.*^Recommendation:/ms,
	'check and advise answer');
like(follow('3. Switch over'), qr/^ t +\| block +\| t/m,
	'the ring is active');
is(running_program(), '/opt/nvwal/bin/postgres', 'on the new server');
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

# A cluster manager may still run Debian's pg_rewind, which recovers a crashed node like this.
crash_with_commits('rewind');
like(
	run(qw(runuser -u postgres -- /usr/lib/postgresql/15/bin/postgres --single -D /etc/postgresql/15/main template1)
	),
	qr/nvwal restored [1-9]/,
	"Debian's server can recover the ring too");
run(qw(pg_ctlcluster 15 main start));

follow('Going back');
is( running_program(),
	'/usr/lib/postgresql/15/bin/postgres',
	'the stock server runs again');
is( sql('SELECT note, count(*) FROM t GROUP BY 1 ORDER BY 1'),
	"crash|100\nrewind|100\nstock|100",
	'with all the rows');
is(everything(), $before, 'and all that it needs');
is_deeply([ glob '/var/lib/postgresql/nvwal/*' ], [], 'no ring is left');
run(qw(pg_ctlcluster 15 main stop));

done_testing();
