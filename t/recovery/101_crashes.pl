# Commits that were only in the ring come back after every kind of crash.
use strict;
use warnings FATAL => 'all';

use IPC::Run;
use NvwalTest qw(MODES eventually run_program);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = NvwalTest->create('main', conf => 'fsync = on');
like(
	slurp_file($node->logfile),
	qr/nvwal uses ring file ".*\.ring": 4 MB, medium emulated, mode ${\ (MODES)[0]}/,
	'the start is logged');
$node->load_pgtap;

my ($note, $ring) = $node->crash_with_commits;
is((stat $ring)[2] & oct 777, oct 600, 'the ring is private');
$node->starts_with(
	qr{nvwal restored [1-9]\d* bytes of WAL, from \w+/\w+ to \w+/\w+, out of ring file "\Q$ring\E"},
	'the recovery is logged');
$node->pgtap('recovery_crash', note => $note);
ok(!-e $ring, 'the old ring is gone');
$node->expect_ring;

note 'an open transaction in the ring stays uncommitted';
my $open = $node->background_psql('postgres');
$node->pause_drain;
$open->query_safe("BEGIN; INSERT INTO t (note) VALUES ('open')");
($note) = $node->crash_with_commits;
$open->{run}->kill_kill;
$node->start;
is($node->count_of($note) . '|' . $node->count_of('open'),
	'10|0', 'only what committed is there');

note 'a backend crash, with the log collector outliving it';
$node->append_conf('postgresql.conf', 'logging_collector = on');
$node->restart;

# Not by its title, which an emulator hides.
sub find_collector
{
	for my $pid ($node->children)
	{
		return $pid
		  if grep { (readlink($_) // '') =~ m{/pgdata/log/} }
		  glob "/proc/$pid/fd/*";
	}
	return;
}

# Or it would keep the ring locked after a SIGKILL of the postmaster.
my $collector = find_collector();
unlike(
	slurp_file("/proc/$collector/maps")
	  . join(' ', map { readlink($_) // '' } glob "/proc/$collector/fd/*"),
	qr/\.ring/,
	'the first log collector does not have the ring');
kill 'KILL', $collector;
eventually('another log collector',
	sub { (find_collector() // $collector) != $collector });
$collector = find_collector();

for my $round (1, 2)
{
	$note = $node->commit_in_ring;
	my $nonce = $node->status('nonce');
	kill 'KILL', delete $node->{paused};
	$node->until_true("nonce <> '$nonce' FROM nvwal_status");
	is($node->status('active'), 't', "restart $round has a new ring");
	is($node->count_of($note), 10, "restart $round has the commits");
	is(scalar $node->ring_files, 1, "restart $round leaves one ring");
	is( scalar(
			grep { readlink =~ /\.ring/ && -s } glob "/proc/$collector/fd/*"),
		0,
		'the log collector keeps no old ring allocated');
}
$node->append_conf('postgresql.conf', 'logging_collector = off');

note 'single-user mode';
($note) = $node->crash_with_commits;
my ($out, $err);
IPC::Run::run(
	[ 'postgres', '--single', '-F', '-D', $node->data_dir, 'postgres' ],
	'<',
	\"SELECT count(*), min(inactive_reason) FROM t, nvwal_status WHERE note = '$note'\n",
	'>',
	\$out,
	'2>',
	\$err);
like(
	$out,
	qr/count = "10".*min = "single-user mode"/s,
	'single-user mode applies the ring') or diag $err;
is_deeply([ $node->ring_files ], [], 'and makes none');

note 'settings changed across a crash, and across a clean stop';
$node->start;
for my $change (
	[ size => '1MB' ],
	[ mode => 'staged' ],
	[ size => '3MB', mode => 'mapped' ],
	[ ring_dir => PostgreSQL::Test::Utils::tempdir() ])
{
	($note, $ring) = $node->crash_with_commits;
	$node->configure(@$change);
	$node->start;
	is($node->count_of($note),
		10, "nothing is lost to a crash and a new $change->[0]");
	ok(!-e $ring, 'and the old ring is gone');
	$node->expect_ring;
}
$note = $node->commit_in_ring;
$node->stop;
$node->configure(
	size => '2MB',
	mode => 'staged',
	ring_dir => PostgreSQL::Test::Utils::tempdir());
$node->start;
is($node->count_of($note),
	10, 'nothing is lost to a clean stop and new settings');

($note, $ring) = $node->crash_with_commits;
my $mount = $node->ring_dir . '-moved';
rename $node->ring_dir, $mount or die "rename: $!";
$node->configure(ring_dir => $mount);
$node->start;
is($node->count_of($note),
	10, 'a ring that moved along with the setting is found');

($note) = $node->crash_with_commits;
$node->configure(ring_dir => '');
$node->start;
is( $node->count_of($note) . '|' . $node->status('active, inactive_reason'),
	'10|f|nvwal.directory is not set',
	'the ring is applied with the directory unset');
$node->configure(ring_dir => $mount, mode => 'mapped');
$node->restart;

note 'postgres -C beside a live server';
$note = $node->commit_in_ring;
my @before = $node->ring_files;
is((run_program('postgres', '-C', 'nvwal.size', '-D', $node->data_dir))[0],
	0, 'postgres -C works');
is_deeply([ $node->ring_files ], \@before, 'and touches no ring');

note 'leaving nvwal';
$node->stop;
ok($node->pg_wal_has($note), 'a clean stop leaves a complete pg_wal');
ok(!-e $node->marker, 'and no marker');
is_deeply([ $node->ring_files ], [], 'and no ring');
$node->append_conf('postgresql.conf', "shared_preload_libraries = ''");
$node->start;
is($node->count_of($note), 10, 'a server without nvwal opens the cluster');

for my $query (
	'TABLE pg_stat_nvwal',
	'TABLE pg_stat_nvwal_readers',
	'TABLE nvwal_status',
	'SELECT nvwal_drain()',
	'SELECT pg_stat_nvwal_reset()')
{
	like(
		($node->psql('postgres', $query))[2],
		qr/must be loaded via.*HINT:  Add nvwal to "shared_preload_libraries"/s,
		"$query says what to set");
}
$node->stop;

done_testing();
