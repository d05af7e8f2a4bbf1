{{/* Each grant is a rule and the namespaces that it holds in. The empty name stands for the whole cluster. */}}
{{- define "hypershift-exporter/grants" }}
{{- $selected := .Values.namespaces | uniq | default (list "") }}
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
  - in: [""]
    rule: {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [list, watch]}
  {{- if .Values.allocationLabels }}
  - in: [""]
    rule: {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  {{- end }}
  {{- end }}
  {{- if .Values.guests.enabled }}
  {{- $secret := include "hypershift-exporter/guestSecret" . | splitList "/" }}
  {{- $namespace := initial $secret | first | default "{namespace}" }}
  # As narrow as the fixed parts of the Secret's template allow.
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
