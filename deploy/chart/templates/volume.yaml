{{- if include "hypershift-exporter/begin" . }}
{{- $claim := include "hypershift-exporter/claim" . }}
{{- if and $claim (not .Values.ledger.volume.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
{{ include "hypershift-exporter/metadata" (list . (dict "name" $claim "annotations" (dict
  "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false"))) }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.ledger.volume.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ quote .Values.ledger.volume.size }}
{{- end }}
{{- end }}
