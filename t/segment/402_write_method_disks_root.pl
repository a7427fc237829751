# A write method is used only where pg_wal's filesystem and device let it keep
# its promise, and stops the start with the cause and a hint anywhere else.
# Needs the hook, for write methods.
use strict;
use warnings FATAL => 'all';

use Rig::Node;

use Fcntl qw(O_DIRECT);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = Rig::Node->create('main');

# Write WAL of many lengths, and read it all back in a recovery.
sub works
{
	my ($method, $where) = @_;
	my $name = "$method $where";
	$node->set('nvwal.write_method' => $method);
	$node->start;
	my $session = $node->client;
	for my $rows (map { $_ * $_ } 1 .. 20)
	{
		$session->rows(
			"INSERT INTO t (note) SELECT '$name' FROM generate_series(1, $rows)"
		);
		$session->rows('SELECT nvwal_drain()');
	}
	$node->expect_setup;
	is( scalar(grep { $_ & O_DIRECT } $node->segment_flags),
		$method =~ /direct/ ? 1 : 0,
		"$name: O_DIRECT is used if it was asked for");
	$node->crash;
	$node->start;
	is($node->count_of($name), 2870, "$name: recovery reads what it wrote");
	$node->stop;
	return;
}

sub is_refused
{
	my ($method, $where, $detail, $hint) = @_;
	$node->set('nvwal.write_method' => $method);
	$node->refuses(
		qr/FATAL:  write method "$method" cannot be used for this pg_wal\n.*DETAIL:  $detail.*\n.*HINT:  .*$hint/,
		"$method $where");
	return;
}

my $disk = Rig::Disk->new(sector => 4096);
$node->move_wal_to($disk);
$disk->set_write_cache('write back');
is_refused(
	'open_direct',
	'behind a write-back cache',
	'Its device does not report a write-through cache',
	'nvwal.assume_persistent_cache');
$node->set('nvwal.assume_persistent_cache' => 'on');
works('open_direct', 'behind a cache that is vouched for');
$node->set('nvwal.assume_persistent_cache' => undef);

$disk->set_write_cache('write through');
$node->set('nvwal.partial_page_writes' => 'on');
works('open_direct', 'on a write-through device');
works('direct', 'on 4096-byte sectors');
$node->set('nvwal.partial_page_writes' => undef);

# This takes O_DIRECT, and goes through the page cache all the same.
my $journalled = Rig::Disk->new(options => 'data=journal');
$journalled->set_write_cache('write through');
$node->move_wal_to($journalled);
is_refused(
	$_,
	'with data=journal',
	'Its filesystem does not do direct I/O', 'stock'
) for qw(direct open_direct);

$node->move_wal_to(Rig::Disk->in_memory('ramfs'));
is_refused('direct', 'on ramfs', 'Its filesystem refuses O_DIRECT', 'stock');
is_refused(
	$_,
	'on an unknown filesystem',
	'Its filesystem may be copy-on-write',
	'direct or stock') for qw(open_direct mmap);
works('stock', 'on ramfs');
$_->remove for $disk, $journalled;

# A write to a hole or to a shared block changes metadata, which needs a sync.
sub segments
{
	return grep { -f } glob $node->data_dir . '/pg_wal/*';
}

sub survives_cut
{
	my ($name, $meanwhile) = @_;
	$node->start;
	$node->expect_setup;
	my $session = $node->client;
	my $insert =
	  "INSERT INTO t (note) SELECT '$name' FROM generate_series(1, 100)";
	$session->rows($insert);
	$meanwhile->() if $meanwhile;
	$session->rows($insert) for 2 .. 10;
	$node->cut_power('abrupt');
	$node->start;
	is($node->count_of($name), 1000, "$name loses nothing to a power cut");
	$node->stop;
	return;
}

$node->configure(ring_dir => '');
$node->set(wal_recycle => 'off');
for my $type (qw(ext4 xfs))
{
	$disk = Rig::Disk->new(type => $type);
	$disk->set_write_cache('write through');
	$node->move_wal_to($disk);
	for my $method (qw(open_direct mmap))
	{
		$node->set('nvwal.write_method' => $method);
		$node->start;
		$node->sql('SELECT pg_switch_wal()');
		$node->stop;
		system_or_bail(qw(fallocate --dig-holes), $_) for segments();
		$node->sync;
		survives_cut("$method on a sparse segment on $type");
		next if $type ne 'xfs';

		survives_cut(
			"$method on a segment that is reflinked while in use",
			sub {
				system_or_bail(qw(cp --reflink=always),
					segments(), $disk->path);
				$node->sync;
			});
	}
}

done_testing();
