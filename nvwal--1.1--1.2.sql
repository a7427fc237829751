\echo Use "ALTER EXTENSION nvwal UPDATE TO '1.2'" to load this file. \quit

CREATE FUNCTION nvwal_get_latency(
    OUT path text,
    OUT le double precision,
    OUT commits bigint,
    OUT path_time double precision)
RETURNS SETOF record ROWS 38
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL SAFE;

CREATE FUNCTION nvwal_get_used(OUT used_bytes bigint)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL SAFE;

CREATE VIEW pg_stat_nvwal_latency AS SELECT path, le, commits FROM nvwal_get_latency();
GRANT SELECT ON pg_stat_nvwal_latency TO PUBLIC;

-- Replaced in place, so that grants and the views that depend on it stay.
CREATE OR REPLACE VIEW nvwal_status AS
    SELECT * FROM nvwal_get_status(), nvwal_get_undrained(), nvwal_get_used();

COMMENT ON FUNCTION nvwal_get_latency() IS 'the rows of pg_stat_nvwal_latency, with the milliseconds that all commits of the path waited';
COMMENT ON FUNCTION nvwal_get_undrained() IS 'two columns of nvwal_status';
COMMENT ON FUNCTION nvwal_get_used() IS 'the last column of nvwal_status';
COMMENT ON FUNCTION pg_stat_nvwal_reset() IS 'zero the counters of all pg_stat_nvwal views';

COMMENT ON VIEW pg_stat_nvwal_latency IS 'how long commits waited to be durable, as a cumulative histogram';
COMMENT ON COLUMN pg_stat_nvwal_latency.path IS 'what they waited for: ring or pg_wal';
COMMENT ON COLUMN pg_stat_nvwal_latency.le IS 'an upper bound, in milliseconds';
COMMENT ON COLUMN pg_stat_nvwal_latency.commits IS 'commits, or a standby''s flushes, that waited no longer than that';

COMMENT ON COLUMN nvwal_status.used_bytes IS 'how much of the ring cannot be reused yet, padding included';
