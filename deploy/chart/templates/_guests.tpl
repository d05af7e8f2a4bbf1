{{/* Not empty if the release itself says where guests or their Secrets are. It then gets no default for either. */}}
{{- define "hypershift-exporter/guestsAreLocated" -}}
{{- if or .Values.guests.secret .Values.guests.server }}yes{{ end }}
{{- range .Values.extraArgs }}
  {{- if eq (splitList "=" . | first) "--guest-server" }}yes{{ end }}
{{- end }}
{{- range .Values.extraEnv }}
  {{- if has .name (list "HYPERSHIFT_EXPORTER_GUEST_SECRET" "HYPERSHIFT_EXPORTER_GUEST_SERVER") }}yes{{ end }}
{{- end }}
{{- end }}

{{/*
The template of each guest's Secret, or nothing for the one that its HostedCluster names.
Control-plane namespaces come and go, so a right in them holds everywhere. With `namespaces`, that would open the
clusters that were left out, so the right stays in those namespaces, where each HostedCluster has a copy.
*/}}
{{- define "hypershift-exporter/guestSecret" -}}
{{- if or (include "hypershift-exporter/guestsAreLocated" .) .Values.namespaces (not .Values.guests.enabled) }}
  {{- .Values.guests.secret }}
{{- else }}
  {{- "{control_plane_namespace}/admin-kubeconfig" }}
{{- end }}
{{- end }}

{{/* The template of each guest's address, or nothing for the one in its kubeconfig. */}}
{{- define "hypershift-exporter/guestServer" -}}
{{- if or (include "hypershift-exporter/guestsAreLocated" .) (not .Values.guests.enabled) }}
  {{- .Values.guests.server }}
{{- else }}
  {{- /* HyperShift's certificate has this very name, so no other TLS server name is needed. */}}
  {{- "https://kube-apiserver.{control_plane_namespace}.svc:{service_port}" }}
{{- end }}
{{- end }}
