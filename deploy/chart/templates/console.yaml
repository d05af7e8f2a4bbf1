{{- if and (include "hypershift-exporter/begin" .) .Values.console.enabled }}
{{- $console := .Values.console }}
{{- $access := include "hypershift-exporter/console/access" . | fromYaml }}
{{- $name := $access.name }}
{{- $selector := include "hypershift-exporter/console/selector" . | fromYaml }}
{{- $port := empty $access.issuer | ternary "http" "https" }}
{{- $pod := dict "automountServiceAccountToken" false }}
{{- if eq $access.signIn "kubernetes" }}
{{- $pod = dict "serviceAccountName" $name }}
apiVersion: v1
kind: ServiceAccount
{{ include "hypershift-exporter/console/metadata" (list . dict) }}
{{- end }}
{{- include "hypershift-exporter/deployment" (list . (dict
  "name" $name
  "labels" $selector
  "selector" $selector
  "own" $console
  "pod" $pod
  "container" (dict
    "name" "console"
    "args" (include "hypershift-exporter/console/args" .)
    "env" (include "hypershift-exporter/console/env" .))
  "port" $port
  "access" $access)) }}

{{- $rules := list }}
{{- if $console.networkPolicy.from }}
  {{- $rules = list (dict "from" $console.networkPolicy.from) }}
{{- else if $console.ingress.enabled }}
  {{- /* The controller could be anywhere, and passes on everybody's requests anyway. */}}
  {{- $rules = list dict }}
{{- else if $console.route.enabled }}
  {{- $routers := dict "matchLabels" (dict "policy-group.network.openshift.io/ingress" "") }}
  {{- $rules = list (dict "from" (list (dict "namespaceSelector" $routers))) }}
{{- end }}
{{- $target := empty $console.oidc.proxy.secretName | ternary ($console.service.targetPort | default $port) "sign-in" }}
{{- include "hypershift-exporter/service" (list . (dict
  "access" $access
  "labels" $selector
  "selector" $selector
  "annotations" $console.service.annotations
  "ports" (list (dict "name" $port "port" $console.service.port "targetPort" $target))
  "ingress" $rules)) }}

{{- /* A question may wait 60 s, take 120 s and wait 10 s to be sent. The router gives up after 30 s, and nginx after 60 s. */}}
{{- $routerTimeout := dict "haproxy.router.openshift.io/timeout" "200s" }}
{{- $nginx := dict "nginx.ingress.kubernetes.io/proxy-read-timeout" "200" }}
{{- /* The proxy's cookies hold the tokens, and outgrow the 4k that nginx has for an answer's headers. */}}
{{- if $console.oidc.proxy.secretName }}
  {{- $_ := set $nginx "nginx.ingress.kubernetes.io/proxy-buffer-size" "16k" }}
  {{- $_ = set $nginx "nginx.ingress.kubernetes.io/proxy-busy-buffers-size" "32k" }}
{{- end }}

{{- with $console.ingress }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "hypershift-exporter/console/metadata" (list $ (merge dict .annotations $routerTimeout $nginx)) }}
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
{{ include "hypershift-exporter/console/metadata" (list $ (merge dict .annotations $routerTimeout)) }}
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
