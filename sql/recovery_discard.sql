-- After the discard of ring :nonce, which logical slots may have seen.
BEGIN;
SELECT plan(3);

SELECT results_eq('SELECT note FROM t', ARRAY['drained'], 'what was drained is there, and no more');
SELECT is(discarded_nonce, :'nonce', 'the status names the ring') FROM nvwal_status;
SELECT set_eq('SELECT slot_name FROM pg_replication_slots', ARRAY['physical_behind']::name[],
    'no slot can skip changes');

SELECT finish();
ROLLBACK;
