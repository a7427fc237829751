-- Who may see and do what.
\set ECHO none
\getenv pgtap PGTAP_SQL
\pset format unaligned
\pset tuples_only on
BEGIN;
\i :pgtap
CREATE EXTENSION nvwal;
CREATE ROLE regress_nvwal_plain;
CREATE ROLE regress_nvwal_monitor IN ROLE pg_monitor;
CREATE ROLE regress_nvwal_operator;
GRANT EXECUTE ON FUNCTION nvwal_drain, pg_stat_nvwal_reset TO regress_nvwal_operator;
SELECT plan(12);

SET ROLE regress_nvwal_plain;
SELECT isnt(ring_commits, NULL, 'anyone sees the counters') FROM pg_stat_nvwal;
SELECT ok(active AND ring_file IS NULL, 'and the status, without the path') FROM nvwal_status;
SELECT throws_ok('SHOW nvwal.directory', '42501', NULL, 'nor is the path in the settings');
SELECT ok(count(pid) > 1 AND count(backend_type) = 0 AND count(buffer_reads) = 0,
    'the processes of others show only their pid') FROM pg_stat_nvwal_readers;
SELECT throws_ok('SELECT nvwal_drain()', '42501', NULL, 'drain is not public');
SELECT throws_ok('SELECT pg_stat_nvwal_reset()', '42501', NULL, 'reset is not public');

SET ROLE regress_nvwal_monitor;
SELECT isnt(ring_file, NULL, 'pg_monitor sees the path') FROM nvwal_status;
SELECT lives_ok('SHOW nvwal.directory', 'and the setting');
SELECT set_eq('SELECT pid, backend_type FROM pg_stat_nvwal_readers, nvwal_status WHERE buffer_reads >= 0 OR NOT core_hook',
    'SELECT pid, backend_type FROM pg_stat_activity', 'and every process');
SELECT throws_ok('SELECT pg_stat_nvwal_reset()', '42501', NULL, 'but cannot reset');

SET ROLE regress_nvwal_operator;
SELECT lives_ok('SELECT nvwal_drain()', 'drain can be granted');
SELECT lives_ok('SELECT pg_stat_nvwal_reset()', 'reset can be granted');

RESET ROLE;
SELECT finish();
ROLLBACK;
