# The offline tool.
use strict;
use warnings FATAL => 'all';

use File::Temp;
use JSON::PP qw(decode_json);
use IPC::Run;
use NvwalTest qw(HOOK patch_file run_program);
use PostgreSQL::Test::Utils;
use Test::More;

program_help_ok('pg_nvwal');
program_version_ok('pg_nvwal');
program_options_handling_ok('pg_nvwal');
for my $case (
	[ [], qr/no command/ ],
	[ ['dance'], qr/unrecognized command/ ],
	[ ['status'], qr/no data directory/ ],
	[ [ 'status', 'x' ], qr/too many/ ],
	[ ['probe'], qr/needs a directory/ ],
	[ [ 'discard', '--json' ], qr/does not take --json/ ],
	[ [ 'status', '-D', 't' ], qr/is not a data directory/ ],
	[ [ 'remove', 'xyz' ], qr/is not a nonce/ ],
	[ [ 'probe', 't/absent' ], qr/No such file/ ],
	[ [ 'probe', '--directory', 't/absent' ], qr{t/absent.*No such file} ],
	[ [ 'probe', 't', '--directory', 't' ], qr/too many/ ],
	[ ['list'], qr/no ring directory/ ])
{
	command_fails_like(
		[ 'pg_nvwal', @{ $case->[0] } ],
		qr/$case->[1].*hint: /s,
		"bad input: @{ $case->[0] }");
}

my $spare = PostgreSQL::Test::Utils::tempdir();
my $rings = "$spare/caf\xc3\xa9 \"rings\" \\ \$(x)";
mkdir $rings;
my $node = NvwalTest->create('main', ring_dir => $rings, size => '1MB');

sub status_is
{
	my ($exit, $state, $name) = @_;
	my ($status, $out) = $node->pg_nvwal('status', '--json');
	my $json = decode_json($out);
	is("$status $json->{state}", "$exit $state", $name);
	return $json;
}

sub states
{
	return join ' ', sort map { decode_json($_)->{state} } split /\n/,
	  (run_program('pg_nvwal', 'list', $rings, '--json'))[1];
}

sub remove
{
	my (@arguments) = @_;
	return (
		run_program('pg_nvwal', 'remove', @arguments, '--directory', $rings))
	  [0];
}

note 'a running cluster';
status_is(4, 'running', 'status says so');
like(($node->pg_nvwal($_))[2], qr/the server is running/, "$_ refuses")
  for qw(drain discard);
my $pid_file = $node->data_dir . '/postmaster.pid';
rename $pid_file, "$spare/pid";
rename $node->data_dir, "$spare/as the host sees it";
my $error =
  (run_program('pg_nvwal', 'discard', '-D', "$spare/as the host sees it"))[2];
rename "$spare/as the host sees it", $node->data_dir;
rename "$spare/pid", $pid_file;
like(
	$error,
	qr/the server is running.*lock/s,
	'also under another path, when only the lock shows it');
is(states(), 'in_use', 'list shows its ring in use');
is(remove($node->status('nonce')), 1, 'which cannot be removed');

note 'a low-level backup that copied the marker and postmaster.pid';
my $note = $node->commit_in_ring;
my $ring = $node->status('ring_file');
for my $command (qw(drain discard))
{
	system_or_bail('cp', '-a', $node->data_dir, "$spare/$command");
	append_to_file("$spare/$command/backup_label", '');
	like(
		(run_program('pg_nvwal', 'status', '-D', "$spare/$command"))[1],
		qr/^state: +restored/,
		'status knows it for a restore');
	is((run_program('pg_nvwal', $command, '-D', "$spare/$command"))[0],
		0, "$command works on it");
	is_deeply([ glob "$spare/$command/pg_replslot/*" ],
		[], 'and clears the marker');
}
is($node->status('active AND undrained_bytes > 0') . states(),
	'tin_use', 'the live ring is untouched');

