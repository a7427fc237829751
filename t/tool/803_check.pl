# pg_nvwal check lists all that this build lacks for a cluster, and changes nothing.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(patch_file);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = NvwalTest->create('main');
my $data = $node->data_dir;

# Those of these features that this server was built without.
sub lacking
{
	my (@features) = @_;
	my ($configure) = run_command([qw(pg_config --configure)]);
	return [ grep { $configure !~ /'$_'/ } @features ];
}

sub check { return join '|', $node->pg_nvwal('check') }

like(
	check(),
	qr/^0\|.* can run this cluster\.\n\|$/,
	'a running cluster of its own passes');

my ($bindir) = run_command([qw(pg_config --bindir)]);
command_like(
	[ 'env', '-C', $bindir, qw(./pg_nvwal check -D), $data ],
	qr/can run this cluster/,
	'also by a relative path');

$node->sql(
	q{SET allow_system_table_mods = on;
ALTER VIEW pg_config RENAME TO pg_config_real;
CREATE VIEW pg_catalog.pg_config AS SELECT 'CONFIGURE' AS name, '--with-llvm --with-lz4 --with-tcl' AS setting}
);
is_deeply(
	[ check() =~ /last server was built (\S+),/g ],
	lacking(qw(--with-lz4 --with-llvm --with-tcl)),
	'each feature that a switch would lose is listed');
$node->sql(
	'SET allow_system_table_mods = on; DROP VIEW pg_config; ALTER VIEW pg_config_real RENAME TO pg_config'
);

# As if another build had made these.
my $database = q{host=a "b" 'c'};
$node->sql(
	'CREATE DATABASE "' . $database =~ s/"/""/gr . '" TEMPLATE template0');
$node->sql(<<'SQL');
CREATE EXTENSION pg_prewarm;
UPDATE pg_extension SET extname = 'elsewhere' WHERE extname = 'pg_prewarm';
UPDATE pg_proc SET probin = '$libdir/elsewhere' WHERE proname = 'pg_prewarm';
CREATE TABLE documents (body xml);
SQL
my $hba = slurp_file("$data/pg_hba.conf");
append_to_file("$data/pg_hba.conf", <<'HBA');
host ldap, gss "pam" 10.0.0.0/8 trust # pam
host all a, b 10.0.0.0 255.0.0.0 ldap ldapserver=x ldapprefix=y
local "a b" all pam
HBA
$node->append_conf('postgresql.conf',
	q{shared_preload_libraries = 'nvwal, "absent", $libdir/pg_prewarm'});
my @problems = check() =~ /^(?:1\|)?- (.*)/mg;
my $lines = $hba =~ tr/\n//;
my @expected = (
	'Library "absent", which "shared_preload_libraries" names, is not installed.',
	check_pg_config('#define USE_LDAP 1') ? () : sprintf(
		'Line %d of "%s": invalid authentication method "ldap": not supported by this build.',
		$lines + 2, "$data/pg_hba.conf"),
	check_pg_config('#define USE_PAM 1') ? () : sprintf(
		'Line %d of "%s": invalid authentication method "pam": not supported by this build.',
		$lines + 3, "$data/pg_hba.conf"),
	'Extension "elsewhere", which database "postgres" uses, is not installed.',
	check_pg_config('#define USE_LIBXML 1')
	? ()
	: 'This build lacks XML, which database "postgres" uses.',
	'Library "$libdir/elsewhere", which database "postgres" uses, is not installed.'
);
is_deeply(\@problems, \@expected,
	'it lists everything at once, and no look-alike');

$node->stop;
my $before = $node->fingerprint;
like(
	check(),
	qr/^1\|.*"absent".*extensions and collations were not checked/s,
	'on a stopped cluster, it says what it cannot see');
is($node->fingerprint, $before, 'and changes nothing');

my $other = PostgreSQL::Test::Utils::tempdir("other server's");
append_to_file("$other/pg_config",
	"#!/bin/sh\necho \"'--with-lz4' '--with-bsd-auth'\"\n");
chmod oct 755, "$other/pg_config";
my $arguments = slurp_file("$data/postmaster.opts") =~ s/^[^"]*//r;
unlink "$data/postmaster.opts";
append_to_file("$data/postmaster.opts", "$other/postgres $arguments");
is_deeply(
	[ check() =~ /last server was built (\S+),/g ],
	lacking(qw(--with-lz4 --with-bsd-auth)),
	'but compares this build with its last server');

$node->append_conf('postgresql.conf',
	"bonjour = on\nwal_compression = nonesuch");
like(
	check(),
	qr/^1\|.*Bonjour is not supported by this build.*"wal_compression"/s,
	'settings that this build refuses are listed');

my $control = slurp_file("$data/global/pg_control");
patch_file("$data/global/pg_control",
	index($control, pack 'L L', 8192, 131072),
	pack 'L', 16384);
like(
	check(),
	qr/block size is 16384, and this build's is 8192/,
	'so is another block size');
patch_file("$data/PG_VERSION", 0, '14');
like(
	check(),
	qr/^1\|- The cluster is of PostgreSQL 14/,
	'and another major version');

done_testing();
