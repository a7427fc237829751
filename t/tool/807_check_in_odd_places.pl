# The trial start of "check" and "status" leaves a cluster alone, and is not misled by how it is run.
use strict;
use warnings FATAL => 'all';

use File::Temp;
use IPC::Run;
use NvwalTest qw(run_program);
use POSIX     qw(mkfifo);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = NvwalTest->create('main', size => '1MB');
my $data = $node->data_dir;
my $spare = PostgreSQL::Test::Utils::tempdir();
local $ENV{TMPDIR} =
  File::Temp::tempdir("it's \"\xe9\"-XXXXXX", TMPDIR => 1, CLEANUP => 1);

# Add lines to a file of the data directory while the code runs.
sub with_lines
{
	my ($file, $lines, $code) = @_;
	my $before = slurp_file("$data/$file");
	append_to_file("$data/$file", "$lines\n");
	$code->();
	unlink "$data/$file";
	append_to_file("$data/$file", $before);
	return;
}

sub check
{
	return join '|', $node->pg_nvwal('check');
}

sub scratch_directories
{
	return grep { /^pg_nvwal-/ } slurp_dir($ENV{TMPDIR});
}

note 'beside a running server';
$node->append_conf('postgresql.conf', <<"CONF");
data_directory = '$data'
external_pid_file = 'outer.pid'
unix_socket_directories = '@{[ $node->host ]}'
shared_preload_libraries = 'pg_stat_statements, nvwal, pg_prewarm'
CONF
$node->restart;
my @locks = (
	"$data/postmaster.pid", "$data/outer.pid",
	$node->host . '/.s.PGSQL.' . $node->port . '.lock');
my @before = map { slurp_file($_) } @locks;
my @checks =
  map { IPC::Run::start([ qw(pg_nvwal check -D), $data ], '>', '/dev/null') }
  1 .. 2;
is(scalar(grep { $_->finish } @checks), 2, 'two checks at once pass');
is_deeply([ map { slurp_file($_) } @locks ],
	\@before, 'and leave the lock files alone');
$node->stop;

note 'an interrupt';
mkfifo("$spare/hba", oct 600) or die "mkfifo: $!";
with_lines(
	'postgresql.conf',
	"hba_file = '$spare/hba'",
	sub {
		my $status = IPC::Run::start([ qw(pg_nvwal status -D), $data ]);

		# This returns once the trial start reads the file.
		open my $hba, '>', "$spare/hba" or die "open: $!";
		$status->signal('TERM');
		print {$hba} "local all all trust\n";
		close $hba;
		$status->finish;
		is($status->full_result(0), 15, 'the signal ends status');
	});
is_deeply([ scratch_directories() ], [], 'no links to the cluster are left');

is( (   run_program(
			$^X, '-e',
			'$SIG{CHLD} = "IGNORE"; exec @ARGV',
			qw(pg_nvwal status -D), $data))[0],
	0,
	'a caller that ignores SIGCHLD gets the same answer');

note 'after pg_upgrade';
unlink "$data/postmaster.opts";
append_to_file("$data/postmaster.opts",
	qq{postgres "-D" "$data" "-p" "50432" "-b" "-c" "fsync=off" "-c" "full_page_writes=off"\n}
);
like(check(), qr/^0\|/, 'its options are not those of the next start');

SKIP:
{
	skip 'this needs SSL', 4
	  if (run_program(qw(pg_config --configure)))[1] !~ /ssl/
	  || (run_program(qw(sh -c), 'command -v openssl'))[0] != 0;
	for my $directory ('../tls', 'pg_tls')
	{
		mkdir "$data/$directory";
		run_program(
			qw(openssl req -new -x509 -nodes -subj /CN=main -newkey ec),
			qw(-pkeyopt ec_paramgen_curve:prime256v1),
			'-out',
			"$data/$directory/crt",
			'-keyout',
			"$data/$directory/key");
		chmod oct 600, "$data/$directory/key";
		with_lines(
			'postgresql.conf',
			"ssl = on\nssl_cert_file = '$directory/crt'\nssl_key_file = '$directory/key'",
			sub {
				like(check(), qr/^0\|/, "a certificate in $directory passes");
				ok(($node->try_start)[0], 'as it does in a start');
				$node->stop;
			});
	}
}

note 'a socket directory that is relative';
with_lines(
	'postgresql.conf',
	"unix_socket_directories = 'run, @{[ $node->host ]}'",
	sub {
		symlink $spare, "$data/run" or die "symlink: $!";
		my $short = $node->host . '/data';
		symlink $data, $short or die "symlink: $!";
		$node->start;
		like(join('|', run_program(qw(pg_nvwal check -D), $short)),
			qr/^0\|/, 'check reaches the server');
		$node->stop;
		unlink $short, "$data/run";
	});

note 'a standby with fewer connections than its primary';
$node->append_conf('postgresql.conf', 'max_connections = 36');
$node->start;
$node->stop;
$node->set_standby_mode;
like(check(), qr/^0\|/, 'as many pass');
with_lines(
	'postgresql.conf',
	'max_connections = 20',
	sub {
		like(check(),
			qr/^1\|.*"max_connections" is set in file.*at least 36/s,
			'fewer do not');
		is(($node->pg_nvwal('status'))[0], 3, 'status agrees');
		like(
			($node->try_start)[1],
			qr/insufficient parameter settings/,
			'and so does the start');
	});

done_testing();
