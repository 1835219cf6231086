# Kubeflow's profile controller creates the namespace of this name with the quota, and binds the owner to kubeflow-admin.
apiVersion: kubeflow.org/v1
kind: Profile
metadata:
  name: $name
  labels: $labels
spec:
  owner: {kind: ServiceAccount, name: $owner, namespace: $name}
  resourceQuotaSpec:
    hard: $quota
