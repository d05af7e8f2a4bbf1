{{/*
A parent chart shares the names of these helpers, and one that is itself called hypershift-exporter has
hypershift-exporter.name and the like. Hence the slash.
*/}}

{{/* Under an alias, .Chart.Name is the alias. */}}
{{- define "hypershift-exporter/application" -}}
{{- .Values.nameOverride | default .Chart.Name | trunc 63 | trimAll "-._" }}
{{- end }}

{{/*
Short enough for the suffixes that are added to it, and fit for a Service: a release or an alias may have a dot,
an underscore or a leading digit, and a Service may not.
*/}}
{{- define "hypershift-exporter/name" -}}
{{- $application := include "hypershift-exporter/application" . | lower | replace "_" "-" }}
{{- $name := contains $application .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $application) }}
{{- $name = regexReplaceAll "[^a-z0-9]" (.Values.fullnameOverride | default $name | lower) "-" }}
{{- regexReplaceAll "^[^a-z]" $name "x${0}" | trunc 52 | trimAll "-" }}
{{- end }}

{{- define "hypershift-exporter/selector" -}}
app.kubernetes.io/name: {{ include "hypershift-exporter/application" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "hypershift-exporter/labels" -}}
{{ include "hypershift-exporter/selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | trimAll "-._" | quote }}
{{- end }}

{{/* An object's metadata. Takes the root, and a dict of what differs: name, namespace, labels, annotations. */}}
{{- define "hypershift-exporter/metadata" -}}
{{- $root := first . }}
{{- $own := last . }}
{{- $defaults := dict
  "name" (include "hypershift-exporter/name" $root)
  "namespace" $root.Release.Namespace
  "labels" (include "hypershift-exporter/labels" $root | fromYaml) }}
{{- $metadata := merge (deepCopy $own) $defaults }}
{{- if not $metadata.annotations }}{{ $metadata = omit $metadata "annotations" }}{{ end }}
{{- if $own.clusterScoped }}{{ $metadata = omit $metadata "namespace" }}{{ end }}
{{- dict "metadata" (omit $metadata "clusterScoped") | toYaml }}
{{- end }}

{{/* Not empty if a value of true, false or auto is on. Takes the root, the value, and the API that auto looks for. */}}
{{- define "hypershift-exporter/isOn" -}}
{{- $switch := index . 1 | toString }}
{{- if or (eq $switch "true") (and (eq $switch "auto") ((first .).Capabilities.APIVersions.Has (last .))) }}on{{ end }}
{{- end }}

{{- define "hypershift-exporter/onOpenShift" -}}
{{- include "hypershift-exporter/isOn" (list . .Values.openshift "security.openshift.io/v1") }}
{{- end }}

{{- define "hypershift-exporter/hasServiceMonitor" -}}
{{- include "hypershift-exporter/isOn" (list . .Values.serviceMonitor.enabled (print .Values.monitoringApiGroup "/v1/ServiceMonitor")) }}
{{- end }}

{{- define "hypershift-exporter/hasPrometheusRule" -}}
{{- include "hypershift-exporter/isOn" (list . .Values.prometheusRule.enabled (print .Values.monitoringApiGroup "/v1/PrometheusRule")) }}
{{- end }}

{{/* Takes a duration of Prometheus's, such as 1m30s. */}}
{{- define "hypershift-exporter/milliseconds" -}}
{{- $units := dict "ms" 1 "s" 1000 "m" 60000 "h" 3600000 "d" 86400000 }}
{{- $sum := 0 }}
{{- range regexFindAll "[0-9]+[a-z]+" . -1 }}
  {{- $sum = regexFind "[0-9]+" . | atoi | mul (regexFind "[a-z]+" . | get $units) | add $sum }}
{{- end }}
{{- $sum }}
{{- end }}

{{- define "hypershift-exporter/serviceAccount" -}}
{{- .Values.serviceAccount.name | default (include "hypershift-exporter/name" .) }}
{{- end }}

{{/* The claim that holds the ledger, or nothing if it is not in SQLite. */}}
{{- define "hypershift-exporter/claim" -}}
{{- if and .Values.ledger.enabled (not .Values.ledger.postgresql.secretName) }}
{{- .Values.ledger.volume.existingClaim | default (printf "%s-ledger" (include "hypershift-exporter/name" .)) }}
{{- end }}
{{- end }}

{{/* The ConfigMap that holds the price file, or nothing. */}}
{{- define "hypershift-exporter/prices" -}}
{{- empty .Values.prices.content | ternary .Values.prices.configMapName (printf "%s-prices" (include "hypershift-exporter/name" .)) }}
{{- end }}
