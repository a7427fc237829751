# For each configuration, "pg_nvwal check" and "pg_nvwal status" foresee what a real start does,
# and name the file and line of the setting at fault.
use strict;
use warnings FATAL => 'all';

use File::Path qw(make_path);
use File::Temp;
use JSON::PP  qw(decode_json);
use NvwalTest qw(HOOK run_program);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = NvwalTest->create('main', size => '1MB');
my $data = $node->data_dir;
my $spare = PostgreSQL::Test::Utils::tempdir();
my $memory =
  File::Temp::tempdir('nvwal-XXXXXX', DIR => '/dev/shm', CLEANUP => 1);
local $ENV{TMPDIR} = File::Temp::tempdir(TMPDIR => 1, CLEANUP => 1);

my $main = "$data/postgresql.conf";
my $auto = "$data/postgresql.auto.conf";
my $included = "$data/conf.d/50 it's mine.conf";
mkdir "$data/conf.d";
$node->append_conf('postgresql.conf', <<'CONF');
include_if_exists = 'absent.conf'
include_dir = 'conf.d'
log_line_prefix = '%m:  [%p] '
log_error_verbosity = verbose
CONF

sub write_file
{
	my ($path, $text) = @_;
	unlink $path;
	append_to_file($path, $text);
	return;
}

