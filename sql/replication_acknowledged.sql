-- On the primary.  Its standby had drained up to :drained, and then acknowledged ten commits up to
-- :committed.  :status and :counters are what the standby's views then showed.
BEGIN;
SELECT plan(6);

SELECT is(drained_lsn, :'drained', 'acknowledging synced nothing')
FROM json_populate_record(NULL::nvwal_status, :'status');
SELECT cmp_ok(persisted_lsn, '>=', :'committed', 'the commits are persisted')
FROM json_populate_record(NULL::nvwal_status, :'status');
SELECT is(undrained_bytes::numeric, persisted_lsn - drained_lsn, 'and counted as undrained')
FROM json_populate_record(NULL::nvwal_status, :'status');
SELECT cmp_ok(ring_commits, '>=', 10::bigint, 'each was a flush to the ring')
FROM json_populate_record(NULL::pg_stat_nvwal, :'counters');
SELECT is(fallback_commits + ring_full, 0::bigint, 'none was declined')
FROM json_populate_record(NULL::pg_stat_nvwal, :'counters');
SELECT cmp_ok(persist_bytes::numeric, '>=', pg_lsn :'committed' - :'drained', 'their bytes are counted')
FROM json_populate_record(NULL::pg_stat_nvwal, :'counters');

SELECT finish();
ROLLBACK;
