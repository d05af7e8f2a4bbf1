{{- define "hypershift-exporter/console/name" -}}
{{ include "hypershift-exporter/name" . }}-console
{{- end }}

{{/* Another application name keeps the console out of the exporter's Service and ServiceMonitor. */}}
{{- define "hypershift-exporter/console/selector" -}}
app.kubernetes.io/name: {{ printf "%s-console" (include "hypershift-exporter/application" . | trunc 55) | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes the root and the annotations. */}}
{{- define "hypershift-exporter/console/metadata" -}}
{{- include "hypershift-exporter/metadata" (list (first .) (dict
  "name" (include "hypershift-exporter/console/name" (first .))
  "labels" (include "hypershift-exporter/console/selector" (first .) | fromYaml)
  "annotations" (last .))) }}
{{- end }}

{{/* The values that name the Secret with its URL of the ledger: its own, or else the exporter's. */}}
{{- define "hypershift-exporter/console/postgresql" -}}
{{- empty .Values.console.postgresql.secretName | ternary .Values.ledger.postgresql .Values.console.postgresql | toJson }}
{{- end }}

{{- define "hypershift-exporter/console/args" -}}
- console
- --listen=:8080
- --log-level={{ .Values.logLevel }}
- --log-format={{ .Values.logFormat }}
{{- include "hypershift-exporter/accessArgs" (include "hypershift-exporter/console/access" . | fromYaml) }}
{{- end }}

{{- define "hypershift-exporter/console/env" -}}
{{- include "hypershift-exporter/secretEnv" (dict "LEDGER" (include "hypershift-exporter/console/postgresql" . | fromJson)) }}
{{- include "hypershift-exporter/pricesEnv" . }}
{{- with .Values.console.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* The link in alerts. A wildcard host or a path that is a pattern is no address. */}}
{{- define "hypershift-exporter/clusterUrl" }}
{{- $address := "" }}
{{- with .Values.console }}
  {{- if and .enabled .ingress.enabled }}
    {{- $address = print .ingress.host (trimSuffix "/" .ingress.path) }}
  {{- else if and .enabled .route.enabled }}
    {{- $address = .route.host }}
  {{- end }}
{{- end }}
{{- .Values.clusterUrl | default (regexMatch "^[A-Za-z0-9][A-Za-z0-9._/-]*$" $address | ternary (print "https://" $address "/history/{id}") "") }}
{{- end }}
