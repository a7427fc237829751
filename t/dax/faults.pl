# Bad blocks under a ring on a DAX filesystem, and the same without option dax.
use strict;
use warnings FATAL => 'all';

use Machine;
use Server;
use Test::More;

# As in src/ring/flat/layout.h, for a 1MB ring.
sub offset_of { my ($lsn) = @_;    return 8192 + $lsn % 2**20 }
sub block_of  { my ($offset) = @_; return $offset - $offset % 4096 }

my $ROWS = 20;

my $machine = Machine->new(qw(remounted outside sigbus inside));
$machine->boot;

# Start a cluster, stop its WAL writer, and commit 80 kB that only the ring
# holds.  Returns the server and {file, nonce, start, end} of its ring.
sub commit_in_ring
{
	my ($name) = @_;
	my $server = Server->new($machine, $name);
	$server->start;
	my $writer = $server->sql(<<'SQL');
CREATE EXTENSION nvwal;
CREATE TABLE t (body text);
ALTER TABLE t ALTER body SET STORAGE PLAIN;
CHECKPOINT;
SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter';
SQL
	$machine->wait_for(
		'the WAL writer to stop while it holds no lock',
		sub {
			$machine->run(
				"kill -CONT $writer; sleep 0.2; kill -STOP $writer");
			return $server->sql(
				"SELECT wait_event FROM pg_stat_activity WHERE pid = $writer")
			  eq 'WalWriterMain';
		});

	my %ring;
	(my $state, @ring{qw(file nonce start end)}) = split /\|/,
	  $server->sql(
		"INSERT INTO t VALUES (repeat('x', 4000));\n" x $ROWS . <<"SQL");
SELECT concat_ws(' ', active, medium, mode, undrained_bytes > $ROWS * 4000),
	ring_file, nonce, drained_lsn - '0/0', persisted_lsn - '0/0' FROM nvwal_status;
SQL
	is( $state,
		't pmem mapped t',
		"$name: only a ring on pmem has the commits");
	return ($server, \%ring);
}

# A second link keeps the block from turning up in another case's files.
sub spoil_for_good
{
	my ($ring, $offset) = @_;
	$machine->spoil_block($ring->{file}, $offset);
	$machine->run("ln $ring->{file} /pmem/spoilt-$ring->{nonce}");
	return;
}

sub has_all_commits
{
	my ($server) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(
		$server->sql(
			'SELECT count(*), bool_and(active) FROM t, nvwal_status'),
		"$ROWS|t",
		$server->name . ': every commit is there, and a new ring is active');
}

sub probe_finds
{
	my ($server, $medium, $reason) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($status, $output) = $server->pg_nvwal('probe /pmem/' . $server->name);
	return like(
		"$status $output",
		qr/^0 medium\W+$medium\n.*$reason.*persist.ns\W+[1-9]/si,
		"pg_nvwal probe finds medium $medium");
}

subtest 'the device mounted without dax' => sub {
	my ($server, $ring) = commit_in_ring('remounted');
	probe_finds($server, 'pmem', 'grants MAP_SYNC');
	$server->stop('immediate');

	$machine->run('umount /pmem; mount -t ext4 /dev/pmem0 /pmem');
	probe_finds($server, 'block', 'refuses MAP_SYNC');
	like(
		$server->start,
		qr{WARNING:  ring directory "/pmem/remounted" is not on medium "pmem".*refuses MAP_SYNC.*with option dax.*nvwal restored [1-9]}s,
		'without dax, the start warns, and applies the old ring');
	is( $server->sql(
			'SELECT count(*), bool_or(active OR nonce IS NOT NULL) FROM t, nvwal_status'
		),
		"$ROWS|f",
		'every commit is there, and there is no new ring');
	$server->stop('immediate');

	$machine->run('umount /pmem; mount -t ext4 -o dax /dev/pmem0 /pmem');
	$server->start;
	has_all_commits($server);
	$server->stop('fast');
};

subtest 'a bad block under a running backend' => sub {
	my ($server, $ring) = commit_in_ring('sigbus');
	my $bad = block_of(offset_of($ring->{end} + 300_000));
	spoil_for_good($ring, $bad);

	my ($status, $output) = $server->try_sql(<<'SQL');
SELECT pg_backend_pid();
INSERT INTO t SELECT repeat('y', 4000) FROM generate_series(1, 100);
SQL
	my ($backend) = $output =~ /^(\d+)$/m;
	isnt($status, 0, 'the statement that reaches the block fails');
	$machine->wait_for(
		'crash recovery',
		sub {
			$server->logged =~
			  /reinitializing.*(ready to accept|FATAL|PANIC)/s;
		});

	my $log = $server->logged;
	my ($offset) = $log =~
	  /^nvwal: bus error at offset (\d+) of ring file "\Q$ring->{file}\E"/m;
	is(block_of($offset // -1), $bad, 'the log names the ring and the block');
	like(
		$log,
		qr/\(PID $backend\) was terminated by signal 7.*nvwal restored [1-9].*ready to accept/s,
		'the backend dies of SIGBUS, and ordinary crash recovery follows');
	has_all_commits($server);
	$server->stop('fast');
};

subtest 'a bad block inside the live range' => sub {
	my ($server, $ring) = commit_in_ring('inside');
	$server->stop('immediate');

	# The second half of a WAL page, so that a read of the page begins well.
	my $lsn = $ring->{start} + 40_000;
	my $bad = offset_of($lsn - $lsn % 8192 + 4096);
	spoil_for_good($ring, $bad);

	my $log = $server->refuses(
		qr/FATAL:  ring file "\Q$ring->{file}\E" is unreadable.*discard_ring = '$ring->{nonce}'/s,
		'a bad block');
	like(
		$log,
		qr{at offset $bad failed: Input/output error},
		'the refusal names the offset');

	my ($status, $output) = $server->pg_nvwal('drain');
	like(
		"$status $output",
		qr/^[1-9] .*"\Q$ring->{file}\E" is unreadable/s,
		'pg_nvwal drain refuses too');

	$server->configure('nvwal.discard_ring' => $ring->{nonce});
	like($server->start, qr/discarded ring $ring->{nonce}/,
		'a discard works');
	is( $server->sql(
			'SELECT count(t), bool_and(active) FROM nvwal_status LEFT JOIN t ON true'
		),
		'0|t',
		'it costs the commits in the ring, and a new ring is active');
	$server->stop('fast');
};

subtest 'bad blocks outside the live range' => sub {
	my ($server, $ring) = commit_in_ring('outside');
	$server->stop('immediate');

	# The nearest on either side.
	my @bad = map { offset_of($_) } $ring->{start} - 4096,
	  $ring->{end} + 4095;
	$machine->spoil_block($ring->{file}, $_) for @bad;
	like(
		($machine->try_run("cat $ring->{file} >/dev/null"))[1],
		qr{Input/output error},
		'the file cannot be read whole');

	like($server->start, qr/nvwal restored [1-9]/, 'the ring is applied');
	has_all_commits($server);
	$server->stop('fast');

	# The blocks are free now, and QEMU cannot clear them as a write would.
	for my $turn (1, 2)
	{
		$machine->run('sync');
		my ($started, $log) = $server->try_start;
		ok($started, "later start $turn is not stopped by them") or diag $log;
		$server->stop('fast') if $started;
	}
};

$machine->kill9;
done_testing();
