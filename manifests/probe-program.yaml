apiVersion: v1
kind: ConfigMap
metadata:
  name: probe
immutable: true
data: $files
