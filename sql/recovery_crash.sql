-- After a crash with ten commits that only the ring held.  :note is in their rows.
BEGIN;
SELECT plan(4);

SELECT is(count(*), 10::bigint, 'the commits are back') FROM t WHERE note = :'note';
SELECT cmp_ok(recovered_bytes, '>', 0::bigint, 'the status tells of the recovery') FROM nvwal_status;
SELECT is(recovered_to_lsn - recovered_from_lsn, recovered_bytes::numeric, 'and of its range') FROM nvwal_status;
SELECT is(discarded_nonce, NULL, 'nothing was discarded') FROM nvwal_status;

SELECT finish();
ROLLBACK;
