{{/* (list root path authority). With cert-manager the authority is empty, and is injected. */}}
{{- define "tranche.webhookClient" -}}
{{- $root := first . }}
{{- $url := $root.Values.scheduler.admissionWebhook.customURL -}}
admissionReviewVersions: [v1]
sideEffects: None
clientConfig:
  {{- if $url.enabled }}
  url: {{ printf "https://%s:%d%s" $url.host (int $url.port) (eq (index . 1) "/webhook" | ternary $url.path (print (dir $url.path | trimSuffix "/") (index . 1))) | quote }}
  {{- else }}
  service: {namespace: {{ include "tranche.namespace" $root | quote }}, name: tranche-scheduler, path: {{ index . 1 }}}
  {{- end }}
  {{- with last . }}
  caBundle: {{ . }}
  {{- end }}
{{- end }}

{{/* (list selector expressions): the selector as JSON, with the expressions added. */}}
{{- define "tranche.narrowed" -}}
{{- dict "matchLabels" ((first .).matchLabels | default dict) "matchExpressions" (concat (last .) ((first .).matchExpressions | default list)) | toJson }}
{{- end }}

{{/* Which pods are ours. Beside HAMi, those of namespaces that have opted in, and out of HAMi. */}}
{{- define "tranche.webhookScope" -}}
{{- $values := .Values.scheduler.admissionWebhook }}
{{- $notIgnored := list (dict "key" "hami.io/webhook" "operator" "NotIn" "values" (list "ignore")) }}
{{- $namespaces := $notIgnored }}
{{- if .Values.coexist }}
{{- $namespaces = list (dict "key" "tranche.dev/pods" "operator" "In" "values" (list "on")) }}
{{- end }}
{{- with $values.whitelistNamespaces }}
{{- $namespaces = append $namespaces (dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" .) }}
{{- end }}
{{- if or .Values.coexist (ne (toString $values.manageNamespaceSelector) "false") }}
namespaceSelector: {{ include "tranche.narrowed" (list $values.namespaceSelector $namespaces) }}
{{- end }}
objectSelector: {{ include "tranche.narrowed" (list $values.objectSelector $notIgnored) }}
rules:
  - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
reinvocationPolicy: {{ $values.reinvocationPolicy }}
{{- end }}

{{/* The certificate's names, with commas. */}}
{{- define "tranche.webhookHosts" -}}
tranche-scheduler.{{ include "tranche.namespace" . }}.svc
{{- with .Values.scheduler.admissionWebhook.customURL }}{{ if .enabled }},{{ .host }}{{ end }}{{ end }}
{{- end }}
