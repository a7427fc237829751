# An old copy of a ring does not pass for the ring, and neither does an old copy of the
# data directory for the one that the ring continues.
use strict;
use warnings FATAL => 'all';

use File::Path qw(remove_tree);
use NvwalTest  qw(HOOK eventually needs_hook patch_file);
use NvwalUnit  qw(read_trace steps trace_environment);
use PostgreSQL::Test::Utils;
use Test::More;

for my $medium (qw(block emulated))
{
	note "a primary on medium $medium";
	my $node = NvwalTest->create($medium, medium => $medium, size => '1MB');
	my $standby = $node->standby("standby_$medium",
		ring_dir => PostgreSQL::Test::Utils::tempdir());
	$standby->expect_standby_ring($node);
	my ($ring, $standby_ring) = map { $_->status('ring_file') } $node,
	  $standby;
	$node->commit_in_ring;
	$standby->catch_up($node);
	my ($old, $standby_old) = map { slurp_file($_) } $ring, $standby_ring;
	my $note = $node->commit_in_ring;
	$standby->catch_up($node);
	$_->until_recorded_as_written for $node, HOOK ? $standby : ();
	$standby->crash;
	$node->crash;

	my $intact = slurp_file($ring);
	patch_file($ring, 0, $old);
	$node->refuses(
		qr/had been written up to .* an old copy/,
		"$medium: a copy from before the last commits");

	my $away = $node->basedir . '/marker';
	rename $node->marker, $away or die "rename: $!";
	$node->refuses(qr/had been written up to .* an old copy/,
		"$medium: so it is in an offline backup, which lacks pg_replslot");
	rename $away, $node->marker or die "rename: $!";

  SKIP:
	{
		needs_hook('a repair');
		# A repair removes the marker, and the ring would end it.
		rename $ring, "$ring.away" or die "rename: $!";
		$node->single_user;
		rename "$ring.away", $ring or die "rename: $!";
		$node->refuses(qr/under repair/,
			"$medium: nor does that copy end a repair");
	}
	patch_file($ring, 0, $intact);
	$node->start;
	is($node->count_of($note), 10, "$medium: the ring itself has them");

  SKIP:
	{
		needs_hook("a standby's ring");
		patch_file($standby_ring, 0, $standby_old);
		$standby->starts_with(
			qr/under repair by streaming.*repair of ring \w+ is complete/s,
			"$medium: a standby with such a copy is repaired");
		$standby->equals($node, "$medium: to the same rows");
	}
	$_->stop for $standby, $node;
}

note 'an idle server';
my $node = NvwalTest->create('idle', medium => 'block', size => '1MB');
$node->stop;
{
	local %ENV = (trace_environment(), TRACE_WRITTEN => 1);
	$node->start;
}
$node->sql('INSERT INTO t DEFAULT VALUES');
my $recorded = '';
eventually(
	'the record of that commit',
	sub {
		$recorded .= steps(sub { $_->{step} =~ / written$/ });
		unpack('x8 Q', slurp_file($node->marker . '/written')) > 0
		  && $recorded =~
		  /write written.*sync written.*write written.*sync written/;
	});
pass('the record is synced');

# Each round of the watchdog has one errand, whose faults add to those of its children.
my ($watchdog) = $node->children(qr/nvwal watchdog/);

sub rounds
{
	return (split ' ', slurp_file("/proc/$watchdog/stat") =~ s/.*\) //sr)[8];
}
for (1 .. 3)
{
	my $before = rounds();
	eventually('a round of the watchdog', sub { rounds() != $before });
}
is(steps(sub { $_->{caller} eq 'nvwal' }), '', 'and then it writes nothing');

note
  'a data directory that is put back from a snapshot, beside its newer ring';
my $snapshot = PostgreSQL::Test::Utils::tempdir() . '/data';
$node->sql("INSERT INTO t (note) VALUES ('in the snapshot'); CHECKPOINT");
$node->pause_drain;
system_or_bail('cp', '-a', $node->data_dir, $snapshot);
$node->sql("INSERT INTO t (note) VALUES ('later'); SELECT nvwal_drain()");
$node->crash_with_commits;
remove_tree($node->data_dir, { keep_root => 1 });
unlink "$snapshot/postmaster.pid";
system_or_bail('cp', '-a', "$snapshot/.", $node->data_dir);
my $causes = qr/put back from a snapshot.*, or pg_wal is (damaged|broken)/;
$node->refuses($causes, 'both causes are named');
like(join('|', $node->pg_nvwal('discard', '--accept-loss')),
	qr/^0\|.*$causes/s, 'so they are by the discard');
$node->start;
is($node->count_of('in the snapshot') . ' ' . $node->count_of('later'),
	'1 0', 'it has the rows of the snapshot');
$node->stop;

done_testing();
