# One container of probe-pod.yaml.
name: $name
image: $image
command: [python3, -I, /probe/probe.py, $verb, $orders]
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
  - {name: probe, mountPath: /probe}
