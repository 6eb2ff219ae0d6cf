# For `promtool test rules`. "bad" has every trouble, and "good" comes close to each.
rule_files: [../../config/monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="cordwood", instance="bad"}', values: 0x70}
      - {series: 'up{job="cordwood", instance="good"}', values: 1x69 0}
      - {series: 'cordwood_offline_partitions{job="bad"}', values: 2x70}
      - {series: 'cordwood_offline_partitions{job="good"}', values: 0x69 2}
      - {series: 'cordwood_under_min_isr_partitions{job="bad"}', values: 1x70}
      - {series: 'cordwood_under_min_isr_partitions{job="good"}', values: 0x69 1}
      - {series: 'cordwood_under_replicated_partitions{job="bad"}', values: 1x70}
      - {series: 'cordwood_under_replicated_partitions{job="good"}', values: 0x64 1x5}
      - {series: 'cordwood_unwell{job="bad", kind="etcd_down"}', values: 1x70}
      - {series: 'cordwood_unwell{job="good", kind="under_replicated"}', values: 1x70}
      - {series: 'cordwood_unwell{job="bad", kind="bucket_behind"}', values: 1x70}
      - {series: 'cordwood_unwell{job="good", kind="bucket_behind"}', values: 0x67 1x2}
      - {series: 'cordwood_controller{job="bad"}', values: 0x70}
      - {series: 'cordwood_controller{job="good", instance="1"}', values: 0x70}
      - {series: 'cordwood_controller{job="good", instance="2"}', values: 1x70}
      - {series: 'cordwood_leader_elections_total{job="bad", kind="unclean"}', values: 0x64 1x5}
      - {series: 'cordwood_leader_elections_total{job="good", kind="clean"}', values: 0+1x70}
      - {series: 'cordwood_disk_free_bytes{job="bad"}', values: 300-1x70}
      - {series: 'cordwood_disk_free_bytes{job="good"}', values: 900-1x70}
      - {series: 'cordwood_certificate_expiry_timestamp_seconds{job="bad"}', values: 1000000x70}
      - {series: 'cordwood_certificate_expiry_timestamp_seconds{job="good"}', values: 2000000x70}
      - {series: 'cordwood_cleanup_paused{job="bad"}', values: 1x70}
      - {series: 'cordwood_cleanup_paused{job="good"}', values: 0x39 1x30}
      - {series: 'cordwood_uncleanable_partitions{job="bad"}', values: 1x70}
      - {series: 'cordwood_uncleanable_partitions{job="good"}', values: 0x70}
      - {series: 'cordwood_log_last_stable_offset{job="bad"}', values: 5x70}
      - {series: 'cordwood_log_high_watermark{job="bad"}', values: 9+1x70}
      - {series: 'cordwood_log_last_stable_offset{job="good"}', values: 5+1x70}
      - {series: 'cordwood_log_high_watermark{job="good"}', values: 9+1x70}
      - {series: 'cordwood_group_lag_seconds{job="bad", group="g"}', values: 0+60x70}
      - {series: 'cordwood_group_members{job="bad", group="g"}', values: 1x70}
      - {series: 'cordwood_group_lag_seconds{job="good", group="g"}', values: 0+60x70}
      - {series: 'cordwood_group_members{job="good", group="g"}', values: 0x70}
      - {series: 'cordwood_request_errors_total{job="bad", error="KAFKA_STORAGE_ERROR"}', values: 0+1x70}
      - {series: 'cordwood_request_errors_total{job="good", error="NOT_COORDINATOR"}', values: 0+1x70}
      - {series: 'cordwood_failed_logins_total{job="bad"}', values: 0+60x70}
      - {series: 'cordwood_failed_logins_total{job="good"}', values: 0+1x70}
      - {series: 'cordwood_loop_stall_seconds_sum{job="bad"}', values: 0+40x70}
      - {series: 'cordwood_loop_stall_seconds_sum{job="good"}', values: 0+3x70}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing", job="good"} or ALERTS{alertstate="firing", instance="good"}
        eval_time: 70m
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="CordwoodDown"}', value: 1}
          - {labels: '{alertname="CordwoodBackupBehind"}', value: 1}
          - {labels: '{alertname="CordwoodOfflinePartitions"}', value: 1}
          - {labels: '{alertname="CordwoodUnderMinIsr"}', value: 1}
          - {labels: '{alertname="CordwoodUnderReplicated"}', value: 1}
          - {labels: '{alertname="CordwoodUnwell"}', value: 1}
          - {labels: '{alertname="CordwoodNoController"}', value: 1}
          - {labels: '{alertname="CordwoodUncleanElection"}', value: 1}
          - {labels: '{alertname="CordwoodDiskFilling"}', value: 1}
          - {labels: '{alertname="CordwoodCertificateExpiring"}', value: 1}
          - {labels: '{alertname="CordwoodCleanupPaused"}', value: 1}
          - {labels: '{alertname="CordwoodUncleanablePartitions"}', value: 1}
          - {labels: '{alertname="CordwoodTransactionStuck"}', value: 1}
          - {labels: '{alertname="CordwoodGroupLagging"}', value: 1}
          - {labels: '{alertname="CordwoodServerErrors"}', value: 1}
          - {labels: '{alertname="CordwoodFailedLogins"}', value: 1}
          - {labels: '{alertname="CordwoodLoopStalls"}', value: 1}
