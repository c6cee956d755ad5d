{{- if include "syclscope.wants" (list . .Values.rules.enabled "PrometheusRule") }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "syclscope.metadata" . | nindent 2 }}
    {{- with .Values.rules.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- .Files.Get "files/syclscope.rules.yml" | required "files/syclscope.rules.yml is missing" | nindent 2 }}
{{- end }}
