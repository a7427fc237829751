# The recipes of docs/cloud.md, word for word.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use Instance;

use IPC::Run;
use NvwalTest qw(eventually run_program);
use PostgreSQL::Test::Utils;
use Rig::Root qw(root_run);
use Test::More;

my $DATA = '/var/lib/postgresql/data';
my $instance = Instance->new;
my $owner = $$;

END
{
	local $? = 0;
	run_program(qw(pg_ctl stop -m immediate -D /mnt/copy/data))
	  if $instance && $$ == $owner;
	$instance->destroy if $instance && $$ == $owner;
}

local @ENV{qw(PGHOST PGPORT PGUSER)} = ('/run/sockets', 5432, 'postgres');
root_run(qw(install -d -o postgres), $ENV{PGHOST});
system_or_bail(qw(initdb --no-sync --auth=trust -D), $DATA);
append_to_file("$DATA/postgresql.conf", <<"CONF");
listen_addresses = ''
unix_socket_directories = '$ENV{PGHOST}'
logging_collector = off
max_wal_size = 48MB
min_wal_size = 32MB
wal_writer_delay = 10s
bgwriter_lru_maxpages = 0
autovacuum = off
CONF

sub sql
{
	my ($sql, @options) = @_;
	my ($status, $out) = run_program(qw(psql -XAtq -c), $sql, @options);
	return $status == 0 ? $out =~ s/\n$//r : undef;
}

sub await_server
{
	return eventually('the server', sub { sql('SELECT 1') });
}

# Commit 100 rows that only the ring holds.
sub commit
{
	my ($note) = @_;
	await_ring();
	eventually(
		'commits that the WAL writer has left alone',
		sub {
			sql("DELETE FROM t WHERE note = '$note'; SELECT nvwal_drain()");
			sql("INSERT INTO t SELECT '$note' FROM generate_series(1, 100)");
			sql('SELECT persisted_lsn > drained_lsn FROM nvwal_status') eq
			  't';
		});
	return;
}

sub count_of
{
	my ($note, @options) = @_;
	return sql("SELECT count(*) FROM t WHERE note = '$note'", @options);
}

sub has_discarded
{
	return sql('SELECT discarded_nonce IS NOT NULL FROM nvwal_status', @_);
}