# Add lines to a file while the code runs.  The code gets the place of the last line.
sub with_lines
{
	my ($file, $lines, $code) = @_;
	my $before = -e $file ? slurp_file($file) : '';
	my $text = "$before$lines\n";
	write_file($file, $text);
	$code->(sprintf 'file "%s" line %d', $file, $text =~ tr/\n//);
	write_file($file, $before);
	return;
}

sub check
{
	my ($exit, $out, $err) = $node->pg_nvwal('check');
	return ($exit, $out . $err);
}

sub status
{
	my ($exit, $out) = $node->pg_nvwal('status', '--json');
	return ($exit, decode_json($out));
}

# What a real start does: 'refused', 'no ring' or 'ring'.
sub real_start
{
	my ($started) = $node->try_start;
	return 'refused' unless $started;
	my (undef, $active) = $node->try_sql('SELECT active FROM nvwal_status');
	$node->stop;
	return $active =~ /^t/ ? 'ring' : 'no ring';
}

my %check_exit = ('ring' => 0, 'refused' => 1, 'no ring' => 2);

sub agree
{
	my ($name, $outcome, $cause, $place) = @_;
	my ($check_exit, $report) = check();
	my ($status_exit, $status) = status();

	is(real_start(), $outcome, "$name: $outcome");
	is($check_exit, $check_exit{$outcome}, "$name: check agrees")
	  or diag $report;
	is($status_exit, $outcome eq 'refused' ? 3 : 0, "$name: status agrees");
	return if $outcome eq 'ring';
	like($report, qr/$cause/, "$name: check gives the cause");
	like($report, qr/\Q$place\E(?!\d)/, "$name: check names the place");
	like(join(' ', map { $_ // '' } @$status{qw(summary detail)}),
		qr/\Q$place\E(?!\d)/, "$name: so does status")
	  if $outcome eq 'refused';
	return;
}

note 'beside a running server';
my $pid_file = slurp_file("$data/postmaster.pid");
with_lines(
	$auto,
	"nvwal.size = '2GB'",
	sub {
		my ($place) = @_;
		like(
			join('|', check()),
			qr/^1\|.*"nvwal.size": "2GB".*\Q$place\E/s,
			'check finds what would stop the next start');
	});
is((check())[0], 0, 'and passes once that is gone');
is(slurp_file("$data/postmaster.pid"),
	$pid_file, 'the lock file is untouched');
$node->expect_ring;
$node->stop;

# The lines, what a start does, and the cause that check gives.  The last line is at fault.
my @cases = (
	[ q{shared_preload_libraries = ' "nvwal" , pg_prewarm'}, 'ring' ],
	[ "nvwal.size = 2GB\nnvwal.size = '2048 kB'", 'ring' ],
	[ "nvwal.medium = VOLATILE\nnvwal.directory = '$memory/new/'", 'ring' ],
	[ q{shared_preload_libraries = '"a, nvwal"'}, 'refused', '"a, nvwal"' ],
	[ q{shared_preload_libraries = 'nvwal,'}, 'no ring', 'not a valid list' ],
	[ q{shared_preload_libraries = ''}, 'no ring', 'not preloaded' ],
	[ 'nvwal.size = 64M', 'refused', 'from 1MB to 1GB' ],
	[ 'NVWAL.Size = 2GB', 'refused', 'from 1MB to 1GB' ],
	[ 'nvwal.size = 64 MB', 'refused', 'syntax error' ],
	[ 'nvwal.medium = nvme', 'refused', 'Use pmem, block' ],
	[ 'nvwal.medium = pmem', 'no ring', 'is not on medium "pmem"' ],
	[ "nvwal.directory = '~/rings'", 'no ring', 'could not access ring' ],
	[ "nvwal.directory = 'pg_wal'", 'refused', 'inside the data directory' ],
	[
		"nvwal.directory = '$spare/read-only'", 'no ring',
		'Permission denied'
	],
	[
		"nvwal.medium = block\nnvwal.mode = mapped",
		'refused',
		'cannot be used with medium'
	],
	[ 'nvwal.write_method = fast', 'refused', 'Use stock, direct' ],
	[
		"wal_init_zero = off\nnvwal.write_method = mmap",
		HOOK
		? ('refused', 'wal_init_zero')
		: ('no ring', 'needs the core hook')
	],
	[
		'nvwal.allow_unpatched = off',
		HOOK ? 'ring' : ('no ring', 'lacks the core hook')
	],
	[ 'nvwal.discard_ring = yes', 'refused', '16 hexadecimal digits' ],
	[ 'nvwal.enabled = off', 'no ring', 'nvwal.enabled is off' ],
	[ 'full_page_writes = off', 'no ring', 'full_page_writes is off' ],
	[ 'max_worker_processes = 1', 'refused', 'no background worker' ],
	[ 'wal_level = minimal', 'refused', 'WAL streaming' ],
	[ 'max_connections = 2', 'refused', 'must be less than' ],
	[ 'shared_buffers = 1G', 'refused', 'Valid units' ],
	[ 'shared_bufers = 1GB', 'refused', 'unrecognized configuration' ],
	[ 'ssl = on', 'refused', 'certificate|SSL is not supported' ],
	[ 'default_with_oids = on', 'refused', 'WITH OIDS' ]);

mkdir "$spare/read-only", oct 500;
my @files = ($main, $included, $auto);
for my $i (keys @cases)
{
	my ($lines, $outcome, $cause) = @{ $cases[$i] };
	with_lines($files[ $i % @files ],
		$lines, sub { agree($lines =~ s/\n/; /gr, $outcome, $cause, @_) });
}

with_lines(
	$included,
	"nvwal.directroy = '$spare'",
	sub {
		my ($place) = @_;
		like(
			join('|', check()),
			qr/^2\|.*"nvwal.directroy".*\Q$place\E/s,
			'a misspelt setting, which the server ignores, is no all-clear');
	});
with_lines(
	"$data/pg_hba.conf",
	'local all all trusted',
	sub {
		my ($line) = shift =~ /(\d+)$/;
		agree('pg_hba.conf', 'refused', '"trusted"',
			qq{line $line of configuration file "$data/pg_hba.conf"});
	});
with_lines(
	$main,
	"nvwal.medium = volatile\nnvwal.directory = '$memory/later'",
	sub {
		ok((check())[0] == 0 && !-e "$memory/later",
			'check does not create the directory that a start would');
	});

note 'the command line of the last start';
my $options = slurp_file("$data/postmaster.opts");
write_file("$data/postmaster.opts", $options =~ s/$/ "-N" "1"/r);
like(
	join('|', check()),
	qr/^1\|.*"max_connections" is set on the command line/s,
	'check names a one-letter option, which overrides the file');
write_file("$data/postmaster.opts",
	$options =~ s/$/ "--max-worker-processes=1"/r);
like(
	join('|', check()),
	qr/^1\|.*"max_worker_processes" is set on the command line/s,
	'check names it');
isnt(
	(   run_program(
			'pg_ctl', 'restart', '-D', $data, '-l', "$spare/restart.log"))[0],
	0,
	'and a restart, which uses it again, fails');
write_file("$data/postmaster.opts", $options);

note 'a crashed cluster';
$node->start;
my ($note, $ring) = $node->crash_with_commits;
my $before = $node->fingerprint . "@{[ glob qq{$data/*} ]}";
is((check())[0] . (status())[0], '02', 'it will start');
with_lines(
	$auto,
	'nvwal.size = 64M',
	sub {
		my ($exit, $status) = status();
		is( "$exit $status->{state}",
			'3 refused',
			'but not with a bad setting');
		ok($status->{undrained_bytes} > 0 && $status->{ring_file} eq $ring,
			'status still describes the ring');
		is(($node->pg_nvwal('status', '--ring', $ring))[0],
			2, 'a ring that is named for a rescue is judged by itself');
	});
is($node->fingerprint . "@{[ glob qq{$data/*} ]}",
	$before, 'nothing has changed');
with_lines(
	$auto,
	"shared_preload_libraries = 'nvwal,'",
	sub {
		my ($place) = @_;
		my ($exit, $status) = status();
		like(
			"$exit $status->{detail}",
			qr/^2 .*does not preload nvwal.*\Q$place\E/,
			'status says that this configuration is one without nvwal');
		is((check())[0], 1, 'check fails');
		is(real_start(), 'refused', 'and so does the start');
	});
rename $ring, "$spare/ring";
agree('a missing ring', 'refused', 'is missing', $ring);
rename "$spare/ring", $ring;
$node->start;
is($node->count_of($note), 10, 'the commits are still there');
$node->stop;

note 'a restore';
write_file("$data/recovery.signal", '');
agree('no restore_command', 'refused', 'recovery.signal', 'restore_command');
unlink "$data/recovery.signal";

note "Debian's layout";
my $etc = "$spare/etc";
make_path("$etc/conf.d");
rename $main, "$etc/postgresql.conf" or die "rename: $!";
append_to_file("$etc/postgresql.conf",
	"data_directory = '$data'\nhba_file = '$data/pg_hba.conf'\n");
my @start = (
	qw(pg_ctl start -D),
	$data, '-l', "$spare/debian.log",
	'-o', "-c 'config_file=$etc/postgresql.conf'");
is((run_program(@start))[0], 0, 'the server starts');
is((run_program(qw(pg_ctl stop -D), $data))[0], 0, 'and stops');
is((check())[0], 0, 'check passes');

for my $line ('nvwal.size = 64M', 'work_mem = 4M')
{
	with_lines(
		"$etc/conf.d/tuning.conf",
		$line,
		sub {
			my ($place) = @_;
			like(join('|', check()), qr/^1\|.*\Q$place\E/s, "$line: check");
			is((status())[0], 3, "$line: status");
			isnt((run_program(@start))[0], 0, "$line: the start");
		});
}

is_deeply([ glob "$ENV{TMPDIR}/pg_nvwal-*" ],
	[], 'no scratch directory is left');

done_testing();
