groups:
  - name: hypershift-exporter.health
    rules:
      # 0 where there are targets, and none answers.
      - record: management_cluster:hypershift_exporter_build_info:count
        expr: |
          count by (management_cluster) (hypershift_exporter_build_info)
          or 0 * count by (management_cluster) (up{metrics_path="/metrics/billing"})

      # How many different shards answer, for each N of `--shard I/N`.
      - record: shards:hypershift_exporter_build_info:count
        expr: |
          count by (management_cluster, shards) (
            max by (management_cluster, shard, shards) (label_replace(hypershift_exporter_build_info, "shards", "$1", "shard", ".+/(.+)"))
          )

      # One series for each ledger, whichever pods serve it.
      - record: job_created:hypershift_exporter_ledger_created_timestamp_seconds:count
        expr: count_values by (management_cluster, job) ("created", hypershift_exporter_ledger_created_timestamp_seconds)

      # A stale replica has lost the Machines too, which HyperShiftExporterManagementStale reports.
      - record: cluster_witness:hypershift_cluster_witness_up:max
        expr: |
          max by (management_cluster, _id, name, witness) (
            hypershift_cluster_witness_up unless on (management_cluster, job, instance) hypershift_exporter_management_up == 0
          )
          unless on (management_cluster, _id, name) hypershift_cluster_deleting == 1

      # A management cluster is expected for a week after its last target. An unnamed one is not remembered,
      # or naming it would fire this alert. absent() applies only where no name is known.
      - alert: HyperShiftExporterAbsent
        expr: |
          (
            group by (management_cluster) (
              last_over_time(management_cluster:hypershift_exporter_build_info:count{management_cluster!=""}[7d])
              or management_cluster:hypershift_exporter_build_info:count == 0
            )
            unless on (management_cluster) hypershift_exporter_build_info
          )
          or on () absent(hypershift_exporter_build_info)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No hypershift-exporter is being scraped{{ with $labels.management_cluster }} in {{ . }}{{ end }}, so no cluster's bill is known there.
          description: The other billing alerts cannot fire. If the exporter is down, the ledger has a growing gap.
          runbook: docs/alerts.md#hypershiftexporterabsent

      # PromQL cannot read a label as a number, so count_values turns the number into a label.
      - alert: HyperShiftExporterShardMissing
        expr: |
          max by (management_cluster, shards) (
            label_replace(shards:hypershift_exporter_build_info:count, "present", "$1", "shards", "(.+)")
            unless on (management_cluster, shards, present) count_values by (management_cluster, shards) ("present", shards:hypershift_exporter_build_info:count)
          )
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: Only {{ $value }} of {{ $labels.shards }} shards of hypershift-exporter are being scraped{{ with $labels.management_cluster }} in {{ . }}{{ end }}.
          description: The clusters of the missing shards are in no sum of vCPUs, and may not be recorded.
          runbook: docs/alerts.md#hypershiftexportershardmissing

      # An exporter that never reached the management cluster has no age, and gets the 0 of management_up.
      - alert: HyperShiftExporterManagementStale
        expr: |
          (
            max without (plane, kind) (hypershift_exporter_watch_age_seconds{kind=~"HostedCluster|NodePool"})
            or hypershift_exporter_management_up
          )
          and hypershift_exporter_management_up == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: >-
            Exporter {{ $labels.instance }} has had no current view of the management cluster
            {{ if $value }}for {{ $value | humanizeDuration }}{{ else }}since it started{{ end }}.
          description: It serves the last bills that it knew, and writes nothing to the ledger.
          runbook: docs/alerts.md#hypershiftexportermanagementstale

      - alert: HyperShiftExporterLedgerUnwritable
        expr: hypershift_exporter_ledger_pending_intervals and hypershift_exporter_ledger_up == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Exporter {{ $labels.instance }} cannot write the ledger; {{ $value }} intervals wait in memory.
          description: They are written when the ledger is back, and lost if the exporter restarts first.
          runbook: docs/alerts.md#hypershiftexporterledgerunwritable

      - alert: HyperShiftExporterLedgerIntervalsLost
        expr: hypershift_exporter_ledger_dropped_intervals_total - min_over_time(hypershift_exporter_ledger_dropped_intervals_total[1h]) > 0
        labels:
          severity: critical
        annotations:
          summary: Exporter {{ $labels.instance }} lost {{ $value }} intervals of usage in the last hour.
          description: Too many waited for the ledger. Their time is a gap unless another replica recorded it.
          runbook: docs/alerts.md#hypershiftexporterledgerintervalslost

      # A ledger has appeared within a day, and one of the last week is gone from the same management cluster.
      # Either alone is an installation or an outage. The 5 minutes keep a restart from resolving the alert.
      - alert: HyperShiftExporterLedgerReplaced
        expr: |
          (
            last_over_time(job_created:hypershift_exporter_ledger_created_timestamp_seconds:count[5m])
            unless on (created) last_over_time(job_created:hypershift_exporter_ledger_created_timestamp_seconds:count[6d] offset 1d)
          )
          and on (management_cluster) (
            last_over_time(job_created:hypershift_exporter_ledger_created_timestamp_seconds:count[7d])
            unless on (created) last_over_time(job_created:hypershift_exporter_ledger_created_timestamp_seconds:count[5m])
          )
        labels:
          severity: critical
        annotations:
          summary: The ledger of {{ $labels.job }} has been replaced by one created at {{ $labels.created | humanizeTimestamp }}.
          description: The earlier one's usage, amendments and closed months are not in it. Close no month until they are back.
          runbook: docs/alerts.md#hypershiftexporterledgerreplaced

      # Leaves out what HyperShiftExporterLedgerUnwritable reports.
      - alert: HyperShiftExporterShowbackFailing
        expr: hypershift_exporter_showback_up == 0 unless hypershift_exporter_ledger_up == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Exporter {{ $labels.instance }} cannot record what pods hold.
          description: Bills are not affected. Showback calls the time that no replica records unallocated.
          runbook: docs/alerts.md#hypershiftexportershowbackfailing

      - alert: HyperShiftExporterClustersWaiting
        expr: max by (management_cluster) (hypershift_exporter_clusters{state="waiting"}) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} HostedClusters have no bill yet."
          description: A HostedCluster has no series and no record until it has a spec.clusterID.
          runbook: docs/alerts.md#hypershiftexporterclusterswaiting

      # One missing right or role blinds many clusters, so they are counted. Guests have HyperShiftGuestDown.
      # last_over_time keeps a restart of the exporter from resolving the alert and starting the wait anew.
      - alert: HyperShiftExporterWitnessDown
        expr: count by (management_cluster, witness) (last_over_time(cluster_witness:hypershift_cluster_witness_up:max{witness!="guest"}[5m]) == 0)
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: The bills of {{ $value }} clusters are not checked against {{ if eq $labels.witness "cloud" }}EC2{{ else }}their Machines{{ end }}.
          description: They are still billed, but a machine whose Node is deleted or edited may go unnoticed.
          runbook: docs/alerts.md#hypershiftexporterwitnessdown

      # Leaves out what HyperShiftGuestDown, HyperShiftExporterManagementStale and HyperShiftExporterWitnessDown report.
      - alert: HyperShiftExporterWatchFailing
        expr: |
          max by (management_cluster, plane, _id, cluster_name, kind) (
            hypershift_exporter_watch_failing
            unless on (management_cluster, job, instance) hypershift_exporter_management_up == 0
            unless (
              hypershift_exporter_watch_failing{kind=~".*Machine"}
              and on (management_cluster, job, instance) hypershift_exporter_watch_failing{kind="Machine"}
              and on (management_cluster) cluster_witness:hypershift_cluster_witness_up:max{witness="machines"} == 0
            )
          )
          unless on (_id) max by (_id) (hypershift_cluster_guest_up) == 0
          unless on (_id) hypershift_cluster_deleting == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: An exporter cannot read {{ $labels.kind }} objects in {{ or $labels.cluster_name "the management cluster" }}.
          description: The series that need this kind are absent, or rest on another source.
          runbook: docs/alerts.md#hypershiftexporterwatchfailing
