{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
{{ include "hypershift-exporter.metadata" (list . (dict
  "name" (include "hypershift-exporter.serviceAccount" .) "annotations" .Values.serviceAccount.annotations)) }}
{{- end }}

{{- /* Each grant is a rule and the namespaces that it holds in. The empty name stands for the whole cluster. */}}
{{- define "hypershift-exporter.grants" }}
{{- $selected := .Values.namespaces | default (list "") }}
grants:
  - in: {{ toJson $selected }}
    rule: {apiGroups: [hypershift.openshift.io], resources: [hostedclusters, nodepools], verbs: [list, watch]}
  - in: [""]
    rule: {apiGroups: [""], resources: [configmaps], resourceNames: [rosa-cpus-instance-types-config], verbs: [list, watch]}
  {{- if .Values.ledger.enabled }}
  # Its UID names the management cluster in the ledger.
  - in: [""]
    rule: {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
  {{- end }}
  {{- if has .Values.workloads (list "all" "management") }}
  # Control-plane namespaces come and go, so no Role can be put in them beforehand.
  - in: [""]
    rule: {apiGroups: [""], resources: [pods, persistentvolumeclaims, services, replicationcontrollers], verbs: [list, watch]}
  - in: [""]
    rule: {apiGroups: [apps], resources: [replicasets], verbs: [list, watch]}
  - in: [""]
    rule: {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
  - in: [""]
    rule: {apiGroups: [kubevirt.io], resources: [virtualmachineinstances], verbs: [list, watch]}
  {{- end }}
  {{- if .Values.guests.enabled }}
  {{- $secret := splitList "/" .Values.guests.secret }}
  {{- $namespace := initial $secret | first | default "{namespace}" }}
  # As narrow as the fixed parts of guests.secret allow.
  - in: {{ eq $namespace "{namespace}" | ternary $selected (list (contains "{" $namespace | ternary "" $namespace)) | toJson }}
    rule:
      apiGroups: [""]
      resources: [secrets]
      verbs: [get]
      {{- if and (last $secret) (not (contains "{" (last $secret))) }}
      resourceNames: [{{ last $secret | quote }}]
      {{- end }}
  {{- end }}
{{- end }}

{{- if .Values.rbac.create }}
{{- $rules := dict }}
{{- range $grant := (include "hypershift-exporter.grants" . | fromYaml).grants }}
  {{- range $grant.in }}
    {{- $_ := set $rules . (append (get $rules . | default list) $grant.rule) }}
  {{- end }}
{{- end }}
{{- $name := printf "%s:%s" .Release.Namespace (include "hypershift-exporter.name" .) }}
{{- range $namespace, $granted := $rules }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
{{- $metadata := include "hypershift-exporter.metadata" (list $ (dict "name" $name "namespace" $namespace "clusterScoped" (empty $namespace))) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ $metadata }}
rules: {{- toYaml $granted | nindent 2 }}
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
    name: {{ include "hypershift-exporter.serviceAccount" $ | quote }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
