# Prometheus alert rules for the metrics of queries.yaml.  They suit a scrape
# interval of up to a minute.

groups:
  - name: nvwal
    rules:
      - alert: NvwalRingNotActive
        expr: nvwal_ring_active{inactive_reason!="a standby does not use a volatile ring"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The ring of {{ $labels.instance }} is not active: {{ $labels.inactive_reason }}."
          description: Nothing is at risk, but WAL is acknowledged only after an fsync.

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

      - alert: NvwalCommitsFallingBack
        expr: |
          rate(nvwal_fallback_commits_total[5m])
            / (rate(nvwal_fallback_commits_total[5m]) + rate(nvwal_ring_commits_total[5m])) > 0.1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the commits on {{ $labels.instance }} wait for an fsync."
          description: If nvwal_ring_full_total is rising, raise nvwal.size. In mode staged, raise wal_buffers too.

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
