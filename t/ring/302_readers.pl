# Every WAL reader sees commits that are only in the ring, and is served from
# the buffers when it keeps up.
# Needs the hook, which serves WAL readers.
use strict;
use warnings FATAL => 'all';

use IPC::Run;
use NvwalTest qw(SUMMARIZE eventually);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = NvwalTest->create(
	'main',
	logical => 1,
	size => '1MB',
	conf => SUMMARIZE
	  . "\nmax_prepared_transactions = 2\nwal_keep_size = 256MB",
	init => [ extra => ['--wal-segsize=1'] ]);
$node->sql(<<'SQL');
CREATE EXTENSION pg_walinspect;
SELECT pg_create_logical_replication_slot(name, 'test_decoding') FROM unnest('{decode,advance}'::text[]) name;
SQL

note 'with the WAL writer paused';
$node->sql(
	"BEGIN; INSERT INTO t (note) VALUES ('prepared'); PREPARE TRANSACTION 'p'"
);
my $from = $node->sql('SELECT pg_current_wal_lsn()');
my $note = $node->commit_in_ring;
my $to = $node->sql('SELECT pg_current_wal_lsn()');
is( $node->sql(
		"SELECT count(*) FROM pg_logical_slot_get_changes('decode', NULL, NULL) WHERE data ~ '$note'"
	),
	10,
	'SQL decoding sees every commit');
is( $node->sql(
		"SELECT end_lsn FROM pg_replication_slot_advance('advance', '$to')"),
	$to,
	'a slot advances over them');

# While a logical slot exists, every reader drains.
$node->sql(
	'SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots');
$from = $node->sql('SELECT pg_current_wal_lsn()');
$note = $node->commit_in_ring;
$to = $node->sql('SELECT pg_current_wal_lsn()');
is( $node->sql(
		"SELECT count(*) FROM pg_get_wal_records_info('$from', '$to') WHERE record_type = 'COMMIT'"
	),
	10,
	'pg_walinspect sees them');
SKIP:
{
	skip 'PostgreSQL 15 has no WAL summarizer', 1 unless SUMMARIZE;
	ok( $node->poll_query_until(
			'postgres',
			"SELECT pending_lsn >= '$to' FROM pg_get_wal_summarizer_state()"),
		'so does the summarizer');
}
ok(!$node->pg_wal_has($note), 'neither of which drained the ring');
$node->sql("COMMIT PREPARED 'p'");
is($node->count_of('prepared'), 1, 'COMMIT PREPARED finds its record');
$node->sql(
	"SELECT pg_create_logical_replication_slot('decode', 'test_decoding')");

$note = $node->commit_in_ring;
$node->sql("SELECT count(*) FROM pg_ls_dir('pg_wal')");
ok($node->pg_wal_has($note), 'a file access function drains first');

note 'a logical walsender that goes from files to the ring and back';
my $rows = 0;
my $burst = sub {
	my ($count) = @_;
	$node->sql(
		"INSERT INTO t (note) SELECT 'row ' || n || repeat(' ', 900) FROM generate_series($rows + 1, $rows + $count) n"
	);
	$rows += $count;
};
$burst->(2500);
my $changes = PostgreSQL::Test::Utils::tempdir() . '/changes';
my $receiver = IPC::Run::start(
	[
		'pg_recvlogical', '-d', $node->connstr('postgres'),
		'-S', 'decode', '--start', '--no-loop', '-f', $changes
	]);
