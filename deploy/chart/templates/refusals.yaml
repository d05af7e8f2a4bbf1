{{- if include "hypershift-exporter/begin" . }}
{{- /* Values that contradict each other. This template renders nothing. */}}
{{- with .Values }}
{{- if and (include "hypershift-exporter/claim" $) (gt (mul .shards (max .replicas 1)) 1) }}
  {{- fail "several shards or replicas cannot share a SQLite ledger: set ledger.postgresql.secretName, or ledger.enabled=false" }}
{{- end }}
{{- if and .ledger.postgresql.secretName .ledger.volume.existingClaim }}
  {{- fail "the ledger is in PostgreSQL or on a volume: set only one of ledger.postgresql.secretName and ledger.volume.existingClaim" }}
{{- end }}
{{- if and (not .ledger.enabled) (or .ledger.postgresql.secretName .ledger.volume.existingClaim) }}
  {{- fail "ledger.enabled=false records nothing: unset ledger.postgresql.secretName and ledger.volume.existingClaim" }}
{{- end }}
{{- if and (not .guests.enabled) (or .guests.secret .guests.server .guests.nodeStats (eq .workloads "guests")) }}
  {{- fail "guests.enabled=false rules out guests.secret, guests.server, guests.nodeStats and workloads=guests" }}
{{- end }}
{{- if and (not .guests.enabled) (or .guests.proxy.url .guests.proxy.secretName) }}
  {{- fail "guests.enabled=false rules out guests.proxy" }}
{{- end }}
{{- if and .guests.proxy.url .guests.proxy.secretName }}
  {{- fail "set only one of guests.proxy.url and guests.proxy.secretName" }}
{{- end }}
{{- /* The schema's own message would quote the URL. */}}
{{- if contains "@" .guests.proxy.url }}
  {{- fail "guests.proxy.url would show its password in the Deployment: put the URL in a Secret, and set guests.proxy.secretName" }}
{{- end }}
{{- if and .guests.proxy.url (not (regexMatch "^http://." .guests.proxy.url)) }}
  {{- fail "guests.proxy.url must begin with http://; the tunnel through it is still TLS" }}
{{- end }}
{{- if and .allocationLabels (eq .workloads "none") }}
  {{- fail "allocationLabels has no effect with workloads=none" }}
{{- end }}
{{- if and .ec2Role (not .ec2Inventory) }}
  {{- fail "ec2Role has no effect without ec2Inventory" }}
{{- end }}
{{- range $value, $template := pick .guests "secret" "server" }}
  {{- if regexReplaceAll "[{](namespace|name|id|control_plane_namespace|service_port)[}]" $template "" | regexMatch "[{}]" }}
    {{- fail (printf "guests.%s must be a template over {namespace}, {name}, {id}, {control_plane_namespace} and {service_port}" $value) }}
  {{- end }}
{{- end }}
{{- if and (not .tls.enabled) (or .tls.secretName .serviceMonitor.tlsConfig) }}
  {{- fail "tls.enabled=false rules out tls.secretName and serviceMonitor.tlsConfig" }}
{{- end }}
{{- if and (not .console.tls.enabled) .console.tls.secretName }}
  {{- fail "console.tls.enabled=false rules out console.tls.secretName" }}
{{- end }}
{{- if and .allowAnonymous .authToken.secretName }}
  {{- fail "set only one of allowAnonymous and authToken.secretName" }}
{{- end }}
{{- if not (or .serviceAccount.create .serviceAccount.name) }}
  {{- fail "serviceAccount.create=false needs serviceAccount.name" }}
{{- end }}
{{- if and .prices.content .prices.configMapName }}
  {{- fail "set only one of prices.content and prices.configMapName" }}
{{- end }}
{{- if and .prices.content (not (kindIs "string" .prices.content)) }}
  {{- fail "prices.content must be the file's text, since Helm would round its numbers: write `content: |`, or use --set-file" }}
{{- end }}
{{- range $feature := list "delivery" "close" "backup" }}
  {{- if (get $.Values $feature).enabled }}
    {{- if not $.Values.ledger.enabled }}
      {{- fail (printf "%s.enabled needs a ledger that is kept: it cannot go with ledger.enabled=false" $feature) }}
    {{- end }}
    {{- if and (ne $feature "backup") (not (include "hypershift-exporter/prices" $)) }}
      {{- fail (printf "%s.enabled needs the price file: set prices.content or prices.configMapName" $feature) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if and .delivery.enabled .shadow }}
  {{- fail "shadow=true says that something else bills these clusters, so delivery.enabled would charge them twice: stop that, and set shadow=false" }}
{{- end }}
{{- if gt (include "hypershift-exporter/milliseconds" .close.after | int64) (include "hypershift-exporter/milliseconds" "27d" | int64) }}
  {{- fail "close.after must be at most 27d, or the next month could end before last month is due" }}
{{- end }}
{{- if and .backup.enabled (not .backup.existingClaim) }}
  {{- fail "backup.enabled needs backup.existingClaim: a volume claim of yours, on storage that would outlive the ledger's" }}
{{- end }}
{{- with include "hypershift-exporter/claim" $ }}
  {{- if eq . $.Values.backup.existingClaim }}
    {{- fail "backup.existingClaim is the ledger's own claim, so the backups would be lost with it and could fill it: name another" }}
  {{- end }}
  {{- if eq . $.Values.close.statements.existingClaim }}
    {{- fail "close.statements.existingClaim is the ledger's own claim, which the statements could fill: name another" }}
  {{- end }}
{{- end }}
{{- if and (or .prometheusRule.closeWithin .prometheusRule.backupWithin) (not (and .ledger.enabled (include "hypershift-exporter/prices" $))) }}
  {{- fail "prometheusRule.closeWithin and prometheusRule.backupWithin need a ledger and prices, without which their alerts have no metrics" }}
{{- end }}
{{- if and .close.enabled .prometheusRule.closeWithin }}
  {{- if le (include "hypershift-exporter/milliseconds" .prometheusRule.closeWithin | int64) (include "hypershift-exporter/milliseconds" .close.after | int64) }}
    {{- fail "prometheusRule.closeWithin must be longer than close.after, or its alert would fire every month" }}
  {{- end }}
{{- end }}
{{- /* A second pod on the volume could keep the exporter from moving to another node. */}}
{{- if and .console.enabled (not (include "hypershift-exporter/console/postgresql" $ | fromJson).secretName) }}
  {{- fail "the console needs a ledger in PostgreSQL: set ledger.postgresql.secretName. With SQLite, the exporter serves the same pages" }}
{{- end }}
{{- if and .console.enabled (include "hypershift-exporter/claim" $) }}
  {{- fail "the console would not show the exporter's ledger, which is in SQLite: set ledger.postgresql.secretName" }}
{{- end }}
{{- $console := include "hypershift-exporter/console/access" $ | fromYaml }}
{{- if and .console.enabled .console.ingress.enabled }}
  {{- if not .console.ingress.host }}
    {{- fail "console.ingress.enabled needs console.ingress.host" }}
  {{- end }}
  {{- if not (or .console.ingress.tlsSecretName .console.ingress.allowHttp) }}
    {{- fail "tokens and charges would cross the network in the clear: set console.ingress.tlsSecretName, or console.ingress.allowHttp=true if TLS ends before the controller" }}
  {{- end }}
  {{- if and (eq $console.signIn "anonymous") .networkPolicy.enabled (not (or .console.networkPolicy.from .console.service.targetPort)) }}
    {{- fail "any pod could go around the proxy that signs people in: name it in console.networkPolicy.from" }}
  {{- end }}
{{- end }}
{{- if and .console.route.enabled (eq $console.signIn "anonymous") (not .console.service.targetPort) }}
  {{- fail "anybody could read every account's charges, since a Route signs nobody in: use console.oidc, or put a proxy in console.extraContainers, and its port in console.service.targetPort" }}
{{- end }}
{{- if and .console.route.enabled (not .console.route.host) (gt (printf "%s-%s" $console.name $.Release.Namespace | len) 63) }}
  {{- fail "the Route's default host, NAME-NAMESPACE, would be over 63 characters, which the router rejects: set console.route.host" }}
{{- end }}
{{- if and .console.route.destinationCACertificate (not .console.tls.secretName) }}
  {{- fail "console.route.destinationCACertificate has no effect without console.tls.secretName" }}
{{- end }}
{{- if and (not .console.enabled) (or .console.ingress.enabled .console.route.enabled) }}
  {{- fail "console.ingress and console.route have no effect without console.enabled" }}
{{- end }}

