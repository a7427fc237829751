-- On the primary.  Its standby lost :lost unsynced bytes in a crash, and started while the primary was
-- down.  It then had :rows of the last ten commits, and showed :status.
BEGIN;
SELECT plan(3);

SELECT is(:rows, 10, 'every acknowledged commit is back');
SELECT cmp_ok(recovered_bytes, '>=', :lost::bigint, 'the undrained range was restored')
FROM json_populate_record(NULL::nvwal_status, :'status');
SELECT is(inactive_reason, 'in recovery, and no WAL is being streamed', 'the ring waits for a stream')
FROM json_populate_record(NULL::nvwal_status, :'status');

SELECT finish();
ROLLBACK;
