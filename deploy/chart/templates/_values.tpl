{{/* Every template begins with this. It replaces .Values with a tidy copy, and is empty if the chart is switched off. */}}
{{- define "hypershift-exporter/begin" }}
{{- $call := dict "value" (omit .Values "global") "path" "" "isText" false }}
{{- include "hypershift-exporter/tidy" $call }}
{{- $_ := set . "Values" $call.value }}
{{- if ne (toString .Values.enabled) "false" }}on{{ end }}
{{- end }}

{{/*
Takes a dict of a value, its path and whether it is text, and replaces the value in that dict.
Nulls are dropped, and what should be text becomes text.
*/}}
{{- define "hypershift-exporter/tidy" }}
{{- /* All that lies under these keys is text, in the chart's values and in the Kubernetes objects that they hold. */}}
{{- $textKeys := list
  "annotations" "args" "claimName" "className" "clientId" "command" "configMapName" "existingClaim" "extraArgs"
  "extraAudiences" "fullnameOverride" "imagePullSecrets" "key" "labels" "managementCluster" "matchLabels" "maxGuestMemory"
  "maxWorkloadMemory" "name" "nameOverride" "namespace" "namespaces" "nodeSelector" "path" "podAnnotations" "podLabels"
  "priorityClassName" "regex" "replacement" "secretKey" "secretName" "size" "staffGroups" "storageClass" "subPath" "tag"
  "tlsSecretName" "value" "values" "volumeAttributes" }}
{{- $_ := "" }}
{{- if kindIs "map" .value }}
  {{- $tidy := dict }}
  {{- range $key, $value := .value }}
    {{- if not (kindIs "invalid" $value) }}
      {{- $call := dict "value" $value "path" (print $.path "." $key) "isText" (or $.isText (has $key $textKeys)) }}
      {{- include "hypershift-exporter/tidy" $call }}
      {{- $_ = set $tidy $key $call.value }}
    {{- end }}
  {{- end }}
  {{- $_ = set . "value" $tidy }}
{{- else if kindIs "slice" .value }}
  {{- $tidy := list }}
  {{- range $index, $value := .value }}
    {{- $call := dict "value" $value "path" (printf "%s[%d]" $.path $index) "isText" $.isText }}
    {{- include "hypershift-exporter/tidy" $call }}
    {{- $tidy = append $tidy $call.value }}
  {{- end }}
  {{- $_ = set . "value" $tidy }}
{{- else if kindIs "invalid" .value }}
  {{- fail (printf "%s is null: give it a value, or remove it from the list" (trimPrefix "." .path)) }}
{{- else if .isText }}
  {{- $_ = set . "value" (include "hypershift-exporter/text" .) }}
{{- end }}
{{- end }}

{{/* Helm reads each number in a file as a float, which keeps no trailing zero and only 53 bits. */}}
{{- define "hypershift-exporter/text" }}
{{- if not (kindIs "float64" .value) }}
  {{- .value }}
{{- else if and (eq .value (floor .value)) (lt (maxf .value (mulf .value -1)) 9007199254740992.0) }}
  {{- int64 .value }}
{{- else }}
  {{- fail (printf "%s was read as the number %v, which may not be what was written: put it in quotes" (trimPrefix "." .path) .value) }}
{{- end }}
{{- end }}
