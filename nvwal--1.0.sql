\echo Use "CREATE EXTENSION nvwal" to load this file. \quit

CREATE FUNCTION nvwal_get_stats(
    OUT buffer_reads bigint,
    OUT buffer_read_bytes bigint,
    OUT buffer_read_time double precision,
    OUT file_reads bigint,
    OUT file_read_bytes bigint,
    OUT file_read_time double precision,
    OUT hit_ratio double precision,
    OUT ring_commits bigint,
    OUT fallback_commits bigint,
    OUT persist_bytes bigint,
    OUT persist_time double precision,
    OUT ring_full bigint,
    OUT stats_reset timestamptz)
RETURNS SETOF record ROWS 1
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL SAFE;

CREATE FUNCTION nvwal_get_readers(
    OUT pid integer,
    OUT backend_type text,
    OUT buffer_reads bigint,
    OUT buffer_read_bytes bigint,
    OUT buffer_read_time double precision,
    OUT file_reads bigint,
    OUT file_read_bytes bigint,
    OUT file_read_time double precision,
    OUT hit_ratio double precision)
RETURNS SETOF record ROWS 100
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL RESTRICTED;

CREATE FUNCTION nvwal_get_status(
    OUT active boolean,
    OUT inactive_reason text,
    OUT medium text,
    OUT mode text,
    OUT ring_file text,
    OUT nonce text,
    OUT size_bytes bigint,
    OUT persisted_lsn pg_lsn,
    OUT drained_lsn pg_lsn,
    OUT undrained_bytes bigint,
    OUT recovered_from_lsn pg_lsn,
    OUT recovered_to_lsn pg_lsn,
    OUT recovered_bytes bigint,
    OUT discarded_nonce text)
RETURNS SETOF record ROWS 1
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL SAFE;

CREATE FUNCTION nvwal_drain() RETURNS pg_lsn
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL SAFE;

CREATE FUNCTION pg_stat_nvwal_reset() RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL SAFE;

CREATE VIEW pg_stat_nvwal AS SELECT * FROM nvwal_get_stats();
CREATE VIEW pg_stat_nvwal_readers AS SELECT * FROM nvwal_get_readers();
CREATE VIEW nvwal_status AS SELECT * FROM nvwal_get_status();

GRANT SELECT ON pg_stat_nvwal, pg_stat_nvwal_readers, nvwal_status TO PUBLIC;
REVOKE ALL ON FUNCTION nvwal_drain(), pg_stat_nvwal_reset() FROM PUBLIC;

COMMENT ON FUNCTION nvwal_get_stats() IS 'the row of pg_stat_nvwal';
COMMENT ON FUNCTION nvwal_get_readers() IS 'the rows of pg_stat_nvwal_readers';
COMMENT ON FUNCTION nvwal_get_status() IS 'the row of nvwal_status';
COMMENT ON FUNCTION nvwal_drain() IS 'sync all committed WAL to pg_wal, and return the position reached';
COMMENT ON FUNCTION pg_stat_nvwal_reset() IS 'zero the counters of pg_stat_nvwal and pg_stat_nvwal_readers';

COMMENT ON VIEW pg_stat_nvwal IS 'WAL reads and ring commits of the whole server';
COMMENT ON COLUMN pg_stat_nvwal.buffer_reads IS 'WAL reads served from the buffers';
COMMENT ON COLUMN pg_stat_nvwal.buffer_read_bytes IS 'bytes served from the buffers';
COMMENT ON COLUMN pg_stat_nvwal.buffer_read_time IS 'milliseconds in those reads, with track_wal_io_timing';
COMMENT ON COLUMN pg_stat_nvwal.file_reads IS 'WAL reads served from segment files';
COMMENT ON COLUMN pg_stat_nvwal.file_read_bytes IS 'bytes served from segment files';
COMMENT ON COLUMN pg_stat_nvwal.file_read_time IS 'milliseconds in those reads, with track_wal_io_timing';
COMMENT ON COLUMN pg_stat_nvwal.hit_ratio IS 'share of the bytes that came from the buffers, 0 to 1';
COMMENT ON COLUMN pg_stat_nvwal.ring_commits IS 'commits, or a standby''s flushes, acknowledged from the ring';
COMMENT ON COLUMN pg_stat_nvwal.fallback_commits IS 'those that the ring declined, and that waited for fsync';
COMMENT ON COLUMN pg_stat_nvwal.persist_bytes IS 'bytes made durable in the ring';
COMMENT ON COLUMN pg_stat_nvwal.persist_time IS 'milliseconds spent persisting, with track_wal_io_timing';
COMMENT ON COLUMN pg_stat_nvwal.ring_full IS 'times that WAL had to be synced because the ring was full';
COMMENT ON COLUMN pg_stat_nvwal.stats_reset IS 'when the server started or the counters were last reset';

COMMENT ON VIEW pg_stat_nvwal_readers IS 'the read columns of pg_stat_nvwal for each live process';
COMMENT ON COLUMN pg_stat_nvwal_readers.pid IS 'process ID, as in pg_stat_replication and pg_stat_activity';
COMMENT ON COLUMN pg_stat_nvwal_readers.backend_type IS 'kind of process, as in pg_stat_activity';

COMMENT ON VIEW nvwal_status IS 'the ring, and what the last start found in the one before it';
COMMENT ON COLUMN nvwal_status.active IS 'whether WAL is being acknowledged from the ring';
COMMENT ON COLUMN nvwal_status.inactive_reason IS 'why not';
COMMENT ON COLUMN nvwal_status.medium IS 'pmem, block, volatile or emulated';
COMMENT ON COLUMN nvwal_status.mode IS 'mapped or staged';
COMMENT ON COLUMN nvwal_status.ring_file IS 'path of the ring, for members of pg_read_all_settings';
COMMENT ON COLUMN nvwal_status.nonce IS 'identifier of this ring';
COMMENT ON COLUMN nvwal_status.size_bytes IS 'how much WAL the ring can hold';
COMMENT ON COLUMN nvwal_status.persisted_lsn IS 'WAL before this is durable, in the ring or in pg_wal';
COMMENT ON COLUMN nvwal_status.drained_lsn IS 'WAL before this is synced in pg_wal';
COMMENT ON COLUMN nvwal_status.undrained_bytes IS 'WAL that is durable only in the ring';
COMMENT ON COLUMN nvwal_status.recovered_from_lsn IS 'start of the WAL that this start restored from a ring';
COMMENT ON COLUMN nvwal_status.recovered_to_lsn IS 'end of that WAL';
COMMENT ON COLUMN nvwal_status.recovered_bytes IS 'size of that WAL';
COMMENT ON COLUMN nvwal_status.discarded_nonce IS 'ring that this start went on without';
