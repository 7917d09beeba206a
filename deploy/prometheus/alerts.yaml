# These rules take each cluster to be one scrape job, with "latchkey" in its name.
groups:
  - name: latchkey
    rules:
      - alert: LatchkeyDown
        expr: up{job=~".*latchkey.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The node does not answer. Start it, or check the scrape's token.
      - alert: LatchkeyNotReady
        expr: latchkey_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The node runs but does not serve. `latchkey status` gives the reason.
      - alert: LatchkeyUnavailable
        expr: max by (job) (latchkey_ready or 0 * up{job=~".*latchkey.*"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No node serves. Bring back a majority of the roster.
      - alert: LatchkeyMemberMissing
        expr: max by (job) (latchkey_roster_nodes - (latchkey_view_members > 0)) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A node of the roster is out of the view, so fewer failures can be borne. Replace or remove it.
      - alert: LatchkeyFrequentElections
        expr: sum by (job, instance) (increase(latchkey_view_changes_total{cause!~"left|join|roster|settings|startup"}[10m])) > 5
        labels: {severity: warning}
        annotations:
          summary: Views keep failing, and each election pauses writes. Check the network, the disks and spare CPU.
      - alert: LatchkeySlowRequests
        expr: histogram_quantile(0.99, sum by (job, instance, operation, le) (rate(latchkey_request_duration_seconds_bucket{operation!~"acquire_wait|batch|list|list_locks|history|delete_prefix"}[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One HTTP request in a hundred takes over 250 ms. The log names slow requests; check the disks and spare CPU too.
      - alert: LatchkeySlowEtcdCalls
        expr: histogram_quantile(0.99, sum by (job, instance, method, le) (rate(latchkey_etcd_request_duration_seconds_bucket{method!~"Lock|Campaign"}[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One call of etcd's API in a hundred takes over 250 ms. The log names slow requests; check the disks and spare CPU too.
      - alert: LatchkeyFailedRequests
        expr: sum by (job, instance) (rate(latchkey_request_errors_total{code=~"not_applied|outcome_unknown"}[5m])) / sum by (job, instance) (rate(latchkey_token_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of the node's requests, on either API, fail by its own fault. `latchkey status` gives the reason.
      - alert: LatchkeyFailedEtcdCalls
        expr: sum by (job, instance) (rate(latchkey_etcd_request_errors_total{code=~"Unavailable|ResourceExhausted|DeadlineExceeded|Internal|Unknown"}[5m])) / sum by (job, instance) (rate(latchkey_etcd_request_duration_seconds_count[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of the calls of etcd's API fail or time out. `latchkey status` and the log give the reason.
      - alert: LatchkeyDiskFailing
        expr: latchkey_disk_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The disk refuses writes. Free space on it, or replace it.
      - alert: LatchkeySlowDisk
        expr: histogram_quantile(0.99, rate(latchkey_log_fsync_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One log sync in a hundred takes over 100 ms. Give the node a faster disk, or one of its own.
      - alert: LatchkeyQuotaNearlyFull
        expr: latchkey_data_bytes / latchkey_quota_bytes > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The data fills over 80% of storage.quota. Delete keys, or raise it.
      - alert: LatchkeyOutOfSpace
        expr: increase(latchkey_request_errors_total{code="no_space"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Writes are refused for lack of space. Delete keys, raise storage.quota or free the disk.
      - alert: LatchkeyOverloaded
        expr: rate(latchkey_request_errors_total{code="overloaded"}[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Requests keep being refused with 429. latchkey_http_in_use shows which limit they meet.
      - alert: LatchkeyNearLimit
        expr: latchkey_http_in_use / latchkey_http_limit > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Clients hold over 80% of a limit. Look for one that leaks, or spread them over the nodes.
      - alert: LatchkeyVoidUpdates
        expr: rate(latchkey_updates_voided_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Two nodes keep holding one stripe, which costs retries but no data. With synchronized-clocks, raise lock.max_delay; otherwise report a bug.
      # A restart sets the metric to 0, so the rule looks back past that.
      - alert: LatchkeyBackupOverdue
        expr: time() - max by (job) (max_over_time(latchkey_last_backup_timestamp_seconds[26h])) > 26 * 3600 unless on (job) latchkey_archive_shipping
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: No node has sent a backup for over a day. Run `latchkey backup`, and check what should have.
      - alert: LatchkeyArchiveBehind
        expr: max by (job) (latchkey_archive_lag_seconds) > 10 or max by (job) (latchkey_archive_shipping) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Updates are not reaching the archive, so a restore would lose them. `latchkey status` says why.
      - alert: LatchkeyCertificateExpiring
        expr: (latchkey_certificate_expiry_timestamp_seconds > 0) - time() < 14 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The certificate for HTTPS expires within two weeks. Replace its files; no restart is needed.
