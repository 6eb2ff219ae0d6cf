# Prometheus alert rules. They expect the brokers' scrape job to be called "cordwood".
groups:
  - name: cordwood
    rules:
      - alert: CordwoodDown
        expr: up{job="cordwood"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer, or refuses the token."

      - alert: CordwoodOfflinePartitions
        expr: max by (job) (cordwood_offline_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions are offline. `cordwood health --strict` names them."

      - alert: CordwoodUnderMinIsr
        expr: cordwood_under_min_isr_partitions > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions on {{ $labels.instance }} have too few replicas in sync to commit writes."

      - alert: CordwoodUnderReplicated
        expr: cordwood_under_replicated_partitions > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} partitions on {{ $labels.instance }} have a replica out of sync."

      - alert: CordwoodBackupBehind
        expr: cordwood_unwell{kind="bucket_behind"} > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The bucket gains no points from {{ $labels.instance }}. `cordwood health --strict` says why."

      # Every reason that has no rule above: etcd, a full disk, damage, an expired certificate.
      - alert: CordwoodUnwell
        expr: cordwood_unwell{kind!~"bucket_behind|leaderless|offline|under_replicated"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} reports {{ $labels.kind }}. `cordwood health --strict` says what to do."

      - alert: CordwoodNoController
        expr: sum by (job) (cordwood_controller) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No broker is the controller, so no leader can be elected.

      - alert: CordwoodUncleanElection
        expr: increase(cordwood_leader_elections_total{kind="unclean"}[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} took over a partition without being in sync, so records may be lost."

      - alert: CordwoodDiskFilling
        expr: predict_linear(cordwood_disk_free_bytes[1h], 6 * 3600) < 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "At this rate {{ $labels.directory }} on {{ $labels.instance }} is full within six hours."

      - alert: CordwoodCertificateExpiring
        expr: cordwood_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.listener }} on {{ $labels.instance }} has less than two weeks left."

      - alert: CordwoodCleanupPaused
        expr: cordwood_cleanup_paused == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} deletes nothing until `cordwood cleanup resume`."

      - alert: CordwoodUncleanablePartitions
        expr: cordwood_uncleanable_partitions > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Compaction fails on {{ $labels.instance }}. `cordwood explain TOPIC` says why."

      # Seen from the partition, so that it also finds one that no coordinator knows of.
      - alert: CordwoodTransactionStuck
        expr: >-
          cordwood_log_last_stable_offset < cordwood_log_high_watermark
          and cordwood_log_last_stable_offset == cordwood_log_last_stable_offset offset 1m
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "An open transaction holds back read_committed consumers of {{ $labels.topic }}-{{ $labels.partition }}."

      # A group without members may only be abandoned.
      - alert: CordwoodGroupLagging
        expr: >-
          max by (job, group, topic) (cordwood_group_lag_seconds) > 900
          and on (job, group) cordwood_group_members > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The group {{ $labels.group }} is more than 15 minutes behind in {{ $labels.topic }}."

      - alert: CordwoodServerErrors
        expr: rate(cordwood_request_errors_total{error=~"UNKNOWN_SERVER_ERROR|KAFKA_STORAGE_ERROR|CORRUPT_MESSAGE"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps answering {{ $labels.api }} with {{ $labels.error }}."

      - alert: CordwoodFailedLogins
        expr: rate(cordwood_failed_logins_total[5m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Logins keep failing on {{ $labels.listener }} of {{ $labels.instance }}."

      - alert: CordwoodLoopStalls
        expr: rate(cordwood_loop_stall_seconds_sum[5m]) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is overloaded: its event loop runs late more than half of the time."
