# Every rule takes `max` across replicas and groups by `management_cluster`, `_id` and `name`. None reads `namespace`,
# which a ServiceMonitor may have renamed. Only this exporter serves hypershift_cluster_reported_vcpus, so matching on
# it tells the exporter's hypershift_cluster_vcpus from the HyperShift operator's.
groups:
  - name: hypershift-exporter.counting
    rules:
      # A replica that has lost the management cluster would hide a decrease, so it counts only if no other has the cluster.
      - record: cluster:hypershift_cluster_vcpus:max
        expr: |
          max by (management_cluster, _id, name) (
            (hypershift_shadow_cluster_vcpus or (hypershift_cluster_vcpus and hypershift_cluster_reported_vcpus))
            unless on (management_cluster, job, instance) hypershift_exporter_management_up == 0
          )
          or max by (management_cluster, _id, name) (
            hypershift_shadow_cluster_vcpus or (hypershift_cluster_vcpus and hypershift_cluster_reported_vcpus)
          )

      - record: fleet:hypershift_cluster_vcpus:sum
        expr: sum(max by (_id) (cluster:hypershift_cluster_vcpus:max) >= 0)

      # The operator's target need not have `management_cluster`.
      - record: cluster:hypershift_cluster_other_source_vcpus:min
        expr: min by (_id, name) (hypershift_cluster_vcpus >= 0 unless hypershift_cluster_reported_vcpus)

      - record: cluster_component:hypershift_cluster_unbilled_vcpus:max
        expr: max by (management_cluster, _id, name, component) (hypershift_cluster_unbilled_vcpus)

      - record: cluster:hypershift_cluster_transitional_vcpus:sum
        expr: sum by (management_cluster, _id, name) (max by (management_cluster, _id, name, component) (hypershift_cluster_transitional_vcpus))

      - record: cluster:hypershift_cluster_autonode_claimed_vcpus:max
        expr: max by (management_cluster, _id, name) (hypershift_cluster_autonode_claimed_vcpus)

      # With Karpenter enabled, an absent status counts as 0, as it does for whatever bills from status.
      - record: cluster:hypershift_cluster_autonode_status_vcpus:max
        expr: |
          max by (management_cluster, _id, name) (hypershift_cluster_autonode_status_vcpus or 0 * (hypershift_cluster_autonode_enabled == 1))

      # last_over_time keeps a restart of the exporter from resolving the alert and starting the wait anew.
      - alert: HyperShiftClusterUnderbilled
        expr: max by (management_cluster, _id, name, component) (last_over_time(cluster_component:hypershift_cluster_unbilled_vcpus:max[5m])) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Cluster {{ $labels.name }} runs {{ $value }} vCPUs that are not billed ({{ $labels.component }}).
          description: For 30 minutes, Nodes, Machines or EC2 have shown more vCPUs than the bill, beyond the transitional ones.
          runbook: docs/alerts.md#hypershiftclusterunderbilled
          # Annotations are looked up, not joined: one that changes or is missing neither restarts the wait nor stops the alert.
          # An alert may outlast its cluster's series, and then uses their last sample.
          account: &account |-
            {{- $cluster := printf "management_cluster=%q, _id=%q, name=%q" $labels.management_cluster $labels._id $labels.name -}}
            {{- with or (printf "hypershift_cluster_account_info{%s}" $cluster | query)
              (printf "topk(1, last_over_time(timestamp(hypershift_cluster_account_info{%s})[7h:1m]))" $cluster | query) -}}
              {{ . | first | label "account" }}
            {{- else }}unknown{{ end }}
          cluster_url: &cluster_url |-
            {{- $cluster := printf "management_cluster=%q, _id=%q, name=%q" $labels.management_cluster $labels._id $labels.name -}}
            {{- with or (printf "hypershift_cluster_page_info{%s}" $cluster | query)
              (printf "topk(1, last_over_time(timestamp(hypershift_cluster_page_info{%s})[7h:1m]))" $cluster | query) -}}
              {{ . | first | label "url" }}
            {{- end }}
          # Only a replica that sees the unbilled machines may price them. A floor of 0 says nothing.
          worth_per_hour: |-
            {{- $cluster := printf "management_cluster=%q, _id=%q, name=%q" $labels.management_cluster $labels._id $labels.name -}}
            {{- $worth := printf "topk(1, hypershift_cluster_unbilled_hourly_charge{%s} and on (job, instance) hypershift_cluster_unbilled_vcpus{%s} > 0)" $cluster $cluster | query -}}
            {{- range $worth -}}
              {{- $floor := printf "hypershift_cluster_unbilled_is_floor{%s, instance=%q}" $cluster (label "instance" .) | query -}}
              {{- if and $floor (eq (value .) 0.0) }}unknown{{ else -}}
                {{- if $floor }}at least {{ end -}}
                {{- if and (gt (value .) 0.0) (lt (value .) 0.01) }}{{ printf "%.2g" (value .) }}{{ else }}{{ printf "%.2f" (value .) }}{{ end }} {{ label "currency" . }}
              {{- end -}}
            {{- else }}unknown{{ end }}

      - alert: HyperShiftClusterContradictions
        expr: max by (management_cluster, _id, name) (last_over_time(hypershift_cluster_contradictions[5m])) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: The guest of cluster {{ $labels.name }} says what cannot be true of {{ $value }} machines.
          description: Their Nodes or NodeClaims disagree with each other, their type, their Machine or EC2. Somebody may be editing them.
          runbook: docs/alerts.md#hypershiftclustercontradictions
          account: *account
          cluster_url: *cluster_url

      - alert: HyperShiftClusterBillUncomputable
        expr: |
          max by (management_cluster, _id, name, reason) (
            hypershift_shadow_cluster_vcpus_computation_error
            or (hypershift_cluster_vcpus_computation_error and ignoring (reason) hypershift_cluster_reported_vcpus)
          )
          unless on (management_cluster, _id, name) hypershift_cluster_deleting == 1
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: "The bill of cluster {{ $labels.name }} is -1: {{ $labels.reason }}."
          description: The cluster is in no sum of vCPUs, and the ledger records its time as unknown.
          runbook: docs/alerts.md#hypershiftclusterbilluncomputable
          account: *account
          cluster_url: *cluster_url
          worth_per_hour: unknown

      # A status that follows a scaling cluster always differs a little, but stays within the recent range.
      # HyperShift 4.22 and earlier never reports these vCPUs, so their absence is a fault only if they were seen before.
      - alert: HyperShiftAutoNodeStatusLagging
        expr: |
          (cluster:hypershift_cluster_autonode_claimed_vcpus:max - cluster:hypershift_cluster_autonode_status_vcpus:max)
          and (
            cluster:hypershift_cluster_autonode_status_vcpus:max
              < min_over_time(cluster:hypershift_cluster_autonode_claimed_vcpus:max[10m])
            or cluster:hypershift_cluster_autonode_status_vcpus:max
              > max_over_time(cluster:hypershift_cluster_autonode_claimed_vcpus:max[10m])
          )
          and on (management_cluster, _id, name) last_over_time(hypershift_cluster_autonode_status_vcpus[1d])
          unless on (management_cluster, _id, name) hypershift_cluster_deleting == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The live NodeClaims of cluster {{ $labels.name }} differ from its AutoNode status by {{ $value | printf "%+.0f" }} vCPUs.
          description: Whatever bills from status.autoNode.vcpus bills too little if the difference is positive, else too much.
          runbook: docs/alerts.md#hypershiftautonodestatuslagging
          account: *account
          cluster_url: *cluster_url

      # Without NodeClaims and status, EC2 may still bill the machines that were last seen with a NodeClaim.
      - alert: HyperShiftKarpenterVCPUsUnknown
        expr: |
          cluster:hypershift_cluster_vcpus:max >= 0
          and on (management_cluster, _id, name) hypershift_cluster_autonode_enabled == 1
          unless on (management_cluster, _id, name) hypershift_cluster_karpenter_seed_source{source!="none"}
          unless on (management_cluster, _id, name) hypershift_cluster_component_vcpus{component="karpenter"} > 0
          unless on (management_cluster, _id, name) hypershift_cluster_deleting == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Cluster {{ $labels.name }} has Karpenter enabled, but its bill of {{ $value }} vCPUs has only NodePools.
          description: Neither NodeClaims nor status.autoNode.vcpus are known, so Karpenter's nodes count as 0.
          runbook: docs/alerts.md#hypershiftkarpentervcpusunknown
          account: *account
          cluster_url: *cluster_url
          worth_per_hour: unknown

      # A machine turns unbilled after --transition-limit, so only a succession of machines or a leftover Node fires this.
      - alert: HyperShiftClusterNodesStuckInTransition
        expr: max by (management_cluster, _id, name) (last_over_time(cluster:hypershift_cluster_transitional_vcpus:sum[5m])) > 0
        for: 6h
        labels:
          severity: warning
        annotations:
          summary: Cluster {{ $labels.name }} has {{ $value }} vCPUs that are not billed because their machines are coming or going.
          description: For 6 hours without a break, some machine or other was starting, cordoned, not Ready or being deleted.
          runbook: docs/alerts.md#hypershiftclusternodesstuckintransition
          account: *account
          cluster_url: *cluster_url
          worth_per_hour: unknown

      - alert: HyperShiftOtherSourceUnderbilling
        expr: |
          (cluster:hypershift_cluster_vcpus:max - on (_id, name) group_left () cluster:hypershift_cluster_other_source_vcpus:min)
          and min_over_time(cluster:hypershift_cluster_vcpus:max[10m])
            > on (_id, name) group_left () cluster:hypershift_cluster_other_source_vcpus:min
          unless on (management_cluster, _id, name) hypershift_cluster_deleting == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Another source of hypershift_cluster_vcpus is {{ $value }} vCPUs short for cluster {{ $labels.name }}.
          description: It is usually the HyperShift operator, which leaves out Karpenter's nodes, or reads a status that is stale or fell in an outage.
          runbook: docs/alerts.md#hypershiftothersourceunderbilling
          account: *account
          cluster_url: *cluster_url
          worth_per_hour: unknown

      # HyperShiftExporterAbsent and HyperShiftExporterShardMissing already cover every cluster of their management cluster.
      - alert: HyperShiftClusterMetricsMissing
        expr: |
          max by (management_cluster, _id, name) (last_over_time(cluster:hypershift_cluster_vcpus:max[6h]))
          and on (management_cluster) hypershift_exporter_build_info
          unless on (management_cluster) ALERTS{alertname="HyperShiftExporterShardMissing"}
          unless on (_id) hypershift_cluster_reported_vcpus
          unless on (_id) max_over_time(hypershift_cluster_deleting[7h]) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Cluster {{ $labels.name }}, last billed {{ $value }} vCPUs, is gone from Prometheus.
          description: Its series ended, and it was never seen being deleted. The alert ends 6 hours after the last sample.
          runbook: docs/alerts.md#hypershiftclustermetricsmissing
          account: *account
          cluster_url: *cluster_url

      # The wait is long enough for a new cluster's API server to come up.
      - alert: HyperShiftGuestDown
        expr: |
          cluster:hypershift_cluster_vcpus:max
          and on (management_cluster, _id, name) (hypershift_cluster_guest_up == 0 and on (management_cluster, job, instance) hypershift_exporter_guests_enabled == 1)
          unless on (management_cluster, _id, name) hypershift_cluster_guest_up == 1
          unless on (management_cluster, _id, name) hypershift_cluster_deleting == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: The Nodes of cluster {{ $labels.name }} cannot be read, so its bill of {{ $value }} vCPUs is not checked in full.
          description: Pools are counted by their Machines, or else by status. Only Machines and EC2 can show under-billing.
          runbook: docs/alerts.md#hypershiftguestdown
          account: *account
          cluster_url: *cluster_url

      - alert: HyperShiftClusterOverbilled
        expr: max by (management_cluster, _id, name, component) (hypershift_cluster_overbilled_vcpus) > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Cluster {{ $labels.name }} is billed {{ $value }} vCPUs more than it runs ({{ $labels.component }}).
          description: The bill has been above the vCPUs of the machines that run for an hour.
          runbook: docs/alerts.md#hypershiftclusteroverbilled
          account: *account
          cluster_url: *cluster_url

      - alert: HyperShiftClusterIDDuplicated
        expr: |
          cluster:hypershift_cluster_vcpus:max
          and on (management_cluster, _id, name) hypershift_cluster_duplicate_id
          unless on (_id) hypershift_cluster_deleting == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Cluster {{ $labels.name }}, billed {{ $value }} vCPUs, shares its ID with another HostedCluster.
          description: The ledger bills an ID once, so only one of them is charged.
          runbook: docs/alerts.md#hypershiftclusteridduplicated
          account: *account
          cluster_url: *cluster_url
