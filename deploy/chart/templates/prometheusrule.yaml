{{- if and (include "hypershift-exporter/begin" .) (include "hypershift-exporter/hasPrometheusRule" .) }}
{{- $settings := .Values.prometheusRule }}
{{- $unknown := $settings.disabledAlerts }}
{{- $closeWithin := $settings.closeWithin | default (.Values.close.enabled | ternary (print .Values.close.after "2d") "") }}
{{- $backupWithin := $settings.backupWithin | default (.Values.backup.enabled | ternary "2d" "") }}
{{- $limits := dict "limit:hypershift_month_open:seconds" $closeWithin "limit:hypershift_backup_age:seconds" $backupWithin }}
{{- $groups := list }}
{{- range $path, $_ := .Files.Glob "alerts/*.yaml" }}
  {{- range $group := ($.Files.Get $path | fromYaml).groups }}
    {{- $rules := list }}
    {{- range $rule := $group.rules }}
      {{- with get $limits ($rule.record | default "") }}
        {{- $_ := set $rule "expr" (printf "vector(%d)" (div (include "hypershift-exporter/milliseconds" .) 1000)) }}
      {{- end }}
      {{- if $rule.alert }}
        {{- /* An AlertmanagerConfig matches only the alerts that have its own namespace. */}}
        {{- $_ := set $rule.labels "namespace" $.Release.Namespace }}
      {{- end }}
      {{- if and $rule.alert $settings.runbookUrl }}
        {{- $_ := set $rule.annotations "runbook_url" (printf "%s#%s" $settings.runbookUrl (lower $rule.alert)) }}
      {{- end }}
      {{- if has $rule.alert $settings.disabledAlerts }}
        {{- $unknown = without $unknown $rule.alert }}
      {{- else }}
        {{- $rules = append $rules $rule }}
      {{- end }}
    {{- end }}
    {{- $groups = append $groups (set $group "rules" $rules) }}
  {{- end }}
{{- else }}
  {{- fail "the chart's folder alerts is empty: it must be a symbolic link to the repository's" }}
{{- end }}
{{- with $unknown }}
  {{- fail (printf "prometheusRule.disabledAlerts: there is no alert %s" (join ", " .)) }}
{{- end }}
apiVersion: {{ .Values.monitoringApiGroup }}/v1
kind: PrometheusRule
{{ include "hypershift-exporter/metadata" (list . (dict "labels" $settings.labels)) }}
spec:
  groups: {{- toYaml $groups | nindent 4 }}
{{- end }}
