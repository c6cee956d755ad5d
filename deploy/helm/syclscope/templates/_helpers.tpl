{{- define "syclscope.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "syclscope.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "syclscope.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "syclscope.image" -}}
{{- $repository := required "set image.repository to where you pushed the image" .Values.image.repository -}}
image: {{ printf "%s:%v" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* Takes the context, a setting and a kind of the Prometheus Operator. Empty unless that object is to be made. */}}
{{- define "syclscope.wants" -}}
{{- $setting := toString (index . 1) -}}
{{- $hasKind := (index . 0).Capabilities.APIVersions.Has (print "monitoring.coreos.com/v1/" (index . 2)) -}}
{{- if or (eq $setting "true") (and (eq $setting "auto") $hasKind) }}yes{{ end -}}
{{- end }}

{{- define "syclscope.metricsSecretName" -}}
{{ .Values.metricsSecretName | default (print .Release.Name "-metrics") }}
{{- end }}

{{/* The data of that Secret. It is kept in the values, so that every template that asks gets the same. */}}
{{- define "syclscope.metricsSecretData" -}}
{{- if not (or .Values.metricsSecretName .Values.madeMetricsSecret) -}}
  {{- $data := (lookup "v1" "Secret" .Release.Namespace (include "syclscope.metricsSecretName" .)).data -}}
  {{- if not $data -}}
    {{- $tls := genSelfSignedCert "syclscope" nil (list "syclscope") 3650 -}}
    {{- $data = dict "token" (randAlphaNum 48 | b64enc) "tls.pem" (print $tls.Key $tls.Cert | b64enc) "ca.crt" ($tls.Cert | b64enc) -}}
  {{- end -}}
  {{- $_ := set .Values "madeMetricsSecret" $data -}}
{{- end -}}
{{ toJson .Values.madeMetricsSecret }}
{{- end }}
