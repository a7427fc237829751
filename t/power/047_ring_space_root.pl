# A ring takes all its space at the start.  If there is too little, that is an
# error that leaves no file behind, and never a SIGBUS later.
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
	  qr/FATAL:  could not create ring file "\Q$directory\E[^"]*" of 32 MB: No space left on device\n.*HINT:  Lower "nvwal.size"/;
	$node->refuses($too_large, "$medium: a ring larger than the free space");
	is_deeply([ $node->ring_files ], [], "$medium: no file is left");

	$node->configure(size => '2MB');
	$node->start;
	my $ballast = $disk->fill;
	$node->sql(
		"SELECT pg_logical_emit_message(true, 'filler', repeat('x', 100000));\n"
		  x 50);
	$node->expect_setup;
	ok( $node->counter('persist_bytes') > 2 << 20,
		"$medium: the ring goes round on a full filesystem");

	my ($note) = $node->crash_with_commits;
	$node->configure(size => '32MB');
	like(($node->try_start)[1],
		$too_large, "$medium: the same error after a crash");
	$node->configure(size => '2MB');
	$node->start;
	is($node->count_of($note), 10, "$medium: which costs no commit");
	$node->stop;
}
unlike(
	slurp_file($node->logfile),
	qr/Bus error|SIGBUS/,
	'there was no SIGBUS');

done_testing();
