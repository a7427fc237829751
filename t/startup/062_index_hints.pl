# An index entry is marked dead with no WAL record.  That mark must not outlive a
# lost commit, even without data checksums.
use strict;
use warnings FATAL => 'all';

use NvwalTest;
use Test::More;

plan skip_all => 'PostgreSQL 15 cannot evict one relation'
  if $ENV{PG_MAJOR} < 17;

my $node = NvwalTest->create(
	'main',
	init => [ $ENV{PG_MAJOR} >= 18 ? (no_data_checksums => 1) : () ],
	conf =>
	  "wal_log_hints = off\nenable_seqscan = off\nenable_bitmapscan = off");
is($node->sql('SHOW data_checksums'), 'off', 'there are no checksums');
$node->sql(<<'SQL');
CREATE EXTENSION pg_buffercache;
INSERT INTO t VALUES (1001, 'deleted'), (1002, 'updated');
SELECT * FROM t WHERE id > 0;
CHECKPOINT;
SQL

# The update changes the heap page after the commit, which lets the scan set hints.
$node->pause_drain;
$node->sql(<<'SQL');
DELETE FROM t WHERE id = 1001;
BEGIN; UPDATE t SET note = 'later' WHERE id = 1002; ROLLBACK;
SELECT * FROM t WHERE id = 1001;
SELECT * FROM t WHERE id = 1001;
SELECT pg_buffercache_evict(bufferid) FROM pg_buffercache WHERE relfilenode = pg_relation_filenode('t_pkey');
SQL
$node->crash_losing_ring;
$node->pg_nvwal('discard');
$node->start;
is( $node->sql('SELECT id FROM t WHERE id > 0 ORDER BY id'),
	$node->sql('SET enable_seqscan = on; SELECT id FROM t'),
	'after a discard, the index finds every row');

$node->crash;
$node->single_user;
is($node->control('wal_log_hints setting'),
	'on', 'single-user mode keeps what pg_rewind needs');

$node->append_conf('postgresql.conf',
	"wal_level = minimal\nmax_wal_senders = 0");
$node->starts_with(
	qr/WARNING:  .*"wal_level" is "minimal"/,
	'a start warns that GiST is not protected');
$node->append_conf('postgresql.conf', 'full_page_writes = off');
$node->stop;
$node->starts_with(
	qr/WARNING:  .*"full_page_writes" is off/,
	'a start warns if nothing can protect it');
$node->stop;

done_testing();
