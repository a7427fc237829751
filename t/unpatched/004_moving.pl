# Moving between a server with the hook and one without is only a restart, after a crash too.
# Needs an unpatched server.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(patch_file);
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => "PostgreSQL $ENV{PG_MAJOR} is here only without the hook"
  unless $ENV{NVWAL_OTHER_SERVER};

my $node = NvwalTest->create(
	'main',
	conf => 'wal_keep_size = 128MB',
	init => [ extra => ['--wal-segsize=1'] ]);

# Both installations have the very same nvwal.so.
sub use_hook
{
	my ($server, $wanted) = @_;
	$server->{_install_path} = $wanted ? $ENV{NVWAL_OTHER_SERVER} : undef;
	return;
}

sub timeline { return $node->control("Latest checkpoint's TimeLineID") }

for my $medium (qw(emulated block))
{
	$node->configure(medium => $medium);
	$node->restart;
	for my $hook (1, 0)
	{
		my ($note) = $node->crash_with_commits;
		use_hook($node, $hook);
		$node->starts_with(qr/nvwal restored [1-9]/,
			"$medium: a crash, and a start with hook $hook");
		is( $node->status('core_hook::int, active') . '|'
			  . $node->count_of($note),
			"$hook|t|10",
			'it has the commits, and a ring');
	}
}

note "a standby's ring";
my $standby = $node->standby('standby');
$standby->stop;
use_hook($standby, 1);
$standby->start;
{
	local $ENV{HOOK} = 'yes';
	$standby->expect_standby_ring($node);
}
$standby->pause_drain;
my $note = $node->commit_in_ring;
$standby->catch_up($node);
$standby->crash_losing_undrained;
use_hook($standby, 0);
$standby->starts_with(qr/nvwal restored [1-9]/,
	'an unpatched standby applies it');
$standby->equals($node, 'and follows');

note 'a ring that is lost';
$standby->stop;
use_hook($standby, 1);
$standby->start;
{
	local $ENV{HOOK} = 'yes';
	$standby->expect_standby_ring($node);
}
$standby->crash_losing_ring;
use_hook($standby, 0);
$standby->refuses(
	qr/needs a server with the core hook.*needs a repair by streaming/s,
	'a repair');
use_hook($standby, 1);
$standby->starts_with(qr/repair of ring \w+ is complete/,
	'which that server then makes');
$standby->stop;

$node->append_conf('postgresql.conf', 'nvwal.on_lost_ring = discard');
$node->commit_in_ring;
$node->crash_losing_ring;
use_hook($node, 1);
$node->starts_with(qr/All of them can go on/,
	"an unpatched run's ring is discarded by a server with the hook");
is(timeline(), 1, 'with no new timeline');

$node->commit_in_ring;
$node->crash_losing_ring;
use_hook($node, 0);
my $needs_timeline =
  qr/needs a server with the core hook.*needs a new timeline/s;
$node->refuses($needs_timeline, 'a ring that was used with the hook');
$node->pg_nvwal('discard');
$node->refuses($needs_timeline, 'the same, once pg_nvwal has discarded it');
like(join('|', $node->pg_nvwal('status')),
	qr/^3\|.*$needs_timeline/s, 'status foresees that');
like(join('|', $node->pg_nvwal('check')),
	qr/^1\|.*$needs_timeline/s, 'and so does check');
use_hook($node, 1);
$node->start;
is(timeline(), 2, 'that server takes the new timeline');

note 'damage in a long backlog, which a start with the hook has skipped';
my $fill =
  "SELECT count(pg_logical_emit_message(true, '', repeat('x', 700000))) FROM generate_series";
$node->sql("CHECKPOINT; $fill(1, 5)");
my $early =
	$node->data_dir
  . '/pg_wal/'
  . $node->sql('SELECT pg_walfile_name(pg_current_wal_lsn())');
$node->sql("$fill(1, 80); SELECT nvwal_drain()");
($note) = $node->crash_with_commits;
my $intact = slurp_file($early);
patch_file($early, 500_000, '????');

for my $hook (1, 0)
{
	use_hook($node, $hook);
	my ($started, $log) = $node->try_start;
	like(
		$started ? 'it started' : $log,
		qr/FATAL:  pg_wal is broken at/,
		"it is noticed with hook $hook");
}
patch_file($early, 0, $intact);
$node->start;
is($node->count_of($note),
	10, 'with the segment put back, the commits are there');
$node->stop;

done_testing();
