# Replication to and from a PostgreSQL that has never seen the patch.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(MARKER read_binary);
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = NvwalTest->create('primary', conf => 'wal_keep_size = 128MB');
my $stock = NvwalTest->new('stock', install_path => $ENV{NVWAL_OTHER_SERVER});
my $bin = $stock->config_data('--bindir');

sub has_hook
{
	my $program = shift->config_data('--bindir') . '/postgres';
	return index(read_binary($program), 'WalProvider') >= 0;
}
ok(has_hook($primary) && !has_hook($stock), 'only one server has the hook');

sub configure_for
{
	my ($node, $libraries) = @_;
	$node->append_conf('postgresql.conf',
		"shared_preload_libraries = '$libraries'\nport = " . $node->port);
	return;
}

note 'an unpatched synchronous standby, made by its own pg_basebackup';
command_ok(
	[
		"$bin/pg_basebackup",
		qw(--no-sync --checkpoint=fast --write-recovery-conf),
		'--pgdata' => $stock->data_dir,
		'--dbname' => $primary->connstr . ' application_name=stock'
	],
	'pg_basebackup works');
configure_for($stock, '');
$stock->start;
$primary->wait_for_standbys('stock');
my $note = $primary->commit_in_ring;
$stock->promote;
is($stock->count_of($note), 10, 'it has the commits of the ring');

note 'an unpatched server stops at the marker';
$primary->wait_for_standbys('');
my ($diverged) = $primary->crash_with_commits;
my $marker = MARKER;
command_fails_like(
	[
		"$bin/postgres", '-D',
		$primary->data_dir, '-c',
		'shared_preload_libraries=', '-c',
		'restart_after_crash=off'
	],
	qr/\Q$marker\E/,
	'it does not recover without the ring');
$primary->start;
is($primary->count_of($diverged), 10, 'which leaves the commits to nvwal');
$primary->stop;

note 'an unpatched primary, and its pg_rewind';
command_ok(
	[
		"$bin/pg_rewind", '--no-sync',
		'--target-pgdata' => $primary->data_dir,
		'--source-server' => $stock->connstr('postgres')
	],
	'pg_rewind works');
my $standby = $primary;
configure_for($standby, 'nvwal');
$standby->adjust_conf('postgresql.auto.conf', 'primary_conninfo', undef);
$standby->enable_streaming($stock);
$standby->start;
$standby->expect_standby_ring($stock);
$stock->wait_for_standbys('primary');

$standby->pause_drain;
$stock->sql("INSERT INTO t (note) VALUES ('from-stock');\n" x 10);
$standby->crash_losing_undrained;
$stock->stop;
ok(!$standby->pg_wal_has('from-stock'), 'only a ring has its last commits');
$standby->start;
$standby->promote;
is($standby->count_of('from-stock') . '|' . $standby->count_of($diverged),
	'10|0', 'and its standby keeps them');
$standby->expect_ring;

done_testing();