note 'a crashed cluster';
my ($nonce, $bytes) = split /\|/, $node->status('nonce, undrained_bytes');
$node->crash;
my $before = $node->fingerprint;
my $json = status_is(2, 'in_ring', 'status finds the commits');
utf8::encode($json->{ring_file});
is_deeply(
	[ @$json{qw(ring_file nonce medium undrained_bytes)} ],
	[ $ring, $nonce, 'emulated', $bytes ],
	'and describes the ring');
is($node->fingerprint, $before, 'and changes nothing');
is(states() . remove($nonce),
	'needed1', 'the ring is listed as needed, and is not removed');
{
	local $ENV{PGDATA} = $node->data_dir . '/';
	is((run_program('pg_nvwal', 'drain'))[0], 0, 'drain works, from PGDATA');
}
ok($node->pg_wal_has($note) && !$node->ring_files,
	'the commits moved to pg_wal');
status_is(0, 'clean', 'the cluster is clean');
is(($node->pg_nvwal($_))[0], 0, "$_ then has nothing to do")
  for qw(drain discard);
$node->append_conf('postgresql.conf', "shared_preload_libraries = ''");
$node->start;
is($node->count_of($note), 10, 'a server without nvwal recovers them');
$node->append_conf('postgresql.conf', "shared_preload_libraries = 'nvwal'");
$node->restart;

note 'a ring that has moved';
($note, $ring) = $node->crash_with_commits;
rename $ring, "$spare/rescued";
like(status_is(3, 'refused', 'status foresees the refusal')->{summary},
	qr/is missing/, 'and gives its cause');
is(($node->pg_nvwal('drain'))[0], 1, 'drain fails');
like(
	join('|', $node->pg_nvwal('status', '--ring', $node->ring_dir)),
	qr/^1\|.*is a directory/s,
	'a directory is not taken for a damaged ring');
is(($node->pg_nvwal('drain', '--ring', $node->logfile))[0],
	1, 'also with the wrong file');
is(($node->pg_nvwal('drain', '--ring', "$spare/rescued"))[0],
	0, 'and works with the right one');
$node->start;
is($node->count_of($note), 10, 'the commits are there');

note 'a deleted marker';
($note, $ring) = $node->crash_with_commits;
$node->lose_marker;
status_is(3, 'refused', 'status finds the ring through the configuration');
is(($node->pg_nvwal('drain', '--ring', $ring))[0],
	0, 'drain takes it by name');
$node->start;
is($node->count_of($note), 10, 'the commits are there');

note 'a deleted marker, after which a server without nvwal ran';
($note, $ring, $nonce) = $node->crash_with_commits;
$node->lose_marker;
$node->append_conf('postgresql.conf', "shared_preload_libraries = ''");
$node->start;
$node->sql("INSERT INTO t (note) VALUES ('newer')");
$node->crash;
like(
	($node->pg_nvwal('drain', '--ring', $ring))[2],
	qr/does not continue the WAL/,
	'the old ring cannot overwrite the new WAL');
like(
	($node->pg_nvwal('discard'))[2],
	HOOK
	? qr/discarded ring $nonce.*must be rebuilt/s
	: qr/discarded ring $nonce.*All of them can go on/s,
	'discard says what to rebuild');
$node->append_conf('postgresql.conf', "shared_preload_libraries = 'nvwal'");
$node->start;
is($node->count_of('newer'), 1, 'the newer commit is there');
is(states(), 'in_use orphan', 'the ring is an orphan');
like(
	join('|', $node->pg_nvwal('remove', $nonce), states()),
	qr/^1\|.*may still hold commits.*--force.*\|in_use orphan$/s,
	'which is not removed, as it holds WAL');
is(($node->pg_nvwal('remove', uc $nonce, '--force'))[0] . states(),
	'0in_use', 'force deletes it, from the directory of the cluster');
is(remove($nonce, '--force'), 1, 'but not twice');

