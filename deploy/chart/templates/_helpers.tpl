{{- define "tranche.namespace" -}}
{{ .Values.namespaceOverride | default .Release.Namespace }}
{{- end }}

{{/* The cluster's minor version, without a vendor's suffix. */}}
{{- define "tranche.minor" -}}
{{ (semver .Capabilities.KubeVersion.Version).Minor }}
{{- end }}

{{/* (list root name), and perhaps a dict with component, labels, annotations or isGlobal. */}}
{{- define "tranche.metadata" -}}
{{- $root := first . }}
{{- $more := index (append . dict) 2 }}
{{- $labels := dict "app.kubernetes.io/name" "tranche" "app.kubernetes.io/instance" $root.Release.Name }}
{{- with $more.component }}{{ $_ := set $labels "app.kubernetes.io/component" . }}{{ end -}}
metadata:
  name: {{ index . 1 | quote }}
  {{- if not $more.isGlobal }}
  namespace: {{ include "tranche.namespace" $root | quote }}
  {{- end }}
  labels: {{ merge $labels ($more.labels | default dict) $root.Values.global.labels | toJson }}
  {{- with merge dict ($more.annotations | default dict) $root.Values.global.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- end }}

{{/* Takes the result of a lookup. Empty if another owner has the name. */}}
{{- define "tranche.mayTake" -}}
{{- if or (empty .) (eq (dig "metadata" "labels" "app.kubernetes.io/name" "" .) "tranche") }}yes{{ end }}
{{- end }}

{{/* Takes the component. */}}
{{- define "tranche.selector" -}}
{app.kubernetes.io/name: tranche, app.kubernetes.io/component: {{ . }}}
{{- end }}

{{/* (list root component). No webhook may stand between our pods and their start. */}}
{{- define "tranche.podLabels" -}}
{{- $labels := dict "app.kubernetes.io/name" "tranche" "app.kubernetes.io/component" (last .) "hami.io/webhook" "ignore" }}
{{- merge $labels (first .).Values.global.labels | toJson }}
{{- end }}

{{- define "tranche.image" -}}
{{- $repository := .Values.image.repository }}
{{- with .Values.global.imageRegistry }}
{{- $repository = printf "%s/%s" . (regexReplaceAll "^(localhost|[^/]*[.:][^/]*)/" $repository "") }}
{{- end -}}
image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{- define "tranche.pullSecrets" -}}
{{- $secrets := list }}
{{- range concat .Values.global.imagePullSecrets (.Values.scheduler.kubeScheduler.image.pullSecrets | default list) }}
{{- $secrets = append $secrets (kindIs "string" . | ternary (dict "name" .) .) }}
{{- end -}}
imagePullSecrets: {{ toJson $secrets }}
{{- end }}

{{/* Takes the port's name. */}}
{{- define "tranche.probes" -}}
livenessProbe: {httpGet: {path: /healthz, port: {{ . }}}, timeoutSeconds: 5, failureThreshold: 12}
readinessProbe: {httpGet: {path: /readyz, port: {{ . }}}, timeoutSeconds: 5, periodSeconds: 2}
{{- end }}

{{/* A list of flags as YAML, less those that only set HAMi's logging or name its files. */}}
{{- define "tranche.extraArgs" -}}
{{- range . }}
{{- if not (regexMatch "^--?(v|debug|config|policy-config-file)(=|$)" .) }}
- {{ quote . }}
{{- end }}
{{- end }}
{{- end }}

{{/* As a JSON list. The webhook writes the first. */}}
{{- define "tranche.schedulerNames" -}}
{{- .Values.coexist | ternary (list "tranche") (uniq (list .Values.schedulerName "tranche" "hami-scheduler")) | toJson }}
{{- end }}

{{/* The section nvidia of the device config, as JSON with text for every value. */}}
{{- define "tranche.deviceConfig" -}}
{{- $plugin := .Values.devicePlugin }}
{{- $config := dict
      "resourceCountName" "nvidia.com/gpu" "resourceMemoryName" "nvidia.com/gpumem"
      "resourceMemoryPercentageName" "nvidia.com/gpumem-percentage"
      "resourceCoreName" "nvidia.com/gpucores" "resourcePriorityName" "nvidia.com/priority" }}
{{- $given := dict
      "resourceCountName" .Values.resourceName "resourceMemoryName" .Values.resourceMem
      "resourceMemoryPercentageName" .Values.resourceMemPercentage
      "resourceCoreName" .Values.resourceCores "resourcePriorityName" .Values.resourcePriority
      "overwriteEnv" .Values.scheduler.overwriteEnv
      "deviceSplitCount" $plugin.deviceSplitCount "deviceMemoryScaling" $plugin.deviceMemoryScaling
      "deviceCoreScaling" $plugin.deviceCoreScaling "runtimeClassName" $plugin.runtimeClassName
      "preConfiguredDeviceMemory" $plugin.preConfiguredDeviceMemory
      "disableCoreLimit" $plugin.disablecorelimit
      "gpuCorePolicy" .Values.devices.nvidia.gpuCorePolicy
      "libCudaLogLevel" .Values.devices.nvidia.libCudaLogLevel }}
{{- with index .Values "device-config" "content" }}
{{- $file := fromYaml . }}
{{- if not (kindIs "map" $file.nvidia) }}
{{- fail (printf "device-config.content: %s" ($file.Error | default "it has no section nvidia")) }}
{{- end }}
{{- $given = $file.nvidia }}
{{- end }}
{{- range $key, $value := $given }}
{{- if and (not (has (kindOf $value) (list "invalid" "map" "slice"))) (toString $value) }}
{{- $_ := set $config $key (toString $value) }}
{{- end }}
{{- end }}
{{- toJson $config }}
{{- end }}

{{- define "tranche.metricsPort" -}}
{{ .Values.scheduler.metricsBindAddress | splitList ":" | last }}
{{- end }}

{{/* Who may write a booking, as a JSON list. */}}
{{- define "tranche.trustedUsers" -}}
{{- $account := printf "system:serviceaccount:%s:tranche-" (include "tranche.namespace" .) }}
{{- concat (list (print $account "scheduler") (print $account "agent")) .Values.scheduler.trustedUsers | toJson }}
{{- end }}
