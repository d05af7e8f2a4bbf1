{{- if include "hypershift-exporter/begin" . }}
{{- $peers := .Values.networkPolicy.from }}
{{- $selector := include "hypershift-exporter/selector" . | fromYaml }}
{{- /* A rule with no peers would admit everybody. */}}
{{- include "hypershift-exporter/service" (list . (dict
  "access" (include "hypershift-exporter/access" . | fromYaml)
  "labels" $selector
  "selector" $selector
  "service" .Values.service
  "port" "metrics"
  "ingress" (empty $peers | ternary list (list (dict "from" $peers))))) }}
{{- end }}
