# The container of a copy of the platform's endpoint picker.
name: picker
image: $image
imagePullPolicy: $pull_policy
command: $command
args: $args
env: $env
ports: $ports
readinessProbe: $readiness
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 1Gi}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
