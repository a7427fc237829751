# Filesystems and devices that do not behave as ext4 on a plain disk does.
use strict;
use warnings FATAL => 'all';

use Rig::Node;

use NvwalTest qw(eventually needs_hook);
use NvwalUnit qw(trace_environment);
use PostgreSQL::Test::Utils;
use Rig::Root qw(root_run);
use Test::More;
use Time::HiRes qw(stat);

my $node = Rig::Node->create('main');
my $memory = $node->ring_dir;

note 'btrfs';
my $btrfs = Rig::Disk->new(type => 'btrfs');
$node->configure(medium => 'block', ring_dir => $btrfs->path);
$node->starts_with(
	qr/WARNING:  ring directory .* is on a copy-on-write filesystem\n.*fills up/,
	'a ring there gets a warning');
$node->stop;
$btrfs->remove;

note 'an XFS with no room for one more file';
my $xfs = Rig::Disk->new(type => 'xfs');
$node->configure(ring_dir => $xfs->path);
unlike(($node->try_start)[1], qr/copy-on-write/, 'a ring on XFS gets none');
$node->stop;
$xfs->fill;
my $count = 0;
$count++ while mkdir $xfs->path . "/$count";
$count++ while symlink 'x', $xfs->path . "/$count";
$node->starts_with(
	qr/No space left on device\n.*runs without a ring.*\n.*HINT:  Free some space/,
	'a full XFS');
$node->stop;
$xfs->remove;

note 'an overlay, which hides what it is on';
for my $case (
	[ tmpfs => Rig::Disk->in_memory('tmpfs') ],
	[ 'ext4, with syncs left out' => Rig::Disk->new, 'volatile' ],
	[ ext4 => Rig::Disk->new ])
{
	my ($name, $below, @options) = @$case;
	for my $layer (qw(lower upper work))
	{
		my $path = $below->path . "/$layer";
		mkdir $path or die "mkdir: $!";
		push @options, "${layer}dir=$path";
	}
	$node->configure(
		ring_dir => Rig::Disk->in_memory('overlay', @options)->path);
	if ($name ne 'ext4')
	{
		$node->starts_with(qr/is not on medium "block"\n.*only in memory/,
			"an overlay on $name");
		is($node->status('active'), 'f', 'gets no ring');
		$node->stop;
		next;
	}
	$node->start;
	is($node->status('active'), 't', 'one on ext4 is accepted');
	$node->stop;
}

note 'tmpfs, where a signal interrupts an allocation';
$node->configure(medium => 'emulated', ring_dir => $memory);
{
	local %ENV = (trace_environment(), TRACE_EINTR => 1);
	ok($node->start(fail_ok => 1), 'the server starts');
}
$node->stop;

SKIP:
{
	needs_hook('write methods');
	note 'tmpfs, where a store does not change the time of a file';
	$node->move_wal_to(Rig::Disk->in_memory('tmpfs'));
	$node->set('nvwal.write_method' => 'mmap');
	$node->start;
	my $session = $node->client;
	my $commit =
	  "SELECT pg_logical_emit_message(true, '', ''); COMMIT; SELECT nvwal_drain()";
	$session->rows("SELECT pg_switch_wal(); $commit");
	my %files = (
		segment => $node->data_dir
		  . '/pg_wal/'
		  . $session->text('SELECT pg_walfile_name(pg_current_wal_lsn())'),
		ring => $node->status('ring_file'));

	for my $kind (sort keys %files)
	{
		my $now = Time::HiRes::time() + 0.02;
		$session->rows('SELECT pg_sleep(0.05)');
		$session->rows($commit);
		ok( eventually(
				"the time of the $kind",
				sub { (stat $files{$kind})[9] > $now }),
			"rsync can tell that the $kind has changed");
	}
	$node->stop;

	note 'a device-mapper volume, simulated in sysfs';
	my $disk = Rig::Disk->new;
	$node->move_wal_to($disk);
	$node->set(
		'nvwal.write_method' => 'open_direct',
		'nvwal.assume_persistent_cache' => 'on');
	my $device = (stat $disk->path)[0];
	my $number =
		($device >> 8 & 0xFFF) . ':'
	  . ($device & 0xFF | $device >> 12 & 0xFFF00);

	for my $attribute ('size', 'dm/name', 'slaves/dm-0/dm/name')
	{
		my $sysfs = Rig::Disk::directory();
		system_or_bail('install', '-D', '/dev/null',
			"$sysfs/$number/$attribute");
		root_run(qw(mount --bind), $sysfs, '/sys/dev/block');
		my (undef, $log) = $node->try_start;
		root_run('umount', '/sys/dev/block');
		$session = $node->client;
		$session->rows($commit);
		is( join(
				'|',
				scalar(
					$log =~
					  /WARNING:  "nvwal.assume_persistent_cache" is ignored/)
				  || 0,
				scalar grep { $_ & 0x1000 } $node->segment_flags),
			$attribute eq 'size' ? '0|0' : '1|1',
			"with $attribute: a warning and O_DSYNC, only for the device mapper"
		);
		$node->stop;
	}
}

done_testing();
