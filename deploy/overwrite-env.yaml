# Only for overwriteEnv, which must see the pods that ask for no GPU. It fails open, so that an outage
# blocks none of them. It needs the same caBundle as webhooks.yaml.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: tranche-overwrite-env}
webhooks:
  - name: all-pods.tranche.dev
    clientConfig:
      service: {namespace: kube-system, name: tranche-scheduler, path: /webhook}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 3
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    namespaceSelector:
      matchExpressions:
        - {key: hami.io/webhook, operator: NotIn, values: [ignore]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
    objectSelector:
      matchExpressions: [{key: hami.io/webhook, operator: NotIn, values: [ignore]}]
