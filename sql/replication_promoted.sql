-- On a promoted standby, which has followed :rows inserts, pgbench and a crash of its primary.
BEGIN;
SELECT plan(3);

SELECT ok(NOT pg_is_in_recovery() AND active, 'it commits to its own ring') FROM nvwal_status;
SELECT is(count(*), :rows::bigint, 'it has every insert') FROM t;
SELECT is(sum(abalance), (SELECT sum(delta) FROM pgbench_history), 'and balanced accounts') FROM pgbench_accounts;

SELECT finish();
ROLLBACK;
