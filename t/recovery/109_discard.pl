# Going on without a ring loses its commits, and nothing that knew of them stays.
use strict;
use warnings FATAL => 'all';

use File::Path qw(rmtree);
use NvwalTest  qw(HOOK SUMMARIZE eventually lsn_number needs_hook patch_file);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = NvwalTest->create('main', logical => 1, conf => SUMMARIZE);
my $data = $node->data_dir;
my ($note, $ring, $nonce);
SKIP:
{
	needs_hook('slots that are ahead of pg_wal');
	$node->load_pgtap;
	$node->sql(<<'SQL');
SELECT pg_create_logical_replication_slot(name, 'test_decoding') FROM unnest('{behind,ahead}'::text[]) name;
SELECT pg_create_physical_replication_slot('physical_behind', true);
INSERT INTO t (note) VALUES ('drained');
CHECKPOINT;
SQL
	eventually(
		'a summary',
		sub {
			$node->sql('SELECT count(*) FROM pg_available_wal_summaries()');
		}) if SUMMARIZE;
	my @summaries = glob "$data/pg_wal/summaries/*.summary";

	# Decoding past a running-transactions record saves the slot and a snapshot.
	# It drains too, which is undone below, as a release that decoded the ring left it.
	$note = $node->commit_in_ring;
	my $drained = $node->status('drained_lsn');
	my $last_segment =
	  "$data/pg_wal/" . $node->sql("SELECT pg_walfile_name('$drained')");
	my $synced = slurp_file($last_segment);
	$node->sql(<<'SQL');
SELECT pg_log_standby_snapshot();
INSERT INTO t (note) VALUES ('last');
SELECT count(*) FROM pg_logical_slot_get_changes('ahead', NULL, NULL);
SQL
	($ring, $nonce, my $persisted) = split /\|/,
	  $node->status('ring_file, nonce, persisted_lsn');
	$node->crash;
	patch_file($last_segment, 0, $synced);
	unlink $node->marker . '/decodes-drained-wal' or die "unlink: $!";

	my $snapshots_past = sub {
		return grep {
			m{/(\w+)-(\w+)\.snap$}
			  && lsn_number("$1/$2") >= lsn_number($drained)
		} glob "$data/pg_logical/snapshots/*";
	};
	ok($snapshots_past->(), 'a logical snapshot is past the end of pg_wal');

	# The summarizer's timing is not ours to steer, so its file is made by hand.
	my $summary = sprintf "$data/pg_wal/summaries/%08X%016X%016X.summary", 1,
	  map { lsn_number($_) } $drained, $persisted;
	append_to_file($summary, '') if SUMMARIZE;

	unlink $ring;
	$node->append_conf('postgresql.conf',
		"nvwal.discard_ring = ' \U$nonce\E '");
	rename "$data/pg_wal", "$data/unmounted" or die "rename: $!";
	mkdir "$data/pg_wal";
	$node->refuses(
		qr/cannot discard the ring, because pg_wal lacks the last checkpoint/,
		'a discard without pg_wal');
	rename "$data/unmounted", "$data/pg_wal" or die "rename: $!";

	my $log = $node->starts_with(
		qr/WARNING:  discarded ring $nonce, and any commits after $drained.*must be rebuilt.*Promoting a standby/s,
		'the discard is announced');
	like(
		$log,
		qr/dropping replication slot "ahead".*Rebuild the subscriber/s,
		'so is the slot that goes');
	like(
		$log,
		qr/dropping replication slot "behind", whose subscriber may be past/,
		'and the one whose file may lag its subscriber');
	like(
		$log,
		qr/Check the users of these slots: "physical_behind"/,
		'and the one that stays');
	$node->pgtap('recovery_discard', nonce => $nonce);
	ok(!$snapshots_past->(), 'the snapshot past the end is gone');
  SKIP:
	{
		skip 'PostgreSQL 15 has no WAL summarizer', 2 unless SUMMARIZE;
		ok(!-e $summary, 'so is the summary');
		is( scalar(grep { -e } @summaries),
			scalar @summaries,
			'earlier summaries stay');
	}
}

note 'the setting, forgotten, does not discard the next ring';
($note) = $node->crash_with_commits;
$node->start;
is($node->count_of($note), 10, 'the commits are there');

for my $case ([ 'an intact ring', sub { } ],
	[ 'a ring without its marker', sub { $node->lose_marker } ])
{
	($note, $ring, $nonce) = $node->crash_with_commits;
	$case->[1]->();
	$node->append_conf('postgresql.conf', "nvwal.discard_ring = '$nonce'");
	$node->start;
	is($node->count_of($note), 10, "the setting drains $case->[0]");

	($note, $ring, $nonce) = $node->crash_with_commits;
	$case->[1]->();
	like(
		($node->pg_nvwal('discard'))[1],
		qr/intact, so it was drained/,
		'so does the tool');
	$node->start;
	is($node->count_of($note), 10, 'and nothing is lost');

	($note, $ring, $nonce) = $node->crash_with_commits;
	$case->[1]->();
	like(
		($node->pg_nvwal('discard', '--force'))[2],
		qr/discarded ring $nonce/,
		'unless it is forced');
	$node->start;
	is($node->count_of($note), 0, 'then it is not applied');
	ok(unlink($ring =~ s/\.ring$/.orphan/r), 'and is kept as an orphan');
}

