# A pglogical subscriber confirms only what is in its pg_wal, so it misses no row after a discard.
use strict;
use warnings FATAL => 'all';

use NvwalTest;
use PostgreSQL::Test::Utils;
use Test::More;

sub create
{
	my ($name) = @_;
	my $node = NvwalTest->create(
		$name,
		logical => 1,
		medium => 'block',
		conf =>
		  "shared_preload_libraries = 'nvwal, pglogical'\noutput_plugin_libraries = pglogical_output"
	);
	$node->sql(<<"SQL");
CREATE EXTENSION pglogical;
CREATE TABLE own (i int);
SELECT pglogical.create_node('$name', '@{[ $node->connstr ]} dbname=postgres');
SQL
	return $node;
}
my ($provider, $subscriber) = map { create($_) } qw(provider subscriber);
$provider->sql("SELECT pglogical.replication_set_add_table('default', 't')");
$subscriber->sql(
	"SELECT pglogical.create_subscription('everything', '@{[ $provider->connstr ]} dbname=postgres')"
);
$subscriber->until_true(
	"status = 'replicating' FROM pglogical.show_subscription_status()");

for my $commit (qw(off on))
{
	note "pglogical.synchronous_commit = $commit";
	$subscriber->append_conf('postgresql.conf',
		"pglogical.synchronous_commit = $commit");
	$subscriber->restart;
	$provider->until_true(
		"EXISTS (SELECT FROM pg_stat_replication WHERE state = 'streaming')");
	$subscriber->pause_drain;
	$provider->sql(
		"INSERT INTO t (note) VALUES ('applied-$commit');\n" x 600);
	$subscriber->until_true(
		"count(*) = 600 FROM t WHERE note = 'applied-$commit'");

	# This puts all that was applied into the ring.  Two rounds of feedback follow it.
	$subscriber->sql('INSERT INTO own VALUES (1)');
	for (1 .. 2)
	{
		my $lsn = $provider->sql(
			"INSERT INTO t (note) VALUES ('later-$commit'); SELECT pg_current_wal_lsn()"
		);
		$provider->until_true("write_lsn >= '$lsn' FROM pg_stat_replication");
	}
	ok( !$subscriber->pg_wal_has('applied-off'),
		'the rows are only in its ring') if $commit eq 'off';

	$subscriber->crash_losing_ring;
	is(($subscriber->pg_nvwal('discard'))[0], 0, 'its ring is discarded');
	$subscriber->start;
	$provider->sql("INSERT INTO t (note) VALUES ('last-$commit')");
	$subscriber->until_true(
		"count(*) = 1 FROM t WHERE note = 'last-$commit'");
	is($subscriber->rows_digest, $provider->rows_digest,
		"$commit: it has every row");
}
$_->stop for $subscriber, $provider;

done_testing();
