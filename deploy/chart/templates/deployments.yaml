{{- if include "hypershift-exporter/begin" . }}
{{- range $shard := until (int .Values.shards) }}
{{- with $ }}
{{- /* Shard 0 has the plain name, so that it stays in place when shards are added. */}}
{{- include "hypershift-exporter/deployment" (list . (dict
  "name" (print (include "hypershift-exporter/name" .) (eq $shard 0 | ternary "" (printf "-shard-%d" $shard)))
  "selector" (include "hypershift-exporter/selector" . | fromYaml | merge (dict "hypershift-exporter/shard" (toString $shard)))
  "own" .Values
  "pod" (dict "serviceAccountName" (include "hypershift-exporter/serviceAccount" .))
  "container" (dict
    "name" "exporter"
    "args" (include "hypershift-exporter/args" (list . $shard))
    "secret" (and .Values.delivery.enabled (eq $shard 0) | ternary .Values.delivery.secretName "")
    "env" (include "hypershift-exporter/env" .))
  "port" "metrics"
  "claim" (include "hypershift-exporter/claim" .)
  "access" (include "hypershift-exporter/access" . | fromYaml))) }}
{{- end }}
{{- end }}
{{- end }}
