# One rule of route.yaml.
matches:
  - path: {type: PathPrefix, value: $path}
    headers: $headers
backendRefs: $backends
