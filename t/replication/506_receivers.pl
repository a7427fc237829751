# pg_receivewal is served from the ring, and each walsender's hits are shown.
# Needs the hook, which serves WAL readers.
use strict;
use warnings FATAL => 'all';

use IPC::Run;
use NvwalTest qw(eventually);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = NvwalTest->create(
	'main',
	size => '1MB',
	init => [ extra => ['--wal-segsize=1'] ],
	conf => 'wal_keep_size = 128MB');
$node->load_pgtap;

my @receivers;
END { local $? = 0; $_->kill_kill(grace => 1) for @receivers }

sub receive
{
	my ($name, @options) = @_;
	my $directory = PostgreSQL::Test::Utils::tempdir($name);
	push @receivers,
	  IPC::Run::start(
		[
			'pg_receivewal', '--no-loop',
			'--directory' => $directory,
			'--dbname' => $node->connstr . " application_name=$name",
			@options
		]);
	$node->until_true(
		"state = 'streaming' FROM pg_stat_replication WHERE application_name = '$name'"
	);
	return $directory;
}

for my $mode (qw(mapped staged))
{
	$node->stop;
	$node->configure(mode => $mode, conf => 'wal_buffers = 1MB');
	$node->start;
	$node->expect_ring;
	$node->sql('SELECT pg_switch_wal()');

	note 'pg_receivewal --synchronous';
	my $directory = receive('prompt', '--synchronous');
	$node->wait_for_standbys('prompt');
	my $slow = receive('slow', '--no-sync');
	$node->sql('SELECT pg_stat_nvwal_reset()');
	my $note = $node->commit_in_ring;
	my ($partial) = glob "$directory/*.partial";

	# A page header may fall in the middle of a note.
	my $wal = join '', unpack '(x24 a8168)*', slurp_file($partial);
	cmp_ok(scalar(() = $wal =~ /$note/g),
		'>=', 10, "$mode: pg_receivewal has the commits before pg_wal does");
	$node->pgtap(
		'replication_receiver',
		receiver => 'prompt',
		lapped => 'false');
	$node->wait_for_standbys('');
	$node->resume_drain;
	(shift @receivers)->kill_kill;

	note 'a receiver that is lapped again and again';
	for my $round (1 .. 3)
	{
		$receivers[0]->signal('STOP');
		$node->sql(<<'SQL' x 6);
SELECT pg_logical_emit_message(true, 'large', string_agg(md5(random()::text), ''))
FROM generate_series(1, 12000);
SQL
		$receivers[0]->signal('CONT');
		$node->sql("INSERT INTO t (note) VALUES ('small');\n" x 20);
	}
	my $last = $node->sql('SELECT pg_walfile_name(pg_switch_wal() - 1)');
	eventually('the last segment', sub { -f "$slow/$last" });
	$node->pgtap(
		'replication_receiver',
		receiver => 'slow',
		lapped => 'true');

	my @segments = grep { /^[0-9A-F]{24}$/ } slurp_dir($slow);
	cmp_ok(scalar @segments, '>', 5, "$mode: it received many segments");
	is_deeply(
		[
			grep {
				slurp_file("$slow/$_") ne
				  slurp_file($node->data_dir . "/pg_wal/$_")
			} @segments
		],
		[],
		"$mode: which equal those in pg_wal");
	(shift @receivers)->kill_kill;
}

done_testing();
