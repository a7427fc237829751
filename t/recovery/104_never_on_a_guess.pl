# A ring that may hold this cluster's commits is applied or asked for, however
# the directory and its marker were moved, copied or lost.
use strict;
use warnings FATAL => 'all';

use File::Path qw(rmtree);
use NvwalTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = NvwalTest->create(
	'main',
	size => '1MB',
	conf => 'wal_keep_size = 64MB',
	init => [ extra => ['--wal-segsize=1'] ]);
my $data = $node->data_dir;
my $copies = 0;

# A backup script that writes the label into the live directory.
sub leave_label
{
	append_to_file(
		"$data/backup_label",
		$node->sql(
			"SELECT pg_backup_start('script', true) \\gset\nSELECT labelfile FROM pg_backup_stop(false)"
		  )
		  . "\n");
	return;
}

sub copy_of_directory
{
	my $copy = NvwalTest->new('copy' . ++$copies);
	system_or_bail('cp', '-a', $data, $copy->data_dir);
	$copy->configure(
		ring_dir => $node->ring_dir,
		conf => 'port = ' . $copy->port);
	return $copy;
}

note 'a leftover backup_label';
leave_label();
my ($note, $ring, $nonce) = $node->crash_with_commits;
rename $ring, "$ring.away" or die "rename: $!";
$node->refuses(qr/is missing/, 'with the ring out of sight');
rename "$ring.away", $ring or die "rename: $!";
for my $keeps_marker (1, 0)
{
	my $copy = copy_of_directory();
	$copy->lose_marker unless $keeps_marker;
	$copy->start;
	is($copy->count_of($note), 10,
			'a copy has the commits, '
		  . ($keeps_marker ? 'with' : 'without')
		  . ' the marker');
	$copy->stop;
}
my $restore = copy_of_directory();
$restore->set_standby_mode;
$restore->starts_with(qr/did not apply ring/,
	'with a signal file, a copy is a restore');
is($restore->count_of($note), 0, 'and does not apply the ring');
$restore->stop;
$node->starts_with(qr/applied the ring although there is a backup_label/,
	'the live directory applies it');
is($node->count_of($note), 10, 'and has the commits');

note 'a copy that lacks the marker';
($note, $ring, $nonce) = $node->crash_with_commits;
my $copy = copy_of_directory();
$copy->lose_marker;
$copy->refuses(
	qr/holds WAL that continues this data directory, but the marker is missing/,
	'beside the ring');
is(($copy->pg_nvwal('drain', '--ring', $ring))[0], 0, 'the hint works');
$copy->start;
is($copy->count_of($note), 10, 'the copy has the commits');
$copy->stop;

note 'a cluster whose files were moved out of their directory';
$copy = copy_of_directory();
rmtree($data, { keep_root => 1 });
system_or_bail('cp', '-a', $restore->data_dir . '/.', $data);
$node->append_conf('postgresql.conf', 'port = ' . $node->port);
like(
	join('|', $node->pg_nvwal('remove', $nonce)),
	qr/^1\|.*will not remove/s,
	'its ring is not removed');
$node->starts_with(qr/set the ring aside/,
	'the cluster that took its place sets it aside');
$node->stop;
$copy->start;
is($copy->count_of($note), 10, 'where the moved cluster finds it');

note "a standby beside its primary's ring";
my $standby = $copy->standby('standby', ring_dir => $copy->ring_dir);
$standby->catch_up($copy);
$standby->sql("ALTER SYSTEM SET primary_conninfo = ''");
$standby->restart;
$copy->crash_with_commits;
$standby->crash;
ok(($standby->try_start)[0], 'starts unaided');

done_testing();
