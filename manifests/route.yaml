apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: route
spec:
  parentRefs:
    - group: gateway.networking.k8s.io
      kind: Gateway
      namespace: $namespace
      name: $gateway
      sectionName: $listener
  hostnames: [$host]
  rules: $rules
