# What stock PostgreSQL would get through, nvwal does too: while a process is stuck at the
# ring's device, while pg_wal stalls, and with a full data volume.
use strict;
use warnings FATAL => 'all';

use Rig::Node;

use NvwalTest qw(HOOK eventually needs_hook);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = Rig::Node->create(
	'main',
	logical => 1,
	disk => Rig::Disk->new,
	wal_disk => Rig::Disk->new);
my $disk = Rig::Disk->new(megabytes => 64);
$node->configure(medium => 'block', ring_disk => $disk, ring_dir => undef);
$node->set(wal_writer_delay => '10s', bgwriter_lru_maxpages => 0);
$node->start;

sub insert { return "INSERT INTO t (note) VALUES ('" . shift . "')" }

sub await_stall
{
	return
	  shift->until_true(
		"(SELECT inactive_reason LIKE '%stalled' FROM nvwal_status)");
}

sub children_of
{
	my ($pid) = @_;
	return split ' ', slurp_file("/proc/$pid/task/$pid/children");
}

note 'a commit that is stuck';
for my $commit ('COMMIT', HOOK ? 'PREPARED' : ())
{
	my $client = $node->client;
	$node->until_active(1);
	$client->rows('BEGIN; ' . insert($commit));
	$client->rows("PREPARE TRANSACTION 'p'") if $commit eq 'PREPARED';
	$disk->freeze;
	$client->submit($commit eq 'PREPARED' ? "COMMIT PREPARED 'p'" : 'COMMIT');
	await_stall($node);
	is($node->sql('CHECKPOINT; SELECT 1'), 1, "$commit: checkpoints go on");
	is($node->count_of($commit), 0, "$commit: it is not visible meanwhile");
	$disk->thaw;
	is($client->await->{error}, undef, "$commit: it ends with the hang");
	$node->cut_power;
	$node->start;
	is($node->count_of($commit), 1, "$commit: and survives a power cut");
}

note 'fork() fails';
my $checkpointer = $node->pid_of('checkpointer');
system_or_bail('prlimit', "--pid=$checkpointer", '--nproc=1');
$disk->freeze;
is($node->sql('CHECKPOINT; SELECT 1'), 1, 'the checkpointer goes on');
is(scalar(() = children_of($checkpointer)), 0, 'with no errand');
$disk->thaw;
$node->restart;

