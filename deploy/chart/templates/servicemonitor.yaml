{{- if and (include "hypershift-exporter/begin" .) (include "hypershift-exporter/hasServiceMonitor" .) }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "hypershift-exporter/metadata" (list . (dict "labels" .Values.serviceMonitor.labels)) }}
spec:
  selector:
    matchLabels: {{- include "hypershift-exporter/selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
      scrapeTimeout: {{ .Values.serviceMonitor.scrapeTimeout }}
      {{- /* Keeps `namespace` the HostedCluster's. */}}
      honorLabels: true
      {{- if .Values.tls.secretName }}
      scheme: https
      {{- $trust := dict
        "ca" (dict "secret" (dict "name" .Values.tls.secretName "key" "ca.crt"))
        "serverName" (printf "%s.%s.svc" (include "hypershift-exporter/name" .) .Release.Namespace) }}
      tlsConfig: {{- .Values.serviceMonitor.tlsConfig | default $trust | toYaml | nindent 8 }}
      {{- end }}
      {{- if .Values.authToken.secretName }}
      authorization:
        credentials:
          name: {{ quote .Values.authToken.secretName }}
          key: {{ quote .Values.authToken.secretKey }}
      {{- end }}
      {{- with .Values.serviceMonitor.metricRelabelings }}
      metricRelabelings: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
