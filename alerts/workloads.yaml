groups:
  - name: hypershift-exporter.workloads
    rules:
      - record: workload_resource:hypershift_workload_evicted_pods:max
        expr: |
          max by (management_cluster, plane, _id, cluster_name, workload_namespace, workload_kind, workload, resource) (
            hypershift_workload_evicted_pods
          )

      # Not increase(): a restarted exporter counts each pod's last kill again, however old it is.
      - record: container:hypershift_workload_oom_kills:changes30m
        expr: |
          max by (management_cluster, plane, _id, cluster_name, workload_namespace, workload_kind, workload, workload_container) (
            changes(hypershift_workload_oom_kills_total[30m])
          ) > 0

      # The account is kept longer than the kills above, so that losing the exporter does not reroute their alert.
      - record: cluster:hypershift_cluster_account_info:recent
        expr: |
          group by (management_cluster, _id, account) (
            topk by (management_cluster, _id) (1, hypershift_cluster_account_info)
            or on (management_cluster, _id) topk by (management_cluster, _id) (1, last_over_time(hypershift_cluster_account_info[35m]))
          )

      # A control plane's pods are the provider's, although they have their cluster's ID.
      - alert: HyperShiftWorkloadOOMLooping
        expr: container:hypershift_workload_oom_kills:changes30m{plane!="guest"} >= 3
        labels:
          severity: warning
        annotations: &oom_loop
          summary: >-
            Container {{ $labels.workload_container }} of {{ $labels.workload_namespace }}/{{ $labels.workload }}
            in {{ or $labels.cluster_name "the management cluster" }} ran out of memory at least {{ $value }} times in 30 minutes.
          description: hypershift_workload_memory_recommendation_bytes has the amount of memory to try.
          runbook: docs/alerts.md#hypershiftworkloadoomlooping

      - alert: HyperShiftWorkloadOOMLooping
        expr: |
          (container:hypershift_workload_oom_kills:changes30m{plane="guest"} >= 3)
          * on (management_cluster, _id) group_left (account) cluster:hypershift_cluster_account_info:recent
          or ignoring (account) container:hypershift_workload_oom_kills:changes30m{plane="guest"} >= 3
        labels:
          severity: info
          audience: tenant
        annotations: *oom_loop

      - alert: HyperShiftNodeInodesLow
        expr: |
          min by (management_cluster, _id, cluster_name, node, signal) (hypershift_node_signal_available{signal=~".+inodesFree"})
          < max by (management_cluster, _id, cluster_name, node, signal) (hypershift_node_eviction_threshold)
            + 0.05 * max by (management_cluster, _id, cluster_name, node, signal) (hypershift_node_signal_capacity)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Node {{ $labels.node }} of cluster {{ $labels.cluster_name }} has {{ $value | printf "%.0f" }} inodes left ({{ $labels.signal }}).
          description: Less than 5% of the filesystem's inodes remain before the kubelet evicts pods.
          runbook: docs/alerts.md#hypershiftnodeinodeslow

      # Evicted pods stay until someone deletes them, so only a rise is news.
      - alert: HyperShiftWorkloadPodsEvicted
        expr: |
          workload_resource:hypershift_workload_evicted_pods:max
          - (
            last_over_time(workload_resource:hypershift_workload_evicted_pods:max[10m] offset 30m)
            or 0 * workload_resource:hypershift_workload_evicted_pods:max
          ) > 0
        labels:
          severity: info
        annotations:
          summary: >-
            {{ $labels.workload_namespace }}/{{ $labels.workload }} in {{ or $labels.cluster_name "the management cluster" }}
            has {{ $value }} newly evicted pods ({{ $labels.resource }}).
          description: A kubelet evicted them to free this resource. They were first seen in the last 30 minutes.
          runbook: docs/alerts.md#hypershiftworkloadpodsevicted

      - alert: HyperShiftWorkloadMIGUnmapped
        expr: |
          max by (management_cluster, plane, _id, cluster_name, workload_namespace, workload_kind, workload) (
            hypershift_workload_mig_unmapped_containers
          ) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            InstaSlice skipped {{ $value }} containers of {{ $labels.workload_namespace }}/{{ $labels.workload }}
            in {{ or $labels.cluster_name "the management cluster" }}.
          description: They still ask for nvidia.com/mig-* in a pod whose other containers were rewritten, so the pod may never start.
          runbook: docs/alerts.md#hypershiftworkloadmigunmapped

      - alert: HyperShiftWorkloadSeriesDropped
        expr: max by (management_cluster, _id, cluster_name) (hypershift_exporter_series_limit_exceeded)
        for: 15m
        labels:
          severity: info
        annotations:
          summary: All workload series of cluster {{ $labels.cluster_name }} are dropped, because there are too many.
          description: Its bill is still served, but no workload alert can fire for it.
          runbook: docs/alerts.md#hypershiftworkloadseriesdropped

      # Leaves out an exporter that is not scraped at all, which HyperShiftExporterAbsent reports.
      - alert: HyperShiftWorkloadScrapeFailing
        expr: |
          max without (metrics_path) (up{metrics_path="/metrics/workloads"} == 0)
          and on (management_cluster, job, instance) hypershift_exporter_build_info
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Prometheus cannot scrape the workloads of exporter {{ $labels.instance }}.
          description: Its bills are still scraped, but no workload alert can fire. The usual cause is a sample limit.
          runbook: docs/alerts.md#hypershiftworkloadscrapefailing
