apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "syclscope.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "syclscope.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "syclscope.selector" . | nindent 8 }}
      annotations:
        checksum/config: {{ .Values.config | sha256sum | quote }}
        checksum/metrics-secret: {{ include "syclscope.metricsSecretData" . | sha256sum | quote }}
    spec:
      hostPID: true
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      automountServiceAccountToken: false
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      priorityClassName: {{ quote .Values.priorityClassName }}
      securityContext:
        runAsUser: 0
        seccompProfile: {type: RuntimeDefault}
        # The defaults of these two keep a container out of other processes' /proc and off the node's files.
        appArmorProfile: {type: Unconfined}
        seLinuxOptions: {type: spc_t}
      initContainers:
        - name: library
          {{- include "syclscope.image" . | nindent 10 }}
          # By renaming, since running workloads have the old file mapped.
          command:
            - sh
            - -c
            - install -m 644 /opt/syclscope/lib/libsyclscope.so /library/draft && mv /library/draft /library/libsyclscope.so
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: library, mountPath: /library}
      containers:
        - name: collector
          {{- include "syclscope.image" . | nindent 10 }}
          args:
            - collector
            - --config=/etc/syclscope/config/collector.toml
            - --listen=unix:/run/syclscope/collector.sock
            - --data-dir=/var/lib/syclscope
            - --metrics=0.0.0.0:{{ .Values.metricsPort }}
            - --metrics-token-file=/etc/syclscope/metrics/token
            - --metrics-tls-file=/etc/syclscope/metrics/tls.pem
          env:
            - {name: SYCLSCOPE_NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.metricsPort }}}
          readinessProbe:
            httpGet: {path: /metrics, port: metrics}
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [SETUID, SETGID, SYS_PTRACE, DAC_OVERRIDE, FOWNER, PERFMON{{ if .Values.hostNetwork }}, NET_ADMIN{{ end }}]
          volumeMounts:
            - {name: run, mountPath: /run/syclscope}
            - {name: data, mountPath: /var/lib/syclscope}
            - {name: config, mountPath: /etc/syclscope/config, readOnly: true}
            - {name: metrics, mountPath: /etc/syclscope/metrics, readOnly: true}
            {{- if .Values.secretName }}
            - {name: secret, mountPath: /etc/syclscope/secret, readOnly: true}
            {{- end }}
      volumes:
        {{- range $name, $path := .Values.hostPaths }}
        - name: {{ $name }}
          hostPath: {path: {{ quote $path }}, type: DirectoryOrCreate}
        {{- end }}
        - name: config
          configMap: {name: {{ quote .Release.Name }}}
        - name: metrics
          secret: {secretName: {{ include "syclscope.metricsSecretName" . | quote }}, defaultMode: 256}
        {{- with .Values.secretName }}
        - name: secret
          secret: {secretName: {{ quote . }}, defaultMode: 256}
        {{- end }}
