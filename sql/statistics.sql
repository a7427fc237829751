-- What the counters count.
\set ECHO none
\getenv pgtap PGTAP_SQL
\pset format unaligned
\pset tuples_only on
SET client_min_messages = warning;
CREATE SCHEMA statistics;
SET search_path = statistics;
\i :pgtap
CREATE EXTENSION nvwal;
CREATE TABLE t (note text);
SELECT plan(10);

SELECT stats_reset AS started FROM pg_stat_nvwal \gset
SELECT pg_stat_nvwal_reset() \gset
SELECT ok(ring_commits = 0 AND hit_ratio IS NULL AND stats_reset > :'started', 'a reset zeroes the counters')
FROM pg_stat_nvwal;

-- An assertion is a commit too, and counts if it happens to prune a catalog page.
SELECT pg_stat_nvwal_reset() \gset
INSERT INTO t VALUES ('one');
INSERT INTO t VALUES ('two');
SELECT ok(ring_commits = 2 AND fallback_commits = 0, 'commits go to the ring') FROM pg_stat_nvwal;
SELECT cmp_ok(persist_bytes, '>', 0::bigint, 'their bytes are counted') FROM pg_stat_nvwal;
SELECT is(persist_time, 0::float8, 'and not timed by default') FROM pg_stat_nvwal;
SELECT is(sum(commits), 0::numeric, 'nor in the histogram') FROM pg_stat_nvwal_latency;

SELECT pg_stat_nvwal_reset() \gset
SET synchronous_commit = off;
INSERT INTO t VALUES ('asynchronous');
RESET synchronous_commit;
BEGIN;
INSERT INTO t VALUES ('aborted');
ROLLBACK;
TRUNCATE t;
SELECT is(ring_commits, 0::bigint, 'asynchronous commits, aborts and commits that remove files are not')
FROM pg_stat_nvwal;

SET track_wal_io_timing = on;
BEGIN;
INSERT INTO t VALUES ('timed');
SELECT pg_current_wal_insert_lsn() AS inside \gset
COMMIT;
SELECT cmp_ok(persist_time, '>', 0::float8, 'times follow track_wal_io_timing') FROM pg_stat_nvwal;
SELECT cmp_ok(max(commits), '>', 0::bigint, 'and so does the histogram') FROM pg_stat_nvwal_latency WHERE path = 'ring';
SELECT ok(pg_current_wal_lsn() > :'inside' AND pg_current_wal_flush_lsn() > :'inside',
    'the WAL positions are not behind a finished commit');
SELECT nvwal_drain() AS drained \gset
SELECT ok(:'drained'::pg_lsn > :'inside' AND drained_lsn >= :'drained' AND undrained_bytes = 0, 'a drain covers the commit')
FROM nvwal_status;

SELECT finish();
DROP SCHEMA statistics CASCADE;
