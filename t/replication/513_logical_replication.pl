# pg_recvlogical and subscribers get each commit once, and only when it is in pg_wal.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(HOOK needs_hook run_program);
use PostgreSQL::Test::Utils;
use Test::More;

my $publisher = NvwalTest->create('publisher', logical => 1);

sub recvlogical
{
	my (@options) = @_;
	my ($status, $out, $err) = run_program(
		'pg_recvlogical',
		'--dbname' => $publisher->connstr('postgres'),
		'--slot' => 'changes',
		@options);
	is($status, 0, "pg_recvlogical $options[0] works") or diag $err;
	return $out;
}

sub decoded
{
	my ($note) = @_;
	my $out = recvlogical(
		'--start', '--no-loop',
		'--file' => '-',
		'--endpos' => $publisher->lsn('flush'));
	return scalar(() = $out =~ /^table public\.t: INSERT: .*'$note'$/mg);
}

recvlogical('--create-slot', '--plugin' => 'test_decoding');
my $note = $publisher->commit_in_ring;
is(decoded($note), 10, 'pg_recvlogical gets the commits');
ok($publisher->pg_wal_has($note), 'for which it has drained the ring');
($note) = $publisher->crash_with_commits;
$publisher->start;
is(decoded($note), 10, 'and those that a crash left there');

note 'a subscriber with a ring';
my $subscriber = NvwalTest->create('subscriber', mode => 'staged');
my $source = $publisher->connstr . ' dbname=postgres';
$publisher->sql('CREATE PUBLICATION everything FOR TABLE t');
$subscriber->sql(
	"CREATE SUBSCRIPTION everything CONNECTION '$source' PUBLICATION everything WITH (synchronous_commit = local)"
);
$subscriber->wait_for_subscription_sync($publisher, 'everything');
$publisher->wait_for_standbys('everything');

$subscriber->pause_drain;
my $commits = $subscriber->counter('ring_commits');
$publisher->take_fallbacks;
$note = 'waited-for';
$publisher->sql("INSERT INTO t (note) VALUES ('$note');\n" x 10);
is($publisher->take_fallbacks,
	'waits_for_standby=10', 'commits that wait for it alone skip the ring');
is($subscriber->count_of($note), 10, 'the commits are applied');
SKIP:
{
	needs_hook('commits with a replication origin');
	cmp_ok(
		$subscriber->counter('ring_commits'),
		'>=',
		$commits + 10,
		'through the ring');
}
ok($subscriber->pg_wal_has($note), 'and drained before they are confirmed');

note 'both sides crash';
$_->crash for $publisher, $subscriber;
$subscriber->start;
is($subscriber->count_of($note), 10, 'the subscriber has what it confirmed');
$publisher->start;
$publisher->wait_for_standbys('everything');
$publisher->sql("INSERT INTO t (note) VALUES ('later')");

my $digest =
  'SELECT count(*), md5(string_agg(t::text, NULL ORDER BY id)) FROM t';
is( $subscriber->sql($digest),
	$publisher->sql($digest),
	'replication goes on, with nothing missing');
unlike(
	slurp_file($subscriber->logfile),
	qr/duplicate key|insert_exists/,
	'and nothing sent twice');
$publisher->wait_for_standbys('');
$_->expect_ring for $publisher, $subscriber;

done_testing();
