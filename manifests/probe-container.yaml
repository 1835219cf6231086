# One container of probe-pod.yaml.
name: $name
image: $image
workingDir: /aiconform
command: [python3, -Es, -m, probe, $verb, $args]
env: $env
resources:
  requests: {cpu: 10m, memory: 32Mi}
  limits: {memory: 256Mi}
  claims: $claims
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
volumeMounts:
  - {name: probe, mountPath: /aiconform/probe}
