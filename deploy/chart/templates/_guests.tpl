{{/* The template of each guest's Secret. The default has one name in every control plane, so RBAC can name it. */}}
{{- define "hypershift-exporter/guestSecret" -}}
{{- if .Values.guests.enabled }}
  {{- .Values.guests.secret | default "{control_plane_namespace}/admin-kubeconfig" }}
{{- end }}
{{- end }}

{{/* The template of each guest's address, or nothing for the one in its kubeconfig. */}}
{{- define "hypershift-exporter/guestServer" -}}
{{- if .Values.guests.server }}
  {{- .Values.guests.server }}
{{- else if and .Values.guests.enabled (not .Values.guests.secret) }}
  {{- /* HyperShift's certificate has this very name, so no other TLS server name is needed. */}}
  {{- "https://kube-apiserver.{control_plane_namespace}.svc:{service_port}" }}
{{- end }}
{{- end }}
