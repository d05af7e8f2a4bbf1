{{- if and (include "hypershift-exporter/begin" .) (include "hypershift-exporter/hasServiceMonitor" .) }}
{{- $settings := .Values.serviceMonitor }}
{{- $access := include "hypershift-exporter/access" . | fromYaml }}
{{- if not (kindIs "bool" .Values.shadow) }}
  {{- fail "set shadow to true or false. The HyperShift operator serves hypershift_cluster_vcpus too, so with shadow=false a sum over both counts each cluster twice. shadow=true serves ours as hypershift_shadow_cluster_vcpus; the alerts and dashboards work either way" }}
{{- end }}
{{- $interval := include "hypershift-exporter/milliseconds" $settings.interval | int }}
{{- $timeout := $settings.scrapeTimeout | default (lt $interval 20000 | ternary $settings.interval "20s") }}
{{- if or (eq $interval 0) (ge $interval 300000) }}
  {{- fail "serviceMonitor.interval must be above 0 and under 5m, after which Prometheus takes a series as gone" }}
{{- end }}
{{- if gt (include "hypershift-exporter/milliseconds" $timeout | int) $interval }}
  {{- fail "serviceMonitor.scrapeTimeout is longer than serviceMonitor.interval, so the Prometheus Operator would drop the ServiceMonitor" }}
{{- end }}
apiVersion: {{ .Values.monitoringApiGroup }}/v1
kind: ServiceMonitor
{{ include "hypershift-exporter/metadata" (list . (dict "labels" $settings.labels)) }}
spec:
  selector:
    matchLabels: {{- include "hypershift-exporter/selector" . | nindent 6 }}
  endpoints:
    {{- /* A sample limit fails a whole scrape, and tenants decide how many workloads there are. */}}
    {{- range $path := list "/metrics/billing" "/metrics/workloads" }}
    - port: metrics
      path: {{ $path }}
      interval: {{ $settings.interval }}
      scrapeTimeout: {{ $timeout }}
      {{- /* Keeps `namespace` the HostedCluster's. */}}
      honorLabels: true
      {{- /* Without it, a pod's two targets would write one series `up`. */}}
      relabelings:
        - {action: replace, sourceLabels: [__metrics_path__], targetLabel: metrics_path}
        {{- /* A target's label, so that `up` has it while the exporter says nothing. */}}
        {{- with $.Values.managementCluster }}
        - {action: replace, replacement: {{ quote . }}, targetLabel: management_cluster}
        {{- end }}
      {{- if $access.issuer }}
      scheme: https
      {{- /* OpenShift puts this ConfigMap in every namespace. */}}
      {{- $authority := eq $access.issuer "openshift" | ternary
        (dict "configMap" (dict "name" "openshift-service-ca.crt" "key" "service-ca.crt"))
        (dict "secret" (dict "name" $access.tlsSecret "key" "ca.crt")) }}
      {{- $trust := dict "ca" $authority "serverName" (printf "%s.%s.svc" $access.name $.Release.Namespace) }}
      tlsConfig: {{- $settings.tlsConfig | default $trust | toYaml | nindent 8 }}
      {{- end }}
      {{- if ne $access.signIn "anonymous" }}
      authorization:
        credentials:
          name: {{ $access.authToken.secretName | default (include "hypershift-exporter/scraper" $) | quote }}
          key: {{ eq $access.signIn "token" | ternary $access.authToken.secretKey "token" | quote }}
      {{- end }}
      {{- with $settings.metricRelabelings }}
      metricRelabelings: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}

{{- with include "hypershift-exporter/scraper" . }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "hypershift-exporter/metadata" (list $ (dict "name" .)) }}
automountServiceAccountToken: false
---
{{- /* Kubernetes fills in the token. OpenShift's user-workload monitoring refuses a token in a file. */}}
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
{{ include "hypershift-exporter/metadata" (list $ (dict "name" . "annotations" (dict "kubernetes.io/service-account.name" .))) }}
{{- end }}
{{- end }}
