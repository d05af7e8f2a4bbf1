{{- if and (include "hypershift-exporter/begin" .) .Values.console.enabled }}
{{- $console := .Values.console }}
{{- $name := include "hypershift-exporter/console/name" . }}
{{- $selector := include "hypershift-exporter/console/selector" . | fromYaml }}
{{- $port := empty $console.tls.secretName | ternary "http" "https" }}
{{- include "hypershift-exporter/deployment" (list . (dict
  "name" $name
  "labels" $selector
  "selector" $selector
  "own" $console
  "pod" (dict "automountServiceAccountToken" false)
  "container" (dict
    "name" "console"
    "args" (include "hypershift-exporter/console/args" .)
    "env" (include "hypershift-exporter/console/env" .))
  "port" $port
  "authToken" (include "hypershift-exporter/console/secrets" . | fromYaml).authToken)) }}
---
apiVersion: v1
kind: Service
{{ include "hypershift-exporter/console/metadata" (list . $console.service.annotations) }}
spec:
  selector: {{- toYaml $selector | nindent 4 }}
  ports:
    - name: {{ $port }}
      port: {{ $console.service.port }}
      targetPort: {{ $port }}

{{- with $console.ingress }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "hypershift-exporter/console/metadata" (list $ .annotations) }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecretName }}
  tls:
    - hosts: [{{ quote .host }}]
      secretName: {{ quote .tlsSecretName }}
  {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - path: {{ quote .path }}
            pathType: {{ .pathType }}
            backend:
              service: {name: {{ quote $name }}, port: {name: {{ $port }}}}
{{- end }}
{{- end }}

{{- with $console.route }}
{{- if .enabled }}
---
apiVersion: route.openshift.io/v1
kind: Route
{{ include "hypershift-exporter/console/metadata" (list $ .annotations) }}
spec:
  {{- with .host }}
  host: {{ quote . }}
  {{- end }}
  to: {kind: Service, name: {{ quote $name }}}
  port: {targetPort: {{ $port }}}
  tls:
    termination: {{ eq $port "https" | ternary "reencrypt" "edge" }}
    insecureEdgeTerminationPolicy: Redirect
    {{- with .destinationCACertificate }}
    destinationCACertificate: {{ quote . }}
    {{- end }}
{{- end }}
{{- end }}
{{- end }}
