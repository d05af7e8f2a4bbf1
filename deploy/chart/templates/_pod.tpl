{{/* What other commands share with `serve` is in the environment, where `kubectl exec` finds it too. */}}
{{- define "hypershift-exporter/env" -}}
{{- $settings := dict
  "NAMESPACE" (join " " .Values.namespaces)
  "COUNT" .Values.count
  "WORKLOADS" .Values.workloads
  "ALLOCATION_LABEL" (join " " .Values.allocationLabels)
  "EC2_REGION" .Values.ec2Region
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
{{- range $option, $_ := dict "GUEST_PROXY" .Values.guests.proxy "LEDGER" .Values.ledger.postgresql }}
{{- if .secretName }}
- name: HYPERSHIFT_EXPORTER_{{ $option }}
  valueFrom:
    secretKeyRef:
      name: {{ quote .secretName }}
      key: {{ quote .secretKey }}
{{- end }}
{{- end }}
{{- with .Values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* Takes the root and the shard's index. */}}
{{- define "hypershift-exporter/args" -}}
{{- $shard := last . }}
{{- with (first .).Values -}}
- serve
- --listen=:8080
- --shard={{ $shard }}/{{ .shards }}
- --log-level={{ .logLevel }}
- --log-format={{ .logFormat }}
{{- if .shadow }}
- --shadow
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
{{- if .tls.secretName }}
- --tls-cert=/etc/hypershift-exporter/tls/tls.crt
- --tls-key=/etc/hypershift-exporter/tls/tls.key
{{- end }}
{{- if .authToken.secretName }}
- --auth-token-file=/etc/hypershift-exporter/auth/token
{{- end }}
{{- with .extraArgs }}
{{ toYaml . }}
{{- end }}
{{- end }}
{{- end }}

{{/* Secrets are mounted whole: a file mounted by subPath would not follow a rotation. */}}
{{- define "hypershift-exporter/storage" -}}
volumes:
  - {name: tmp, emptyDir: {}}
  {{- with include "hypershift-exporter/claim" . }}
  - {name: ledger, persistentVolumeClaim: {claimName: {{ quote . }}}}
  {{- end }}
  {{- with .Values.tls.secretName }}
  - {name: tls, secret: {secretName: {{ quote . }}}}
  {{- end }}
  {{- with .Values.authToken.secretName }}
  - {name: auth, secret: {secretName: {{ quote . }}, items: [{key: {{ quote $.Values.authToken.secretKey }}, path: token}]}}
  {{- end }}
mounts:
  - {name: tmp, mountPath: /tmp}
  {{- if include "hypershift-exporter/claim" . }}
  - {name: ledger, mountPath: /var/lib/hypershift-exporter}
  {{- end }}
  {{- if .Values.tls.secretName }}
  - {name: tls, mountPath: /etc/hypershift-exporter/tls, readOnly: true}
  {{- end }}
  {{- if .Values.authToken.secretName }}
  - {name: auth, mountPath: /etc/hypershift-exporter/auth, readOnly: true}
  {{- end }}
{{- end }}
