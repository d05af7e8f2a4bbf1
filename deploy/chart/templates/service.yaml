{{- if include "hypershift-exporter/begin" . }}
{{- $peers := .Values.networkPolicy.from }}
{{- $selector := include "hypershift-exporter/selector" . | fromYaml }}
{{- $ports := list (dict "name" "metrics" "port" .Values.service.port "targetPort" (.Values.service.targetPort | default "metrics")) }}
{{- /* On a port of its own, so that no scrape depends on the proxy or the issuer. */}}
{{- if .Values.oidc.proxy.secretName }}
  {{- $ports = append $ports (dict "name" "sign-in" "port" 4180 "targetPort" "sign-in") }}
{{- end }}
{{- /* A rule with no peers would admit everybody. */}}
{{- include "hypershift-exporter/service" (list . (dict
  "access" (include "hypershift-exporter/access" . | fromYaml)
  "labels" $selector
  "selector" $selector
  "annotations" .Values.service.annotations
  "ports" $ports
  "ingress" (empty $peers | ternary list (list (dict "from" $peers))))) }}
{{- end }}
