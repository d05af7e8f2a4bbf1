{{- if include "hypershift-exporter/begin" . }}
{{- with .Values.close }}
{{- if .enabled }}
{{- $args := list (print "--after=" .after) (printf "--author=CronJob %s" (include "hypershift-exporter/jobName" (list $ "close"))) }}
{{- if .deferGaps }}{{ $args = append $args "--defer-gaps" }}{{ end }}
{{- if .strict }}{{ $args = append $args "--strict" }}{{ end }}
{{- if .statements.existingClaim }}{{ $args = concat $args (list "--" "/output/statements") .statements.formats }}{{ end }}
{{- include "hypershift-exporter/job" (list $ (dict
  "task" "close"
  "schedule" .schedule
  "container" (dict "command" (list "python" "-c" ($.Files.Get "files/month_end.py")) "args" $args)
  "output" .statements.existingClaim)) }}
{{- end }}
{{- end }}

{{- with .Values.backup }}
{{- if .enabled }}
{{- include "hypershift-exporter/job" (list $ (dict
  "task" "backup"
  "schedule" .schedule
  "container" (dict "args" (list "ledger" "backup" "/output/backups" (printf "--keep=%d" (int .keep))))
  "output" .existingClaim)) }}
{{- end }}
{{- end }}
{{- end }}
