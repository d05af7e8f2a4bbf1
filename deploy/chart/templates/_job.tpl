{{/*
A CronJob on the ledger. Takes the root and a dict of:
  task       the end of its name, and its container's name
  schedule
  container  the container's command, if it is not the image's, and args
  output     the claim that it writes to, if any
*/}}
{{- define "hypershift-exporter/job" }}
{{- $it := last . }}
{{- with first . }}
{{- $own := .Values.jobs }}
{{- $claim := include "hypershift-exporter/claim" . }}
{{- $storage := include "hypershift-exporter/storage" (list . (dict "claim" $claim "access" (dict "authToken" dict "oidc" dict))) | fromYaml }}
{{- $volumes := $storage.volumes }}
{{- $mounts := $storage.mounts }}
{{- with $it.output }}
  {{- $volumes = append $volumes (dict "name" "output" "persistentVolumeClaim" (dict "claimName" .)) }}
  {{- $mounts = append $mounts (dict "name" "output" "mountPath" "/output") }}
{{- end }}
{{- /* Another application name keeps its pods out of the Services, the NetworkPolicies and the disruption budgets. */}}
{{- $labels := dict "app.kubernetes.io/name" (printf "%s-jobs" (include "hypershift-exporter/application" . | trunc 58)) }}
{{- $placement := pick .Values "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- if $claim }}
  {{- /* Only the exporter's node can mount the volume, and SQLite's locks and shared memory hold only within it. */}}
  {{- $exporter := dict "matchLabels" (include "hypershift-exporter/selector" . | fromYaml) }}
  {{- $term := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" $exporter }}
  {{- $_ := set $placement "affinity" (dict "podAffinity" (dict "requiredDuringSchedulingIgnoredDuringExecution" (list $term))) }}
{{- end }}
---
apiVersion: batch/v1
kind: CronJob
{{ include "hypershift-exporter/metadata" (list . (dict "name" (include "hypershift-exporter/jobName" (list . $it.task)) "labels" $labels)) }}
spec:
  schedule: {{ quote $it.schedule }}
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 21600
  jobTemplate:
    spec:
      backoffLimit: 2
      {{- /* One that hangs would hold up the next, and keep the ledger's volume on its node. */}}
      activeDeadlineSeconds: {{ div (include "hypershift-exporter/milliseconds" $own.timeout) 1000 }}
      template:
        metadata:
          labels: {{- merge (dict) $labels (include "hypershift-exporter/labels" . | fromYaml) $own.podLabels | toYaml | nindent 12 }}
          {{- with $own.podAnnotations }}
          annotations: {{- toYaml . | nindent 12 }}
          {{- end }}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          {{- include "hypershift-exporter/podSettings" (list . $placement) | nindent 10 }}
          containers:
            - name: {{ $it.task }}
              {{- include "hypershift-exporter/containerSettings" . | nindent 14 }}
              {{- toYaml $it.container | nindent 14 }}
              env:
                {{- if $claim }}
                - {name: HYPERSHIFT_EXPORTER_LEDGER, value: /var/lib/hypershift-exporter/ledger.db}
                {{- end }}
                {{- include "hypershift-exporter/secretEnv" (dict "LEDGER" .Values.ledger.postgresql) | trim | nindent 16 }}
                {{- include "hypershift-exporter/pricesEnv" . | trim | nindent 16 }}
                {{- with $own.extraEnv }}
                {{- toYaml . | nindent 16 }}
                {{- end }}
              {{- /* The values of an earlier version have none, and a job must not take the exporter's node's memory. */}}
              resources: {{- toYaml $own.resources | nindent 16 }}
              volumeMounts: {{- concat $mounts $own.extraVolumeMounts | toYaml | nindent 16 }}
          volumes: {{- concat $volumes $own.extraVolumes | toYaml | nindent 12 }}
{{- end }}
{{- end }}

{{/* Takes the root and the task. A CronJob's name has at most 52 characters, and a digest keeps cut ones apart. */}}
{{- define "hypershift-exporter/jobName" -}}
{{- $name := include "hypershift-exporter/name" (first .) }}
{{- if gt (len $name) 45 }}{{ $name = printf "%s-%s" (trunc 38 $name) (sha256sum $name | trunc 6) }}{{ end }}
{{- printf "%s-%s" $name (last .) }}
{{- end }}
