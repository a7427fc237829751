\echo Use "ALTER EXTENSION nvwal UPDATE TO '1.3'" to load this file. \quit

CREATE FUNCTION nvwal_get_core_hook(OUT core_hook boolean)
AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL SAFE;

-- Replaced in place, so that grants and the views that depend on it stay.
CREATE OR REPLACE VIEW nvwal_status AS
    SELECT * FROM nvwal_get_status(), nvwal_get_undrained(), nvwal_get_used(), nvwal_get_core_hook();

COMMENT ON FUNCTION nvwal_get_used() IS 'a column of nvwal_status';
COMMENT ON FUNCTION nvwal_get_core_hook() IS 'a column of nvwal_status';
COMMENT ON COLUMN nvwal_status.core_hook IS 'whether this server has the core hook';
