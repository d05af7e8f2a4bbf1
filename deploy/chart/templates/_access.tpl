{{/*
How the exporter's port and the console's are guarded. Each gives a dict of:
  name       of its Service
  signIn     token, anonymous or kubernetes, or oidc if that is the only way
  authToken  the values of its token
  oidc       the values of OpenID Connect
  issuer     of its certificate: user, openshift or chart; empty for plain HTTP
  tlsSecret  the Secret with that certificate
*/}}
{{- define "hypershift-exporter/access" -}}
{{- include "hypershift-exporter/accessOf" (dict
  "name" (include "hypershift-exporter/name" .)
  "own" .Values
  "authToken" .Values.authToken
  "otherwise" "kubernetes"
  "hasTls" .Values.tls.enabled
  "hasServiceCa" (include "hypershift-exporter/onOpenShift" .)) }}
{{- end }}

{{- define "hypershift-exporter/console/access" -}}
{{- $console := .Values.console }}
{{- $switch := toString $console.tls.enabled }}
{{- /* An Ingress has no standard way to ask for an HTTPS backend. */}}
{{- $autoTls := or $console.tls.secretName (not $console.ingress.enabled) }}
{{- /* A console that customers reach takes neither Prometheus's token nor the cluster's, unless it is told to. */}}
{{- $hasOwnWay := or $console.authToken.secretName $console.oidc.issuer }}
{{- include "hypershift-exporter/accessOf" (dict
  "name" (include "hypershift-exporter/console/name" .)
  "own" $console
  "authToken" (empty $hasOwnWay | ternary .Values.authToken $console.authToken)
  "otherwise" (or (empty $console.oidc.issuer) $console.kubernetesTokens | ternary "kubernetes" "oidc")
  "hasTls" (or (eq $switch "true") (and (eq $switch "auto") $autoTls))
  "hasServiceCa" (or $console.route.enabled (include "hypershift-exporter/onOpenShift" .))) }}
{{- end }}

{{- define "hypershift-exporter/accessOf" -}}
name: {{ quote .name }}
signIn: {{ if .authToken.secretName }}token{{ else if .own.allowAnonymous }}anonymous{{ else }}{{ .otherwise }}{{ end }}
authToken: {{ toJson .authToken }}
oidc: {{ toJson .own.oidc }}
{{- if not .hasTls }}
issuer: ""
{{- else if .own.tls.secretName }}
issuer: user
tlsSecret: {{ quote .own.tls.secretName }}
{{- else if .hasServiceCa }}
issuer: openshift
tlsSecret: {{ .name }}-serving-cert
{{- else }}
issuer: chart
tlsSecret: {{ .name }}-self-signed
{{- end }}
{{- end }}

{{/* Takes one of those dicts. */}}
{{- define "hypershift-exporter/accessArgs" }}
{{- if .issuer }}
- --tls-cert=/etc/hypershift-exporter/tls/tls.crt
- --tls-key=/etc/hypershift-exporter/tls/tls.key
{{- end }}
{{- if eq .signIn "token" }}
- --auth-token-file=/etc/hypershift-exporter/auth/token
{{- else if eq .signIn "anonymous" }}
- --allow-anonymous
{{- else if eq .signIn "kubernetes" }}
- --auth-kubernetes
{{- end }}
{{- include "hypershift-exporter/oidcArgs" . }}
{{- end }}

{{/* The ServiceAccount that Prometheus scrapes as, and its token's Secret. Empty if the chart makes none. */}}
{{- define "hypershift-exporter/scraper" -}}
{{- if and (include "hypershift-exporter/hasServiceMonitor" .) (eq (include "hypershift-exporter/access" . | fromYaml).signIn "kubernetes") }}
{{- include "hypershift-exporter/name" . }}-scraper
{{- end }}
{{- end }}

{{/* The beginning of every role's name. ClusterRoles share one space of names. */}}
{{- define "hypershift-exporter/role" -}}
{{ .Release.Namespace }}:{{ include "hypershift-exporter/name" . }}
{{- end }}
