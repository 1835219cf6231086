# What CoHDI's operator needs, besides its own manifests, to drive the lab's simulated fabric.
apiVersion: v1
kind: Secret
metadata: {name: credentials, namespace: composable-resource-operator-system}
stringData: {realm: lab, username: any, password: any, client_id: any, client_secret: any}
---
# To detach a DRA device it creates a DeviceTaintRule, which the ClusterRole of its release 0.2.1 does not allow.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: composable-resource-operator-taints}
rules:
  - {apiGroups: [resource.k8s.io], resources: [devicetaintrules], verbs: [get, list, watch, create, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: composable-resource-operator-taints}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: composable-resource-operator-taints}
subjects:
  - kind: ServiceAccount
    name: composable-resource-operator-controller-manager
    namespace: composable-resource-operator-system
---
# It runs these in NVIDIA's driver pod. The lab's devices are not NVIDIA's, so it finds no GPU to drain.
apiVersion: v1
kind: ConfigMap
metadata: {name: sim-nvidia-driver, namespace: composable-resource-operator-system}
data:
  nvidia-smi: |
    #!/bin/sh
    echo No devices were found
  chroot: |
    #!/bin/sh
    shift
    exec "$@"
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: sim-nvidia-driver, namespace: composable-resource-operator-system}
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: nvidia-driver}
  template:
    metadata:
      labels: {app.kubernetes.io/component: nvidia-driver}
    spec:
      nodeSelector: {aiconform.example/group: base}
      terminationGracePeriodSeconds: 1
      containers:
        - name: driver
          image: $image
          command: [python3, -c, "import signal; signal.pause()"]
          volumeMounts: [{name: programs, mountPath: /usr/bin}]
      volumes:
        - name: programs
          configMap: {name: sim-nvidia-driver, defaultMode: 0755}
