# Crashes with the ring ending at awkward places, and WAL that does not fit it.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(MODES lsn_number patch_file run_program);
use PostgreSQL::Test::Utils;
use Test::More;

my $node;

# Commit a row so that its commit record ends at a multiple of this.  What a
# transaction adds to its padding is found by trying, as headers get in the way.
sub commit_ending_at
{
	my ($boundary) = @_;
	$node->sql(<<"SQL");
DO \$\$
DECLARE
	position numeric;
	remaining numeric;
	overhead numeric := 200;
BEGIN
	LOOP
		position := (SELECT persisted_lsn FROM nvwal_get_status()) - '0/0';
		remaining := $boundary - position % $boundary;
		IF remaining > 4000 OR remaining < 700 THEN
			PERFORM pg_logical_emit_message(true, '', repeat('x', greatest(1000, (remaining - 3000) / 2)::int));
			COMMIT;
		ELSE
			INSERT INTO edge VALUES ($boundary);
			PERFORM pg_logical_emit_message(true, '', repeat('x', CASE WHEN overhead = 200 THEN 304 ELSE remaining - overhead END::int));
			COMMIT;
			EXIT WHEN ((SELECT persisted_lsn FROM nvwal_get_status()) - '0/0') % $boundary = 0;
			overhead := (SELECT persisted_lsn FROM nvwal_get_status()) - '0/0' - position - CASE WHEN overhead = 200 THEN 304 ELSE remaining - overhead END;
		END IF;
	END LOOP;
END \$\$
SQL
	is(lsn_number($node->status('persisted_lsn')) % $boundary,
		0, "the ring ends at a multiple of $boundary");
	return;
}

# Crash, restart twice, and see that nothing is lost and the WAL reads through.
sub survives
{
	my ($name, $note, $tamper) = @_;
	my ($ring, $from) = split /\|/,
	  $node->status('ring_file, (pg_control_checkpoint()).redo_lsn');
	my $edges = $node->sql('SELECT count(*) FROM edge');
	$node->crash;
	$tamper->($ring) if $tamper;
	my $log = $node->starts_with(qr/nvwal restored [1-9]/,
		"$name: the ring is applied");
	my ($later) = $node->crash_with_commits;
	$node->start;
	is( join('|',
			$node->count_of($note),
			$node->count_of($later),
			$node->sql('SELECT count(*) FROM edge')),
		"10|10|$edges",
		"$name: nothing is lost");
	my $to = $node->sql('SELECT nvwal_drain()');
	my ($status, undef, $error) =
	  run_program('pg_waldump', '--quiet', '-p', $node->data_dir, '-s',
		$from, '-e', $to);
	is("$status$error", '0', "$name: pg_waldump reads through");
	return $log;
}

for my $mode (MODES)
{
	$node = NvwalTest->create(
		$mode,
		mode => $mode,
		size => '3MB',
		conf => "wal_keep_size = 64MB\nwal_buffers = 3MB",
		init => [ extra => ['--wal-segsize=1'] ]);
	$node->sql('CREATE TABLE edge (n int)');

	for my $boundary (8192, 2**20)
	{
		my $note = $node->commit_in_ring;
		commit_ending_at($boundary);
		survives("$mode, end at $boundary", $note);
	}

	# No checksum covers the stored end, so a start takes the valid records past it too.
	my $lower_end = sub {
		my ($ring) = @_;
		my $end = unpack '@4224 Q', slurp_file($ring);
		patch_file($ring, 4224, pack 'Q', $end - $end % 2**20 - 8);
		$node->forget_how_far_written;
	};
	my $earlier = $node->commit_in_ring;
	commit_ending_at(2**20);
	survives("$mode, stored end too low, last commit ends a segment",
		$earlier, $lower_end);

	# A commit may persist up to a page boundary within another's record.
	my $note = $node->commit_in_ring;
	$node->sql(
		"SELECT pg_logical_emit_message(true, '', repeat('x', 50000))");
	my $cut = sub {
		my ($ring) = @_;
		my $end = unpack '@4224 Q', slurp_file($ring);
		patch_file($ring, 4224, pack 'Q', $end - $end % 8192 - 16384);
		$node->forget_how_far_written;
	};
	survives("$mode, end within a record", $note, $cut);

	# The ring alone holds segments that do not exist yet.
	$note = $node->commit_in_ring;
	my $first =
	  $node->sql('SELECT pg_walfile_name(pg_current_wal_insert_lsn())');
	$node->sql(
		"SELECT pg_logical_emit_message(true, '', repeat('x', 2200000))");
	my $remove = sub {
		unlink grep { m{/(\w{24})$} && $1 gt $first }
		  glob $node->data_dir . '/pg_wal/*';
	};
	survives("$mode, missing segments", $note, $remove);

	$node->pause_drain;
	$node->sql(
		"SELECT pg_stat_nvwal_reset(); SELECT pg_logical_emit_message(true, '', repeat('x', 10000000)); INSERT INTO edge SELECT generate_series(1, 100000)"
	);
	cmp_ok($node->counter('ring_full'),
		'>', 0, "$mode: WAL larger than the ring fills it");
	cmp_ok($node->counter('ring_full'),
		'<', 20, "$mode: which is drained in large steps");
	$node->sql('SELECT nvwal_drain()');
	survives("$mode, full ring", $node->commit_in_ring);

	$node->pause_drain;
	$node->sql("INSERT INTO edge VALUES (0); SELECT pg_switch_wal()");
	survives("$mode, after a segment switch", $node->commit_in_ring);
	$node->stop;
}

