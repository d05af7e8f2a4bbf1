{{/* These take the dict of how a port is guarded. */}}

{{- define "hypershift-exporter/oidcArgs" }}
{{- with .oidc }}
{{- if .issuer }}
- {{ print "--oidc-issuer=" .issuer | quote }}
{{- range prepend .extraAudiences .clientId }}
- {{ print "--oidc-audience=" . | quote }}
{{- end }}
- {{ print "--oidc-groups-claim=" .groupsClaim | quote }}
{{- range .staffGroups }}
- {{ print "--staff-group=" . | quote }}
{{- end }}
{{- if .ca }}
- --oidc-ca-file=/etc/hypershift-exporter/oidc/ca.crt
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/*
oauth2-proxy. It only signs browsers in: the server beside it verifies each token, and decides who sees what.
It ends if the issuer is down at its start. So it is no init container, and the server runs while the kubelet tries again.
*/}}
{{- define "hypershift-exporter/proxy" }}
{{- $proxy := .oidc.proxy }}
{{- $scheme := empty .issuer | ternary "HTTP" "HTTPS" -}}
name: oauth2-proxy
image: {{ quote $proxy.image }}
args:
  {{- if .issuer }}
  - --http-address=
  - --https-address=:4180
  - --tls-cert-file=/etc/hypershift-exporter/tls/tls.crt
  - --tls-key-file=/etc/hypershift-exporter/tls/tls.key
  {{- /* The certificate names the Service, and this hop does not leave the pod. */}}
  - --ssl-upstream-insecure-skip-verify=true
  {{- else }}
  - --http-address=:4180
  {{- end }}
  - --upstream={{ lower $scheme }}://127.0.0.1:8080
  {{- /* Longer than the 200 s of the Route and the Ingress. */}}
  - --upstream-timeout=210s

  {{- /* The login. */}}
  - --provider=oidc
  - --provider-display-name=your organisation's account
  - {{ print "--oidc-issuer-url=" .oidc.issuer | quote }}
  - {{ print "--client-id=" .oidc.clientId | quote }}
  - {{ print "--scope=" (join " " $proxy.scopes) | quote }}
  {{- if .oidc.ca }}
  - --provider-ca-file=/etc/hypershift-exporter/oidc/ca.crt
  {{- end }}
  - --code-challenge-method=S256
  - --insecure-oidc-skip-nonce=false
  - {{ print "--prompt=" $proxy.prompt | quote }}
  {{- /* A user needs no address. The groups are in the token, and a second copy would swell the cookie. */}}
  - --email-domain=*
  - --oidc-email-claim=sub
  - --oidc-groups-claim=none
  - --skip-claims-from-profile-url=true

  {{- /* With this prefix, no other host of the domain can set it. */}}
  - --cookie-name=__Host-oauth2_proxy
  - --cookie-secure=true
  - --cookie-samesite=lax
  - --cookie-expire=12h
  - --cookie-refresh={{ $proxy.refresh }}
  {{- /* For signing in from several tabs at once. */}}
  - --cookie-csrf-per-request=true
  - --cookie-csrf-per-request-limit=5

  {{- /* The ID token is all that the server believes. */}}
  - --pass-authorization-header=true
  - --pass-basic-auth=false
  - --pass-user-headers=false
  {{- /* A script's own token, of whatever kind, goes on to the server. Signing out must work without a session too. */}}
  - --skip-auth-route=^/(api/|static/|metrics($|/)|healthz$|readyz$|sign-out$)
  - --skip-auth-strip-headers=false

  {{- /* The callback's address holds the code. When it fails, the proxy logs that whole request, with its cookies. */}}
  - --request-logging=false
  - {{ `--standard-logging-format=[{{.Timestamp}}] [{{.File}}] {{if eq (printf "%.2s" .Message) "&{"}}A request was refused{{else}}{{.Message}}{{end}}` | quote }}
  {{- range $proxy.extraArgs }}
  - {{ quote . }}
  {{- end }}
env:
  {{- range $variable, $key := dict "CLIENT_SECRET" "client-secret" "COOKIE_SECRET" "cookie-secret" }}
  - name: OAUTH2_PROXY_{{ $variable }}
    valueFrom: {secretKeyRef: {name: {{ quote $proxy.secretName }}, key: {{ $key }}}}
  {{- end }}
  {{- range $proxy.extraEnv }}
  - {{ toJson . }}
  {{- end }}
ports:
  - {name: sign-in, containerPort: 4180}
livenessProbe:
  httpGet: {path: /ping, port: sign-in, scheme: {{ $scheme }}}
  periodSeconds: 15
  timeoutSeconds: 10
  failureThreshold: 8
readinessProbe:
  httpGet: {path: /ping, port: sign-in, scheme: {{ $scheme }}}
  periodSeconds: 5
  timeoutSeconds: 5
resources: {{ toJson $proxy.resources }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/* Takes the root, the beginning of the values' path, and the values that hold oidc. */}}
{{- define "hypershift-exporter/oidcRefusals" }}
{{- $prefix := index . 1 }}
{{- $own := last . }}
{{- $oidc := $own.oidc }}
{{- $name := print $prefix "oidc" }}
{{- if $oidc.issuer }}
  {{- /* The schema's own message would quote the URL. */}}
  {{- if not (regexMatch "^https://[^@/?#\\s]+(/[^?#\\s]*)?$" $oidc.issuer) }}
    {{- fail (printf "%s.issuer must be an https URL, with no user, password or query" $name) }}
  {{- end }}
  {{- if not $oidc.clientId }}
    {{- fail (printf "%s.issuer needs %s.clientId, or the tokens of every other application would be admitted" $name $name) }}
  {{- end }}
  {{- if not (or $oidc.staffGroups (include "hypershift-exporter/prices" (first .))) }}
    {{- fail (printf "%s would admit nobody: set %s.staffGroups, or give prices with `viewers`" $name $name) }}
  {{- end }}
  {{- if $own.allowAnonymous }}
    {{- fail (printf "set only one of %sallowAnonymous and %s.issuer" $prefix $name) }}
  {{- end }}
{{- else if or $oidc.clientId $oidc.extraAudiences $oidc.staffGroups $oidc.ca $oidc.proxy.secretName }}
  {{- fail (printf "%s has no effect without %s.issuer" $name $name) }}
{{- end }}
{{- if and $oidc.ca (or (contains "PRIVATE KEY" $oidc.ca) (not (contains "-----BEGIN CERTIFICATE-----" $oidc.ca))) }}
  {{- fail (printf "%s.ca must be the text of certificates in PEM, and of no key: use --set-file" $name) }}
{{- end }}
{{- if not (has "openid" $oidc.proxy.scopes) }}
  {{- fail (printf "%s.proxy.scopes must have openid, without which there is no ID token" $name) }}
{{- end }}
{{- if and $oidc.proxy.secretName $own.service.targetPort }}
  {{- fail (printf "%s.proxy is the way in, so %sservice.targetPort cannot name another" $name $prefix) }}
{{- end }}
{{- if and (or $oidc.proxy.extraArgs $oidc.proxy.extraEnv) (not $oidc.proxy.secretName) }}
  {{- fail (printf "no proxy runs without %s.proxy.secretName, so its extraArgs and extraEnv have no effect" $name) }}
{{- end }}
{{- if pick $oidc.proxy "extraArgs" "extraEnv" | toJson | regexMatch `(?i)(client|cookie)[-_]secret["=]` }}
  {{- fail (printf "%s.proxy.extraArgs or extraEnv would show a secret in the Deployment: put it in the Secret %s.proxy.secretName" $name $name) }}
{{- end }}
{{- end }}
