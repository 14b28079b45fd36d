{{- /* Values that cannot be honoured fail the install, with the reason. */}}
{{- $minor := include "tranche.minor" . | int }}
{{- $plugin := .Values.devicePlugin }}
{{- $scheduler := .Values.scheduler }}
{{- $webhook := $scheduler.admissionWebhook }}
{{- $noMig := "tranche does not share MIG cards; keep HAMi for those nodes, with coexist=true" }}
{{- $noVendors := "tranche shares NVIDIA cards only; keep HAMi for the others, with coexist=true" }}
{{- $noSwitch := "the NVIDIA toolkit's switch for it is not offered" }}
{{- $isScoped := or $webhook.objectSelector.matchLabels
  (and $webhook.namespaceSelector.matchLabels (ne (toString $webhook.manageNamespaceSelector) "false")) }}
{{- /* In a trial, HAMi goes on serving what we do not. */}}
{{- $isAlone := not .Values.coexist }}

{{- $refusals := list
  (list "devicePlugin.migStrategy" (and $isAlone (ne ($plugin.migStrategy | default "none") "none")) $noMig)
  (list "devices.ascend.enabled" (and $isAlone (dig "ascend" "enabled" false .Values.devices)) $noVendors)
  (list "devices.iluvatar.enabled" (and $isAlone (dig "iluvatar" "enabled" false .Values.devices)) $noVendors)
  (list "dra.enabled" (and $isAlone (.Values.dra | default dict).enabled) "tranche has no DRA driver")
  (list "scheduler.admissionWebhook.customURL" (and .Values.coexist $webhook.customURL.enabled (eq (int $webhook.customURL.port) (int $scheduler.service.schedulerPort)))
    "in a trial that port is HAMi's; give one that leads to the Service tranche-scheduler, or turn it off")
  (list "devicePlugin.gdsEnabled" $plugin.gdsEnabled $noSwitch)
  (list "devicePlugin.mofedEnabled" $plugin.mofedEnabled $noSwitch)
  (list "devicePlugin.gdrcopyEnabled" $plugin.gdrcopyEnabled $noSwitch)
  (list "devicePlugin.enableNumaTopology" $plugin.enableNumaTopology
    "the kubelet's slots say nothing about the card; use the pod annotation nvidia.com/numa-bind")
  (list "devicePlugin.hostPID" (eq (toString $plugin.hostPID) "false")
    "the agent needs the host's processes to check that limits hold")
  (list "devicePlugin.securityContext.privileged" (not (dig "securityContext" "privileged" true $plugin))
    "the agent needs the cards' device nodes")
  (list "devicePlugin.pluginPath" (ne (base $plugin.pluginPath) "device-plugins")
    "it must be the folder device-plugins in the kubelet's root")
  (list "devicePlugin.updateStrategy" (dig "rollingUpdate" "maxSurge" 0 $plugin.updateStrategy)
    "with maxSurge the new agent would wait for the old one for ever")
  (list "mockDevicePlugin.enabled" (.Values.mockDevicePlugin | default dict).enabled
    "use simulate=true, which also enforces the limits")
  (list "podSecurityPolicy.enabled" (.Values.podSecurityPolicy | default dict).enabled
    "the chart has none; bind your own to the accounts tranche-agent and tranche-scheduler")
  (list "scheduler.kubeScheduler.enabled" (eq (toString $scheduler.kubeScheduler.enabled) "false")
    "the extender serves only the kube-scheduler in its own pod")
  (list "scheduler.admissionWebhook.failurePolicy" (and (eq $webhook.failurePolicy "Fail") (lt $minor 28) (not $isScoped))
    "before Kubernetes 1.28 an outage would block every pod; give matchLabels in a namespaceSelector or objectSelector too")
  (list "scheduler.admissionWebhook.whitelistNamespaces" (and $webhook.whitelistNamespaces (lt $minor 21))
    "before Kubernetes 1.21 a webhook cannot select namespaces by name; label them hami.io/webhook=ignore")
}}
{{- range $refusals }}
{{- if index . 1 }}{{ fail (printf "%s: %s" (first .) (last .)) }}{{ end }}
{{- end }}

{{- $flags := dict
  "scheduler.extender.extraArgs" (list $scheduler.extender.extraArgs "node-lock-timeout")
  "devicePlugin.extraArgs" (list $plugin.extraArgs "wait-seconds|recovery-seconds") }}
{{- range $name, $entry := $flags }}
{{- range first $entry }}
{{- if not (regexMatch (printf "^(--?(v|debug)(=|$)|--(%s)=)" (last $entry)) .) }}
{{- fail (printf "%s: %q is not one of --%s, with =VALUE" $name . (replace "|" ", --" (last $entry))) }}
{{- end }}
{{- end }}
{{- end }}

{{- $nodes := fromYaml $plugin.nodeConfiguration.config }}
{{- if not (kindIs "slice" $nodes.nodeconfig) }}
{{- fail (printf "devicePlugin.nodeConfiguration.config: %s" ($nodes.Error | default "it has no list nodeconfig")) }}
{{- end }}
{{- range $nodes.nodeconfig }}
{{- if and $isAlone (ne (.operatingmode | default "hami-core") "hami-core") }}
{{- fail (printf "devicePlugin.nodeConfiguration.config: node %v has operatingmode %v: %s" .name .operatingmode $noMig) }}
{{- end }}
{{- end }}

{{- if $isAlone }}
{{- range (lookup "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" "").items }}
{{- $name := .metadata.name }}
{{- range .webhooks }}
{{- if eq .name "vgpu.hami.io" }}
{{- fail (printf "HAMi is running here (webhook %s), and two schedulers would book the same cards; set coexist=true, or uninstall HAMi first" $name) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
