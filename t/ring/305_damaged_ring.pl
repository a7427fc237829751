# Another program writes to the ring of a running server.  The damage is noticed,
# and reaches neither pg_wal nor the archive.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(HOOK eventually lsn_number needs_hook patch_file);
use PostgreSQL::Test::Utils;
use Test::More;

my ($PAGE, $SIZE, $START, $END, $DATA) = (8192, 4 << 20, 4096, 4224, 8192);
my $GARBAGE = 'garbage!';

my $node = NvwalTest->create(
	'main',
	conf => "restart_after_crash = off\nwal_keep_size = 64MB",
	init => [ has_archiving => 1, extra => ['--wal-segsize=1'] ]);

sub position
{
	return lsn_number($node->sql('SELECT pg_current_wal_insert_lsn()'));
}

sub overwrite
{
	my ($lsn, $bytes) = @_;
	return patch_file($node->status('ring_file'), $DATA + $lsn % $SIZE,
		$bytes);
}

sub is_clean
{
	my (@directories) = @_;
	return !grep { -f && index(slurp_file($_), $GARBAGE) >= 0 }
	  map { glob "$_/*" } @directories;
}

sub drain_panics
{
	my ($name) = @_;
	my $ring = $node->status('ring_file');
	my $offset = -s $node->logfile;
	$node->try_sql('SELECT nvwal_drain(), pg_switch_wal()');
	$node->resume_drain;
	like(
		slurp_file($node->logfile, $offset),
		qr/PANIC:  ring file "\Q$ring\E" is damaged at/,
		"$name: the server stops, and names the ring");
	eventually('the server to exit',
		sub { !-e $node->data_dir . '/postmaster.pid' });
	$node->{_pid} = undef;
	ok(is_clean($node->data_dir . '/pg_wal', $node->archive_dir),
		"$name: pg_wal and the archive are clean");
	return;
}

SKIP:
{
	needs_hook('mode mapped');
	# Each gets the position of a record, which is followed by three pages of WAL.
	my %damage = (
		'16 kB' => sub { overwrite($_[0] + 100, $GARBAGE x 2048) },
		"a record's data" => sub { overwrite($_[0] + 32, $GARBAGE) },
		"a record's link" => sub { overwrite($_[0] + 8, $GARBAGE) },
		"a page's header" =>
		  sub { overwrite($_[0] - $_[0] % $PAGE + $PAGE + 8, $GARBAGE) },
		'a page of zeros' =>
		  sub { overwrite($_[0] - $_[0] % $PAGE + $PAGE, "\0" x $PAGE) },
		'the end of a long record' =>
		  sub { overwrite($_[0] + 3 * $PAGE, $GARBAGE) });

	my @methods = ('stock', 'stock', 'mmap');
	for my $name (sort keys %damage)
	{
		$node->append_conf('postgresql.conf',
			"nvwal.write_method = $methods[0]");
		push @methods, shift @methods;
		$node->restart;
		$node->sql(
			"SELECT pg_switch_wal(); INSERT INTO t (note) VALUES ('drained'); SELECT nvwal_drain()"
		);
		my $rows = $node->rows_digest;
		$node->pause_drain;
		my $lsn = position();
		$node->sql(
			"SELECT pg_logical_emit_message(true, '', repeat('x', 3 * $PAGE + 100))"
		);
		$node->commit_in_ring;
		$damage{$name}->($lsn);
		drain_panics($name);
		$node->refuses(qr/FATAL:  .*ring file/, $name);
		is(($node->pg_nvwal('discard'))[0],
			0, "$name: a discard is the way on");
		$node->start;
		is($node->rows_digest, $rows,
			"$name: what was drained before is whole");
	}

	note 'the drained part of a page that is written again';
	for my $when ('after a start', 'after a drain')
	{
		$node->sql(
			"SELECT pg_switch_wal(); INSERT INTO t (note) VALUES ('drained'); SELECT nvwal_drain()"
		);
		$node->restart if $when eq 'after a start';
		$node->pause_drain;
		overwrite(position() - 32, $GARBAGE);
		my $note = $node->commit_in_ring;
		drain_panics($when);
		$node->start;
		is($node->count_of($note), 10, "$when: nothing is lost");
	}

	note 'drained WAL that a reader has yet to fetch';
	$node->sql(
		"SELECT pg_switch_wal(); SELECT pg_create_physical_replication_slot('late', true)"
	);
	my $lsn = position();
	my $end = $node->sql(
		"SELECT pg_logical_emit_message(true, '', repeat('x', 50000)) \\gset\nSELECT pg_switch_wal()"
	);
	$node->sql("INSERT INTO t (note) VALUES ('next'); SELECT nvwal_drain()");
	overwrite($lsn + 2 * $PAGE, $GARBAGE x 2048);
	my $received = PostgreSQL::Test::Utils::tempdir();
	my $offset = -s $node->logfile;
	command_ok(
		[
			qw(pg_receivewal --no-loop --no-sync --slot=late),
			"--endpos=$end",
			'--directory' => $received,
			'--dbname' => $node->connstr
		],
		'pg_receivewal gets it');
	my $segment = $node->sql("SELECT pg_walfile_name('$end')");
	my ($copy) = glob "$received/$segment*";
	ok( substr(slurp_file($copy), 0, 7 * $PAGE) eq
		  substr(slurp_file($node->data_dir . "/pg_wal/$segment"),
			0, 7 * $PAGE)
		  && is_clean($received),
		'as it is in pg_wal');
	like(
		slurp_file($node->logfile, $offset),
		qr/WARNING:  ring file .* is damaged at .*\n.*read from pg_wal instead/,
		'with a warning');
}

note 'the first pages, which only a start reads';
my $standby =
  $node->standby('standby', init => [], conf => 'archive_mode = off');
for my $case (
	[ $node, mapped => 'a zeroed header', 0, "\0" x 4096 ],
	[ $node, staged => 'another owner', 60, $GARBAGE ],
	[ $node, mapped => 'a zeroed start', $START, "\0" x 8 ],
	[ $node, mapped => 'a wild start', $START, $GARBAGE ],
	[ $node, staged => 'a zeroed end', $END, "\0" x 8 ],
	[ $node, mapped => 'a wild end', $END, $GARBAGE ],
	HOOK ? [ $standby, mapped => "a standby's header", 0, "\0" x 4096 ] : ())
{
	my ($victim, $mode, $name, @patch) = @$case;
	$victim->configure(mode => $mode);
	$victim->restart;
	$standby->expect_standby_ring($node) if $victim == $standby;
	my $note = $node->commit_in_ring;
	$standby->catch_up($node);
	my $ring = $victim->status('ring_file');
	my $offset = -s $victim->logfile;
	patch_file($ring, @patch);
	$victim->wait_for_log(
		qr/WARNING:  ring file "\Q$ring\E" was damaged under the running server/,
		$offset);
	is( $victim->status('active, inactive_reason, undrained_bytes'),
		'f|the ring file was damaged|0',
		"$name: the ring is drained, and out of use");
	$victim->crash;
	$victim->start;
	is($victim->count_of($note), 10, "$name: a crash then loses nothing");
}
$_->stop for $standby, $node;

done_testing();
