# pg_wal's disk fills up or fails while the ring holds commits: the server stops,
# and nothing is lost once the disk is back.
use strict;
use warnings FATAL => 'all';

use Rig::Node;

use NvwalTest qw(HOOK);
use PostgreSQL::Test::Utils;
use Test::More;

my $data_disk = Rig::Disk->new;
my $wal_disk = Rig::Disk->new(megabytes => 48);
$wal_disk->set_write_cache('write through');
my $node = Rig::Node->create(
	'main',
	disk => $data_disk,
	wal_disk => $wal_disk,
	settings => {
		restart_after_crash => 'on',
		wal_recycle => 'off',
		wal_writer_delay => '10ms'
	});

sub start_with
{
	my ($mode, $method) = @_;
	$node->configure(mode => $mode);
	$node->set('nvwal.write_method' => HOOK ? $method : 'stock');
	$node->restart;
	return;
}

# Let the drain run into the fault, and return what is logged from then on.
sub drain_until_stopped
{
	my $offset = -s $node->logfile;
	$node->resume_drain;
	$node->await_exit;
	return slurp_file($node->logfile, $offset);
}

sub check_commits
{
	my ($name, @notes) = @_;
	$node->start;
	ok($node->restored_bytes, "$name: the ring is applied");
	is($node->count_of($_), 10, "$name: commits $_ are back") for @notes;
	return;
}

# Commit up to shortly before the end of the last segment that exists.
sub use_up_segments
{
	my ($last) = reverse sort grep { /^[0-9A-F]{24}$/ }
	  slurp_dir($node->data_dir . '/pg_wal');
	$node->sql("SELECT pg_switch_wal(); INSERT INTO t (note) VALUES ('')")
	  while $node->sql('SELECT pg_walfile_name(pg_current_wal_insert_lsn())')
	  lt $last;
	$node->sql(<<'SQL');
SELECT pg_logical_emit_message(true, 'filler', repeat('x', greatest(0, 2000000 - file_offset)))
FROM pg_walfile_name_offset(pg_current_wal_insert_lsn());
SELECT nvwal_drain();
SQL
	return;
}

for my $setup ([qw(mapped stock)], [qw(staged direct)], [qw(mapped mmap)])
{
	my $name = "full disk, @$setup";
	start_with(@$setup);
	my $ballast = $wal_disk->fill;
	use_up_segments();
	my @notes = $node->commit_in_ring;
	$node->sql(
		"SELECT pg_logical_emit_message(true, 'filler', repeat('x', 150000))"
	);
	push @notes, $node->commit_in_ring;
	$node->expect_setup;
	my $ring = $node->status('ring_file');

	like(
		drain_until_stopped(),
		qr/PANIC:  [^\n]*No space left on device.*FATAL:  [^\n]*No space left on device/s,
		"$name: the server stops, and says why");
	my $contents = slurp_file($ring);
	my ($started, $log) = $node->try_start;
	ok(!$started, "$name: it does not start while the disk is full");
	like(
		$log,
		qr/FATAL:  .*"pg_wal\/.*No space left on device/,
		"$name: and says why");
	ok(slurp_file($ring) eq $contents, "$name: the ring is left alone");

	unlink $ballast or die "unlink: $!";
	check_commits($name, @notes);
	$node->sql('CHECKPOINT');
}

for my $case (
	[ 'the device fails', $wal_disk, 'fail_device', qw(mapped stock) ],
	[ 'the device fails', $wal_disk, 'fail_device', qw(staged direct) ],
	[ 'the device fails', $wal_disk, 'fail_device', qw(mapped open_direct) ],
	[ 'the device fails', $wal_disk, 'fail_device', qw(staged mmap) ],
	[ 'the filesystem shuts down', $wal_disk, 'cut_power', qw(staged stock) ],
	[ 'the filesystem shuts down', $wal_disk, 'cut_power', qw(mapped mmap) ],
	[
		'the data directory fails too', $data_disk,
		'cut_power', qw(mapped stock)
	])
{
	my ($name, $disk, $fault, @setup) = @$case;
	$name = "$name, @setup";
	start_with(@setup);
	my $note = $node->commit_in_ring;
	$node->expect_setup;
	my $ring = $node->status('ring_file');
	my @failing = ($wal_disk, $disk == $wal_disk ? () : $disk);
	$_->$fault for @failing;

	my $log = drain_until_stopped();
	like(
		$log,
		qr/(PANIC:  [^\n]*Input\/output error|bus error at offset \d+ of segment file "pg_wal\/\w+").*was terminated by signal/s,
		"$name: the server stops, and says why");
	unlike($log, qr/discard_ring/,
		"$name: nobody is told to discard the ring");
	ok(-e $ring, "$name: the ring stays");

	$_->power_on for @failing;
	check_commits($name, $note);
}
$node->stop;

done_testing();
