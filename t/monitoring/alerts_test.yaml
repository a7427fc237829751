# For "promtool test rules": each alert fires for the instance named "bad", not
# before its time, and not for the harmless look-alikes.

rule_files: [../../monitoring/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: device failed or stalled
    interval: 1m
    input_series:
      - {series: "nvwal_ring_active{instance=\"bad: failed\", inactive_reason=\"the ring's device failed: Input/output error\"}", values: 0x10}
      - {series: 'nvwal_fallbacks_commits_total{instance="bad: failed", reason="device_failed"}', values: 0+5x10}
      - {series: 'nvwal_ring_active{instance="bad: replaced", medium="block"}', values: 1x10}
      - {series: 'nvwal_fallbacks_commits_total{instance="bad: replaced", reason="device_failed"}', values: 0x6 3x3}
      - {series: 'nvwal_fallbacks_commits_total{instance="long ago", reason="device_failed"}', values: 3x10}
      - {series: "nvwal_ring_active{instance=\"bad: stalled\", inactive_reason=\"the ring's device is stalled\"}", values: 1x10}
      - {series: 'nvwal_fallbacks_commits_total{instance="bad: stalled", reason="device_stalled"}', values: 0+5x10}
      - {series: 'nvwal_fallbacks_commits_total{instance="bad: briefly", reason="device_stalled"}', values: 0x6 3x3}
      - {series: 'nvwal_fallbacks_commits_total{instance="long ago", reason="device_stalled"}', values: 3x10}
      - {series: 'nvwal_ring_active{instance="good", medium="block"}', values: 1x10}
    promql_expr_test:
      - eval_time: 8m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="NvwalDeviceFailed", instance="bad: failed"}', value: 1}
          - {labels: '{alertname="NvwalDeviceFailed", instance="bad: replaced"}', value: 1}
          - {labels: '{alertname="NvwalDeviceStalled", instance="bad: stalled"}', value: 1}
          - {labels: '{alertname="NvwalDeviceStalled", instance="bad: briefly"}', value: 1}

  - name: ring not active
    interval: 1m
    input_series:
      - {series: 'nvwal_ring_active{instance="bad", inactive_reason="the ring file was deleted"}', values: 0x10}
      - {series: 'nvwal_ring_active{instance="good", medium="pmem"}', values: 1x10}
      - {series: 'nvwal_ring_active{instance="switched off", inactive_reason="nvwal.enabled is off"}', values: 0x10}
      - {series: 'nvwal_ring_active{instance="reconnected"}', values: 0 0 0 1x7}
      - {series: 'nvwal_ring_active{instance="by design", inactive_reason="a standby does not use a volatile ring"}', values: 0x10}
      - {series: 'nvwal_ring_active{instance="unpatched", inactive_reason="a standby''s ring needs the core hook"}', values: 0x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: NvwalRingNotActive, exp_alerts: []}
      - eval_time: 6m
        alertname: NvwalRingNotActive
        exp_alerts:
          - exp_labels: {instance: bad, inactive_reason: the ring file was deleted, severity: warning}
            exp_annotations:
              summary: "The ring of bad is not active: the ring file was deleted."
              description: Nothing is at risk, but WAL is acknowledged only after an fsync.

  - name: no ring file
    interval: 1m
    input_series:
      - {series: 'nvwal_ring_active{instance="bad: block", medium="block", mode="staged", inactive_reason="nvwal.directory is missing"}', values: 0x10}
      - {series: 'nvwal_ring_active{instance="bad: flat", inactive_reason="nvwal.directory is not on nvwal.medium"}', values: 0x10}
      - {series: 'pg_up{instance="bad: block"}', values: 1x10}
      - {series: 'nvwal_status_size_bytes{instance="bad: block"}', values: 100 0x9}
      - {series: 'nvwal_status_used_bytes{instance="bad: block"}', values: 10 0x9}
      - {series: 'nvwal_status_undrained_bytes{instance="bad: block"}', values: 0x10}
      - {series: 'nvwal_ring_active{instance="resized", medium="block", mode="staged", inactive_reason="the watchdog has yet to make a ring"}', values: _ 0 stale}
    promql_expr_test:
      - {eval_time: 2m, expr: 'ALERTS{alertname!="NvwalRingNotActive"}', exp_samples: []}
      - eval_time: 8m
        expr: count by (alertname, instance) (ALERTS)
        exp_samples:
          - {labels: '{alertname="NvwalRingNotActive", instance="bad: block"}', value: 1}
          - {labels: '{alertname="NvwalRingNotActive", instance="bad: flat"}', value: 1}

  - name: ring nearly full
    interval: 1m
    input_series:
      - {series: 'nvwal_status_used_bytes{instance="bad"}', values: 95 10 90 20 95 10 95 30 90}
      - {series: 'nvwal_status_used_bytes{instance="once"}', values: 10 10 10 10 95 10 10 10 10}
      - {series: 'nvwal_status_used_bytes{instance="no ring"}', values: 0x8}
      - {series: 'nvwal_status_size_bytes{instance="bad"}', values: 100x8}
      - {series: 'nvwal_status_size_bytes{instance="once"}', values: 100x8}
      - {series: 'nvwal_status_size_bytes{instance="no ring"}', values: 0x8}
    promql_expr_test:
      - {eval_time: 4m, expr: 'ALERTS{alertstate="firing"}', exp_samples: []}
      - eval_time: 7m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="NvwalRingNearlyFull", instance="bad"}', value: 1}

  - name: ring discarded
    interval: 1m
    input_series:
      - {series: 'nvwal_status_discarded{instance="bad"}', values: 1x2}
      - {series: 'nvwal_status_discarded{instance="good"}', values: 0x2}
    promql_expr_test:
      - eval_time: 1m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="NvwalRingDiscarded", instance="bad"}', value: 1}

  - name: drain lagging
    interval: 1m
    input_series:
      - {series: 'nvwal_status_undrained_bytes{instance="bad: stalled"}', values: 10x20}
      - {series: 'nvwal_status_drained_lsn_bytes{instance="bad: stalled"}', values: 1 2 3x18}
      - {series: 'nvwal_status_undrained_bytes{instance="bad: behind"}', values: 10x5 600x14}
      - {series: 'nvwal_status_drained_lsn_bytes{instance="bad: behind"}', values: 0+1000x20}
      - {series: 'nvwal_status_size_bytes{instance="bad: behind"}', values: 1000x20}
      - {series: 'nvwal_status_undrained_bytes{instance="busy"}', values: 400x20}
      - {series: 'nvwal_status_drained_lsn_bytes{instance="busy"}', values: 0+1000x20}
      - {series: 'nvwal_status_size_bytes{instance="busy"}', values: 1000x20}
      - {series: 'nvwal_status_undrained_bytes{instance="idle"}', values: 0x20}
      - {series: 'nvwal_status_drained_lsn_bytes{instance="idle"}', values: 7x20}
    promql_expr_test:
      - {eval_time: 9m, expr: 'ALERTS{alertstate="firing"}', exp_samples: []}
      - eval_time: 15m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="NvwalDrainLagging", instance="bad: stalled"}', value: 1}
          - {labels: '{alertname="NvwalDrainLagging", instance="bad: behind"}', value: 1}

  - name: old commits undrained
    interval: 1m
    input_series:
      - {series: 'nvwal_undrained_age_seconds{instance="bad"}', values: 0+60x10}
      - {series: 'nvwal_undrained_age_seconds{instance="busy"}', values: 0.2x10}
      - {series: 'nvwal_undrained_age_seconds{instance="hiccup"}', values: 0 0 0 0 40 0x5}
    promql_expr_test:
      - {eval_time: 2m, expr: 'ALERTS{alertstate="firing"}', exp_samples: []}
      - eval_time: 4m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="NvwalOldCommitsUndrained", instance="bad"}', value: 1}

  - name: commits falling back
    interval: 1m
    input_series:
      - {series: 'nvwal_fallback_commits_total{instance="bad"}', values: 0+25x20}
      - {series: 'nvwal_ring_commits_total{instance="bad"}', values: 0+75x20}
      - {series: 'nvwal_fallback_commits_total{instance="by choice"}', values: 0+50x20}
      - {series: 'nvwal_fallbacks_commits_total{instance="by choice", reason="use_ring_off"}', values: 0+50x20}
      - {series: 'nvwal_ring_commits_total{instance="by choice"}', values: 0+50x20}
      - {series: 'nvwal_fallback_commits_total{instance="unpatched"}', values: 0+50x20}
      - {series: 'nvwal_fallbacks_commits_total{instance="unpatched", reason="needs_hook"}', values: 0+25x20}
      - {series: 'nvwal_fallbacks_commits_total{instance="unpatched", reason="concurrent_ddl"}', values: 0+25x20}
      - {series: 'nvwal_ring_commits_total{instance="unpatched"}', values: 0+50x20}
      - {series: 'nvwal_fallback_commits_total{instance="rarely"}', values: 0+5x20}
      - {series: 'nvwal_ring_commits_total{instance="rarely"}', values: 0+95x20}
      - {series: 'nvwal_fallback_commits_total{instance="idle"}', values: 50x20}
      - {series: 'nvwal_ring_commits_total{instance="idle"}', values: 50x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: NvwalCommitsFallingBack, exp_alerts: []}
      - eval_time: 15m
        alertname: NvwalCommitsFallingBack
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: 25% of the commits on bad wait for an fsync.
              description: pg_stat_nvwal_fallbacks gives the reason. For ring_full, raise nvwal.size. For drain_too_slow, check the disk of pg_wal.

  - name: medium not durable
    interval: 1m
    input_series:
      - {series: 'nvwal_ring_active{instance="bad", medium="volatile"}', values: 1x2}
      - {series: 'nvwal_ring_active{instance="bad", medium="emulated"}', values: 1x2}
      - {series: 'nvwal_ring_active{instance="good", medium="pmem"}', values: 1x2}
      - {series: 'nvwal_ring_active{instance="good", medium="block"}', values: 1x2}
      - {series: 'nvwal_ring_active{instance="unused", medium="volatile"}', values: 0x2}
    promql_expr_test:
      - eval_time: 1m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="NvwalMediumNotDurable", instance="bad"}', value: 2}

  - name: metrics missing
    interval: 1m
    input_series:
      - {series: 'pg_up{instance="bad"}', values: 1x20}
      - {series: 'nvwal_status_size_bytes{instance="bad"}', values: 9 9 stale}
      - {series: 'pg_up{instance="good"}', values: 1x20}
      - {series: 'nvwal_status_size_bytes{instance="good"}', values: 9x20}
      - {series: 'pg_up{instance="down"}', values: 1 1 0x18}
      - {series: 'nvwal_status_size_bytes{instance="down"}', values: 9 9 stale}
      - {series: 'pg_up{instance="never had it"}', values: 1x20}
    promql_expr_test:
      - {eval_time: 5m, expr: 'ALERTS{alertstate="firing"}', exp_samples: []}
      - eval_time: 10m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="NvwalMetricsMissing", instance="bad"}', value: 1}
