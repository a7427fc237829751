-- What the counters of WAL reads count.
-- Needs the hook, which serves WAL readers.
\set ECHO none
\getenv pgtap PGTAP_SQL
\pset format unaligned
\pset tuples_only on
SET client_min_messages = warning;
CREATE SCHEMA reads;
SET search_path = reads;
\i :pgtap
CREATE EXTENSION nvwal;
CREATE TABLE t (note text);
SELECT plan(7);
SET track_wal_io_timing = on;

SELECT slot_name FROM pg_create_logical_replication_slot('regress_nvwal', 'pgoutput') \gset
SELECT pg_stat_nvwal_reset() \gset
INSERT INTO t VALUES ('read');
SELECT end_lsn FROM pg_replication_slot_advance('regress_nvwal', pg_current_wal_lsn()) \gset
SELECT ok(buffer_reads > 0 AND buffer_read_bytes > 0 AND buffer_read_time > 0, 'new WAL is read from the buffers')
FROM pg_stat_nvwal;

SELECT pg_logical_emit_message(true, 'nvwal', repeat('x', 3000000)) \gset
SELECT cmp_ok(ring_full, '>', 0::bigint, 'a record larger than the ring fills it') FROM pg_stat_nvwal;
SELECT end_lsn FROM pg_replication_slot_advance('regress_nvwal', pg_current_wal_lsn()) \gset
SELECT ok(file_reads > 0 AND file_read_bytes > 1000000 AND file_read_time > 0, 'evicted WAL is read from files')
FROM pg_stat_nvwal;
SELECT is(hit_ratio, buffer_read_bytes::float8 / (buffer_read_bytes + file_read_bytes), 'the hit ratio is by bytes')
FROM pg_stat_nvwal;
SELECT results_eq(
    'SELECT buffer_read_bytes, file_read_bytes FROM pg_stat_nvwal_readers WHERE pid = pg_backend_pid()',
    'SELECT buffer_read_bytes, file_read_bytes FROM pg_stat_nvwal', 'all those reads are this process''s');
SELECT is(sum(buffer_reads + file_reads), 0::numeric, 'and nobody else''s')
FROM pg_stat_nvwal_readers WHERE pid <> pg_backend_pid();
SELECT pg_stat_nvwal_reset() \gset
SELECT is(file_reads, 0::bigint, 'a reset zeroes the readers too') FROM pg_stat_nvwal_readers WHERE pid = pg_backend_pid();

SELECT finish();
SELECT pg_drop_replication_slot('regress_nvwal') \gset
DROP SCHEMA reads CASCADE;
