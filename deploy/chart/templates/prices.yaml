{{- /* The pods carry no checksum of it. They reload it, where a restart would leave a gap in the ledger. */}}
{{- if and (include "hypershift-exporter/begin" .) .Values.prices.content }}
apiVersion: v1
kind: ConfigMap
{{ include "hypershift-exporter/metadata" (list . (dict "name" (include "hypershift-exporter/prices" .))) }}
data: {{- dict .Values.prices.configMapKey .Values.prices.content | toYaml | nindent 2 }}
{{- end }}
