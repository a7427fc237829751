# The archive has no gap, and serves point-in-time recovery.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(MODES eventually);
use PostgreSQL::Test::Utils;
use Test::More;

# A checkpoint archives any segment that it is about to remove, which would hide
# a gap; wal_keep_size keeps it from them.
my $node = NvwalTest->create(
	'main',
	init => [ has_archiving => 1, extra => ['--wal-segsize=1'] ],
	conf => "wal_buffers = 4MB\nwal_keep_size = 64MB");
$node->backup('base');

sub archived
{
	my @names = sort grep { /^[0-9A-F]{24}$/ } slurp_dir($node->archive_dir);
	return @names;
}

sub archive_has
{
	my ($text) = @_;
	return
	  scalar
	  grep { index(slurp_file($node->archive_dir . "/$_"), $text) >= 0 }
	  archived();
}

my ($before, $target, $after);
for my $mode (reverse MODES)
{
	$node->stop;
	$node->configure(mode => $mode);
	$node->start;
	$node->expect_ring;

	$before = $node->commit_in_ring;
	$node->sql(
		"SELECT pg_logical_emit_message(true, 'fill', repeat('x', 2500000))");
	$target = "between_$mode";
	$node->sql("SELECT pg_create_restore_point('$target')");
	cmp_ok($node->status('undrained_bytes'),
		'>', 2 << 20, "$mode: whole segments are only in the ring");
	($after) = $node->crash_with_commits;
	$node->start;

	my $last = $node->sql('SELECT pg_walfile_name(pg_switch_wal() - 1)');
	$node->until_true("last_archived_wal >= '$last' FROM pg_stat_archiver");
	my ($first) = archived();
	is_deeply(
		[ grep { $_ le $last } archived() ],
		[
			map { sprintf '00000001%016X', $_ }
			  hex(substr $first, 16) .. hex(substr $last, 16)
		],
		"$mode: the archive has no gap after a crash");
	command_ok(
		[
			'pg_waldump', '--quiet',
			'--path' => $node->archive_dir,
			$first, $last
		],
		"$mode: pg_waldump reads it through");
}

note 'point-in-time recovery to a moment that was only in the ring';
my $restored = NvwalTest->new('restored');
$restored->init_from_backup($node, 'base', has_restoring => 1, standby => 0);
$restored->configure(
	ring_dir => $node->ring_dir,
	conf => <<"CONF");
archive_mode = off
recovery_target_name = '$target'
recovery_target_action = promote
CONF
$restored->start;
$restored->until_true('NOT pg_is_in_recovery()');
is($restored->count_of($before), 10, 'the commits before it are there');
is($restored->count_of($after), 0, 'and those after it are not');
$restored->expect_ring;

# The checkpoint that follows a promotion would drain the ring.
$restored->sql('CHECKPOINT');
my ($note) = $restored->crash_with_commits;
$restored->start;
is($restored->count_of($note), 10, 'the new timeline survives a crash');
$restored->stop;

note 'archive_timeout, with nothing else to drain the ring';
$note = $node->commit_in_ring;
ok(!archive_has($note), 'the commits are not archived');
$node->append_conf('postgresql.conf', 'archive_timeout = 1s');
$node->reload;
ok( eventually('the archive', sub { archive_has($note) }),
	'until archive_timeout ends their segment');

done_testing();
