-- On a primary that feeds the pg_receivewal named :receiver.  :lapped says whether that has fallen
-- more than a ring behind.
BEGIN;
SELECT plan(3);

SELECT is(backend_type, 'walsender', 'its walsender is listed')
FROM pg_stat_nvwal_readers JOIN pg_stat_replication USING (pid) WHERE application_name = :'receiver';
SELECT cmp_ok(buffer_read_bytes, '>', 0::bigint, 'it has read from the buffers')
FROM pg_stat_nvwal_readers JOIN pg_stat_replication USING (pid) WHERE application_name = :'receiver';
SELECT is(ARRAY[file_read_bytes > 0, hit_ratio < 1], ARRAY[:lapped, :lapped], 'and from files only if it was lapped')
FROM pg_stat_nvwal_readers JOIN pg_stat_replication USING (pid) WHERE application_name = :'receiver';

SELECT finish();
ROLLBACK;
