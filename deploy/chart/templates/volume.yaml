{{- if include "hypershift-exporter/begin" . }}
{{- $claim := include "hypershift-exporter/claim" . }}
{{- if and $claim (not .Values.ledger.volume.existingClaim) }}
{{- if not (lookup "v1" "PersistentVolumeClaim" .Release.Namespace $claim) }}
  {{- range (lookup "v1" "PersistentVolumeClaim" .Release.Namespace "").items }}
    {{- $isOfRelease := eq (dig "metadata" "labels" "app.kubernetes.io/instance" "" .) $.Release.Name }}
    {{- if and $isOfRelease (regexMatch (printf "^%s-[0-9]+[.]" $.Chart.Name) (dig "metadata" "labels" "helm.sh/chart" "" .)) }}
      {{- fail (printf "the new name would begin an empty ledger: set ledger.volume.existingClaim=%s, or delete that claim" .metadata.name) }}
    {{- end }}
  {{- end }}
{{- end }}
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
