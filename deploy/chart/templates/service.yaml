{{- if include "hypershift-exporter/begin" . }}
apiVersion: v1
kind: Service
{{ include "hypershift-exporter/metadata" (list . (dict "annotations" .Values.service.annotations)) }}
spec:
  selector: {{- include "hypershift-exporter/selector" . | nindent 4 }}
  ports:
    - name: metrics
      port: {{ .Values.service.port }}
      targetPort: metrics
{{- end }}
