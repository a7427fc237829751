# Three nodes in synchronous mode under Patroni and etcd.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use Daemon qw(kill_daemon patiently start_daemon);
use JSON::PP;
use List::Util qw(first);
use NvwalTest  qw(run_program);
use PatroniCluster
  qw(await_leader leader replicas settle start_cluster synchronous_replica);
use PostgreSQL::Test::Utils;
use Test::More;

my @nodes = start_cluster();

# Commit on the leader what no replica gets and only its ring holds.
sub diverge_and_crash
{
	kill 'STOP', leader()->children(qr/walsender/);
	local $ENV{PGOPTIONS} = '-c synchronous_commit=local';
	return leader()->crash_with_commits;
}

sub rings_of
{
	my ($node) = @_;
	my (undef, $out) =
	  run_program('pg_nvwal', 'list', '--json', $node->ring_dir);
	return { map { $_->{nonce} => $_ } map { decode_json($_) } split /\n/,
		$out };
}

sub remove_ring
{
	my ($node, @arguments) = @_;
	return join ' ',
	  run_program('pg_nvwal', 'remove', @arguments, '--directory',
		$node->ring_dir);
}

# Hide the ring directory, and return the code that mounts its device again.
sub unmount
{
	my ($node) = @_;
	my $path = $node->ring_dir;
	rename $path, "$path.device" or die "rename: $!";
	return sub { rename "$path.device", $path or die "rename: $!" };
}

note 'the leader is killed under load';
my $acknowledged = leader()->basedir . '/acknowledged';
my $script = leader()->basedir . '/writer.sql';
append_to_file($script,
	"INSERT INTO t (note) VALUES (gen_random_uuid()) RETURNING note \\watch 0.002\n"
);
my @writers = map {
	start_daemon("$acknowledged.$_", qw(psql -XAtq --file),
		$script, leader()->connstr('postgres'))
} 1 .. 3;

sub acknowledged
{
	return
	  map { slurp_file($_) =~ /^([-0-9a-f]{36})$/mg } glob "$acknowledged.*";
}

my $successor = synchronous_replica();
patiently('load', sub { acknowledged() >= 1000 });
leader()->pause_drain;
my $so_far = acknowledged();
patiently('more load', sub { acknowledged() >= $so_far + 100 });
my $old = leader();
my ($diverged, $ring, $nonce) = diverge_and_crash();
kill_daemon($_) for @writers;

is(await_leader(replicas())->name,
	$successor->name, 'the synchronous replica takes over');
my %present = map { $_ => 1 } split /\n/, leader()->sql('SELECT note FROM t');
is_deeply([ grep { !$present{$_} } acknowledged() ],
	[], 'with all ' . acknowledged() . ' acknowledged commits');

is(rings_of($old)->{$nonce}{state},
	'needed', "the old leader's ring is needed");
like(
	remove_ring($old, $nonce),
	qr/^1 .*has crashed, and needs it to start/s,
	'and cannot be removed');

note 'the old leader comes back';
my $offset = -s $old->logfile;
$old->start_patroni;
settle();
ok($old->log_contains(qr/pg_rewind exit code=0/, $offset), 'it is rewound');
is($old->count_of($diverged), 0, 'which undoes what only its ring held');
is(scalar $old->ring_files, 1, 'and leaves no old ring');

note 'a switchover';
$successor = synchronous_replica();
$old = leader();
my $note = $old->commit_in_ring;
$old->resume_drain;
like(
	$old->patronictl(
		'switchover',
		'--leader' => $old->name,
		'--candidate' => $successor->name),
	qr/^0 .*Successfully switched over/s,
	'patronictl switchover works');
await_leader($successor);
settle();
is($_->count_of($note), 10, $_->name . ' has the last commits') for @nodes;

note 'a reinit';
my $replica = first { !$_->is_synchronous } replicas();
$replica->pause_drain;
$note = leader()->commit_in_ring;
leader()->resume_drain;
$replica->catch_up(leader());
$nonce = $replica->status('nonce');
delete $replica->{paused};
$offset = -s $replica->logfile;
like(
	leader()->patronictl('reinit', $replica->name),
	qr/^0 .*Success: reinitialize/s,
	'patronictl reinit works');
