{{- if include "syclscope.wants" (list . .Values.podMonitor.enabled "PodMonitor") }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "syclscope.metadata" . | nindent 2 }}
    {{- with .Values.podMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  # The rules and the dashboards look for job="syclscope".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "syclscope.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .Values.podMonitor.interval }}
      {{- $secret := include "syclscope.metricsSecretName" . | quote }}
      authorization:
        credentials: {name: {{ $secret }}, key: token}
      scheme: https
      tlsConfig:
        ca:
          secret: {name: {{ $secret }}, key: ca.crt}
        serverName: syclscope
      relabelings:
        - sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: instance
        # A series names the workload's pod, not the collector's.
        - action: labeldrop
          regex: pod|namespace|container
{{- end }}
