# pg_rewind, where a server has changed timeline since its last checkpoint.  Only
# minRecoveryPointTLI in its control file then names the timeline that it is on.
# Needs the hook, and the fixes that come with it.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(run_program);
use Test::More;

my $first = NvwalTest->create('first', conf => 'wal_keep_size = 128MB');
my $second = $first->standby('second');
my $third = $second->standby('third');

# Returns the pid of the checkpointer, which is left stopped.
sub promote_without_checkpoint
{
	my ($node) = @_;
	my $pid = $node->pid_of('checkpointer');
	$node->until_true(
		"wait_event = 'CheckpointerMain' FROM pg_stat_activity WHERE pid = $pid"
	);
	kill 'STOP', $pid;
	$node->promote;
	return $pid;
}

# The timelines of the last checkpoint and of the minimum recovery point.
sub timelines
{
	my ($node) = @_;
	return join ' ',
	  map { $node->control($_) } "Latest checkpoint's TimeLineID",
	  "Min recovery ending loc's timeline";
}

# Unlike rewind_from(), this asks for no checkpoint on the source.
sub rewind
{
	my ($target, $source) = @_;
	my ($status, undef, $messages) = run_program(
		'pg_rewind', '--no-sync',
		'--target-pgdata' => $target->data_dir,
		'--source-server' => $source->connstr('postgres'));
	return "$status $messages";
}

sub follows
{
	my ($node, $primary) = @_;
	my $name = $node->name . ' follows ' . $primary->name;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$node->point_at($primary);
	my ($started, $log) = $node->try_start;
	return $node->equals($primary, $name) if $started;
	diag $log;
	return fail($name);
}

$third->equals($first, 'the cascade works');
promote_without_checkpoint($second);

note 'a standby that has followed the source to its new timeline';
$third->equals($second, 'it is on that timeline');
$third->stop;
is(timelines($_), '1 2', $_->name . ' has no checkpoint on timeline 2')
  for $second, $third;
like(
	rewind($third, $second),
	qr/^0 .*no rewind required/s,
	'it is left alone');
follows($third, $second);

note 'the old primary, whose timeline is that of the source\'s checkpoint';
$first->sql("INSERT INTO t (note) VALUES ('only on first')");
$first->stop;
like(
	rewind($first, $second),
	qr/^0 .*diverged at \S+ \S+ \S+ on timeline 1.*Done/s,
	'it is rewound');
is($first->control("Min recovery ending loc's timeline"),
	2, "and has to recover along the source's new timeline");
follows($first, $second);
$first->stop;

note 'a target that diverged on a timeline on which it has no checkpoint';
$third->catch_up($second);
my $checkpointer = promote_without_checkpoint($third);
$second->sql("INSERT INTO t (note) VALUES ('only on second')");
$second->crash;
$second->set_standby_mode;
$second->append_conf('postgresql.conf',
	"primary_conninfo = ''\nrecovery_target_timeline = 2");
$second->start;
$second->until_true("count(*) = 1 FROM t WHERE note = 'only on second'");
$second->stop;
is(timelines($second), '1 2', 'the target has no checkpoint on timeline 2');
is(timelines($third), '1 3', 'and the source has none on 2 or 3');
like(
	rewind($second, $third),
	qr/^0 .*diverged at \S+ \S+ \S+ on timeline 2.*Done/s,
	'it is rewound to the fork from timeline 2');
follows($second, $third);

kill 'CONT', $checkpointer;
$_->stop for $second, $third;

done_testing();
