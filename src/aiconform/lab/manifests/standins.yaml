# The same in the lab and on kind.
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: sim.aiconform.example}
spec:
  selectors:
    - cel: {expression: device.driver == "sim.aiconform.example"}
---
apiVersion: v1
kind: Namespace
metadata: {name: lab-system}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: stand-in, namespace: lab-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: stand-in}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: stand-in, namespace: lab-system}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: stand-ins, namespace: lab-system}
data: $files
---
apiVersion: v1
kind: ConfigMap
metadata: {name: faults, namespace: lab-system}
---
apiVersion: v1
kind: Secret
metadata: {name: tls, namespace: lab-system}
data: {tls.crt: $certificate, tls.key: $key}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: sim-exporter, namespace: lab-system}
spec:
  selector: {matchLabels: {app: exporter}}
  template:
    metadata: {labels: {app: exporter}}
    spec:
      serviceAccountName: stand-in
      tolerations: [{operator: Exists, effect: NoExecute}]
      containers:
        - name: stand-in
          image: $image
          command: [python3, -um, standins.exporter]
          env:
            - {name: TIMING, value: $timing}
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          volumeMounts: [{name: code, mountPath: /standins}, {name: sim, mountPath: /sim/inventory.json}]
      volumes:
        - {name: code, configMap: {name: stand-ins}}
        - {name: sim, hostPath: {path: /run/sim/inventory.json, type: File}}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1beta2.custom.metrics.k8s.io}
spec:
  group: custom.metrics.k8s.io
  version: v1beta2
  service: {namespace: lab-system, name: adapter}
  caBundle: $ca
  groupPriorityMinimum: 100
  versionPriority: 100
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1beta1.external.metrics.k8s.io}
spec:
  group: external.metrics.k8s.io
  version: v1beta1
  service: {namespace: lab-system, name: adapter}
  caBundle: $ca
  groupPriorityMinimum: 100
  versionPriority: 100
