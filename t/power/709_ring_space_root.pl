# A ring takes all its space at the start.  If there is too little, the server
# runs without one and leaves no file behind.  It is never a SIGBUS later.
use strict;
use warnings FATAL => 'all';

use Rig::Node;

use PostgreSQL::Test::Utils;
use Test::More;

my $node = Rig::Node->create('main');

for my $case (
	[ emulated => Rig::Disk->in_memory('tmpfs', 'size=8M') ],
	[ volatile => Rig::Disk->in_memory('tmpfs', 'size=8M') ],
	[ block => Rig::Disk->new(megabytes => 16) ])
{
	my ($medium, $disk) = @$case;
	my $directory = $disk->path . '/ring';
	mkdir $directory or die "mkdir: $!";
	$node->configure(
		medium => $medium,
		ring_dir => $directory,
		size => '32MB');
	my $too_large =
	  qr/WARNING:  could not create ring file "\Q$directory\E[^"]*" of 32 MB: No space left on device\n.*runs without a ring.*\n.*HINT:  Lower "nvwal.size"/;
	$node->starts_with($too_large,
		"$medium: a ring larger than the free space");
	is_deeply([ $node->ring_files ], [], "$medium: no file is left");
	is( $node->status('active, inactive_reason'),
		'f|the ring could not be made: No space left on device',
		"$medium: the view says why");

	# More than the WAL buffers hold, which were to be the ring.
	$node->sql("INSERT INTO t (note) VALUES ('no $medium');"
		  . "SELECT pg_logical_emit_message(true, '', repeat('x', 40000000))"
	);
	is($node->take_fallbacks, 'no_ring=2', "$medium: commits are fsynced");
	$node->crash;

	$node->configure(size => '2MB');
	$node->start;
	is($node->count_of("no $medium"), 1, "$medium: and survive a crash");
	my $ballast = $disk->fill;
	$node->sql(
		"SELECT pg_logical_emit_message(true, 'filler', repeat('x', 100000));\n"
		  x 50);
	$node->expect_setup;
	ok( $node->counter('persist_bytes') > 2 << 20,
		"$medium: the ring goes round on a full filesystem");

	my ($note) = $node->crash_with_commits;
	$node->configure(size => '32MB');
	$node->starts_with($too_large, "$medium: the same after a crash");
	is($node->count_of($note), 10, "$medium: which costs no commit");
	$node->stop;

	$disk->fill;
	$node->starts_with(qr/No space left.*\n.*runs without a ring/,
		"$medium: no room at all");
	$node->stop;
	unlink $ballast;

	# What a power cut leaves of a ring that is being filled.
	my $half_made = "$directory/1-0123456789abcdef.ring";
	system_or_bail(qw(fallocate --length 5M), $half_made);
	$node->configure(size => '5MB');
	$node->start;
	ok(!-e $half_made, "$medium: a half-made ring is removed");
	is($node->status('active'), 't', "$medium: which makes room");
	$node->stop;
}
unlike(
	slurp_file($node->logfile),
	qr/Bus error|SIGBUS/,
	'there was no SIGBUS');

done_testing();
