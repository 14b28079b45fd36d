{{- $scheduler := .Values.scheduler }}
apiVersion: v1
kind: Service
{{ include "tranche.metadata" (list . "tranche-scheduler" (dict "component" "scheduler")) }}
spec:
  selector: {{ include "tranche.selector" "scheduler" }}
  ports:
    - {name: webhook, protocol: TCP, port: 443, targetPort: webhook}
    - {name: metrics, protocol: TCP, port: 9395, targetPort: metrics}
---
apiVersion: v1
kind: Service
{{ include "tranche.metadata" (list . "tranche-agent" (dict "component" "agent")) }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{ include "tranche.selector" "agent" }}
  ports:
    - {name: metrics, protocol: TCP, port: 9394, targetPort: metrics}

{{- /* The names and ports that HAMi's and gpu-manager's users already scrape. */}}
{{- if not .Values.coexist }}
{{- $stem := .Values.fullnameOverride | default "hami" }}
{{- with $scheduler.service }}
{{- $onNodes := ne .type "ClusterIP" }}
---
apiVersion: v1
kind: Service
{{ include "tranche.metadata" (list $ (print $stem "-scheduler") (dict "component" "hami-scheduler" "labels" .labels "annotations" .annotations)) }}
spec:
  type: {{ .type }}
  selector: {{ include "tranche.selector" "scheduler" }}
  ports:
    - {name: monitor, protocol: TCP, port: {{ .monitorPort }}, targetPort: metrics{{ if $onNodes }}, nodePort: {{ .monitorPort }}{{ end }}}
    {{- if $scheduler.admissionWebhook.customURL.enabled }}
    - {name: http, protocol: TCP, port: {{ .httpPort }}, targetPort: webhook{{ if $onNodes }}, nodePort: {{ .schedulerPort }}{{ end }}}
    {{- end }}
{{- end }}
{{- with .Values.devicePlugin.service }}
---
apiVersion: v1
kind: Service
{{ include "tranche.metadata" (list $ (print $stem "-device-plugin-monitor") (dict "component" "hami-device-plugin" "labels" .labels "annotations" .annotations)) }}
spec:
  type: {{ .type }}
  selector: {{ include "tranche.selector" "agent" }}
  ports:
    - {name: monitorport, protocol: TCP, port: {{ .httpPort }}, targetPort: metrics{{ if ne .type "ClusterIP" }}, nodePort: {{ .httpPort }}{{ end }}}
{{- end }}
{{- if .Values.gpuManager }}
{{- /* While gpu-manager still runs on other nodes, the name is its own. */}}
{{- if include "tranche.mayTake" (lookup "v1" "Service" (include "tranche.namespace" .) "gpu-manager-metric") }}
---
apiVersion: v1
kind: Service
{{ include "tranche.metadata" (list . "gpu-manager-metric" (dict "component" "gpu-manager")) }}
spec:
  clusterIP: None
  selector: {{ include "tranche.selector" "agent" }}
  ports:
    - {name: metrics, protocol: TCP, port: 5678, targetPort: gpu-manager}
{{- end }}
{{- end }}
{{- end }}
