\echo Use "ALTER EXTENSION nvwal UPDATE TO '1.1'" to load this file. \quit

CREATE FUNCTION nvwal_get_fallbacks(
    OUT reason text,
    OUT commits bigint)
RETURNS SETOF record ROWS 13
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL SAFE;

CREATE FUNCTION nvwal_get_undrained(
    OUT undrained_commits bigint,
    OUT undrained_age interval)
RETURNS SETOF record ROWS 1
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL SAFE;

CREATE VIEW pg_stat_nvwal_fallbacks AS SELECT * FROM nvwal_get_fallbacks();
GRANT SELECT ON pg_stat_nvwal_fallbacks TO PUBLIC;

-- Replaced in place, so that grants and the views that depend on it stay.
CREATE OR REPLACE VIEW nvwal_status AS SELECT * FROM nvwal_get_status(), nvwal_get_undrained();

COMMENT ON FUNCTION nvwal_get_fallbacks() IS 'the rows of pg_stat_nvwal_fallbacks';
COMMENT ON FUNCTION nvwal_get_undrained() IS 'the last columns of nvwal_status';

COMMENT ON VIEW pg_stat_nvwal_fallbacks IS 'commits that waited for pg_wal, by cause';
COMMENT ON COLUMN pg_stat_nvwal_fallbacks.reason IS 'why they did not use the ring';
COMMENT ON COLUMN pg_stat_nvwal_fallbacks.commits IS 'commits, or a standby''s flushes';

COMMENT ON COLUMN pg_stat_nvwal.fallback_commits IS 'those that waited for pg_wal: the sum of pg_stat_nvwal_fallbacks';
COMMENT ON COLUMN nvwal_status.medium IS 'pmem, block, replicated, volatile or emulated';
COMMENT ON COLUMN nvwal_status.undrained_commits IS 'commits that are durable only in the ring';
COMMENT ON COLUMN nvwal_status.undrained_age IS 'time since the oldest of those; zero if there is none';
