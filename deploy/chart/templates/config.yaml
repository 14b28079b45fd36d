apiVersion: v1
kind: ConfigMap
{{ include "tranche.metadata" (list . "tranche" (dict "component" "config")) }}
data:
  {{- /* JSON, which is also YAML, so that kubectl-tranche can read it too. */}}
  device-config.yaml: {{ printf "{\"nvidia\": %s}" (include "tranche.deviceConfig" .) | quote }}
  config.json: {{ .Values.devicePlugin.nodeConfiguration.config | quote }}
  kube-scheduler.yaml: |
    {{- include "tranche.kubeSchedulerConfig" . | nindent 4 }}
