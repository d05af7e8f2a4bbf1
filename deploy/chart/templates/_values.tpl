{{/*
Every template begins with this. It replaces .Values with a tidy copy, and is empty if the chart is switched off.
Templates cannot read values.yaml, so defaults.yaml is a link to it.
*/}}
{{- define "hypershift-exporter/begin" }}
{{- $defaults := .Files.Get "defaults.yaml" | fromYaml }}
{{- if not $defaults.image }}
  {{- fail "the chart's file defaults.yaml must be a symbolic link to values.yaml" }}
{{- end }}
{{- $call := dict "value" (omit .Values "global") "default" $defaults "path" "" "isText" false }}
{{- include "hypershift-exporter/tidy" $call }}
{{- $_ := set . "Values" $call.value }}
{{- if ne (toString .Values.enabled) "false" }}on{{ end }}
{{- end }}

{{/*
Takes a dict of a value, its default, its path and whether it is text, and replaces the value in that dict.
Nulls are dropped, and what should be text becomes text. What is missing gets its default: Helm removes a key that
is null, as is a section whose lines are all comments.
*/}}
{{- define "hypershift-exporter/tidy" }}
{{- /* All that lies under these keys is text, in the chart's values and in the Kubernetes objects that they hold. */}}
{{- $textKeys := list
  "annotations" "args" "claimName" "command" "extraArgs" "extraAudiences" "imagePullSecrets" "key" "labels" "matchLabels" "name" "namespaces"
  "nodeSelector" "path" "podAnnotations" "podLabels" "regex" "replacement" "secretName" "staffGroups" "subPath" "value" "values"
  "volumeAttributes" }}
{{- $_ := "" }}
{{- if kindIs "map" .value }}
  {{- /* The keys of these maps are the user's, so what was removed from them must not come back. */}}
  {{- $freeMaps := list ".resources" ".console.resources" ".jobs.resources" ".dashboards.labels" }}
  {{- $defaults := and (kindIs "map" .default) (not (has .path $freeMaps)) | ternary .default dict }}
  {{- $guards := list ".tls" ".console.tls" ".networkPolicy" }}
  {{- $tidy := dict }}
  {{- range $key, $default := $defaults }}
    {{- if has (print $.path "." $key) $freeMaps }}
      {{- $default = dict }}
    {{- else if and (has (toString $default) (list "true" "auto")) (not (has $.path $guards)) }}
      {{- /* By Helm's convention, a switch that is set to null is off. Only `false` takes a guard away. */}}
      {{- $default = false }}
    {{- end }}
    {{- $_ = set $tidy $key $default }}
  {{- end }}
  {{- range $key, $value := .value }}
    {{- if not (kindIs "invalid" $value) }}
      {{- $default := index $defaults $key }}
      {{- $isText := or $.isText (has $key $textKeys) (kindIs "string" $default) }}
      {{- $call := dict "value" $value "default" $default "path" (print $.path "." $key) "isText" $isText }}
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
