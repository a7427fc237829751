# A standby under repair keeps its logical slots only if it gets the same WAL again.
# Needs the hook, for a repair.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(eventually);
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'PostgreSQL 15 cannot decode on a standby'
  if $ENV{PG_MAJOR} < 17;

my $primary = NvwalTest->create(
	'primary',
	logical => 1,
	names_standbys => 1,
	conf => "wal_keep_size = 256MB\nhot_standby_feedback = on");
my $heir = $primary->standby('heir');
$primary->sql(<<'SQL');
SELECT pg_create_physical_replication_slot('node', true);
SELECT pg_create_logical_replication_slot('synced', 'test_decoding', failover => true);
SQL
my $node = $primary->standby('node',
		conf => "primary_slot_name = node\nprimary_conninfo = '"
	  . $primary->connstr('postgres') =~ s/'//gr
	  . "'");
$node->create_logical_slot_on_standby($primary, 'own', 'postgres');
$node->expect_standby_ring($primary);

my $slots =
  "SELECT string_agg(slot_name, ',' ORDER BY slot_name) FROM pg_replication_slots WHERE NOT temporary";
my $consume =
  "SELECT pg_log_standby_snapshot(); SELECT count(*) FROM pg_logical_slot_get_changes('synced', NULL, NULL)";

sub synchronise
{
	$primary->sql($consume) for 1, 2;
	$node->catch_up($primary);
	return $node->sql("SELECT pg_sync_replication_slots(); $slots") =~
	  /synced/;
}

sub changes
{
	my ($server, $slot, $note) = @_;
	return $server->sql(
		"SELECT count(*) FROM pg_logical_slot_peek_changes('$slot', NULL, NULL) WHERE data ~ '$note'"
	);
}

note 'the same timeline';
eventually('the slot to be synchronised', \&synchronise);
$node->pause_drain;
$primary->commit_in_ring;
synchronise();
is( $node->sql(
		"SELECT confirmed_flush_lsn > drained_lsn FROM pg_replication_slots, nvwal_status WHERE synced"
	),
	't',
	"a failover slot is past the standby's pg_wal");
my $note = $primary->commit_in_ring;
$node->crash_losing_ring;
$node->starts_with(qr/repair of ring \w+ is complete/,
	'the standby is repaired');
is($node->sql($slots), 'own,synced', 'with both slots');
is(changes($node, 'own', $note), 10, 'its own still decodes');

note 'a timeline that forks within what was lost';
$node->expect_standby_ring($primary);
$heir->catch_up($primary);
$node->drain;
$node->pause_drain;
$heir->promote;
$heir->sql("SELECT pg_create_physical_replication_slot('node', true)");
$note = $primary->commit_in_ring;
$node->catch_up($primary);
is(changes($node, 'own', $note),
	10, 'a subscriber sees commits past the fork');
$node->crash_losing_ring;
$primary->stop;
$node->point_at($heir);
$node->starts_with(
	qr/dropping replication slot "own".*Rebuild the subscriber.*repair of ring \w+ is complete/s,
	'the repair says that it drops the slots');
is($node->sql($slots), '', 'and they are gone');
is_deeply([ glob $node->data_dir . '/pg_logical/snapshots/*' ],
	[], 'with their snapshots');
$node->equals($heir, 'the rows are those of the new primary');
$_->stop for $node, $heir;

done_testing();
