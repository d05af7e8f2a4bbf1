{{- if include "hypershift-exporter/begin" . }}
{{- $storage := include "hypershift-exporter/storage" . | fromYaml }}
{{- $scheme := empty .Values.tls.secretName | ternary "HTTP" "HTTPS" }}
{{- range $shard := until (int .Values.shards) }}
{{- with $ }}
{{- /* Shard 0 has the plain name, so that it stays in place when shards are added. */}}
{{- $name := print (include "hypershift-exporter/name" .) (eq $shard 0 | ternary "" (printf "-shard-%d" $shard)) }}
{{- $selector := include "hypershift-exporter/selector" . | fromYaml | merge (dict "hypershift-exporter/shard" (toString $shard)) }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "hypershift-exporter/metadata" (list . (dict "name" $name)) }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  strategy:
    {{- if include "hypershift-exporter/claim" . }}
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  template:
    metadata:
      labels: {{- merge (dict) $selector (include "hypershift-exporter/labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "hypershift-exporter/serviceAccount" . | quote }}
      {{- /* Their variables would begin with HYPERSHIFT_EXPORTER_, as the options do. */}}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
        {{- if not (include "hypershift-exporter/isOn" (list . .Values.openshift "security.openshift.io/v1")) }}
        fsGroup: 65532
        {{- end }}
      containers:
        - name: exporter
          {{- with .Values.image }}
          image: {{ print .repository (empty .digest | ternary (print ":" (.tag | default $.Chart.AppVersion)) (print "@" .digest)) | quote }}
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          args: {{- include "hypershift-exporter/args" (list . $shard) | nindent 12 }}
          env: {{- include "hypershift-exporter/env" . | trim | nindent 12 }}
          ports:
            - {name: metrics, containerPort: 8080}
          {{- /* Not /readyz: a restart cures no outage of the API server, and loses what waits for the ledger. */}}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics, scheme: {{ $scheme }}}
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 8
          readinessProbe:
            httpGet: {path: /readyz, port: metrics, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts: {{- concat $storage.mounts .Values.extraVolumeMounts | toYaml | nindent 12 }}
      volumes: {{- concat $storage.volumes .Values.extraVolumes | toYaml | nindent 8 }}
      {{- if gt (int .Values.replicas) 1 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- toYaml $selector | nindent 14 }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - {{ kindIs "map" . | ternary . (dict "name" .) | toJson }}
        {{- end }}
      {{- end }}
      {{- range $field, $value := pick .Values "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{- dict $field $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "hypershift-exporter/metadata" (list . (dict "name" $name)) }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
