# With partial page writes, a small commit sends at least 45% fewer bytes to a
# device with 4096-byte sectors.  There is no ring, so each commit is a write.
# Needs the hook, for write methods.
use strict;
use warnings FATAL => 'all';

use Rig::Node;

use Test::More;

my $COMMITS = 1000;

my $node = Rig::Node->create('main', ring_dir => '');
$node->start;
$node->sql(<<"SQL");
CREATE TABLE small (n int);
CREATE PROCEDURE commit_often() LANGUAGE plpgsql AS
'BEGIN FOR i IN 1 .. $COMMITS LOOP INSERT INTO small VALUES (i); COMMIT; END LOOP; END';
SQL
$node->stop;

sub bytes_per_commit
{
	my ($disk, $method, $partial) = @_;
	$node->set(
		'nvwal.write_method' => $method,
		'nvwal.partial_page_writes' => $partial);
	$node->start;
	$node->expect_setup;

	# Keep the making of a segment, and full-page images, out of the count.
	my $session = $node->client;
	$session->rows($_)
	  for 'SELECT pg_switch_wal()', 'INSERT INTO small VALUES (0)';
	$disk->sync;

	my $lsn = $session->text('SELECT pg_current_wal_insert_lsn()');
	my $before = $disk->bytes_written;
	$session->rows('CALL commit_often()');
	my $written = $disk->bytes_written - $before;
	cmp_ok(
		$session->text("SELECT pg_current_wal_insert_lsn() - '$lsn'"),
		'<',
		200 * $COMMITS,
		'a commit is under 200 bytes of WAL');
	cmp_ok($written, '>=', 4096 * $COMMITS, 'each reaches the device');
	$node->stop;
	return $written / $COMMITS;
}

for my $type (qw(ext4 xfs))
{
	my $disk = Rig::Disk->new(type => $type, sector => 4096);
	$disk->set_write_cache('write through');
	$node->move_wal_to($disk);
	for my $method (qw(stock direct open_direct mmap))
	{
		my ($whole, $partial) =
		  map { bytes_per_commit($disk, $method, $_) } qw(off on);
		cmp_ok(
			$partial,
			'<=',
			0.55 * $whole,
			sprintf
			  '%s on %s: %d bytes per commit instead of %d, %.1f%% fewer',
			$method,
			$type,
			$partial,
			$whole,
			100 - 100 * $partial / $whole);
	}
}

done_testing();
