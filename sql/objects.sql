-- The SQL objects, their columns and their comments.
\set ECHO none
\getenv pgtap PGTAP_SQL
\pset format unaligned
\pset tuples_only on
BEGIN;
\i :pgtap
CREATE EXTENSION nvwal;
SELECT plan(9);

SELECT columns_are('pg_stat_nvwal', ARRAY[
    'buffer_reads', 'buffer_read_bytes', 'buffer_read_time', 'file_reads', 'file_read_bytes', 'file_read_time',
    'hit_ratio', 'ring_commits', 'fallback_commits', 'persist_bytes', 'persist_time', 'ring_full', 'stats_reset']);
SELECT columns_are('pg_stat_nvwal_readers', ARRAY[
    'pid', 'backend_type', 'buffer_reads', 'buffer_read_bytes', 'buffer_read_time',
    'file_reads', 'file_read_bytes', 'file_read_time', 'hit_ratio']);
SELECT columns_are('nvwal_status', ARRAY[
    'active', 'inactive_reason', 'medium', 'mode', 'ring_file', 'nonce', 'size_bytes', 'persisted_lsn', 'drained_lsn',
    'undrained_bytes', 'recovered_from_lsn', 'recovered_to_lsn', 'recovered_bytes', 'discarded_nonce',
    'undrained_commits', 'undrained_age', 'used_bytes', 'core_hook']);
SELECT columns_are('pg_stat_nvwal_latency', ARRAY['path', 'le', 'commits']);
SELECT columns_are('pg_stat_nvwal_fallbacks', ARRAY['reason', 'commits']);
SELECT results_eq(
    'SELECT active, inactive_reason, medium, mode, size_bytes, recovered_bytes FROM nvwal_status',
    $$VALUES (true, NULL::text, 'emulated', (SELECT CASE WHEN core_hook THEN 'mapped' ELSE 'staged' END FROM nvwal_status),
        1048576::bigint, 0::bigint)$$,
    'the status is one row that describes the ring');
SELECT matches(ring_file, '/\d+-' || nonce || '\.ring$', 'the ring is named for its nonce') FROM nvwal_status;
SELECT is_empty($$
    SELECT pg_describe_object(classid, objid, 0) FROM pg_depend
    WHERE refobjid = (SELECT oid FROM pg_extension WHERE extname = 'nvwal') AND deptype = 'e'
      AND classid IN ('pg_class'::regclass, 'pg_proc'::regclass)
      AND obj_description(objid, classid::regclass::name) IS NULL$$,
    'every view and function has a comment');
SELECT CASE WHEN current_setting('server_version_num')::int < 170000
    THEN skip('PostgreSQL 15 has no named wait events for extensions')
    ELSE set_eq(
        $$SELECT name FROM pg_wait_events WHERE name LIKE 'Nvwal%'$$, ARRAY['NvwalPersist', 'NvwalMarker', 'NvwalDrain'],
        'the wait events have names') END;

SELECT finish();
ROLLBACK;
