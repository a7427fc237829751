# nvwal's metrics for postgres_exporter: --extend.query-path=queries.yaml
#
# The exporter's database needs version 1.3 of the extension, and its role pg_monitor.

nvwal_ring:
  master: true
  query: |
    SELECT coalesce(medium, '') AS medium, coalesce(mode, '') AS mode,
           coalesce(inactive_reason, '') AS inactive_reason, active
    FROM nvwal_status
  metrics:
    - medium: {usage: LABEL, description: "pmem, block, replicated, volatile or emulated"}
    - mode: {usage: LABEL, description: mapped or staged}
    - inactive_reason: {usage: LABEL, description: Why commits do not use the ring}
    - active: {usage: GAUGE, description: Whether a crash would need the ring}

nvwal_status:
  master: true
  query: |
    SELECT coalesce(size_bytes, 0) AS size_bytes, used_bytes, undrained_bytes,
           coalesce(persisted_lsn - '0/0', 0)::float8 AS persisted_lsn_bytes,
           coalesce(drained_lsn - '0/0', 0)::float8 AS drained_lsn_bytes,
           recovered_bytes, discarded_nonce IS NOT NULL AS discarded, core_hook
    FROM nvwal_status
  metrics:
    - size_bytes: {usage: GAUGE, description: "How much WAL the ring can hold, or 0 if there is none"}
    - used_bytes: {usage: GAUGE, description: How much of the ring cannot be reused yet}
    - undrained_bytes: {usage: GAUGE, description: WAL that is durable only in the ring}
    - persisted_lsn_bytes: {usage: GAUGE, description: WAL before this position is durable}
    - drained_lsn_bytes: {usage: GAUGE, description: WAL before this position is synced in pg_wal}
    - recovered_bytes: {usage: GAUGE, description: WAL that the last start restored from a ring}
    - discarded: {usage: GAUGE, description: Whether the last start discarded a ring}
    - core_hook: {usage: GAUGE, description: Whether the server has the core hook}

nvwal_undrained:
  master: true
  query: |
    SELECT undrained_commits AS commits, extract(epoch FROM undrained_age)::float8 AS age_seconds
    FROM nvwal_status
  metrics:
    - commits: {usage: GAUGE, description: Commits that are durable only in the ring}
    - age_seconds: {usage: GAUGE, description: Time since the oldest of those}

nvwal_fallbacks:
  master: true
  query: SELECT reason, commits AS commits_total FROM pg_stat_nvwal_fallbacks
  metrics:
    - reason: {usage: LABEL, description: Why the commits did not use the ring}
    - commits_total: {usage: COUNTER, description: Commits or flushes that waited for pg_wal}

nvwal_commit:
  master: true
  query: |
    SELECT path,
           array_agg(le / 1000 ORDER BY le) FILTER (WHERE le < 'Infinity') AS wait_seconds,
           array_agg(commits ORDER BY le) FILTER (WHERE le < 'Infinity') AS wait_seconds_bucket,
           max(commits) AS wait_seconds_count,
           max(path_time) / 1000 AS wait_seconds_sum
    FROM nvwal_get_latency()
    GROUP BY path
  metrics:
    - path: {usage: LABEL, description: ring or pg_wal}
    - wait_seconds: {usage: HISTOGRAM, description: How long commits waited to be durable}

# Only a server with the core hook counts reads.  Without it they are null, here and below.
nvwal:
  master: true
  query: |
    SELECT ring_commits AS ring_commits_total,
           fallback_commits AS fallback_commits_total,
           ring_full AS ring_full_total,
           persist_bytes AS persist_bytes_total,
           persist_time / 1000 AS persist_seconds_total,
           buffer_reads AS buffer_reads_total,
           buffer_read_bytes AS buffer_read_bytes_total,
           buffer_read_time / 1000 AS buffer_read_seconds_total,
           file_reads AS file_reads_total,
           file_read_bytes AS file_read_bytes_total,
           file_read_time / 1000 AS file_read_seconds_total
    FROM pg_stat_nvwal
  metrics:
    - ring_commits_total: {usage: COUNTER, description: "Commits, or a standby's flushes, acknowledged from the ring"}
    - fallback_commits_total: {usage: COUNTER, description: Commits or flushes that waited for pg_wal}
    - ring_full_total: {usage: COUNTER, description: Times that WAL had to be synced because the ring was full}
    - persist_bytes_total: {usage: COUNTER, description: Bytes made durable in the ring}
    - persist_seconds_total: {usage: COUNTER, description: "Time spent persisting, with track_wal_io_timing"}
    - buffer_reads_total: {usage: COUNTER, description: WAL reads served from the buffers}
    - buffer_read_bytes_total: {usage: COUNTER, description: Bytes served from the buffers}
    - buffer_read_seconds_total: {usage: COUNTER, description: "Time in buffer reads, with track_wal_io_timing"}
    - file_reads_total: {usage: COUNTER, description: WAL reads served from segment files}
    - file_read_bytes_total: {usage: COUNTER, description: Bytes served from segment files}
    - file_read_seconds_total: {usage: COUNTER, description: "Time in file reads, with track_wal_io_timing"}

# Summed by name, because two rows with the same labels would fail the scrape.
nvwal_walsender:
  master: true
  query: |
    SELECT application_name,
           sum(buffer_read_bytes)::float8 AS buffer_read_bytes_total,
           sum(file_read_bytes)::float8 AS file_read_bytes_total
    FROM pg_stat_replication JOIN pg_stat_nvwal_readers USING (pid)
    GROUP BY application_name
  metrics:
    - application_name: {usage: LABEL, description: As in pg_stat_replication}
    - buffer_read_bytes_total: {usage: COUNTER, description: Bytes that the walsenders read from the buffers}
    - file_read_bytes_total: {usage: COUNTER, description: Bytes that the walsenders read from segment files}