{{- include "hypershift-exporter/oidcRefusals" (list $ "" .) }}
{{- include "hypershift-exporter/oidcRefusals" (list $ "console." .console) }}
{{- if and .console.oidc.issuer (not .console.enabled) }}
  {{- fail "console.oidc has no effect without console.enabled. For the exporter's own pages, set oidc" }}
{{- end }}
{{- if and .console.kubernetesTokens (or .console.authToken.secretName (not .console.oidc.issuer)) }}
  {{- fail "console.kubernetesTokens is a second way in beside console.oidc, and cannot go with console.authToken" }}
{{- end }}
{{- if and .console.oidc.proxy.secretName .console.ingress.enabled (ne .console.ingress.path "/") }}
  {{- fail "console.oidc.proxy needs a host of its own, since its cookie and its redirects are for the path /: unset console.ingress.path" }}
{{- end }}
{{- if and .oidc.proxy.secretName (eq (int .service.port) 4180) }}
  {{- fail "service.port cannot be 4180, which is the port of oidc.proxy" }}
{{- end }}

{{- /* The RBAC, volumes, probes and ServiceMonitor follow these values, and would not follow the option. */}}
{{- $valueOf := dict
  "listen" "service.port" "shard" "shards" "namespace" "namespaces" "workloads" "workloads" "shadow" "shadow"
  "allocation-label" "allocationLabels" "ledger" "ledger" "no-ledger" "ledger.enabled" "no-machines" "noMachines"
  "no-guests" "guests.enabled" "guest-secret" "guests.secret" "guest-server" "guests.server"
  "deliver" "delivery.enabled" "tls-cert" "tls.secretName" "tls-key" "tls.secretName"
  "auth-token-file" "authToken.secretName" "auth-kubernetes" "authToken.secretName" "allow-anonymous" "allowAnonymous"
  "oidc-issuer" "oidc.issuer" "oidc-ca-file" "oidc.ca" "oidc-groups-claim" "oidc.groupsClaim" "staff-group" "oidc.staffGroups"
  "oidc-audience" "oidc.extraAudiences" }}
{{- if include "hypershift-exporter/prices" $ }}
  {{- $_ := set $valueOf "prices" "prices" }}
{{- end }}
{{- range .extraArgs }}
  {{- $flag := splitList "=" . | first }}
  {{- with and (hasPrefix "--" $flag) (trimPrefix "--" $flag | get $valueOf) }}
    {{- fail (printf "extraArgs cannot hold %s: use the value %s" $flag .) }}
  {{- end }}
{{- end }}
{{- range $prefix, $own := dict "" . "console." .console "jobs." .jobs }}
  {{- range $variable := $own.extraEnv }}
    {{- $option := regexFind "^HYPERSHIFT_EXPORTER_.+" (toString .name) | trimPrefix "HYPERSHIFT_EXPORTER_" | lower | replace "_" "-" }}
    {{- with get $valueOf $option }}
      {{- fail (printf "%sextraEnv cannot hold %s: use the value %s" $prefix $variable.name .) }}
    {{- end }}
  {{- end }}
  {{- $ports := list }}
  {{- range $own.extraContainers }}
    {{- range .ports }}{{ $ports = append $ports .name }}{{ end }}
  {{- end }}
  {{- if and ($own.service).targetPort (not (has $own.service.targetPort $ports)) }}
    {{- fail (printf "%sservice.targetPort must be the name of a port in %sextraContainers" $prefix $prefix) }}
  {{- end }}
{{- end }}
{{- end }}

{{- /* Two aliases of this chart in one parent. .Release is the only thing that they share, so each leaves its names there. */}}
{{- $taken := .Release.hypershiftExporterNames | default dict }}
{{- $_ := set .Release "hypershiftExporterNames" $taken }}
{{- range $value, $helper := dict "fullnameOverride" "name" "nameOverride" "application" }}
  {{- $name := include (print "hypershift-exporter/" $helper) $ }}
  {{- with get $taken (print $helper "/" $name) }}
    {{- fail (printf "%s and %s would both have the name %s: give each its own %s" . $.Chart.Name $name $value) }}
  {{- end }}
  {{- $_ = set $taken (print $helper "/" $name) $.Chart.Name }}
{{- end }}
{{- end }}