my $caught_up = sub {
	eventually(
		'the decoded rows',
		sub { -e $changes && slurp_file($changes) =~ /'row $rows .*\nCOMMIT/ }
	);
};
$caught_up->();
my $sender = $node->sql('SELECT pid FROM pg_stat_replication');
for (1 .. 2)
{
	for (1 .. 5) { $burst->(300); $caught_up->() }
	kill 'STOP', $sender;
	$burst->(1300);
	kill 'CONT', $sender;
	$caught_up->();
}
is_deeply(
	[ slurp_file($changes) =~ /'row (\d+)/g ],
	[ 1 .. $rows ],
	'every change came once, in order');
is( $node->sql(
		'SELECT buffer_reads > 0 AND file_reads > 0 FROM pg_stat_nvwal_readers JOIN pg_stat_replication USING (pid)'
	),
	't',
	'from both places');
$receiver->kill_kill;

note 'a slow physical receiver of large records';
my $received = PostgreSQL::Test::Utils::tempdir();
$receiver = IPC::Run::start(
	[
		'pg_receivewal', '-d',
		$node->connstr . ' application_name=pg_receivewal',
		'-D', $received, '--synchronous', '--no-loop'
	]);
$sender = eventually(
	'streaming',
	sub {
		$node->sql(
			"SELECT pid FROM pg_stat_replication WHERE application_name = 'pg_receivewal' AND state = 'streaming'"
		);
	});
for my $size (300_000, 2_500_000, 1_040_000, 5000, 1_100_000)
{
	kill 'STOP', $sender;
	$node->sql(
		"SELECT pg_logical_emit_message(true, '', (SELECT string_agg(md5(n || '$size'), '') FROM generate_series(1, $size / 32) n))"
	);
	kill 'CONT', $sender;
	$node->wait_for_catchup('pg_receivewal', 'flush');
}
$node->sql('SELECT pg_switch_wal()');
$node->wait_for_catchup('pg_receivewal', 'flush');
my @segments = grep { /^\w{24}$/ } slurp_dir($received);
cmp_ok(scalar @segments, '>=', 5, 'it received whole segments');
is_deeply(
	[
		grep {
			slurp_file("$received/$_") ne
			  slurp_file($node->data_dir . "/pg_wal/$_")
		} @segments
	],
	[],
	'which equal those in pg_wal');
is( $node->sql(
		"SELECT buffer_reads > 0 AND file_reads > 0 FROM pg_stat_nvwal_readers WHERE pid = $sender"
	),
	't',
	'with both hits and misses');
$receiver->kill_kill;
$node->stop;

note 'a standby that keeps up';
$node = NvwalTest->create('primary', size => '64MB');
$node->load_pgtap;
system_or_bail('pgbench', '-i', '-q', $node->connstr('postgres'));
my $standby = $node->standby('standby', size => '1MB');
my $inserts = PostgreSQL::Test::Utils::tempdir() . '/inserts.sql';
append_to_file($inserts, "INSERT INTO t (note) VALUES (repeat('x', 300));\n");

for my $case (
	[ 'inserts', 0.99, '-f', $inserts ],
	[ 'pgbench', 0.95 ],
	[ 'inserts without a ring', 0.99, '-f', $inserts ])
{
	my ($name, $ratio, @script) = @$case;
	if ($name =~ /without/)
	{
		$node->configure(ring_dir => '', conf => 'wal_buffers = 4MB');
		$node->restart;
	}
	$standby->catch_up($node);

	# After a restart the standby lacks nothing, yet is sent its last segment again, from the file.
	$node->until_true(
		"state = 'streaming' AND sent_lsn = pg_current_wal_flush_lsn() FROM pg_stat_replication"
	);
	$node->sql('SELECT pg_stat_nvwal_reset()');
	system_or_bail('pgbench', '-n', '-c2', '-t2000', '-Mprepared', @script,
		$node->connstr('postgres'));
	$standby->catch_up($node);
	$node->pgtap('replication_hit_ratio', ratio => $ratio);
	note "$name: hit ratio " . $node->counter('hit_ratio');
	next if $name ne 'pgbench';

	$note = $node->commit_in_ring;
	$standby->catch_up($node);
	is($standby->count_of($note),
		10, "the standby has commits that are only in the primary's ring");
	$node->crash;
	$node->start;
}
$standby->promote;
$standby->pgtap('replication_promoted', rows => 8010);
$standby->stop;
$node->stop;

done_testing();
