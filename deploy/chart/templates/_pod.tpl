{{/* What every pod has. Takes the root, and a dict of the fields that place it. */}}
{{- define "hypershift-exporter/podSettings" -}}
{{- /* Their variables would begin with HYPERSHIFT_EXPORTER_, as the options do. */ -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
  {{- if not (include "hypershift-exporter/onOpenShift" (first .)) }}
  fsGroup: 65532
  {{- end }}
{{- with (first .).Values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - {{ kindIs "map" . | ternary . (dict "name" .) | toJson }}
  {{- end }}
{{- end }}
{{- range $field, $value := last . }}
{{- if $value }}
{{ dict $field $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* What every container of the exporter's image has. */}}
{{- define "hypershift-exporter/containerSettings" -}}
{{- $version := .Chart.AppVersion }}
{{- with .Values.image -}}
image: {{ print .repository (empty .digest | ternary (print ":" (.tag | default $version)) (print "@" .digest)) | quote }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/* What other commands share with `serve` is in the environment, where `kubectl exec` finds it too. */}}
{{- define "hypershift-exporter/env" -}}
{{- $settings := dict
  "NAMESPACE" (join " " .Values.namespaces)
  "COUNT" .Values.count
  "WORKLOADS" .Values.workloads
  "ALLOCATION_LABEL" (join " " .Values.allocationLabels)
  "EC2_REGION" .Values.ec2Region
  "EC2_INVENTORY" .Values.ec2Inventory
  "EC2_ROLE" .Values.ec2Role
  "TRANSITION_LIMIT" .Values.transitionLimit
  "CLUSTER_URL" (include "hypershift-exporter/clusterUrl" .)
  "NO_MACHINES" .Values.noMachines
  "NO_GUESTS" (not .Values.guests.enabled)
  "GUEST_PROXY" .Values.guests.proxy.url
  "GUEST_SECRET" (include "hypershift-exporter/guestSecret" .)
  "GUEST_SERVER" (include "hypershift-exporter/guestServer" .)
  "LEDGER" (include "hypershift-exporter/claim" . | empty | ternary "" "/var/lib/hypershift-exporter/ledger.db") }}
{{- range $option, $value := $settings }}
{{- if $value }}
- name: HYPERSHIFT_EXPORTER_{{ $option }}
  value: {{ quote $value }}
{{- end }}
{{- end }}
{{- include "hypershift-exporter/secretEnv" (dict "GUEST_PROXY" .Values.guests.proxy "LEDGER" .Values.ledger.postgresql) }}
{{- include "hypershift-exporter/pricesEnv" . }}
{{- with .Values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* Takes a dict of options, each with the values that may name its Secret. */}}
{{- define "hypershift-exporter/secretEnv" }}
{{- range $option, $_ := . }}
{{- if .secretName }}
- name: HYPERSHIFT_EXPORTER_{{ $option }}
  valueFrom:
    secretKeyRef:
      name: {{ quote .secretName }}
      key: {{ quote .secretKey }}
{{- end }}
{{- end }}
{{- end }}

{{- define "hypershift-exporter/pricesEnv" }}
{{- if include "hypershift-exporter/prices" . }}
- name: HYPERSHIFT_EXPORTER_PRICES
  value: /etc/hypershift-exporter/prices/prices.yaml
{{- end }}
{{- end }}

{{/* Takes the root and the shard's index. */}}
{{- define "hypershift-exporter/args" -}}
{{- $shard := last . }}
{{- $access := include "hypershift-exporter/access" (first .) | fromYaml }}
{{- with (first .).Values -}}
- serve
- --listen=:8080
- --shard={{ $shard }}/{{ .shards }}
- --log-level={{ .logLevel }}
- --log-format={{ .logFormat }}
{{- if .shadow }}
- --shadow
{{- end }}
{{- if and .delivery.enabled (eq $shard 0) }}
- --deliver
{{- end }}
{{- if .guests.nodeStats }}
- --node-stats
{{- end }}
{{- if not .ledger.enabled }}
- --no-ledger
{{- end }}
{{- if .ledger.noShowback }}
- --no-showback
{{- end }}
{{- with .ledger.accountLabel }}
- {{ printf "--account-label=%s" . | quote }}
{{- end }}
{{- range .ledger.meterLabels }}
- {{ printf "--meter-label=%s" . | quote }}
{{- end }}
{{- with .maxGuestMemory }}
- {{ printf "--max-guest-memory=%s" . | quote }}
{{- end }}
{{- with .maxWorkloadMemory }}
- {{ printf "--max-workload-memory=%s" . | quote }}
{{- end }}
{{- include "hypershift-exporter/accessArgs" $access }}
{{- with .extraArgs }}
{{ toYaml . }}
{{- end }}
{{- end }}
{{- end }}

{{/*
Takes what hypershift-exporter/deployment does.
Secrets and the prices are mounted whole: a file mounted by subPath would not follow a change.
They are optional, since usage is recorded without them, but not without a pod.
The issuer's CA is read only at start. As an annotation it cannot be missing, and a new one replaces the pods.
*/}}
{{- define "hypershift-exporter/storage" -}}
{{- $it := last . }}
{{- $prices := include "hypershift-exporter/prices" (first .) -}}
annotations: {{ empty $it.access.oidc.ca | ternary dict (dict "hypershift-exporter/oidc-ca" $it.access.oidc.ca) | toJson }}
volumes:
  - {name: tmp, emptyDir: {}}
  {{- with $it.claim }}
  - {name: ledger, persistentVolumeClaim: {claimName: {{ quote . }}}}
  {{- end }}
  {{- with $it.access.tlsSecret }}
  - {name: tls, secret: {secretName: {{ quote . }}, optional: true}}
  {{- end }}
  {{- with $it.access.authToken.secretName }}
  - {name: auth, secret: {secretName: {{ quote . }}, optional: true, items: [{key: {{ quote $it.access.authToken.secretKey }}, path: token}]}}
  {{- end }}
  {{- if $it.access.oidc.ca }}
  - name: oidc-ca
    downwardAPI:
      items: [{path: ca.crt, fieldRef: {fieldPath: "metadata.annotations['hypershift-exporter/oidc-ca']"}}]
  {{- end }}
  {{- if $prices }}
  - name: price-file
    configMap:
      name: {{ quote $prices }}
      items: [{key: {{ quote (first .).Values.prices.configMapKey }}, path: prices.yaml}]
      optional: true
  {{- end }}
mounts:
  - {name: tmp, mountPath: /tmp}
  {{- if $it.claim }}
  - {name: ledger, mountPath: /var/lib/hypershift-exporter}
  {{- end }}
  {{- if $it.access.tlsSecret }}
  - {name: tls, mountPath: /etc/hypershift-exporter/tls, readOnly: true}
  {{- end }}
  {{- if $it.access.authToken.secretName }}
  - {name: auth, mountPath: /etc/hypershift-exporter/auth, readOnly: true}
  {{- end }}
  {{- if $it.access.oidc.ca }}
  - {name: oidc-ca, mountPath: /etc/hypershift-exporter/oidc, readOnly: true}
  {{- end }}
  {{- if $prices }}
  - {name: price-file, mountPath: /etc/hypershift-exporter/prices, readOnly: true}
  {{- end }}
{{- end }}