note 'the drained position inside a commit record';
$node = NvwalTest->create(
	'inside',
	mode => 'staged',
	size => '4MB',
	conf => 'wal_buffers = 128kB',
	init => [ extra => ['--wal-segsize=1'] ]);
$node->pause_drain;

# The record takes 24 kB.  Later WAL pushes its first part out of the buffers, and a full
# segment is synced.
$node->sql(<<'SQL');
DO $$
BEGIN
	FOR i IN 1 .. 6000 LOOP
		BEGIN
			INSERT INTO t DEFAULT VALUES;
		EXCEPTION WHEN unique_violation THEN
		END;
	END LOOP;
	WHILE 1048576 - (pg_current_wal_insert_lsn() - '0/0') % 1048576 NOT BETWEEN 17000 AND 20000 LOOP
		PERFORM pg_logical_emit_message(false, '', repeat('x', 1000));
	END LOOP;
END $$;
SELECT pg_logical_emit_message(false, '', repeat('x', 300000));
SQL
is( $node->status(
		"(drained_lsn - '0/0') % 1048576, persisted_lsn > drained_lsn, undrained_commits"
	),
	'0|t|1',
	'that commit counts as undrained');
$node->stop;

$node = NvwalTest->create(
	'large',
	size => '1MB',
	conf => 'wal_keep_size = 256MB',
	init => [ extra => ['--wal-segsize=64'] ]);
$node->sql('CREATE TABLE edge (n int)');
$node->pause_drain;
$node->sql("INSERT INTO edge VALUES (0); SELECT pg_switch_wal()");
survives('64MB segments, padding larger than the ring',
	$node->commit_in_ring);

$node->commit_in_ring;
$node->sql('VACUUM t');
is( $node->sql(
		"SELECT relallvisible = relpages AND relpages > 0 FROM pg_class WHERE relname = 't'"
	),
	't',
	'VACUUM straight after a commit marks pages all-visible');

note 'the rest of the last page';
for my $written (0, 1)
{
	$node->sql(
		"SELECT pg_switch_wal(); INSERT INTO edge VALUES (0); CHECKPOINT; INSERT INTO t DEFAULT VALUES; SELECT nvwal_drain()"
	);
	my (undef, $ring) = $node->crash_with_commits;
	my ($start, $end) = unpack '@4096 Q @4224 Q', slurp_file($ring);

	# A query may have pruned a page since, and a valid record past the end would count.
	patch_file($ring, 8192 + $end % 2**20, "\0" x 8);
	my $from = $start > $end - $end % 8192 ? $start : $end - $end % 8192;
	my $segment = sprintf '%s/pg_wal/%08X%08X%08X', $node->data_dir, 1, 0,
	  $end >> 26;
	patch_file(
		$segment,
		$from % 2**26,
		substr slurp_file($ring),
		8192 + $from % 2**20,
		$end - $from) if $written;
	patch_file($segment, $end % 2**26, 'beyond..');
	$node->pg_nvwal('drain');
	is( substr(slurp_file($segment), $end % 2**26, 8),
		$written ? 'beyond..' : "\0" x 8,
		$written
		? 'stays if the server wrote that page'
		: 'is zeroed if the server did not');
	$node->start;
}
$node->stop;

done_testing();
