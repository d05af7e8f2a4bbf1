{{- if include "hypershift-exporter/begin" . }}
{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
{{ include "hypershift-exporter/metadata" (list . (dict
  "name" (include "hypershift-exporter/serviceAccount" .) "annotations" .Values.serviceAccount.annotations)) }}
{{- end }}

{{- if .Values.rbac.create }}
{{- range $role := (include "hypershift-exporter/roles" . | fromYaml).roles }}
{{- $rules := dict }}
{{- range $grant := $role.grants }}
  {{- range $grant.in }}
    {{- $_ := set $rules . (append (get $rules . | default list) $grant.rule) }}
  {{- end }}
{{- end }}
{{- $name := print (include "hypershift-exporter/role" $) $role.suffix }}
{{- range $namespace, $granted := $rules }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
{{- $metadata := include "hypershift-exporter/metadata" (list $ (dict "name" $name "namespace" $namespace "clusterScoped" (empty $namespace))) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ $metadata }}
rules: {{- toYaml $granted | nindent 2 }}
{{- with $role.holder }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ $metadata }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ quote . }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
