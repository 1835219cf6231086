# `aiconform setup` fills in the RBAC rules that a run needs, and applies this. `--dry-run` prints the result.
apiVersion: v1
kind: ServiceAccount
metadata: {name: aiconform, namespace: $namespace}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: $name}
rules: $clusterRules
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: $name}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $name}
subjects: [{kind: ServiceAccount, name: aiconform, namespace: $namespace}]
---
# The Role and RoleBinding are created in each namespace that scenarios run in.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: $name, namespace: $workplace}
rules: $rules
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: $name, namespace: $workplace}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: $name}
subjects: [{kind: ServiceAccount, name: aiconform, namespace: $namespace}]
