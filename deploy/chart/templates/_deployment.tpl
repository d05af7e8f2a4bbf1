{{/*
A Deployment, and a PodDisruptionBudget if it has replicas. Takes the root and a dict of:
  name, labels, selector
  own        the values with its replicas, resources, podLabels, podAnnotations, extraContainers and extraVolumes
  pod        further fields of the pod
  container  the container's name, args and env, and any secret with more variables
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
{{- $confined := (include "hypershift-exporter/containerSettings" . | fromYaml).securityContext }}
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
      {{- with merge (dict) $storage.annotations $own.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- toYaml $it.pod | nindent 6 }}
      {{- include "hypershift-exporter/podSettings" (list . (pick .Values "priorityClassName" "nodeSelector" "tolerations" "affinity")) | nindent 6 }}
      containers:
        - name: {{ $it.container.name }}
          {{- include "hypershift-exporter/containerSettings" . | nindent 10 }}
          args: {{- trim $it.container.args | nindent 12 }}
          env:
            - {name: HYPERSHIFT_EXPORTER_MAX_MEMORY, valueFrom: {resourceFieldRef: {resource: limits.memory}}}
            {{- trim $it.container.env | nindent 12 }}
          {{- with $it.container.secret }}
          {{- /* Optional, since usage is recorded without it, but not without a pod. */}}
          envFrom: [{secretRef: {name: {{ quote . }}, optional: true}}]
          {{- end }}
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
          volumeMounts: {{- concat $storage.mounts $own.extraVolumeMounts | toYaml | nindent 12 }}
        {{- if $it.access.oidc.proxy.secretName }}
        {{- $mounts := list }}
        {{- range $storage.mounts }}
          {{- if has .name (list "tls" "oidc-ca") }}{{ $mounts = append $mounts . }}{{ end }}
        {{- end }}
        - {{ include "hypershift-exporter/proxy" $it.access | indent 10 | trim }}
          securityContext: {{ toJson $confined }}
          volumeMounts: {{ toJson $mounts }}
        {{- end }}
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
