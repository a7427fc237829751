# Undrained WAL is shown only to those who are known to be safe with it.
# Needs the hook, which shows undrained WAL.
use strict;
use warnings FATAL => 'all';

use NvwalTest;
use NvwalUnit qw(compile_module);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = NvwalTest->create('primary', logical => 1, medium => 'block');
my $asker = compile_module('asker');
$node->sql(<<"SQL");
SELECT pg_replication_origin_create('applier');
CREATE FUNCTION start_asker(cstring) RETURNS bool LANGUAGE C AS '$asker';
SQL

note 'sessions and workers';
my $note = $node->commit_in_ring;
is($node->status('pg_current_wal_flush_lsn() > drained_lsn'),
	't', 'a plain session sees the ring');
is($node->sql(<<'SQL'), 't', 'one with a replication origin does not');
SELECT pg_replication_origin_session_setup('applier') \gset
SELECT pg_current_wal_flush_lsn() AS told \gset
SELECT :'told' <= drained_lsn AND :'told' >= persisted_lsn FROM nvwal_status;
SQL

$node->commit_in_ring;
$node->sql("SELECT start_asker('$asker')");
$node->wait_for_log(qr/the worker was told \S+\n/);
my ($told) = slurp_file($node->logfile) =~ /the worker was told (\S+)/;
is($node->status("'$told' <= drained_lsn"),
	't', 'nor does a background worker with a database');

note 'an asynchronous standby, which may be decoding';
$node->resume_drain;
my $standby = $node->standby('standby');
my $can_decode = $standby->pg_version >= 16;
$standby->create_logical_slot_on_standby($node, 'subscriber', 'postgres')
  if $can_decode;
$node->pause_drain;
$node->sql("INSERT INTO t (note) VALUES ('sent');\n" x 100);
$standby->until_true("count(*) = 100 FROM t WHERE note = 'sent'");
SKIP:
{
	skip 'PostgreSQL 15 cannot decode on a standby', 1 unless $can_decode;
	is( $standby->sql(
			"SELECT count(*) FROM pg_logical_slot_get_changes('subscriber', NULL, NULL) WHERE data ~ 'sent'"
		),
		100,
		'its subscriber gets the commits');
}
$node->crash_losing_ring;
my $answer = join '|', $node->pg_nvwal('discard');
like($answer, qr/^0\|/, 'a plain discard is enough');
unlike($answer, qr/subscribers of/, 'and warns of no subscriber');
$node->start;
is($node->count_of('sent'), 100, 'the primary has all that was sent');
$standby->equals($node, 'and the standby follows');

note 'a synchronous standby, though no commit waits for it';
$node->wait_for_standbys('standby');
$node->reload_with(synchronous_commit => 'local');
$note = $node->commit_in_ring;
$standby->until_true("count(*) = 10 FROM t WHERE note = '$note'");
ok(!$node->pg_wal_has($note), 'it gets undrained WAL');
$node->crash_losing_ring;
like(
	join('|', $node->pg_nvwal('discard')),
	qr/^1\|.*Promote a synchronous standby/s,
	'so a plain discard fails');
like(
	join('|', $node->pg_nvwal('discard', '--accept-loss', @$_)),
	qr/^0\|.*subscribers of a synchronous standby may have commits/s,
	"discard --accept-loss @$_ warns of its subscribers"
) for ['--dry-run'], [];
$standby->stop;

done_testing();
