# A volatile ring is lost with the power.  The server warns and starts by itself,
# consistent, and no standby, subscriber or slot has seen what it lost.
use strict;
use warnings FATAL => 'all';

use Rig::Node;

use File::Path qw(remove_tree);
use NvwalTest  qw(eventually lsn_number needs_hook);
use PostgreSQL::Test::Utils;
use Rig::Cycles qw(cycles pick repeat tally);
use Rig::Decoder;
use Rig::Ledger;
use Test::More;

my $node = Rig::Node->create(
	'primary',
	logical => 1,
	medium => 'volatile',
	ring_dir => Rig::Disk::directory() . '/ring',
	disk => Rig::Disk->new,
	settings => { wal_keep_size => '64MB' });
$node->start;
my $ledger = Rig::Ledger->new($node);
$node->sql(<<'SQL');
CREATE PUBLICATION heads FOR TABLE head;
SELECT pg_create_physical_replication_slot('standby');
SQL

my $standby = Rig::Node->new('standby');
$standby->configure;
$standby->follow($node);
$standby->set(primary_slot_name => 'standby');
$standby->start;

my $subscriber = NvwalTest->create('subscriber');
$subscriber->sql(<<"SQL");
CREATE TABLE head (client int PRIMARY KEY, n int, total bigint, txn int);
CREATE SUBSCRIPTION heads CONNECTION '@{[ $node->connstr ]}' PUBLICATION heads;
SQL
$node->sql('SELECT nvwal_drain()');
$subscriber->poll_query_until('postgres',
	"SELECT srsubstate IN ('s', 'r') FROM pg_subscription_rel")
  or die 'timed out waiting for the subscriber';
my $decoder = Rig::Decoder->new($node, $ledger);
my $subscription = Rig::Client->new($subscriber);

sub check_followers
{
	my $heads = 'TABLE head ORDER BY 1';
	$ledger->run($node, 4, 'small');
	$ledger->finish;
	$decoder->check;
	$node->await_replay($standby);
	is( $standby->client->text($heads),
		my $expected = $node->client->text($heads),
		'the standby follows');
	ok( eventually(
			'the subscriber',
			sub { $subscription->text($heads) eq $expected }),
		'the subscriber follows');
	return;
}

sub cut_and_check
{
	$node->cut_power;
	remove_tree($node->ring_dir);

	# Taken now, these cannot be from after the restart.
	my %seen = (
		standby => $standby->client->text('SELECT pg_last_wal_receive_lsn()'),
		subscriber => $subscription->text(
			'SELECT max(remote_lsn) FROM pg_replication_origin_status'),
		'logical slot' => $decoder->position);
	$node->start;
	my ($end) = $node->new_log =~
	  /WARNING:  volatile ring file "[^"]*" is gone, and any commits after (\S+) with it/;
	ok($end, 'the server warns, and starts by itself') or die $node->new_log;
	cmp_ok(lsn_number($seen{$_}),
		'<=', lsn_number($end), "the $_ is not ahead")
	  for sort keys %seen;
	unlike(
		$node->new_log,
		qr/dropping replication slot/,
		'no slot is dropped');
	my $lost = $ledger->check_recovery($node, may_lose => 1);
	check_followers();
	return $lost;
}

check_followers();
repeat(
	'volatile ring lost',
	cycles(8, 100),
	sub {
		$ledger->run_until_cut($node);
		$node->shuffle_settings;
		$node->configure(mode => pick(qw(mapped staged)));
		tally('commits lost', cut_and_check());
	});

sub commit_in_ring_only
{
	$node->pause_drain;
	$ledger->run($node, 20, 'small');
	$ledger->finish;
	$node->expect_setup;
	return;
}

note 'commits that nobody can ask for';
$node->set(
	shared_buffers => undef,
	wal_buffers => undef,
	max_wal_senders => 0);
$node->restart;
commit_in_ring_only();
$node->set(max_wal_senders => undef);
is(cut_and_check(), 20, 'they are lost');

SKIP:
{
	needs_hook('walsenders that drain');
	note 'commits that the followers ask for';
	commit_in_ring_only();
	my $heads = $node->client->text('TABLE head ORDER BY 1');
	for my $follower ($standby->client, $subscription)
	{
		eventually(
			'a follower to get them without the WAL writer',
			sub { $follower->text('TABLE head ORDER BY 1') eq $heads });
	}
	is(cut_and_check(), 0, 'what a follower has seen is not lost');
}

note 'commits that wait for a standby';
$node->set(synchronous_standby_names => 'standby');
$node->restart;
$node->await_synchronous_standby;
$node->pause_drain;
$ledger->run($node, 20, 'small');
$ledger->finish;
is($node->counter('ring_commits, fallback_commits'),
	'0|20', 'they bypass the ring');
is(cut_and_check(), 0, 'and none is lost');

$ledger->check_copy($standby, 'the standby is intact');
$_->stop for $subscriber, $standby, $node;

done_testing();
