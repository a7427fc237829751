# Prometheus alert rules for the metrics of queries.yaml.  They suit a scrape
# interval of up to a minute.

groups:
  - name: nvwal
    rules:
      # The counter catches a failure after which a new ring was made before the next scrape.
      - alert: NvwalDeviceFailed
        expr: |
          sum without (medium, mode, inactive_reason) (nvwal_ring_active{inactive_reason=~"the ring's device failed.*"})
            or sum without (reason) (increase(nvwal_fallbacks_commits_total{reason="device_failed"}[5m])) > 0
        labels:
          severity: critical
        annotations:
          summary: The ring's device on {{ $labels.instance }} has failed, and that ring is given up.
          description: No commit is lost. Mend the device. A block ring is then made again by itself, and any other at a restart.

      # The counter catches a stall between two scrapes.
      - alert: NvwalDeviceStalled
        expr: |
          sum without (medium, mode, inactive_reason) (nvwal_ring_active{inactive_reason="the ring's device is stalled"})
            or sum without (reason) (increase(nvwal_fallbacks_commits_total{reason="device_stalled"}[5m])) > 0
        labels:
          severity: warning
        annotations:
          summary: The ring's device on {{ $labels.instance }} is stalled, or has just been.
          description: New commits wait for an fsync until it answers. If it may not come back, change nvwal.directory, or turn nvwal.enabled off.

      # This fires for a server with no ring file too, as when its directory is missing.  It does not
      # if the operator has switched it off, this standby cannot have one, or one of the above says why.
      - alert: NvwalRingNotActive
        expr: |
          nvwal_ring_active{
            inactive_reason!~"a standby does not use a volatile ring|a standby's ring needs the core hook|nvwal.enabled is off|the ring's device (failed.*|is stalled)"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The ring of {{ $labels.instance }} is not active: {{ $labels.inactive_reason }}."
          description: Nothing is at risk, but WAL is acknowledged only after an fsync.

      - alert: NvwalRingDiscarded
        expr: nvwal_status_discarded == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has started without its ring, and may have lost its last commits."
          description: See "After a discard" in the runbook. The next restart clears this alert.

      - alert: NvwalDrainLagging
        expr: |
          nvwal_status_undrained_bytes > 0 and changes(nvwal_status_drained_lsn_bytes[5m]) == 0
            or nvwal_status_undrained_bytes > nvwal_status_size_bytes / 2
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The drain of {{ $labels.instance }} has stalled, or leaves the ring over half full.
          description: More commits than usual depend on the ring alone. Check the disk of pg_wal.

      # How full it is goes up and down with each drain, so look at the peaks.
      - alert: NvwalRingNearlyFull
        expr: max_over_time(nvwal_status_used_bytes[3m]) / (nvwal_status_size_bytes > 0) > 0.8
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The ring of {{ $labels.instance }} gets {{ $value | humanizePercentage }} full."
          description: When it is full, commits wait for an fsync. Raise nvwal.size, or lower wal_writer_delay.

      - alert: NvwalOldCommitsUndrained
        expr: nvwal_undrained_age_seconds > 30
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "Commits on {{ $labels.instance }} have been only in the ring for {{ $value | humanizeDuration }}."
          description: nvwal_undrained_commits says how many. Check the WAL writer, and the disk of pg_wal.

      # Leaves out the commits that asked to wait, or that no setting can help.
      - alert: NvwalCommitsFallingBack
        expr: |
          (
            rate(nvwal_fallback_commits_total[5m]) - (
              sum without (reason) (rate(nvwal_fallbacks_commits_total{
                reason=~"disabled|use_ring_off|local_commit|changes_files|two_phase|row_locks|needs_hook|concurrent_ddl"}[5m]))
              or 0 * rate(nvwal_fallback_commits_total[5m])
            )
          ) / (rate(nvwal_fallback_commits_total[5m]) + rate(nvwal_ring_commits_total[5m])) > 0.1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the commits on {{ $labels.instance }} wait for an fsync."
          description: pg_stat_nvwal_fallbacks gives the reason. For ring_full, raise nvwal.size. For drain_too_slow, check the disk of pg_wal.

      - alert: NvwalMediumNotDurable
        expr: nvwal_ring_active{medium=~"volatile|emulated"} == 1
        labels:
          severity: critical
        annotations:
          summary: The ring of {{ $labels.instance }} is on medium {{ $labels.medium }}.
          description: A power cut loses the last commits. Silence this alert where that is intended.

      # Without the library the queries fail, and the rules above see nothing.
      - alert: NvwalMetricsMissing
        expr: |
          pg_up == 1
            and on (job, instance) max_over_time(nvwal_status_size_bytes[1d])
            unless on (job, instance) nvwal_status_size_bytes
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is up, but no longer reports on nvwal."
          description: Check shared_preload_libraries, the extension and the exporter's log.
