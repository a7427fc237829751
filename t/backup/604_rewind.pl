# pg_rewind, where the target's and the source's last commits are in rings.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(run_program);
use PostgreSQL::Test::Utils;
use Test::More;

my $old = NvwalTest->create('old', conf => 'wal_keep_size = 128MB');
my $new = $old->standby('new');
$new->expect_standby_ring($old);

sub rewind
{
	my ($target, @options) = @_;
	return run_program(
		'pg_rewind', '--no-sync',
		'--target-pgdata' => $target->data_dir,
		@options);
}

# pg_rewind copies the source's configuration too.
sub start_following
{
	my ($target, $source) = @_;
	$target->append_conf('postgresql.conf', 'port = ' . $target->port);
	$target->enable_streaming($source);
	$target->start;
	return $target->expect_standby_ring($source);
}

note 'a crashed target that diverged only in its ring, and a live source';
$old->sql('CREATE TABLE untouched (note text); CHECKPOINT');
$old->sql("INSERT INTO untouched VALUES ('shared')");
my $shared = $old->commit_in_ring;
$new->catch_up($old);

# The checkpoint that follows a promotion would drain the ring.
$new->promote;
$new->sql('CHECKPOINT');
$new->expect_ring;

# The source never writes this page, so only the target's WAL can name it.
$old->sql("INSERT INTO untouched VALUES ('diverged')");
my ($diverged, $ring) = $old->crash_with_commits;
my $kept = $new->commit_in_ring;
my @live = ('--source-server' => $new->connstr('postgres'));

my ($status, undef, $err) = rewind($old, @live, '--no-ensure-shutdown');
like(
	"$status $err",
	qr/^1 .*target server must be shut down cleanly/s,
	'without its recovery step, pg_rewind refuses the target');

($status, undef, $err) = rewind($old, @live);
is($status, 0, 'pg_rewind works') or diag $err;
like(
	$err,
	qr/nvwal restored [1-9]\d* bytes.*rewinding from last common checkpoint/s,
	'it recovers the ring first');
ok(!-e $ring, 'which is then gone');
ok(!-e $old->marker, "the source's marker is not copied");
ok($old->pg_wal_has($kept), "the source's last commits are");

# The target has to replay all that the source had inserted, committed or not.
$new->resume_drain;
start_following($old, $new);
is($old->count_of($shared), 10, 'the shared commits are there');
is($old->count_of($kept), 10, "and so are the source's");
is($old->count_of($diverged), 0, 'the diverged ones are not');
is($old->sql('TABLE untouched'), 'shared', 'in any table');
$old->crash;
$old->start;
is($old->count_of($diverged), 0, 'nor do they return after a crash');

note 'and back again, from a stopped source';
$old->expect_standby_ring($new);
$old->promote;
$old->sql('CHECKPOINT');
$old->expect_ring;
($diverged) = $new->crash_with_commits;
$kept = $old->commit_in_ring;
$old->stop;
($status, undef, $err) = rewind($new, '--source-pgdata' => $old->data_dir);
is($status, 0, 'pg_rewind works') or diag $err;
$old->start;
start_following($new, $old);
is($new->count_of($kept) . '|' . $new->count_of($diverged),
	'10|0', "the target has the source's commits, and not its own");

done_testing();