note 'a stop while the ring is frozen';
$disk->freeze;
$node->sql('CHECKPOINT');
await_stall($node);
my ($recorder) = $node->children(HOOK ? qr/checkpointer/ : qr/watchdog/);
my @errands = children_of($recorder);
my $postmaster = $node->{_pid};
kill 'INT', $postmaster;
push @errands, eventually(
	"the postmaster's errand",
	sub {
		(   grep { (readlink "/proc/$_/cwd" // '') eq '/' }
			grep { $_ != $errands[0] } children_of($postmaster))[0];
	});
$node->await_exit;
is(scalar @errands, 2, 'two errands stay');
for my $pid (@errands)
{
	is_deeply(
		[
			grep {
				!m{^(\Q${\ $disk->path}\E/.*\.ring|/dev/null|/|(pipe|socket):.*)$}
			  }
			  map { readlink } "/proc/$pid/cwd",
			glob "/proc/$pid/fd/*"
		],
		[],
		'it has no file of the server open');
	my $shared = 0;
	for (split /\n/, slurp_file("/proc/$pid/maps"))
	{
		no warnings 'portable';    ## no critic (ProhibitNoWarnings)
		$shared += hex($2) - hex($1) if /^(\w+)-(\w+) ...s /;
	}

	# The ring's own writer has 10 MB, and the shared buffers alone have 8 more.
	cmp_ok($shared, '<', 11 << 20, "nor the server's shared memory");
}
$disk->thaw;
eventually('the old ring to go', sub { !$node->ring_files });
$node->start;

note 'pg_wal stalls';
$node->sql(
	"SELECT pg_create_logical_replication_slot('poller', 'test_decoding')");
my $client = $node->client;
$client->rows(insert('stalled'));
$node->{wal_disk}->freeze;
$client->rows("SET statement_timeout = '100ms'");
for my $function ('pg_current_wal_lsn()', 'pg_current_wal_flush_lsn()',
	'nvwal_drain()', "pg_ls_dir('.')",
	"pg_logical_slot_peek_changes('poller', NULL, NULL)")
{
	$client->submit("SELECT $function");
	like(
		$client->await->{error},
		qr/statement timeout/,
		"$function obeys statement_timeout");
}
$client->rows('RESET statement_timeout');
$client->submit('SELECT pg_current_wal_lsn()');
$node->{wal_disk}->thaw;
is($client->await->{error}, undef, 'without that, it ends with the stall');
ok($node->pg_wal_has('stalled'), 'and the commit is drained');

note 'the data volume stalls';
$node->set(wal_writer_delay => '1s');
$node->restart;
$client = $node->client;
my ($watchdog) = $node->children(qr/nvwal watchdog/);
$client->rows(
	insert('warm') . '; SELECT pg_current_wal_lsn(), nvwal_drain()');
$node->{disk}->freeze;
$client->rows(insert('to be recorded'));
eventually('the watchdog to be stuck',
	sub { slurp_file("/proc/$watchdog/wchan") =~ /rwsem|sb_start/ });

for my $function ('pg_current_wal_lsn()', 'nvwal_drain()')
{
	$client->rows(insert('frozen'));
	$client->submit("SELECT $function");
	is($client->await->{error}, undef, "$function needs only pg_wal");
}
$node->{disk}->thaw;
$node->sql("SELECT pg_drop_replication_slot('poller')");
$node->set(wal_writer_delay => '10s');
$node->restart;
$client = $node->client;

SKIP:
{
	needs_hook("a standby's ring");
	note "a standby's data volume is full, and its stream reconnects";
	my $standby = Rig::Node->new('standby');
	my $standby_ring = Rig::Disk->new(megabytes => 64);
	$standby->configure(medium => 'block', ring_disk => $standby_ring);
	$standby->use_disk(Rig::Disk->new(megabytes => 100));
	$standby->set(wal_keep_size => '16MB');
	$standby->follow($node);
	$standby->start;
	$node->wait_for_standbys('*');
	$node->sql(insert('before'));
	$standby->expect_standby_ring($node);
	my ($receiver) = $standby->children(qr/walreceiver/);
	$standby->sql('CHECKPOINT');
	kill 'STOP', $node->{_pid};
	kill 'TERM', $receiver;
	$standby->until_active(0);
	my $ballast = $standby->{disk}->fill;
	kill 'CONT', $node->{_pid};
	$node->sql(insert('full')) for 1 .. 3;
	$standby->catch_up($node);
	is($standby->count_of('full'), 3, 'it streams');
	like(
		$standby->status('active, inactive_reason'),
		qr/^f\|the marker could not be made: No space left/,
		'without a ring, and says why');
	is(scalar(() = $standby->new_log =~ /could not create marker/g),
		1, 'once in its log');
	unlink $ballast;
	$standby->{disk}->sync;
	$standby->expect_standby_ring($node);

	note 'a promotion while the walreceiver is stuck';
	$node->sql(insert('acknowledged'));
	$standby->drain;
	$standby->pause_drain;
	$standby_ring->freeze;
	$client->submit(insert('stuck-in-receiver'));
	await_stall($standby);
	$node->crash;
	$standby->resume_drain;
	($receiver) = $standby->children(qr/walreceiver/);
	ok($standby->try_promote, 'the standby is promoted');
	$standby->reload_with(synchronous_standby_names => '');
	$standby->sql(insert('promoted'));
	$standby_ring->thaw;
	eventually('the walreceiver to exit', sub { !-e "/proc/$receiver" });
	$standby->until_active(1);
	my $note = $standby->commit_in_ring;
	$standby->cut_power;
	$standby->start;
	is( join(' ',
			map { $standby->count_of($_) } qw(acknowledged promoted), $note),
		'1 1 10',
		'its late write does no harm, and no commit is lost');
	ok( (   grep { slurp_file($_) =~ /stuck-in-receiver/ }
			  glob $standby->data_dir . '/pg_wal/00000001*'),
		'what it had received was synced before the promotion');
	$standby->stop;
}

note 'the ring is given up while the data volume has no inode left';
$node->stop if !HOOK;
$node = Rig::Node->create(
	'no_inode',
	disk => Rig::Disk->new(type => 'xfs', megabytes => 300),
	wal_disk => Rig::Disk->new);
$node->configure(medium => 'block', ring_disk => $disk, ring_dir => undef);
$node->keep_settings_in_file;
$node->start;
$client = $node->client;
$client->rows(insert('kept') . '; SELECT active FROM nvwal_status');
$node->set('nvwal.enabled' => 'off');
my @ballast = $node->{disk}->fill;

for (1, 2)
{
	while (open my $file,
		'>', my $path = $node->{disk}->path . '/' . @ballast)
	{
		close $file;
		push @ballast, $path;
	}
	$node->{disk}->sync;
}
$node->reload;
eventually('the marker to go', sub { !-e $node->marker });
unlink @ballast;
$node->{disk}->sync;
$client->rows(insert('kept'));
$node->cut_power;
ok($node->start(fail_ok => 1), 'a later crash needs no operator');
is($node->count_of('kept'), 2, 'and loses nothing');
$node->stop;

done_testing();