note 'a dry run, and a truncated ring';
$node->sql(
	"SELECT pg_create_logical_replication_slot('doomed', 'test_decoding')");
($note, $ring, $nonce) = $node->crash_with_commits;
my $before = $node->fingerprint;
like(
	join('|', $node->pg_nvwal('discard', '--dry-run')),
	qr/^0\|The ring is intact/,
	'a dry run finds the ring intact');
is($node->fingerprint, $before, 'and does not drain it');
truncate $ring, 9000;
unlink $node->marker . '/decodes-drained-wal' or die "unlink: $!";
$before = $node->fingerprint;
like(
	join('|', $node->pg_nvwal('discard', '--dry-run')),
	HOOK
	? qr/^0\|A discard would give up ring $nonce.*drop replication slot "doomed".*new timeline.*Nothing was changed/s
	: qr/^0\|A discard would give up ring $nonce.*\nNothing was changed/,
	'a dry run says what would go');
is($node->fingerprint, $before, 'and changes nothing');
$node->append_conf('postgresql.conf', "nvwal.discard_ring = '$nonce'");
$node->starts_with(qr/discarded ring $nonce/,
	'a truncated ring can be discarded');
is($node->count_of($note), 0, 'it is not applied');
ok(unlink($ring =~ s/\.ring$/.orphan/r), 'and is kept as an orphan');

note 'pg_wal is broken below the ring';
$node->sql("INSERT INTO t (note) VALUES ('drained too')");

# In a record that is drained whole.  The WAL writer can stop inside one.
my ($segment, $offset) = split /\|/,
  $node->sql('SELECT * FROM pg_walfile_name_offset(nvwal_drain() - 16)');
$node->crash_with_commits;
patch_file("$data/pg_wal/$segment", $offset, '????');
like(
	($node->pg_nvwal('discard', @$_))[2],
	qr/pg_wal ends at \S+, before the start of the ring.*more is lost.*pg_wal is broken/s,
	"discard @$_ warns of that") for ['--dry-run'], [];
$node->start;

note 'a volatile ring';
my $timeline = $node->control("Latest checkpoint's TimeLineID");
my $tmpfs =
  File::Temp::tempdir('nvwal-XXXXXX', DIR => '/dev/shm', CLEANUP => 1);
$node->stop;

# The summarizer would ask for the WAL, and so drain it.
$node->configure(
	medium => 'volatile',
	ring_dir => "$tmpfs/made/on demand/",
	conf => SUMMARIZE =~ s/on$/off/r);
$node->start;
$node->expect_ring;
$node->sql(
	"SELECT pg_create_logical_replication_slot('behind', 'test_decoding')");
($note) = $node->crash_with_commits;
$node->start;
is($node->count_of($note), 10, 'its commits survive a crash of the server');

$note = $node->commit_in_ring;
$node->crash;
rmtree("$tmpfs/made");
is(($node->pg_nvwal('drain'))[0],
	1, 'pg_nvwal drain does not pass a loss off as a drain');
$node->starts_with(
	qr/WARNING:  volatile ring file .* is gone.*has not rebooted/s,
	'without it, the server warns and starts');
is( $node->count_of($note) . '|'
	  . $node->sql('SELECT count(*) FROM pg_replication_slots'),
	'0|2',
	'without those commits, but with its slots');

# Give the marker another boot id, and the CRC-32C to go with it.
$node->crash_with_commits;
rmtree("$tmpfs/made");
my $marker = substr slurp_file($node->marker . '/binding'), 0, 1092;
substr $marker, 32, 4, 'xxxx';
my $crc = 0xFFFFFFFF;
for my $byte (unpack 'C*', $marker)
{
	$crc ^= $byte;
	$crc = $crc >> 1 ^ ($crc & 1) * 0x82F63B78 for 1 .. 8;
}
patch_file(
	$node->marker . '/binding',
	0,
	$marker . pack 'L',
	$crc ^ 0xFFFFFFFF);
$node->append_conf('postgresql.conf',
	"logging_collector = on\nlog_filename = 'collected'");
$node->starts_with(
	qr/is gone.*The machine has rebooted/s,
	'after a reboot the warning says so');
ok( eventually(
		'the collector',
		sub {
			slurp_file("$data/log/collected") =~
			  /WARNING:  volatile ring.*rebooted.*nvwal uses ring file/s;
		}),
	'also in the collected log');
$node->expect_ring;
$node->stop;
is($node->control("Latest checkpoint's TimeLineID"),
	$timeline, 'a volatile ring needs no new timeline');

done_testing();
