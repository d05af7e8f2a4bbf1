{{- if and (include "hypershift-exporter/begin" .) .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "dashboards/*.json" }}
{{- $name := printf "%s-%s" (include "hypershift-exporter/name" $) (base $path | trimSuffix ".json") }}
---
apiVersion: v1
kind: ConfigMap
{{ include "hypershift-exporter/metadata" (list $ (pick $.Values.dashboards "namespace" "labels" "annotations" | merge (dict "name" $name))) }}
data:
  {{- /* Grafana's sidecar puts the files of all ConfigMaps in one folder. */}}
  hypershift-{{ base $path }}: |
    {{- $.Files.Get $path | trim | nindent 4 }}
{{- else }}
  {{- fail "the chart's folder dashboards is empty: it must be a symbolic link to the repository's" }}
{{- end }}
{{- end }}
