# Replication to and from a PostgreSQL that has never seen the patch.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(MARKER);
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = NvwalTest->create('primary', conf => 'wal_keep_size = 128MB');
my $stock = NvwalTest->new('stock', install_path => $ENV{NVWAL_OTHER_SERVER});
my $bin = $stock->config_data('--bindir');

sub has_hook
{
	my $program = shift->config_data('--bindir') . '/postgres';
	return index(slurp_file($program), 'WalProvider') >= 0;
}
ok(has_hook($primary) && !has_hook($stock), 'only one server has the hook');

sub configure_for
{
	my ($node, $libraries) = @_;
	$node->append_conf('postgresql.conf',
		"shared_preload_libraries = '$libraries'\nport = " . $node->port);
	return;
}

sub stock_stops
{
	my ($node, $pattern, $name) = @_;
	return command_fails_like(
		[
			"$bin/postgres", '-D',
			$node->data_dir, '-c',
			'shared_preload_libraries=', '-c',
			'restart_after_crash=off'
		],
		$pattern, $name);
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
stock_stops($primary, qr/\Q$marker\E/,
	'it does not recover without the ring');
$primary->start;
is($primary->count_of($diverged), 10, 'which leaves the commits to nvwal');
$primary->stop;

note 'an unpatched primary, and its pg_rewind';

# The checkpoint that follows a promotion would drain the standby's ring below.  And until
# it has ended, 15's pg_rewind takes this server to be on its old timeline.
$stock->sql('CHECKPOINT');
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
$standby->sql('CHECKPOINT');
is($standby->count_of('from-stock') . '|' . $standby->count_of($diverged),
	'10|0', 'and its standby keeps them');
$standby->expect_ring;

note 'an unpatched server stops on a node under repair';
my $node = $standby;
$node->wait_for_standbys('');
$node->backup('again');
$stock =
  NvwalTest->new('stock_again', install_path => $ENV{NVWAL_OTHER_SERVER});
$stock->init_from_backup($node, 'again', has_streaming => 1);
configure_for($stock, '');
$stock->start;
$note = $node->commit_in_ring;
$stock->catch_up($node);
$node->crash_losing_ring;
$node->point_at($stock);
$node->start_until(qr/the repair cannot end with this upstream server/);
$node->stop;
stock_stops($node, qr{pg_replslot/NVWAL-REPAIR},
	'it does not pass for a whole standby');
unlink $node->data_dir . '/standby.signal';
stock_stops($node, qr{pg_replslot/NVWAL-REPAIR}, 'nor for a primary');

note 'an unpatched primary repairs it';
$stock->promote;
$node->set_standby_mode;
$node->starts_with(qr/the repair of ring \w+ is complete/, 'the repair ends');
$stock->sql("INSERT INTO t (note) VALUES ('after-repair')");
$node->catch_up($stock);
is($node->count_of($note), 10, 'with the commits of the lost ring');
is($node->rows_digest, $stock->rows_digest, 'and the same rows');
$stock->stop;

note 'an unpatched server opens a cluster only when its discard is complete';
$node->promote;
$node->sql('CHECKPOINT');
my $rows = $node->rows_digest;
$node->commit_in_ring;
$node->crash_losing_ring;
is(($node->pg_nvwal('discard'))[0], 0, 'pg_nvwal discards the ring');
stock_stops($node, qr{pg_replslot/NVWAL-DISCARD},
	'it does not reuse the timeline');
$node->start;
$node->stop;
{
	local $node->{_install_path} = $ENV{NVWAL_OTHER_SERVER};
	configure_for($node, '');
	$node->start;
	ok(!has_hook($node), 'after a start with nvwal, that server runs');
	is($node->rows_digest, $rows, 'with all but the commits of the ring');
	$node->sql("INSERT INTO t (note) VALUES ('by-stock')");
	$node->stop;
}
configure_for($node, 'nvwal');
$node->start;
is($node->count_of('by-stock'), 1, 'nvwal takes the cluster back');
$node->expect_ring;

done_testing();
