# What a server without the hook tells its operator, and when it does without a ring.
# Needs an unpatched server.
use strict;
use warnings FATAL => 'all';

use File::Temp;
use NvwalTest qw(eventually patch_file);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = NvwalTest->create('main');
my $auto = $node->data_dir . '/postgresql.auto.conf';
my $tmpfs =
  File::Temp::tempdir('nvwal-XXXXXX', DIR => '/dev/shm', CLEANUP => 1);

sub use_settings
{
	my ($conf) = @_;
	truncate $auto, 0;
	return append_to_file($auto, "$conf\n");
}

is($node->status('core_hook, mode'),
	'f|staged', 'the view says which server it is');
is( $node->counter(
		'num_nulls(buffer_reads, buffer_read_bytes, buffer_read_time, file_reads, file_read_bytes, file_read_time, hit_ratio)'
	),
	7,
	'reads of the WAL are not counted');

note 'settings that need the hook';
for my $case (
	[ 'nvwal.allow_unpatched = off', 'nvwal.allow_unpatched is off' ],
	[ 'nvwal.mode = mapped', 'nvwal.mode = mapped needs the core hook' ],
	[
		"nvwal.medium = replicated\nnvwal.directory = '$tmpfs'",
		'nvwal.medium = replicated needs the core hook'
	],
	[
		"nvwal.write_method = mmap\nwal_init_zero = off",
		'nvwal.write_method needs the core hook'
	],
	[
		'nvwal.partial_page_writes = on',
		'nvwal.partial_page_writes needs the core hook'
	])
{
	my ($conf, $cause) = @$case;
	my ($note) = $node->crash_with_commits;
	use_settings($conf);
	my $log =
	  $node->starts_with(qr/WARNING:  nvwal uses no ring, because .*\Q$cause/,
		"$cause: the start warns");
	unlike($log, qr/nvwal takes/, 'it takes no connection');
	is($node->count_of($note), 10, "the crashed run's ring is applied");
	like($node->status('active, inactive_reason'),
		qr/^f\|.*\Q$cause\E$/, 'the view has the cause');

	$node->pause_drain;
	$node->take_fallbacks;
	$node->sql("INSERT INTO t (note) VALUES ('stock $note')");
	ok( $node->pg_wal_has("stock $note")
		  && $node->take_fallbacks eq 'no_ring=1',
		'a commit waits for pg_wal');
	use_settings('');
	$node->restart;
}

note 'placeholders';
for my $case ([ 100, 16 ], [ 10, 2 ])
{
	my ($connections, $taken) = @$case;
	$node->stop;
	use_settings("max_connections = $connections");
	$node->starts_with(qr/nvwal takes $taken of the $connections connections/,
		"$taken come out of $connections");
}
use_settings(
	"max_connections = 3\nsuperuser_reserved_connections = 0\nmax_wal_senders = 1"
);
$node->restart;
is( $node->status('inactive_reason'),
	'max_connections leaves no room for placeholders',
	'with too few, there is no ring');

note "core's defaults";
use_settings("nvwal.size = 8MB");
$node->restart;
my $defaults =
  "SELECT current_setting('wal_writer_delay'), current_setting('wal_buffers')";
is($node->sql($defaults),
	'2ms|16MB',
	'the drain is prompt, and the buffers do not follow the ring');
$node->reload_with('wal_writer_delay', '300ms');
$node->sql('ALTER SYSTEM RESET wal_writer_delay');
$node->reload;
$node->until_true("current_setting('wal_writer_delay') <> '300ms'");
is($node->sql($defaults),
	'2ms|16MB', "that returns when the operator's value is removed");
use_settings("wal_writer_delay = 200ms\nwal_buffers = 64kB");
$node->restart;
is($node->sql($defaults), '200ms|64kB', "the operator's values win");

# Each 16 buffers move the insertion locks by a cache line, so one of 64 sizes ends them on a page.
note 'finding the WAL buffers';
for my $step (0 .. ($ENV{NVWAL_TORTURE} ? 63 : 1))
{
	use_settings('wal_buffers = ' . (9 + 16 * $step));
	$node->restart;
	$node->expect_ring;
}

# Promote a standby, and run the code before its watchdog hears of that.
sub promote_unseen
{
	my ($name, $code) = @_;
	my $standby = $node->standby($name);
	$standby->pause_drain;
	$standby->sql('SELECT pg_promote(); CHECKPOINT');
	$code->($standby);
	$standby->resume_drain;
	$standby->until_watchdog_has_started;
	return $standby;
}

my $promoted =
  promote_unseen('at_boundary', sub { shift->sql('SELECT pg_switch_wal()') });
$promoted->expect_ring;
$promoted->stop;

# A changed byte in the segment stands in for a server that encrypts its WAL.
$promoted = promote_unseen(
	'encrypting',
	sub {
		my ($standby) = @_;
		my $lsn = $standby->sql(
			"SELECT pg_switch_wal() \\gset\nSELECT pg_logical_emit_message(true, '', '')"
		);
		my $segment = $standby->sql("SELECT pg_walfile_name('$lsn')");
		patch_file($standby->data_dir . "/pg_wal/$segment", 50, '????');
	});
is( $promoted->status('active, inactive_reason'),
	"f|this server's WAL buffers do not match pg_wal",
	'buffers that differ from pg_wal get no ring');
like(
	slurp_file($promoted->logfile),
	qr/WARNING:  .*do not match pg_wal/,
	'and a warning');
$promoted->stop;

note 'a clean stop while the watchdog is away';
for my $medium (qw(emulated block))
{
	$node->configure(medium => $medium);
	$node->restart;
	my $note = $node->commit_in_ring;
	kill 'TERM', $node->children(qr/nvwal watchdog/);
	eventually('it to exit', sub { !$node->children(qr/nvwal watchdog/) });
	$node->stop;
	ok( !-e $node->marker
		  && !-e $node->marker_copy
		  && $node->pg_wal_has($note),
		"$medium: it leaves no marker");
	is_deeply([ $node->ring_files ], [], "$medium: and no ring");
}

done_testing();