sub await_ring
{
	return eventually('the ring',
		sub { (sql('SELECT active FROM nvwal_status') // '') eq 't' });
}

sub await_device
{
	return eventually(
		'the device',
		sub { $instance->systemctl(qw(is-active nvwal-device)) =~ /^active/ }
	);
}

sub boot
{
	$instance->attach_nvme;
	$instance->boot;
	await_device();
	return await_server();
}

# Follow a recipe while a client commits, and compare what it prints with the page.
sub follow_under_load
{
	my ($heading) = @_;
	my ($section) =
	  slurp_file('docs/cloud.md') =~ /^#+ \Q$heading\E\n((?:(?!#+ ).*\n)*)/m;
	my $expected = join '', $section =~ /^ *```text\n(.*?)^ *```/msg;
	my $has_begun = "SELECT EXISTS (SELECT FROM t WHERE note = 'load')";

	sql("DELETE FROM t WHERE note IN ('load', 'enough')");
	my $client = IPC::Run::start([ qw(psql -Xq -c), <<'SQL' ]);
DO $$ BEGIN
	WHILE NOT EXISTS (SELECT FROM t WHERE note = 'enough') LOOP
		INSERT INTO t VALUES ('load');
		COMMIT;
		PERFORM pg_sleep(0.005);
	END LOOP;
END $$
SQL
	eventually('the client', sub { sql($has_begun) eq 't' });
	is( $instance->follow($heading) =~ s/\s+\z//r,
		$expected =~ s/^ +//mgr =~ s/\s+\z//r,
		"$heading: it prints what the page says");
	sql("INSERT INTO t VALUES ('enough')");
	ok($client->finish, "$heading: the client has met no error");

	my $committed = count_of('load');
	commit('new ring');
	$instance->cut_power;
	boot();
	is( count_of('load') . ' ' . count_of('new ring'),
		"$committed 100",
		"$heading: a power cut then loses nothing");
	return;
}

note 'one unattended server';
$instance->boot;
$instance->follow('One unattended server');
await_server();
sql('CREATE EXTENSION nvwal; CREATE TABLE t (note text)');
$instance->volume->sync;

commit('reboot');
$instance->cut_power;
boot();
is(count_of('reboot'), 100, 'a reboot loses nothing');

commit('late');
$instance->cut_power;
$instance->boot;
ok( eventually(
		'a refusal',
		sub {
			$instance->systemctl(
				qw(show --property=SubState postgresql-nvwal)) =~
			  /auto-restart/;
		}),
	'after a crash, the server does not start before a late device');
$instance->attach_nvme;
await_server();
is(count_of('late') . has_discarded(), '100f', 'and loses nothing');

commit('wiped');
$instance->cut_power;
$instance->wipe_nvme;
boot();
is(count_of('wiped') . has_discarded(),
	'0t', 'a wiped device costs the last commits, and that is shown');
is(count_of('reboot') + count_of('late'), 200, 'the others are there');

note 'a clean stop, and a device that comes back late and blank';
$instance->systemctl(qw(stop postgresql-nvwal));
$instance->cut_power;
$instance->wipe_nvme;
$instance->boot;
await_server();
is( sql('SELECT inactive_reason FROM nvwal_status'),
	'nvwal.directory is missing',
	'the server starts without a ring, and says why');
$instance->attach_nvme;
ok(await_ring(), 'it makes one once the device is there');

note 'changing a ring under load';
follow_under_load('Resizing a ring');
sql('ALTER SYSTEM RESET nvwal.size');

# The device's name now leads to a blank one, while the old one stays mounted.
unlink $instance->{link} or die "unlink: $!";
$instance->move_to_other_host;
$instance->wipe_nvme;
$instance->attach_nvme;
follow_under_load("Replacing a ring's device");

note 'a restart while the device hangs';
await_ring();
$instance->nvme->freeze;
sql('CHECKPOINT');
my $started = sql('SELECT pg_postmaster_start_time()');
$instance->systemctl(qw(restart --no-block postgresql-nvwal));
ok( eventually(
		'the restart',
		sub {
			(sql('SELECT pg_postmaster_start_time()') // $started) ne
			  $started;
		}),
	'it goes on');
$instance->nvme->thaw;
ok(await_ring(), 'and has a ring once the device answers');

sub restore_snapshot
{
	my ($snapshot) = @_;
	$instance->systemctl(qw(stop postgresql-nvwal));
	$instance->replace_volume($snapshot);
	$instance->follow('Restoring a snapshot');
	return await_server();
}

sub check_snapshots
{
	my ($place, $prepare, $discards) = @_;
	my $note = "ring $place";
	commit($note);
	$instance->follow('Taking a snapshot') if $prepare;
	my @snapshots = map { $instance->volume->snapshot } 1 .. 4;
	commit("later, $place");
	sql('SELECT pg_switch_wal(); CHECKPOINT');

	$snapshots[0]->power_on('/mnt/copy');
	$instance->follow('Opening a snapshot beside its source');
	is(count_of($note, qw(-p 5433)) . has_discarded(qw(-p 5433)),
		"100$discards", "$note: the copy beside its source has every commit");
	system_or_bail(qw(pg_ctl stop -D /mnt/copy/data));
	$snapshots[0]->remove;

	commit("last, $place");
	$instance->cut_power;
	boot();
	is(count_of("last, $place"),
		100, "$note: the source's ring has come to no harm");

	restore_snapshot($snapshots[1]);
	is(count_of($note) . has_discarded(),
		"100$discards", "$note: restored on the same instance");

	$instance->cut_power;
	$instance->move_to_other_host;
	$instance->attach_nvme;
	$instance->boot;
	await_device();
	restore_snapshot($snapshots[3]);
	is(count_of($note) . has_discarded(),
		"100$discards",
		"$note: restored on another host that was there before");

	$instance->cut_power($snapshots[2]);
	$instance->wipe_nvme;
	boot();
	is(count_of($note) . has_discarded(),
		"100$discards", "$note: restored on a new instance");
	is(count_of("later, $place"),
		0, "$note: with nothing from after the snapshot");

	commit("again, $place");
	$instance->follow('Taking a snapshot') if $prepare;
	my $snapshot = $instance->volume->snapshot;
	commit("newer, $place");
	sql('SELECT pg_switch_wal(); CHECKPOINT');
	$instance->systemctl(
		qw(kill --signal=SIGQUIT --kill-who=main postgresql-nvwal));
	restore_snapshot($snapshot);
	is(count_of("again, $place") . ' ' . count_of("newer, $place"),
		'100 0',
		"$note: restored after a crash, which has left a newer ring");
	return;
}

check_snapshots('off the volume', 1, 't');

append_to_file("$DATA/postgresql.conf",
	"nvwal.size = 8MB\nnvwal.on_lost_ring = refuse\n");
$instance->volume->sync;
$instance->systemctl(qw(restart postgresql-nvwal));
await_ring();
follow_under_load('Moving a ring');
check_snapshots('on the volume', 0, 'f');

done_testing();