patiently('a new ring', sub { $replica->status('nonce') ne $nonce });
settle();
is($replica->count_of($note), 10, 'the new replica has the commits');
ok( $replica->log_contains(
		qr/WARNING:  ring directory ".*" holds 1 ring file that no server is using/,
		$offset),
	'its server warns of the ring that was left');
my $rings = rings_of($replica);
my $current = $replica->status('nonce');
is_deeply(
	{ map { $_ => "$rings->{$_}{state} $rings->{$_}{owner}" } keys %$rings },
	{
		$nonce => 'owner_not_found ' . $replica->data_dir,
		$current => 'in_use ' . $replica->data_dir
	},
	'pg_nvwal list shows the state and owner of each');
cmp_ok($rings->{$nonce}{undrained_bytes}, '>', 0, 'the old one is not empty');
like(
	remove_ring($replica, $current, '--force'),
	qr/^1 .*A running server is using it/s,
	'the new one cannot be removed');
like(
	remove_ring($replica, $nonce),
	qr/^1 .*may have been moved.*use --force/s,
	'nor the old one on a guess');
like(remove_ring($replica, $nonce, '--force'),
	qr/^0 Removed/, 'but by force it can');
is_deeply([ keys %{ rings_of($replica) } ], [$current], 'and is gone');

note "a replica's ring device is mounted late";
$replica->pause_drain;
$note = leader()->commit_in_ring;
leader()->resume_drain;
$replica->catch_up(leader());
$replica->crash_losing_undrained;
my $mount = unmount($replica);
$offset = -s $replica->logfile;
$replica->start_patroni;
my $refusal = qr/FATAL:  could not access ring directory/;
$replica->wait_for_log(qr/$refusal.*$refusal/s, $offset);
ok( !-e $replica->ring_dir && -d $replica->marker,
	'the server keeps refusing, makes no ring elsewhere and begins no repair'
);
$mount->();
settle();
ok( $replica->log_contains(qr/nvwal restored [1-9]\d* bytes/, $offset),
	'once it is mounted, Patroni starts the server from its ring');
is($replica->count_of($note), 10, 'with the commits');

note "the leader's ring device is mounted late";
$old = leader();
$note = $old->commit_in_ring;
($diverged) = diverge_and_crash();
$mount = unmount($old);
$old->start_patroni;
await_leader(replicas());
is(leader()->count_of($note), 10, 'a replica takes over with the commits');

# Outlast Patroni's attempts to recover it in single-user mode.
$old->wait_for_log(qr/$refusal.*$refusal.*$refusal/s, -s $old->logfile);
ok(!-e $old->ring_dir && ($old->try_sql('SELECT'))[0] != 0,
	'the old leader keeps refusing');
$mount->();
settle();
is($old->count_of($note) . '|' . $old->count_of($diverged),
	'10|0', 'once it is mounted, the old leader is rewound and follows');

note 'pending restart';

sub reconfigure
{
	my ($name, $value) = @_;
	return like(leader()->patronictl('edit-config', '--pg' => "$name=$value"),
		qr/^0 /, "$name is changed");
}

sub pending_restarts
{
	return [
		map { $_->name } grep {
				 $_->report->{pending_restart}
			  || $_->sql('SELECT bool_or(pending_restart) FROM pg_settings')
			  eq 't'
		} @nodes
	];
}

# Patroni has compared every setting by the time that it applies a later change.
sub reload_everywhere
{
	for my $value (@_)
	{
		reconfigure(work_mem => $value);
		$_->until_true("current_setting('work_mem') = '$value'") for @nodes;
	}
	return;
}

reload_everywhere('5MB', '6MB');
is_deeply(pending_restarts(), [], 'no restart is pending');
reconfigure('nvwal.size' => '8MB');
ok( patiently('pending restarts', sub { @{ pending_restarts() } == @nodes }),
	'a new size needs one');
unlike(leader()->patronictl('restart'),
	qr/^[1-9]|Failed/, 'patronictl restart works');
await_leader(@nodes);
settle();
reload_everywhere('7MB', '8MB');
is_deeply(pending_restarts(), [], 'after which none is pending');
is($_->status('size_bytes'), 8 << 20, $_->name . ' has the new size')
  for @nodes;

$_->crash for @nodes;
done_testing();
