# A block ring on each kind of disk, on one that fails, and before a pg_wal that stalls.
use strict;
use warnings FATAL => 'all';

use Rig::Node;

use Fcntl qw(O_DIRECT);
use NvwalTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $wal_disk = Rig::Disk->new;
my $node = Rig::Node->create('main', wal_disk => $wal_disk);

sub start_on
{
	my ($disk, $size) = @_;
	$node->configure(
		medium => 'block',
		ring_disk => $disk,
		ring_dir => $disk->path,
		size => $size // '4MB');
	$node->start;
	return;
}

# Otherwise the whole ring is in the page cache, since it has just been filled.
sub uses_direct_io
{
	my ($cached, $size) = split ' ',
	  ( run_command(
			[
				qw(fincore --bytes --noheadings), '--output=RES,SIZE',
				$node->status('ring_file')
			]))[0];
	return $cached < $size / 2;
}

# A ring on a failed device cannot be removed, and comes back with its WAL.
# Without direct I/O the watchdog reads the page cache, and only a write notices.
sub survives_return_of
{
	my ($disk, $name) = @_;
	my $note = $node->commit_in_ring;
	$disk->fail_device;
	ok( $node->await_log(qr/the device of ring file "[^"]+" failed: Input/),
		"$name: an idle server notices that the device has failed");
	$node->sql("INSERT INTO t (note) VALUES ('$note')");
	$node->crash;
	$disk->power_on;
	$node->start;
	is($node->count_of($note),
		11, "$name: and starts unaided after a crash, with every commit");
	return;
}

for my $layout (
	[ type => 'ext4', sector => 512 ],
	[ type => 'ext4', sector => 4096 ],
	[ type => 'xfs', sector => 512 ],
	[ type => 'xfs', sector => 4096 ],
	[ type => 'ext4', options => 'data=journal' ])
{
	my $disk = Rig::Disk->new(@$layout);
	my $name = "@$layout";
	my $is_direct = !grep { /journal/ } @$layout;
	start_on($disk);
	is(!!uses_direct_io(), $is_direct,
		"$name: direct I/O only where it works");
	if ($is_direct)
	{
		$node->pause_drain;
		my $before = $disk->bytes_written;
		$node->sql("INSERT INTO t DEFAULT VALUES;\n" x 300);
		my $units = ($disk->bytes_written - $before) / 4096;

		# The rest are a full-page image, and the journal for the file's time.
		ok($units >= 300 && $units < 400,
			"$name: 300 commits write $units units");
	}
	my $note = $node->commit_in_ring;
	$node->cut_power;
	$node->start;
	is($node->count_of($note), 10, "$name: the commits survive a power cut");

	$note = $node->commit_in_ring;

	# If the watchdog noticed first, it would drain the ring, and commits would go on.
	my @watchdog = $node->children(qr/nvwal watchdog/);
	kill 'STOP', @watchdog;
	$disk->fail_device;
	is_deeply(
		[ $node->try_sql("INSERT INTO t (note) VALUES ('$note')") ],
		[ 0, '', '' ],
		"$name: a commit outlives the device, and its client hears nothing of it"
	);
	like(
		$node->new_log,
		qr/WARNING:  the device of ring file "[^"]+" failed: (Input|Read-only).*HINT:  Check the device/s,
		"$name: the log says why");
	like(
		$node->status('active, inactive_reason'),
		qr/^f\|the ring's device failed: /,
		"$name: and so does the view");
	like($node->take_fallbacks, qr/device_failed=1\b/,
		"$name: the commit is counted");
	$node->cut_power;
	$node->lose_ring;
	$node->start;
	is($node->count_of($note), 11, "$name: a power cut then needs no ring");
	survives_return_of($disk, $name) if $is_direct;
	$node->stop;
	delete $node->{nvwal}{ring_disk};
	$disk->remove;
}

# PostgreSQL would give this server 256kB of WAL buffers.
start_on(Rig::Disk->new, '16MB');
$node->sql('SELECT pg_stat_nvwal_reset()');
$wal_disk->freeze;
my $stalled = eval {
	$node->safe_psql(
		'postgres',
		"SELECT pg_logical_emit_message(true, '', repeat('x', 100000));\n" x
		  100,
		timeout => $PostgreSQL::Test::Utils::timeout_default);
	$node->status('undrained_bytes');
};
$wal_disk->thaw;
cmp_ok($stalled // 0,
	'>', 10_000_000, "commits go on while pg_wal's disk stalls");
$node->stop;

done_testing();
