{{/*
A Deployment, and a PodDisruptionBudget if it has replicas. Takes the root and a dict of:
  name, labels, selector
  own        the values with its replicas, resources, podLabels, podAnnotations, extraContainers and extraVolumes
  pod        further fields of the pod
  container  the container's name, args and env
  port       the name of its port
  claim      the ledger's volume claim, if it mounts one
  access     how its port is guarded
*/}}
{{- define "hypershift-exporter/deployment" }}
{{- $it := last . }}
{{- $own := $it.own }}
{{- with first . }}
{{- $storage := include "hypershift-exporter/storage" (list . $it) | fromYaml }}
{{- $scheme := empty $it.access.issuer | ternary "HTTP" "HTTPS" }}
{{- $confined := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "hypershift-exporter/metadata" (list . (pick $it "name" "labels")) }}
spec:
  replicas: {{ $own.replicas }}
  selector:
    matchLabels: {{- toYaml $it.selector | nindent 6 }}
  strategy:
    {{- if $it.claim }}
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  template:
    metadata:
      labels: {{- merge (dict) $it.selector (include "hypershift-exporter/labels" . | fromYaml) $own.podLabels | toYaml | nindent 8 }}
      {{- with $own.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- toYaml $it.pod | nindent 6 }}
      {{- /* Their variables would begin with HYPERSHIFT_EXPORTER_, as the options do. */}}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
        {{- if not (include "hypershift-exporter/onOpenShift" .) }}
        fsGroup: 65532
        {{- end }}
      containers:
        - name: {{ $it.container.name }}
          {{- $version := .Chart.AppVersion }}
          {{- with .Values.image }}
          image: {{ print .repository (empty .digest | ternary (print ":" (.tag | default $version)) (print "@" .digest)) | quote }}
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          args: {{- trim $it.container.args | nindent 12 }}
          env:
            - {name: HYPERSHIFT_EXPORTER_MAX_MEMORY, valueFrom: {resourceFieldRef: {resource: limits.memory}}}
            {{- trim $it.container.env | nindent 12 }}
          ports:
            - {name: {{ $it.port }}, containerPort: 8080}
          {{- /* Not /readyz: a restart cures no outage of the API server, and loses what waits for the ledger. */}}
          livenessProbe:
            httpGet: {path: /healthz, port: {{ $it.port }}, scheme: {{ $scheme }}}
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 8
          readinessProbe:
            httpGet: {path: /readyz, port: {{ $it.port }}, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml $own.resources | nindent 12 }}
          securityContext: {{- toYaml $confined | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts: {{- concat $storage.mounts $own.extraVolumeMounts | toYaml | nindent 12 }}
        {{- range $own.extraContainers }}
        - {{ set (deepCopy .) "securityContext" (.securityContext | default $confined) | toJson }}
        {{- end }}
      volumes: {{- concat $storage.volumes $own.extraVolumes | toYaml | nindent 8 }}
      {{- if gt (int $own.replicas) 1 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- toYaml $it.selector | nindent 14 }}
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
{{- if gt (int $own.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "hypershift-exporter/metadata" (list . (pick $it "name" "labels")) }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- toYaml $it.selector | nindent 6 }}
{{- end }}
{{- end }}
{{- end }}
