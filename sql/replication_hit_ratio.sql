-- On a primary whose one standby has kept up with its load.
BEGIN;
SELECT plan(1);

SELECT cmp_ok(hit_ratio, '>=', :ratio::float8, 'the standby was served from the buffers')
FROM pg_stat_nvwal_readers JOIN pg_stat_replication USING (pid);

SELECT finish();
ROLLBACK;
