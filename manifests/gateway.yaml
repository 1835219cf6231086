apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: $name
  annotations: $annotations
spec:
  gatewayClassName: $class_name
  listeners:
    - name: $listener
      protocol: $protocol
      port: $port
      hostname: $hostname
      tls: $tls
      allowedRoutes:
        namespaces: {from: Same}
