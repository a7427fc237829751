# A discard is refused while the commits are probably somewhere else, unless the
# operator says otherwise.  Every discard is reported.
use strict;
use warnings FATAL => 'all';

use Rig::Node;

use IPC::Run;
use NvwalTest   qw(HOOK needs_hook);
use Rig::Cycles qw(chance cycles repeat tally);
use Rig::Root   qw(root_run);
use Test::More;

# The ring's device, with a directory of the same name below its mount point.
my $disk = Rig::Disk->new(megabytes => 64);
my $mount = Rig::Disk::directory();
mkdir "$_/rings" or die "mkdir: $!" for $mount, $disk->path;
$disk->sync;
sub mount   { return root_run(qw(mount --bind), $disk->path, $mount) }
sub unmount { return root_run('umount', $mount) }
mount();
my $node = NvwalTest->create(
	'main',
	medium => 'block',
	ring_dir => "$mount/rings",
	conf => 'max_prepared_transactions = 1');

sub is_guarded
{
	my ($advice, $name) = @_;
	my $log = $node->refuses(qr/is missing.*HINT:  $advice.*runbook/s, $name);
	unlike($log, qr/discard/, "$name: there is nothing to paste");
	like(
		join('|', $node->pg_nvwal('discard')),
		qr/^1\|.*hint: $advice/s,
		"$name: a plain discard fails");
	return;
}

# As an offline backup leaves it.
sub is_guarded_by_pg_wal
{
	my ($advice, $name) = @_;
	my $away = PostgreSQL::Test::Utils::tempdir() . '/marker';
	rename $node->marker, $away or die "rename: $!";
	is_guarded($advice, "$name, without pg_replslot");
	rename $away, $node->marker or die "rename: $!";
	return;
}

sub on_lost_ring
{
	return $node->append_conf('postgresql.conf',
		'nvwal.on_lost_ring = ' . shift);
}

note 'a device that is not mounted';
my ($note, $ring, $nonce) = $node->crash_with_commits;
unmount();
is_guarded('Mount the device', 'not mounted');
is_guarded_by_pg_wal('Mount the device', 'not mounted');
on_lost_ring('discard');
$node->refuses(qr/Nothing is mounted/, 'also with on_lost_ring');
mount();
rename "$mount/rings", "$mount/away" or die "rename: $!";
is_guarded('Mount the device', 'no directory');
rename "$mount/away", "$mount/rings" or die "rename: $!";
like(
	($node->pg_nvwal('discard', '--accept-loss'))[1],
	qr/intact, so it was drained/,
	'consent drops no ring that fits');
$node->start;
is($node->count_of($note), 10, 'nothing is lost');

SKIP:
{
	needs_hook('a repair');
	($note) = $node->crash_with_commits;
	unmount();
	$node->single_user;
	like(
		join('|', $node->pg_nvwal('discard')),
		qr/^1\|.*hint: Mount the device/s,
		'the device is still asked for once a repair has begun');
	mount();
	$node->start;
	is($node->count_of($note), 10, 'and its ring ends the repair');
}

$node->crash_with_commits;
unmount();
is(($node->pg_nvwal('discard', '--accept-loss'))[0],
	0, '--accept-loss discards');
mount();
SKIP:
{
	needs_hook('a new timeline');
	$node->append_conf('postgresql.conf', "shared_preload_libraries = ''");
	my ($started, $log) = $node->try_start;
	ok( !$started && $log =~ /NVWAL-DISCARD/,
		'a server without nvwal does not start then');
	$node->append_conf('postgresql.conf', 'shared_preload_libraries = nvwal');
}
$node->starts_with(qr/set the ring aside/,
	'a discarded ring that turns up is kept, and not applied');
$nonce = $node->crash_losing_ring;
$node->pg_nvwal('discard');
$node->starts_with(
	qr/WARNING:  ring $nonce was discarded/,
	"the log has the tool's discard");
is($node->status('discarded_nonce'), $nonce, 'and so has the view');
$node->restart;
is($node->status('discarded_nonce'), '', 'until the next start');

note 'on_lost_ring = discard';
SKIP:
{
	needs_hook('two-phase commit');
	$node->take_fallbacks;
	$node->sql(
		"BEGIN; INSERT INTO t DEFAULT VALUES; PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p'"
	);
	is($node->take_fallbacks, 'two_phase=2',
		'two-phase commit waits for pg_wal');
}
($note, $ring) = $node->crash_with_commits;
chmod 0, $ring;
$node->refuses(qr/is not accessible/, 'an inaccessible ring');
chmod oct 600, $ring;
truncate $ring, 9000;
$node->refuses(qr/is damaged/, 'a damaged ring');
unlink $ring;
$node->start;

repeat(
	'an unattended server',
	cycles(6, 100),
	sub {
		($note, $ring, $nonce) = $node->crash_with_commits;
		$disk->cut_power;
		unmount();
		$disk->power_on;
		if (chance(0.3))
		{
			tally('late devices', 1);
			$node->refuses(qr/Nothing is mounted/, 'a late device');
		}
		mount();
		my $is_wiped = tally('cuts', 1) % 2;
		unlink glob "$mount/rings/*" if $is_wiped;
		$node->start;
		is( $node->count_of($note) . ' ' . $node->status('discarded_nonce'),
			$is_wiped ? "0 $nonce" : '10 ',
			'commits are lost only with the ring, and that is reported');
	});

SKIP:
{
	needs_hook('commits that wait for a standby');
	note 'commits that waited for a standby';
	my $standby = $node->standby('standby');
	$node->wait_for_standbys('standby');
	$standby->expect_standby_ring($node);
	$standby->pause_drain;
	$note = $node->commit_in_ring;
	$standby->crash_losing_ring;
	$nonce = $node->crash_losing_ring;
	is_guarded('Promote a synchronous standby', 'a synchronous standby');
	is_guarded_by_pg_wal('Promote a synchronous standby',
		'a synchronous standby');
	$node->single_user;
	like(
		join('|', $node->pg_nvwal('discard')),
		qr/^1\|.*synchronous standbys have/s,
		'also once a repair has begun');
	is(($standby->pg_nvwal('discard'))[0],
		0, "a standby's own discard is not guarded");
	$node->append_conf('postgresql.conf', "nvwal.discard_ring = '$nonce'");
	$node->starts_with(qr/discarded ring $nonce/, 'the nonce is consent');

	note "commits that waited for an archiver, and the runbook's steps";
	my $received = PostgreSQL::Test::Utils::tempdir();
	my $receiver = IPC::Run::start(
		[
			qw(pg_receivewal --synchronous --no-loop -D), $received,
			'-d', $node->connstr
		],
		'>&',
		\my $ignored);
	$node->wait_for_standbys('*');
	$note = $node->commit_in_ring;
	$node->crash_losing_ring;
	$receiver->finish;
	is_guarded('Promote a synchronous standby', 'an archiver');
	PostgreSQL::Test::Utils::system_or_bail('cp', "$received/$_",
		$node->data_dir . '/pg_wal/' . s/\.partial$//r)
	  for grep { /^\w{24}/ } PostgreSQL::Test::Utils::slurp_dir($received);
	$node->pg_nvwal('discard', '--accept-loss');
	$node->start;
	is($node->count_of($note),
		10, "the archiver's files bring the commits back");
}
$node->stop;

done_testing();
