# Run with: promtool test rules alerts_test.yaml
# Each fault begins at minute 20. What comes before it must raise no alert.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="latchkey",instance="kv1"}', values: 1x19 0x20}
    alert_rule_test:
      - {alertname: LatchkeyDown, eval_time: 11m}
      - {alertname: LatchkeyDown, eval_time: 19m}
      - alertname: LatchkeyDown
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: warning, job: latchkey, instance: kv1}
            exp_annotations:
              summary: The node does not answer. Start it, or check the scrape's token.
  - interval: 1m
    input_series:
      - {series: 'latchkey_ready{job="latchkey",instance="kv1"}', values: 1x9 0 1x8 0x20}
    alert_rule_test:
      - {alertname: LatchkeyNotReady, eval_time: 11m}
      - {alertname: LatchkeyNotReady, eval_time: 19m}
      - alertname: LatchkeyNotReady
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: warning, job: latchkey, instance: kv1}
            exp_annotations:
              summary: The node runs but does not serve. `latchkey status` gives the reason.
  - interval: 1m
    input_series:
      - {series: 'latchkey_ready{job="latchkey",instance="kv1"}', values: 1x19 0x20}
      - {series: 'up{job="latchkey",instance="kv1"}', values: 1x40}
      - {series: 'latchkey_ready{job="latchkey",instance="kv2"}', values: 0x40}
      - {series: 'up{job="latchkey",instance="kv3"}', values: 0x40}
    alert_rule_test:
      - {alertname: LatchkeyUnavailable, eval_time: 11m}
      - {alertname: LatchkeyUnavailable, eval_time: 19m}
      - alertname: LatchkeyUnavailable
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: critical, job: latchkey}
            exp_annotations:
              summary: No node serves. Bring back a majority of the roster.
  - interval: 1m
    input_series:
      - {series: 'latchkey_roster_nodes{job="latchkey",instance="kv1"}', values: 3x40}
      - {series: 'latchkey_view_members{job="latchkey",instance="kv1"}', values: 3x19 2x20}
    alert_rule_test:
      - {alertname: LatchkeyMemberMissing, eval_time: 11m}
      - {alertname: LatchkeyMemberMissing, eval_time: 19m}
      - alertname: LatchkeyMemberMissing
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: warning, job: latchkey}
            exp_annotations:
              summary: A node of the roster is out of the view, so fewer failures can be borne. Replace or remove it.
  - interval: 1m
    input_series:
      - {series: 'latchkey_view_changes_total{job="latchkey",instance="kv1",cause="no_progress"}', values: 0x19 1+1x20}
      - {series: 'latchkey_view_changes_total{job="latchkey",instance="kv1",cause="left"}', values: 0+2x40}
    alert_rule_test:
      - {alertname: LatchkeyFrequentElections, eval_time: 11m}
      - {alertname: LatchkeyFrequentElections, eval_time: 19m}
      - alertname: LatchkeyFrequentElections
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: warning, job: latchkey, instance: kv1}
            exp_annotations:
              summary: Views keep failing, and each election pauses writes. Check the network, the disks and spare CPU.
  - interval: 1m
    input_series:
      - {series: 'latchkey_disk_failing{job="latchkey",instance="kv1"}', values: 0x19 1x20}
    alert_rule_test:
      - {alertname: LatchkeyDiskFailing, eval_time: 11m}
      - {alertname: LatchkeyDiskFailing, eval_time: 19m}
      - alertname: LatchkeyDiskFailing
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: critical, job: latchkey, instance: kv1}
            exp_annotations:
              summary: The disk refuses writes. Free space on it, or replace it.
  - interval: 1m
    input_series:
      - {series: 'latchkey_log_fsync_seconds_bucket{job="latchkey",instance="kv1",le="0.0512"}', values: 0+100x19 1950+50x20}
      - {series: 'latchkey_log_fsync_seconds_bucket{job="latchkey",instance="kv1",le="0.2048"}', values: 0+100x40}
      - {series: 'latchkey_log_fsync_seconds_bucket{job="latchkey",instance="kv1",le="+Inf"}', values: 0+100x40}
    alert_rule_test:
      - {alertname: LatchkeySlowDisk, eval_time: 11m}
      - {alertname: LatchkeySlowDisk, eval_time: 19m}
      - alertname: LatchkeySlowDisk
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: warning, job: latchkey, instance: kv1}
            exp_annotations:
              summary: One log sync in a hundred takes over 100 ms. Give the node a faster disk, or one of its own.
  - interval: 1m
    input_series:
      - {series: 'latchkey_data_bytes{job="latchkey",instance="kv1"}', values: 79x19 81x20}
      - {series: 'latchkey_quota_bytes{job="latchkey",instance="kv1"}', values: 100x40}
    alert_rule_test:
      - {alertname: LatchkeyQuotaNearlyFull, eval_time: 11m}
      - {alertname: LatchkeyQuotaNearlyFull, eval_time: 19m}
      - alertname: LatchkeyQuotaNearlyFull
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: warning, job: latchkey, instance: kv1}
            exp_annotations:
              summary: The data fills over 80% of storage.quota. Delete keys, or raise it.
  - interval: 1m
    input_series:
      - {series: 'latchkey_request_errors_total{job="latchkey",instance="kv1",code="no_space"}', values: 0x19 1+1x20}
    alert_rule_test:
      - {alertname: LatchkeyOutOfSpace, eval_time: 11m}
      - {alertname: LatchkeyOutOfSpace, eval_time: 19m}
      - alertname: LatchkeyOutOfSpace
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: critical, job: latchkey, instance: kv1, code: no_space}
            exp_annotations:
              summary: Writes are refused for lack of space. Delete keys, raise storage.quota or free the disk.
  - interval: 1m
    input_series:
      - {series: 'latchkey_request_errors_total{job="latchkey",instance="kv1",code="overloaded"}', values: 0x9 5x9 6+1x20}
    alert_rule_test:
      - {alertname: LatchkeyOverloaded, eval_time: 11m}
      - {alertname: LatchkeyOverloaded, eval_time: 19m}
      - alertname: LatchkeyOverloaded
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: warning, job: latchkey, instance: kv1, code: overloaded}
            exp_annotations:
              summary: Requests keep being refused with 429. latchkey_http_in_use shows which limit they meet.
  - interval: 1m
    input_series:
      - {series: 'latchkey_http_in_use{job="latchkey",instance="kv1",resource="watchers"}', values: 79x19 81x20}
      - {series: 'latchkey_http_limit{job="latchkey",instance="kv1",resource="watchers"}', values: 100x40}
    alert_rule_test:
      - {alertname: LatchkeyNearLimit, eval_time: 11m}
      - {alertname: LatchkeyNearLimit, eval_time: 19m}
      - alertname: LatchkeyNearLimit
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: warning, job: latchkey, instance: kv1, resource: watchers}
            exp_annotations:
              summary: Clients hold over 80% of a limit. Look for one that leaks, or spread them over the nodes.
  - interval: 1m
    input_series:
      - {series: 'latchkey_updates_voided_total{job="latchkey",instance="kv1"}', values: 0x19 1+1x20}
    alert_rule_test:
      - {alertname: LatchkeyVoidUpdates, eval_time: 11m}
      - {alertname: LatchkeyVoidUpdates, eval_time: 19m}
      - alertname: LatchkeyVoidUpdates
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: warning, job: latchkey, instance: kv1}
            exp_annotations:
              summary: Two nodes keep holding one stripe, which costs retries but no data. With synchronized-clocks, raise lock.max_delay; otherwise report a bug.
  - interval: 5m
    input_series: # kv1 sends a backup in the tenth hour, and restarts in the twentieth.
      - {series: 'latchkey_last_backup_timestamp_seconds{job="latchkey",instance="kv1"}', values: 0x119 36000x119 0x240}
      - {series: 'latchkey_last_backup_timestamp_seconds{job="latchkey",instance="kv2"}', values: 0x480}
    alert_rule_test:
      - {alertname: LatchkeyBackupOverdue, eval_time: 35h}
      - alertname: LatchkeyBackupOverdue
        eval_time: 38h
        exp_alerts:
          - exp_labels: {severity: warning, job: latchkey}
            exp_annotations:
              summary: No node has sent a backup for over a day. Run `latchkey backup`, and check what should have.
  - interval: 1m
    input_series: # The archive falls behind in the tenth minute and recovers. From the fortieth, no node ships.
      - {series: 'latchkey_archive_lag_seconds{job="latchkey",instance="kv1"}', values: 0x9 60+60x9 0x100}
      - {series: 'latchkey_archive_shipping{job="latchkey",instance="kv1"}', values: 1x39 0x80}
      - {series: 'latchkey_archive_shipping{job="latchkey",instance="kv2"}', values: 0x120}
    alert_rule_test:
      - {alertname: LatchkeyArchiveBehind, eval_time: 14m}
      - alertname: LatchkeyArchiveBehind
        eval_time: 16m
        exp_alerts: &archive
          - exp_labels: {severity: warning, job: latchkey}
            exp_annotations:
              summary: Updates are not reaching the archive, so a restore would lose them. `latchkey status` says why.
      - {alertname: LatchkeyArchiveBehind, eval_time: 35m}
      - {alertname: LatchkeyArchiveBehind, eval_time: 46m, exp_alerts: *archive}
  - interval: 1m
    input_series: # kv1's has two weeks and 20 minutes left, and kv2 has none.
      - {series: 'latchkey_certificate_expiry_timestamp_seconds{job="latchkey",instance="kv1"}', values: 1210800x40}
      - {series: 'latchkey_certificate_expiry_timestamp_seconds{job="latchkey",instance="kv2"}', values: 0x40}
    alert_rule_test:
      - {alertname: LatchkeyCertificateExpiring, eval_time: 19m}
      - alertname: LatchkeyCertificateExpiring
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: warning, job: latchkey, instance: kv1}
            exp_annotations:
              summary: The certificate for HTTPS expires within two weeks. Replace its files; no restart is needed.
  - interval: 1m
    input_series:
      - {series: 'latchkey_request_duration_seconds_bucket{job="latchkey",instance="kv1",operation="put",le="0.1"}', values: 0+100x19 1900x20}
      - {series: 'latchkey_request_duration_seconds_bucket{job="latchkey",instance="kv1",operation="put",le="0.8"}', values: 0+100x40}
      - {series: 'latchkey_request_duration_seconds_bucket{job="latchkey",instance="kv1",operation="put",le="+Inf"}', values: 0+100x40}
      - {series: 'latchkey_request_duration_seconds_bucket{job="latchkey",instance="kv1",operation="acquire_wait",le="0.8"}', values: 0x40}
      - {series: 'latchkey_request_duration_seconds_bucket{job="latchkey",instance="kv1",operation="acquire_wait",le="+Inf"}', values: 0+100x40}
    alert_rule_test:
      - {alertname: LatchkeySlowRequests, eval_time: 19m}
      - alertname: LatchkeySlowRequests
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: warning, job: latchkey, instance: kv1, operation: put}
            exp_annotations:
              summary: One HTTP request in a hundred takes over 250 ms. The log names slow requests; check the disks and spare CPU too.
  - interval: 1m
    input_series:
      - {series: 'latchkey_etcd_request_duration_seconds_bucket{job="latchkey",instance="kv1",method="Txn",le="0.1"}', values: 0+100x19 1900x20}
      - {series: 'latchkey_etcd_request_duration_seconds_bucket{job="latchkey",instance="kv1",method="Txn",le="0.8"}', values: 0+100x40}
      - {series: 'latchkey_etcd_request_duration_seconds_bucket{job="latchkey",instance="kv1",method="Txn",le="+Inf"}', values: 0+100x40}
      - {series: 'latchkey_etcd_request_duration_seconds_bucket{job="latchkey",instance="kv1",method="Lock",le="0.8"}', values: 0x40}
      - {series: 'latchkey_etcd_request_duration_seconds_bucket{job="latchkey",instance="kv1",method="Lock",le="+Inf"}', values: 0+100x40}
    alert_rule_test:
      - {alertname: LatchkeySlowEtcdCalls, eval_time: 19m}
      - alertname: LatchkeySlowEtcdCalls
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: warning, job: latchkey, instance: kv1, method: Txn}
            exp_annotations:
              summary: One call of etcd's API in a hundred takes over 250 ms. The log names slow requests; check the disks and spare CPU too.
  - interval: 1m
    input_series:
      - {series: 'latchkey_token_requests_total{job="latchkey",instance="kv1"}', values: 0+1000x40}
      - {series: 'latchkey_request_errors_total{job="latchkey",instance="kv1",code="not_found"}', values: 0+500x40}
      - {series: 'latchkey_request_errors_total{job="latchkey",instance="kv1",code="outcome_unknown"}', values: 0+1x19 40+20x20}
    alert_rule_test:
      - {alertname: LatchkeyFailedRequests, eval_time: 19m}
      - alertname: LatchkeyFailedRequests
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: critical, job: latchkey, instance: kv1}
            exp_annotations:
              summary: Over 1% of the node's requests, on either API, fail by its own fault. `latchkey status` gives the reason.
  - interval: 1m
    input_series:
      - {series: 'latchkey_etcd_request_duration_seconds_count{job="latchkey",instance="kv1"}', values: 0+1000x40}
      - {series: 'latchkey_etcd_request_errors_total{job="latchkey",instance="kv1",code="OutOfRange"}', values: 0+500x40}
      - {series: 'latchkey_etcd_request_errors_total{job="latchkey",instance="kv1",code="Unavailable"}', values: 0+1x19 40+20x20}
    alert_rule_test:
      - {alertname: LatchkeyFailedEtcdCalls, eval_time: 19m}
      - alertname: LatchkeyFailedEtcdCalls
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: critical, job: latchkey, instance: kv1}
            exp_annotations:
              summary: Over 1% of the calls of etcd's API fail or time out. `latchkey status` and the log give the reason.
