# The objects that run a copy of the platform's endpoint picker. They are named like those in inferenceIngress.picker.
items:
  - apiVersion: v1
    kind: ServiceAccount
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: Role
    rules: $rules
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: $picker}
    subjects: [{kind: ServiceAccount, name: $picker, namespace: $namespace}]
  - apiVersion: v1
    kind: Service
    spec:
      selector: $selector
      ports: [$port]
  - apiVersion: apps/v1
    kind: Deployment
    spec:
      replicas: 1
      selector: {matchLabels: $selector}
      template: $template
