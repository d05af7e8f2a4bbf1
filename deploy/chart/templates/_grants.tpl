{{/*
Each role has a suffix for its name, the ServiceAccount that holds it, if any, and grants.
A grant is a rule and the namespaces that it holds in. The empty name stands for the whole cluster.
*/}}
{{- define "hypershift-exporter/roles" }}
{{- $exporterReviews := eq (include "hypershift-exporter/access" . | fromYaml).signIn "kubernetes" }}
{{- $console := include "hypershift-exporter/console/access" . | fromYaml }}
{{- $consoleReviews := and .Values.console.enabled (eq $console.signIn "kubernetes") }}
roles:
- suffix: ""
  holder: {{ include "hypershift-exporter/serviceAccount" . | quote }}
  grants:
  {{- include "hypershift-exporter/fleetGrants" . }}
  {{- if .Values.guests.enabled }}{{ include "hypershift-exporter/secretGrant" . }}{{ end }}
  {{- if $exporterReviews }}{{ include "hypershift-exporter/reviewGrants" . }}{{ end }}
{{- if $consoleReviews }}
- suffix: ":console"
  holder: {{ quote $console.name }}
  grants:
  {{- include "hypershift-exporter/reviewGrants" . }}
{{- end }}
{{- if $exporterReviews }}
- suffix: ":metrics"
  holder: {{ include "hypershift-exporter/scraper" . | quote }}
  grants:
  - in: [""]
    rule: {apiGroups: [hypershift-exporter.io], resources: [metrics], verbs: [get]}
{{- end }}
{{- if or $exporterReviews $consoleReviews }}
- suffix: ":accounts"
  grants:
  - in: [""]
    rule: {apiGroups: [hypershift-exporter.io], resources: [accounts], verbs: [get]}
{{- end }}
{{- end }}

{{- define "hypershift-exporter/reviewGrants" }}
  - in: [""]
    rule: {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - in: [""]
    rule: {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
{{- end }}

{{- define "hypershift-exporter/fleetGrants" }}
  - in: {{ .Values.namespaces | default (list "") | uniq | toJson }}
    rule: {apiGroups: [hypershift.openshift.io], resources: [hostedclusters, nodepools], verbs: [list, watch]}
  - in: [""]
    rule: {apiGroups: [""], resources: [configmaps], resourceNames: [rosa-cpus-instance-types-config], verbs: [list, watch]}
  {{- if .Values.ledger.enabled }}
  # Its UID names the management cluster in the ledger.
  - in: [""]
    rule: {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
  {{- end }}
  # The rest is in control-plane namespaces, which come and go, so no Role can be put in them beforehand.
  {{- if not .Values.noMachines }}
  - in: [""]
    rule: {apiGroups: [cluster.x-k8s.io], resources: [machines], verbs: [list, watch]}
  - in: [""]
    rule:
      apiGroups: [infrastructure.cluster.x-k8s.io]
      resources: [awsmachines, azuremachines, gcpmachines, ibmpowervsmachines, kubevirtmachines, openstackmachines]
      verbs: [list, watch]
  - in: [""]
    rule: {apiGroups: [capi-provider.agent-install.openshift.io], resources: [agentmachines], verbs: [list, watch]}
  {{- end }}
  {{- if has .Values.workloads (list "all" "management") }}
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
{{- end }}

{{/* The right to guests' Secrets is limited to one name, or to one namespace that holds nothing else. */}}
{{- define "hypershift-exporter/secretGrant" }}
{{- $secret := include "hypershift-exporter/guestSecret" . | splitList "/" }}
{{- $name := last $secret }}
{{- $namespace := initial $secret | first | default "{namespace}" }}
{{- $selected := uniq .Values.namespaces }}
{{- $in := list $namespace }}
{{- if and (eq $namespace "{namespace}") $selected }}
  {{- $in = $selected }}
{{- else if contains "{" $namespace }}
  {{- $in = list "" }}
{{- end }}
{{- $holdsOtherSecrets := or
  (regexMatch "[{]|^(clusters|local-cluster|hypershift|default|kube-.*|openshift(-.*)?)$" $namespace)
  (has $namespace (append $selected .Release.Namespace)) }}
{{- if and (contains "{" $name) $holdsOtherSecrets }}
  {{- fail (printf "guests.secret would need the right to every Secret in %s. Use one name for all guests, as in {control_plane_namespace}/admin-kubeconfig, or a namespace for these Secrets alone, as in guest-readers/{namespace}-{name}" (join ", " $in | default "the cluster")) }}
{{- end }}
  - in: {{ toJson $in }}
    rule:
      apiGroups: [""]
      resources: [secrets]
      verbs: [get]
      {{- if not (contains "{" $name) }}
      resourceNames: [{{ quote $name }}]
      {{- end }}
{{- end }}
