# Barman streams WAL that is only in the ring.  After a discard its restore equals
# the primary, or fails loudly and has a way out.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use Daemon    qw(start_daemon);
use NvwalTest qw(eventually run_program);
use PostgreSQL::Test::Utils;
use Test::More;

my @LATEST = qw(--target-tli latest);

my $home = PostgreSQL::Test::Utils::tempdir();
my $streaming = "$home/main/streaming";
my @barman = ('barman', '--config' => "$home/conf");
my $primary =
  NvwalTest->create('primary', init => [ extra => ['--wal-segsize=1'] ]);
my $conninfo = $primary->connstr('postgres') =~ s/'//gr;
append_to_file("$home/conf", <<"CONF");
[barman]
barman_home = $home
barman_user = @{[ scalar getpwuid $< ]}
log_file = $PostgreSQL::Test::Utils::log_path/barman_barman.log

[main]
conninfo = $conninfo
backup_method = postgres
immediate_checkpoint = on
streaming_archiver = on
slot_name = barman
create_slot = auto
CONF

# Returns the exit status and all the output.
sub try_barman
{
	my (@arguments) = @_;
	my ($status, $out, $err) = run_program(@barman, @arguments);
	return "$status|$out$err";
}

sub barman
{
	my (@arguments) = @_;
	my $result = try_barman(@arguments);
	$result =~ /^0\|/ or die "barman @arguments failed: $result";
	return $result;
}

# What "barman cron" starts.  It ends when the server does.
my $receiver;

sub start_receiver
{
	$receiver =
	  start_daemon("$PostgreSQL::Test::Utils::log_path/barman_receiver.log",
		@barman, 'receive-wal', 'main');
	$primary->until_true(
		"count(*) = 1 FROM pg_stat_replication WHERE state = 'streaming'");
	return;
}

sub await_streamed
{
	my ($text) = @_;
	return eventually(
		"Barman to get $text",
		sub {
			grep {
				index(eval { slurp_file($_) } // '', $text) >= 0
			} glob "$streaming/*";
		});
}

# Commit some rows, and have Barman put all the WAL so far in its archive.
sub commit_and_archive
{
	$primary->sql("INSERT INTO t (note) VALUES ('new');\n" x 30);
	return barman(qw(switch-wal --force --archive main));
}

# Lose commits that Barman has received.
sub discard
{
	my $lost = $primary->commit_in_ring;
	await_streamed($lost);
	$primary->crash_losing_ring;
	$receiver->finish;
	barman(qw(archive-wal main));
	$primary->pg_nvwal('discard');
	$primary->start;
	return is($primary->count_of($lost),
		0, 'Barman has commits that the primary has lost');
}

my $restores = 0;

sub restore
{
	my (@options) = @_;
	my $node = NvwalTest->new('restored_' . ++$restores);
	barman('restore', @options, 'main', 'latest', $node->data_dir);
	$node->append_conf('postgresql.conf', 'port = ' . $node->port);
	append_to_file($node->logfile, '');
	return $node;
}

sub recover
{
	my ($node) = @_;
	$node->start;
	return $node->until_true('NOT pg_is_in_recovery()');
}

sub rows_of
{
	my ($node) = @_;
	recover($node);
	my $digest = $node->rows_digest;
	$node->stop;
	return $digest;
}

# For a backup from before the last discard.
sub restore_equals
{
	my ($name) = @_;
	like(try_barman(qw(check main)), qr/^0\|/, $name);
	my ($started, $log) = (my $plain = restore())->try_start;
	like(
		$started ? 'it started with ' . $plain->rows_digest : $log,
		qr/FATAL:  this restore would stay on timeline \d.*--target-tli latest/s,
		'a plain restore fails, and names the way out');
	return is(rows_of(restore(@LATEST)),
		$primary->rows_digest, "which gives the primary's rows");
}

start_receiver();
commit_and_archive();
barman(qw(backup main));
commit_and_archive();
is(rows_of(restore()), $primary->rows_digest, 'a restore equals the primary');

note "Barman's stream is in the fork's segment";
$primary->sql(
	"INSERT INTO t (note) VALUES ('drained'); SELECT nvwal_drain()");
discard();
start_receiver();
commit_and_archive();
restore_equals('the stream goes on by itself');

note "Barman's stream is whole segments past the fork";
barman(qw(backup main));
commit_and_archive();
$primary->sql(
	"INSERT INTO t (note) VALUES ('drained'); SELECT nvwal_drain()");
$primary->pause_drain;
$primary->sql("INSERT INTO t (note) VALUES ('archived');"
	  . "SELECT pg_logical_emit_message(true, '', repeat('x', 2500000))");
discard();
like(
	try_barman(qw(receive-wal main)),
	qr/^1\|.*is not in this server's history/s,
	'the stream fails loudly');
like(
	try_barman(qw(check main)),
	qr/^1\|.*receive-wal running: FAILED/s,
	'and so does barman check');

# With no file here, it goes on from its slot.  "receive-wal --reset" does not do that.
unlink glob "$streaming/*";
start_receiver();
$primary->sql("INSERT INTO t (note) VALUES ('resumed')");
await_streamed('resumed');
barman(qw(archive-wal main));
my $early = restore(@LATEST);
like(
	$early->start_until_stopped,
	qr/FATAL:  recovery has replayed WAL that is not in the history of timeline 3.*recovery_target_timeline = 2/s,
	"a restore fails until Barman has archived the fork's segment");
$early->append_conf('postgresql.auto.conf', 'recovery_target_timeline = 2');
recover($early);
is($early->count_of('archived') . '|' . $primary->count_of('archived'),
	'1|0', 'unless it asks for the lost commits');
$early->stop;

commit_and_archive();
restore_equals(
	'once its files past the fork are removed, the stream goes on');

note 'a standby from the old backup';
my $standby = restore('--standby-mode');
$standby->point_at($primary);
like(
	$standby->start_until_stopped,
	qr/goes past the fork of timeline 3.*Run pg_rewind/s,
	'one that has replayed the lost WAL stops');

# With these two options Barman copies the WAL there, but sets no restore_command.
$standby = restore('--standby-mode', @LATEST);
$standby->append_conf('postgresql.auto.conf',
	"restore_command = 'cp barman_wal/%f %p'");
$standby->point_at($primary);
$standby->start;
$standby->equals($primary, 'one from the latest timeline follows');
$standby->stop;

note 'a new backup';
barman(qw(backup main));
commit_and_archive();
is(rows_of(restore()), $primary->rows_digest, 'needs no option');

note 'a restore to the end, when the stream has missed the last commits';
$primary->sql('SELECT pg_terminate_backend(pid) FROM pg_stat_replication');
$receiver->finish;
my ($last) = $primary->crash_with_commits;
my $copy = restore(@LATEST);
system_or_bail(
	'cp',
	glob($primary->data_dir . '/pg_wal/0*'),
	$copy->data_dir . '/pg_wal');
recover($copy);
is($copy->count_of($last), 10, 'they come from the ring');
$copy->stop;

done_testing();
