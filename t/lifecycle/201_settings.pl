# Bad settings stop the start with the cause and a hint, and leave no file.
# A directory that cannot be used gets the same as a warning.
# Paths work as people write them.
use strict;
use warnings FATAL => 'all';

use File::Temp;
use NvwalTest qw(needs_hook);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = NvwalTest->create(
	'main',
	size => '1MB',
	init =>
	  [ extra => [ '--wal-segsize=1', '--encoding=UTF8', '--no-locale' ] ]);
$node->stop;
my $data = $node->data_dir;
my $auto = "$data/postgresql.auto.conf";
my $disk = PostgreSQL::Test::Utils::tempdir();
my $tmpfs =
  File::Temp::tempdir('nvwal-XXXXXX', DIR => '/dev/shm', CLEANUP => 1);
append_to_file("$disk/file", '');
mkdir "$disk/read-only", oct 500;
mkdir "$data/inside";
symlink "$data/inside", "$disk/link-inside";

sub refused_with
{
	my ($conf, $pattern) = @_;
	append_to_file($auto, "$conf\n");
	$node->refuses(qr/FATAL:  $pattern.*HINT:  /s, $conf =~ tr/\n/ /r);
	truncate $auto, 0;
	return;
}

sub warns_with
{
	my ($conf, $pattern) = @_;
	append_to_file($auto, "$conf\n");
	$node->starts_with(qr/WARNING:  $pattern.*runs without a ring.*HINT:  /s,
		$conf =~ tr/\n/ /r);
	is( $node->status(
			"active, inactive_reason ~ 'nvwal.directory|could not be made'"),
		'f|t',
		'the view says why');
	$node->stop;
	truncate $auto, 0;
	return;
}

warns_with("nvwal.directory = '$disk/absent'",
	qr/could not access ring directory .*No such file/);
warns_with("nvwal.directory = '$disk/file'",
	qr/could not access ring directory .*Not a directory/);
warns_with("nvwal.directory = '$disk/read-only'",
	qr/could not create a file in directory .*Permission denied/);
refused_with("nvwal.directory = '$_'",
	qr/ring directory .* is inside the data directory/)
  for '.', 'inside', "$data/inside/", "$disk/link-inside";
refused_with("nvwal.size = '$_'",
	qr/invalid value for parameter "nvwal.size"/)
  for '0', '512kB', '2GB', '64 megabytes';
refused_with("nvwal.$_ = fast", qr/invalid value for parameter "nvwal.$_"/)
  for
  qw(medium mode write_method partial_page_writes discard_ring max_writes_in_flight max_undrained_age);
warns_with(
	"nvwal.medium = pmem\nnvwal.directory = '$tmpfs'",
	qr/ring directory .* is not on medium "pmem".*in memory/s);
warns_with(
	"nvwal.medium = block\nnvwal.directory = '$tmpfs'",
	qr/ring directory .* is not on medium "block"/);
refused_with(
	"nvwal.medium = block\nnvwal.mode = mapped",
	qr/mode "mapped" cannot be used with medium "block"/);
SKIP:
{
	needs_hook('write methods');
	refused_with(
		"nvwal.write_method = $_\nwal_init_zero = off",
		qr/write method "$_" cannot be used.*wal_init_zero/s
	) for qw(open_direct mmap);
}
{
	local $ENV{PMEM_NO_FLUSH} = 1;
	refused_with('# PMEM_NO_FLUSH=1',
		qr/environment variable PMEM_NO_FLUSH is set/);
}

SKIP:
{
	skip 'the test directory is not on a plain disk', 9
	  if (run_command([ 'pg_nvwal', 'probe', $disk ]))[0] !~
	  /^medium: +block/;
	local $ENV{PMEM_IS_PMEM_FORCE} = 1;
	warns_with('nvwal.medium = pmem',
		qr/ring directory .* is not on medium "pmem".*refuses MAP_SYNC/s);
	warns_with('nvwal.medium = volatile',
		qr/ring directory .* is not on medium "volatile"/);
	warns_with("nvwal.medium = volatile\nnvwal.directory = '$disk/new'",
		qr/could not access ring directory/);
	ok(!-e "$disk/new", 'a volatile directory is not made on a disk');
	$node->configure(medium => 'block');
	unlike(($node->try_start)[1],
		qr/WARNING/, 'a block ring beside pg_wal is fine');
	$node->expect_ring;
	$node->stop;
	$node->configure(medium => 'emulated');
}
is_deeply([ map { glob "$_/*" } $tmpfs, "$data/inside", $node->ring_dir ],
	[], 'no refusal left a file');

mkdir "$disk/$_"
  for 'with space', "caf\xc3\xa9", "caf\xe9", q{it's "%s" $HOME\n}, 'target';
mkdir "$data/../beside";
mkdir "$data-sibling";
symlink "$disk/target", "$disk/link";
for my $directory (
	map({ "$disk/$_" } 'with space',
		"caf\xc3\xa9", "caf\xe9", q{it's "%s" $HOME\n},
		'target/', 'link', '/target//.'),
	'../beside',
	"$data-sibling")
{
	$node->configure(ring_dir => $directory);
	$node->start;
	my ($note, $ring) = $node->crash_with_commits;
	is($directory =~ /\xe9/ ? $ring =~ m{/caf\?/} : -e $ring,
		1, "the status shows the ring in $directory");
	$node->start;
	is($node->count_of($note), 10, 'and it is recovered from');
	$node->stop;
}

$node->configure(size => '3', conf => 'wal_buffers = 64kB');
$node->starts_with(qr/WARNING:  the ring is on emulated persistent memory/,
	'emulation is called that');
is($node->status("size_bytes, current_setting('wal_buffers')"),
	'3145728|64kB',
	'a bare size is in MB, and wal_buffers reads as configured');
$node->stop;

done_testing();
