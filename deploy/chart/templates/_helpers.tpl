{{/*
A parent chart shares the names of these helpers, and one that is itself called hypershift-exporter has
hypershift-exporter.name and the like. Hence the slash.
*/}}

{{/* Under an alias, .Chart.Name is the alias. */}}
{{- define "hypershift-exporter/application" -}}
{{- .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* Short enough for the suffixes that are added to it. An alias may have characters that a name may not. */}}
{{- define "hypershift-exporter/name" -}}
{{- $application := include "hypershift-exporter/application" . | lower | replace "_" "-" }}
{{- $name := contains $application .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $application) }}
{{- .Values.fullnameOverride | default $name | trunc 52 | trimSuffix "-" }}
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

{{- define "hypershift-exporter/hasServiceMonitor" -}}
{{- include "hypershift-exporter/isOn" (list . .Values.serviceMonitor.enabled "monitoring.coreos.com/v1/ServiceMonitor") }}
{{- end }}

{{- define "hypershift-exporter/hasPrometheusRule" -}}
{{- include "hypershift-exporter/isOn" (list . .Values.prometheusRule.enabled "monitoring.coreos.com/v1/PrometheusRule") }}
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
