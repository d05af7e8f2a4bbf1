# Delivery's series exist only under `serve --deliver`. The alerts about the month's end wait for the two limits below.
# last_over_time keeps a restart or a new price file from resolving an alert and starting the wait anew.
groups:
  - name: hypershift-exporter.delivery
    rules:
      # The exporters with a recent pass. Only they are believed, since one whose passes fail serves old figures.
      - record: instance:hypershift_exporter_delivery_last_pass_timestamp_seconds:recent
        expr: max by (management_cluster, job, instance) (hypershift_exporter_delivery_last_pass_timestamp_seconds) > time() - 2 * 3600

      - record: destination:hypershift_delivery_oldest_waiting_timestamp_seconds:min
        expr: |
          min by (destination) (
            hypershift_delivery_oldest_waiting_timestamp_seconds
            and on (management_cluster, job, instance) instance:hypershift_exporter_delivery_last_pass_timestamp_seconds:recent
          )

      - record: destination:hypershift_delivery_unsettled_records:max
        expr: |
          max by (destination) (
            hypershift_delivery_unsettled_records
            and on (management_cluster, job, instance) instance:hypershift_exporter_delivery_last_pass_timestamp_seconds:recent
          )

      - record: destination_reason:hypershift_delivery_stopped:count
        expr: |
          count by (destination, reason) (
            group by (destination, reason, account) (
              hypershift_delivery_stopped
              and on (management_cluster, job, instance) instance:hypershift_exporter_delivery_last_pass_timestamp_seconds:recent
            )
          )

      # A healthy record is sent when its hour is just over 1 h old. AWS takes a month's last record only until it is 7 h old.
      - alert: HyperShiftDeliveryLagging
        expr: time() - last_over_time(destination:hypershift_delivery_oldest_waiting_timestamp_seconds:min[10m]) > 3 * 3600
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: A record for {{ $labels.destination }} is not delivered {{ $value | humanizeDuration }} after its hour began.
          description: A marketplace takes a record for 24 hours at most. After that, one whose answer was lost needs a person.
          runbook: docs/alerts.md#hypershiftdeliverylagging

      - alert: HyperShiftDeliveryFailing
        expr: hypershift_exporter_delivery_up == 0
        for: 30m
        labels:
          severity: critical
        annotations:
          summary: The delivery passes of exporter {{ $labels.instance }} fail, or lack a destination's credentials.
          description: Usage is still recorded, but it is not collected unless a replica delivers it.
          runbook: docs/alerts.md#hypershiftdeliveryfailing

      # Also fires for an exporter that has never made a pass. Leaves out what HyperShiftDeliveryFailing reports.
      - alert: HyperShiftDeliveryStalled
        expr: |
          hypershift_exporter_delivery_up == 1
          unless hypershift_exporter_delivery_last_pass_timestamp_seconds > time() - 75 * 60
        for: 1h
        labels:
          severity: critical
        annotations:
          summary: Exporter {{ $labels.instance }} makes no delivery passes.
          description: Nothing is collected unless a replica delivers it, and its figures of delivery are old or absent.
          runbook: docs/alerts.md#hypershiftdeliverystalled

      # One cause can stop every account, so they are counted. The wait lets the next hour's record make up for one refusal.
      - alert: HyperShiftDeliveryAccountsStopped
        expr: last_over_time(destination_reason:hypershift_delivery_stopped:count[10m])
        for: 90m
        labels:
          severity: warning
        annotations:
          summary: Delivery to {{ $labels.destination }} is {{ $labels.reason }} for {{ $value }} accounts.
          description: Their clusters run and their usage is recorded, but it is not being collected.
          runbook: docs/alerts.md#hypershiftdeliveryaccountsstopped

      - alert: HyperShiftDeliveryRecordsUnsettled
        expr: last_over_time(destination:hypershift_delivery_unsettled_records:max[10m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} records for {{ $labels.destination }} need a person to settle them."
          description: They may or may not have been billed, and are not sent again.
          runbook: docs/alerts.md#hypershiftdeliveryrecordsunsettled

  - name: hypershift-exporter.month-end
    rules:
      # How long after its end a month may be open, such as vector(5 * 86400). 0: nobody closes months. The chart sets it.
      - record: limit:hypershift_month_open:seconds
        expr: vector(0)

      # How old the last backup may be. 0: nobody takes backups with `ledger backup`. The chart sets it.
      - record: limit:hypershift_backup_age:seconds
        expr: vector(0)

      - record: ledger:hypershift_exporter_oldest_open_month_end_timestamp_seconds:max
        expr: |
          max by (ledger) (
            hypershift_exporter_oldest_open_month_end_timestamp_seconds
            * on (management_cluster, job, instance) group_left (ledger) topk by (management_cluster, job, instance) (1, hypershift_exporter_month_figures_info)
          )

      - record: ledger_period:hypershift_exporter_blocking_exceptions:max
        expr: |
          max by (ledger, period) (
            hypershift_exporter_blocking_exceptions
            * on (management_cluster, job, instance) group_left (ledger) topk by (management_cluster, job, instance) (1, hypershift_exporter_month_figures_info)
          )

      # Only exporters that serve the exceptions serve a backup's time, so the others are left out.
      - record: ledger:hypershift_exporter_ledger_unsaved_since_timestamp_seconds:max
        expr: |
          max by (ledger) (
            (
              (hypershift_exporter_ledger_last_backup_timestamp_seconds or hypershift_exporter_ledger_created_timestamp_seconds)
              and on (management_cluster, job, instance) hypershift_exporter_blocking_exceptions
            )
            * on (management_cluster, job, instance) group_left (ledger) topk by (management_cluster, job, instance) (1, hypershift_exporter_month_figures_info)
          )

      - alert: HyperShiftMonthLeftOpen
        expr: |
          time() - last_over_time(ledger:hypershift_exporter_oldest_open_month_end_timestamp_seconds:max[10m])
          > on () group_left () (limit:hypershift_month_open:seconds > 0)
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: A month that ended {{ $value | humanizeDuration }} ago is still open.
          description: It has no final invoices, so none goes to Stripe and no statement is written.
          runbook: docs/alerts.md#hypershiftmonthleftopen

      - alert: HyperShiftMonthCloseBlocked
        expr: |
          last_over_time(ledger_period:hypershift_exporter_blocking_exceptions:max[10m]) > 0
          and on () limit:hypershift_month_open:seconds > 0
        for: 6h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.period }} has {{ $value }} exceptions to fix before it is closed."
          description: They keep the month from closing or, where gaps are deferred, leave usage off its invoices.
          runbook: docs/alerts.md#hypershiftmonthcloseblocked

      - alert: HyperShiftLedgerBackupOld
        expr: |
          time() - last_over_time(ledger:hypershift_exporter_ledger_unsaved_since_timestamp_seconds:max[10m])
          > on () group_left () (limit:hypershift_backup_age:seconds > 0)
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: The ledger has had no good backup for {{ $value | humanizeDuration }}.
          description: If it is lost, so are the usage, closed months and deliveries of that time.
          runbook: docs/alerts.md#hypershiftledgerbackupold