my $later_format = pack 'L', 99;
for my $case (
	[ 'an inaccessible ring', qr/is not accessible/, sub { chmod 0, $ring } ],
	[
		'a newer ring',
		qr/ring file .* newer nvwal/,
		sub { patch_file($ring, 4, $later_format) }
	],
	[
		'a newer marker',
		qr/marker .* newer nvwal/,
		sub { patch_file($node->marker . '/binding', 4, $later_format) }
	])
{
	my ($name, $refusal, $spoil) = @$case;
	note $name;
	($note, $ring, $nonce) = $node->crash_with_commits;
	$spoil->();
	$before = $node->fingerprint;
	like(join('|', $node->pg_nvwal('discard', @$_)),
		qr/^1\|.*$refusal/s, "$name: discard @$_ refuses")
	  for ['--dry-run'], [];
	is($node->fingerprint, $before, "$name: and changes nothing");
	$node->append_conf('postgresql.conf', "nvwal.discard_ring = '$nonce'");
	$node->refuses($refusal, "$name, with the setting");
	like(
		join('|', $node->pg_nvwal('discard', '--force')),
		qr/^0\|.*discarded ring/s,
		"$name: force discards it");
	$node->start;
	is($node->count_of($note), 0, "$name: and its commits");
	unlink map { "$rings/$_" } grep { /$nonce/ } $node->ring_files;
}

note "a crashed server's process ID is in use again";
($note, $ring, $nonce) = $node->crash_with_commits;
my $stranger = IPC::Run::start([qw(sleep infinity)]);
for my $case (
	[ 'the tool', '$$', 'exec' ],
	[ 'its parent', '$$', '' ],
	[ 'another process', $stranger->{KIDS}[0]{PID}, '' ])
{
	my ($name, $pid, $exec) = @$case;
	is( (   run_program(
				'sh',
				'-c',
				qq(cd "\$1" && printf '%s\\n' $pid "\$1" >postmaster.pid && $exec pg_nvwal status -D .; exit),
				'sh',
				$node->data_dir))[0],
		2,
		"$name is not taken for the server");
}
is(($node->pg_nvwal('drain'))[0], 0, 'nor by drain');
$stranger->kill_kill;
unlink $pid_file;
$node->start;

note 'nvwal.discard_ring without quotes, as pg_conftool writes it';
for (1 .. 5)
{
	$nonce = $node->crash_losing_ring;
	$node->append_conf('postgresql.conf', "nvwal.discard_ring = $nonce");
	like(
		join('|', $node->pg_nvwal('status')),
		qr/^2\|state: +discarding.*nvwal.discard_ring/s,
		'status foresees the discard');
	$node->starts_with(qr/discarded ring $nonce/, 'and the server starts');
}

note 'a data directory that was replaced';
($note, $ring, $nonce) = $node->crash_with_commits;
rename $node->data_dir, "$spare/unmounted";
is(states() . remove($nonce),
	'owner_not_found1', 'a ring whose owner is out of sight is not removed');
system_or_bail('cp', '-a', $ring, "$spare/kept");
is(remove($nonce, '--force') . states(), '0', 'except by force');
rename "$spare/kept", $ring;
system_or_bail('cp', '-a', "$spare/drain", $node->data_dir);
like(
	(run_program('pg_nvwal', 'list', "$rings/"))[1],
	qr/nonce: +$nonce\nstate: +owner_not_found\nowner: +\Q${\ $node->data_dir}\E\n/,
	'list shows the owner');
is(remove($nonce) . states(),
	'1owner_not_found', 'nor is one whose owner may have moved');
patch_file($ring, 0, "\0" x 100);
is(remove($nonce) . states(),
	'1damaged', 'nor one that has lost only its header');
truncate $ring, 0;
is(remove($nonce) . states(), '0', 'remove deletes one that holds nothing');

my $tmpfs =
  File::Temp::tempdir('nvwal-XXXXXX', DIR => '/dev/shm', CLEANUP => 1);
$json = decode_json((run_program('pg_nvwal', 'probe', $tmpfs, '--json'))[1]);
is( "$json->{medium}: $json->{survives}",
	'volatile: a crash of PostgreSQL',
	'probe knows tmpfs');
like(
	"$json->{reason} $json->{persist_ns}",
	qr/in memory.* [1-9]\d*$/,
	'and says why, and what a persist costs');
is_deeply([ glob "$tmpfs/*" ], [], 'and leaves no file');

done_testing();
