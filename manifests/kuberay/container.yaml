name: ray
image: $image
env:
  - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
resources:
  requests: {cpu: 100m, memory: 1Gi}
  limits: {memory: 5Gi}
securityContext:
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
