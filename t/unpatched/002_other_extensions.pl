# Another extension's transaction callbacks neither come before a commit is durable, nor
# disturb it, in whatever order they are registered.
# Needs an unpatched server.
use strict;
use warnings FATAL => 'all';

use NvwalTest;
use NvwalUnit qw(compile_module);
use Rig::Client;
use Test::More;

my ($bystander, $pauser) = map { compile_module($_) } qw(bystander pauser);
my $node = NvwalTest->create('main');
my $count = 0;

sub insert { return "INSERT INTO t (note) VALUES (\$\$" . shift . "\$\$)" }

for my $order (
	[ before => "$bystander, nvwal, $pauser" ],
	[ after => "nvwal, $bystander, $pauser" ],
	[ 'by LOAD' => "nvwal, $pauser" ])
{
	my ($name, $libraries) = @$order;
	my $connect = sub {
		my $client = Rig::Client->new($node);
		$client->rows("LOAD '$bystander'");
		$client->rows(insert('nvwal has registered its callbacks'));
		return $client;
	};
	$node->append_conf('postgresql.conf',
		"shared_preload_libraries = '$libraries'");
	$node->restart;

	for my $late (qw(off on))
	{
		my $note = 'crash-in-callback-' . ++$count;
		$node->pause_drain;
		$node->run_until_stopped(
			my $client = $connect->(),
			"SET bystander.stop = on; SET bystander.late = $late; "
			  . insert($note));
		ok(!$node->pg_wal_has($note), 'the commit is not in pg_wal');
		$node->crash;
		$node->start;
		is($node->count_of($note), 1,
			"loaded $name, late $late: it was durable when the callback ran");
	}

	my $client = $connect->();
	my $note = 'subtransaction-' . ++$count;
	my $pid = $node->run_until_stopped($client,
		"SET LOCAL pauser.stop = ended; SET LOCAL bystander.sql = 'DO ''BEGIN ${\ insert($note)}; EXCEPTION WHEN division_by_zero THEN END'''; "
		  . insert($note));
	is($node->count_of($note), 0,
		"loaded $name: its subtransaction is invisible until the commit is durable"
	);
	kill 'CONT', $pid;
	$client->await;
	is($node->count_of($note), 2, 'and visible then');

	for my $case (
		[ 'SET LOCAL synchronous_commit = local', 'on', 1 ],
		[ 'SET LOCAL synchronous_commit = off', 'on', 0 ],
		[ 'SELECT 1 / 0', 'on', 0 ],
		[ 'SET synchronous_commit = local', 'local', 1 ],
		[ 'RESET synchronous_commit', 'on', 1 ])
	{
		my ($sql, $setting, $in_ring) = @$case;
		$node->take_fallbacks;
		$client->submit(
			"SET LOCAL bystander.sql = '$sql'; " . insert('disturbed'));
		$client->await;
		is( $client->text(
				"SELECT current_setting('synchronous_commit'), ring_commits FROM pg_stat_nvwal"
			),
			"$setting|$in_ring",
			"loaded $name: $sql has its usual effect");
	}
}
$node->stop;

done_testing();
