{{- if not .Values.metricsSecretName }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "syclscope.metricsSecretName" . | quote }}
  {{- omit (include "syclscope.metadata" . | fromYaml) "name" | toYaml | nindent 2 }}
data: {{ include "syclscope.metricsSecretData" . }}
{{- end }}
