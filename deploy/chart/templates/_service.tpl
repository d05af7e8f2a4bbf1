{{/*
A Service, with its certificate and its NetworkPolicy. Takes the root and a dict of:
  access, labels, selector
  annotations
  ports    each with its name, port and targetPort
  ingress  a list of one rule with the peers that may connect, or an empty one for none
*/}}
{{- define "hypershift-exporter/service" }}
{{- $it := last . }}
{{- $access := $it.access }}
{{- $annotations := deepCopy $it.annotations }}
{{- if eq $access.issuer "openshift" }}
  {{- $_ := set $annotations "service.beta.openshift.io/serving-cert-secret-name" $access.tlsSecret }}
{{- end }}
{{- with first . }}
---
apiVersion: v1
kind: Service
{{ include "hypershift-exporter/metadata" (list . (dict "name" $access.name "labels" $it.labels "annotations" $annotations)) }}
spec:
  selector: {{- toYaml $it.selector | nindent 4 }}
  ports: {{- toYaml $it.ports | nindent 4 }}

{{- if eq $access.issuer "chart" }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
{{ include "hypershift-exporter/metadata" (list . (dict "name" $access.tlsSecret "labels" $it.labels)) }}
{{- /* An upgrade keeps it, since the pods and Prometheus would not get a new one at the same moment. */}}
{{- $data := (lookup "v1" "Secret" .Release.Namespace $access.tlsSecret).data }}
{{- if not $data }}
  {{- $names := list (printf "%s.%s.svc" $access.name .Release.Namespace) "localhost" }}
  {{- $made := genSelfSignedCertWithKey $access.name (list "127.0.0.1") $names 3650 (genPrivateKey "ecdsa") }}
  {{- $data = dict "tls.crt" (b64enc $made.Cert) "tls.key" (b64enc $made.Key) "ca.crt" (b64enc $made.Cert) }}
{{- end }}
data: {{- toYaml $data | nindent 2 }}
{{- end }}

{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "hypershift-exporter/metadata" (list . (dict "name" $access.name "labels" $it.labels)) }}
spec:
  podSelector:
    matchLabels: {{- toYaml $it.selector | nindent 6 }}
  policyTypes: [Ingress]
  {{- $targets := list }}
  {{- range $it.ports }}
    {{- $targets = append $targets (dict "protocol" "TCP" "port" .targetPort) }}
  {{- end }}
  {{- range $it.ingress }}
  ingress:
    - {{ merge (dict "ports" $targets) . | toJson }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
