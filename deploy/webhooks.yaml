# For Kubernetes 1.28 and newer. The conditions keep every other pod away from the webhooks, so they
# can fail closed. Each clientConfig needs the caBundle of tranche-scheduler's certificate.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: tranche}
webhooks:
  - name: pods.tranche.dev
    clientConfig:
      service: {namespace: kube-system, name: tranche-scheduler, path: /webhook}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    namespaceSelector:
      matchExpressions: [{key: hami.io/webhook, operator: NotIn, values: [ignore]}]
    objectSelector:
      matchExpressions: [{key: hami.io/webhook, operator: NotIn, values: [ignore]}]
    matchConditions:
      - name: asks-for-gpu
        expression: >-
          ((has(object.spec.containers) ? object.spec.containers : []) +
           (has(object.spec.initContainers) ? object.spec.initContainers : [])).exists(c,
            has(c.resources) && has(c.resources.limits) && c.resources.limits.exists(name, name in [
              'nvidia.com/gpu', 'nvidia.com/gpumem', 'nvidia.com/gpumem-percentage',
              'nvidia.com/gpucores', 'tencent.com/vcuda-core', 'tencent.com/vcuda-memory']))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: tranche}
webhooks:
  - name: bookings.tranche.dev
    clientConfig:
      service: {namespace: kube-system, name: tranche-scheduler, path: /guard}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods, pods/status]
    matchConditions:
      - name: changes-a-booking
        expression: >-
          ['hami.io/vgpu-node', 'hami.io/vgpu-devices-allocated'].exists(key,
            (has(object.metadata.annotations) && key in object.metadata.annotations ?
              object.metadata.annotations[key] : '') !=
            (oldObject != null && has(oldObject.metadata.annotations) &&
              key in oldObject.metadata.annotations ? oldObject.metadata.annotations[key] : ''))
