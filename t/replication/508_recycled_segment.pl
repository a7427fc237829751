# What a power cut leaves of a standby's recycled segment is not taken for WAL
# that disagrees with the ring, and a spent ring of the last timeline is not kept.
# Needs the hook, for a standby's ring.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(patch_file);
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = NvwalTest->create(
	'primary',
	init => [ extra => ['--wal-segsize=1'] ],
	conf => "min_wal_size = 8MB\nmax_wal_size = 64MB");
my $standby = $primary->standby('standby',
	ring_dir => PostgreSQL::Test::Utils::tempdir());
$standby->expect_standby_ring($primary);

# Records of one size, so that old and new ones begin at the same places.
sub messages
{
	my ($text, $count) = @_;
	$primary->sql(
		"SELECT pg_logical_emit_message(true, '', '$text');\n" x $count);
	return $standby->catch_up($primary);
}

for (1 .. 12)
{
	$primary->sql('SELECT pg_switch_wal()');
	messages('old', 40);
	$primary->sql('CHECKPOINT');
	$standby->catch_up($primary);
	$standby->sql('CHECKPOINT');
}
$standby->pause_drain;
$primary->sql('SELECT pg_switch_wal()');
messages('new', 10);
my $drained = $standby->drain;
my $segment =
	$standby->data_dir
  . '/pg_wal/'
  . $primary->sql("SELECT pg_walfile_name('$drained')");
my $synced = slurp_file($segment);
ok(index($synced, 'old') >= 0, 'the segment is a recycled one');
messages('end', 10);
$standby->crash;
patch_file($segment, 0, $synced);
$standby->starts_with(qr/nvwal restored [1-9]/, 'the ring is applied');

SKIP:
{
	skip 'the test directory is not on a plain disk', 2
	  if (run_command([ 'pg_nvwal', 'probe', $standby->ring_dir ]))[0] !~
	  /^medium: +block/;
	$standby->configure(medium => 'block');
	$standby->restart;
	$standby->expect_standby_ring($primary);
	$standby->reload_with('full_page_writes', 'off');
	$standby->promote;
	$standby->until_active(0);
	$standby->sql('CHECKPOINT');
	$standby->crash;
	$standby->start;
	is(scalar $standby->ring_files,
		1, 'after a promotion, a spent ring is removed');
}
$_->stop for $standby, $primary;

done_testing();
